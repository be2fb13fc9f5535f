//! Submits with a fixed `--run-dir` that run at the same time.

use crate::both::upgrading::with_released_programs;
use crate::sandbox;
use crate::sandbox::{Sandbox, UNTIL_GO};

/// A Cargo whose build takes until the test makes `~/built`.
const SLOW_CARGO: &str = r#"
    [ "$1" = build ] || exit 1
    touch ~/building
    until [ -e ~/built ] || [ ! -e ~/fakes ]; do sleep .05; done
    echo '{"reason":"compiler-artifact","package_id":"p","features":[],"filenames":[],"fresh":true,
        "target":{"name":"train","kind":["bin"],"src_path":"main.rs"},
        "profile":{"opt_level":"3","debug_assertions":false,"overflow_checks":false,"test":false},
        "executable":"'$PWD/train'"}' | tr -d '\n'"#;

/// Starts a submit in the background. Its stdout, stderr, pid and exit code go to `~/NAME.*`.
fn start(s: &Sandbox, name: &str, arguments: &str) {
    s.ok(&format!(
        "( set +e
           slurm-submit {arguments} & echo $! > ~/{name}.pid
           wait $!; echo $? > ~/{name}.code
         ) > ~/{name}.out 2> ~/{name}.err &"
    ));
}

fn exit_code(s: &Sandbox, name: &str) -> String {
    s.until(&format!("test -s ~/{name}.code"));
    s.ok(&format!("cat ~/{name}.code"))
}

/// Starts the submit called `slow`, and waits until it is building a job for `runs/a`.
fn start_slow_build(s: &Sandbox) {
    s.fake("cargo", SLOW_CARGO);
    s.script("train", UNTIL_GO);
    start(s, "slow", "--run-dir runs/a --bin train");
    s.until("test -e ~/building && test -s ~/slow.pid");
}

#[test]
fn a_slow_build_does_not_hold_up_a_submit_of_another_directory() {
    let s = sandbox();
    start_slow_build(&s);
    s.ok("timeout 20 slurm-submit --run-dir runs/b -- true");
    s.ok("touch ~/built");
    assert_eq!(exit_code(&s, "slow"), "0");
}

#[test]
fn a_submit_of_the_same_directory_says_what_it_waits_for_and_makes_no_second_job() {
    let s = sandbox();
    start_slow_build(&s);
    // However long the build has taken, its submit is alive and keeps the directory.
    s.ok("find ~/.local/state -exec touch -h -d '1 hour ago' {} +; ln -s . alias");
    start(&s, "second", "--run-dir alias/runs/./a/ -- true");
    s.until("test -s ~/second.err");
    let waiting = s.read("../second.err");
    let holder = format!("waiting for process {} on ", s.ok("cat ~/slow.pid"));
    assert!(waiting.starts_with(&holder), "{waiting}");
    assert!(waiting.ends_with("/project/runs/a\n"), "{waiting}");

    s.ok("touch ~/built");
    assert_eq!(exit_code(&s, "slow"), "0");
    assert_eq!(exit_code(&s, "second"), "1");
    assert!(s.read("../second.err").contains("belongs to job local-1"));
    assert_eq!(s.ok("slurm-status --all --get id"), "local-1");
}

#[test]
fn the_directory_of_a_submit_that_was_killed_is_taken_over() {
    let s = sandbox();
    start_slow_build(&s);
    s.ok("kill -KILL $(cat ~/slow.pid)");
    assert_eq!(exit_code(&s, "slow"), "137");
    let submit = "timeout 20 slurm-submit --run-dir runs/a -- true";
    assert_eq!(s.ok(submit), "local-1");
}

#[test]
fn an_array_that_is_still_with_sbatch_keeps_its_directories_while_another_submit_passes() {
    let s = sandbox();
    s.fake(
        "sbatch",
        r#"if [ -e ~/script ]; then echo 8; exit; fi
           echo "${@: -1}" > ~/script
           until [ -e ~/answer ] || [ ! -e ~/fakes ]; do sleep .05; done
           echo 7"#,
    );
    s.fake("squeue", "");
    s.ok("slurm-sweep n=1,2 --run-dir 'runs/n{n}' -- true > sweep.jsonl");
    start(&s, "sweep", "- < sweep.jsonl");
    s.until("test -s ~/script");
    s.ok("timeout 20 slurm-submit --run-dir runs/other -- true; touch ~/answer");
    assert_eq!(exit_code(&s, "sweep"), "0");

    // While Slurm does not answer, every job counts as pending.
    s.fake("squeue", "exit 1");
    let submit = "slurm-submit --run-dir runs/n2 -- true";
    s.says(submit, 1, "belongs to job 7_1");
}

#[test]
fn a_submit_of_the_first_release_is_waited_for() {
    let s = sandbox();
    s.ok("mkdir -p ~/.local/state/slurmline
          ln -s pid-1-1-elsewhere ~/.local/state/slurmline/submitting");
    start(&s, "new", "--run-dir runs/a -- true");
    s.until("test -s ~/new.err");
    let waiting = s.read("../new.err");
    assert!(waiting.contains("process 1 on elsewhere"), "{waiting}");
    assert!(!s.has("runs/a"));
    s.ok("rm ~/.local/state/slurmline/submitting");
    assert_eq!(exit_code(&s, "new"), "0");
}

#[test]
fn a_job_that_the_first_release_queued_during_a_build_keeps_its_directory() {
    let s = with_released_programs();
    start_slow_build(&s);
    let submit = format!("~/released/slurm-submit --run-dir runs/a -- {UNTIL_GO}");
    assert_eq!(s.ok(&submit), "local-1");
    s.ok("touch ~/built");
    assert_eq!(exit_code(&s, "slow"), "1");
    assert!(s.read("../slow.err").contains("belongs to job local-1"));
}

#[test]
fn a_job_that_was_resumed_in_place_still_has_its_directory_and_its_log() {
    let s = sandbox();
    let old = s.ok("slurm-submit --wait -- printf first");
    let dir = s.status(&old, "run_dir");
    s.ok(&format!(
        "slurm-resume {old} --force --fresh --in-place -- printf second | slurm-submit --wait"
    ));
    assert_eq!(s.status(&old, "run_dir"), dir);
    assert_eq!(s.output(&old), "first");
}
