//! Sweeps and chains.

use crate::sandbox;
use crate::sandbox::SAVE;

#[test]
fn a_sweep_is_an_array_whose_elements_are_runs_of_their_own() {
    let s = sandbox();
    s.write("save", SAVE);
    s.script(
        "train",
        r#"echo "$@"; ./save 1; [[ $* != *'lr=3e-4 seed=1' ]]"#,
    );
    let ids = s.ok("
        slurm-sweep lr=1e-3,3e-4 -- ./train {params} |
            slurm-sweep - seed=0..1 |
            slurm-submit -J 'e-{lr}-{seed}' --resume-arg again");
    let (array, _) = ids.split_once('_').unwrap();
    assert_eq!(ids, format!("{array}_0\n{array}_1\n{array}_2\n{array}_3"));
    s.says(
        &format!("slurm-wait {array}"),
        1,
        &format!("job {array}_3 (e-3e-4-1): failed"),
    );
    assert_eq!(s.log(&format!("{array}_2")), "lr=3e-4 seed=0");
    assert!(s.ok("slurm-status").contains("3 finished, 1 failed"));

    let resumed = s.json(&format!(
        "slurm-resume {array} | slurm-submit --wait --json"
    ));
    assert_eq!(resumed["name"], format!("e-3e-4-1_resumed_from_{array}_3"));
    assert!(!resumed["id"].as_str().unwrap().contains('_'));
}

#[test]
fn max_parallel_throttles_arrays_and_single_jobs() {
    let s = sandbox();
    s.script("alone", "mkdir turn && sleep .5 && rm -r turn");
    s.ok(r#"
        slurm-sweep n=1..3 -- ./alone {n} > records
        echo '{"command":["./alone"]}' >> records
        echo '{"command":["./alone"]}' >> records
        slurm-submit --max-parallel 1 --wait < records"#);
    assert_eq!(s.ok("slurm-status --state finished --get id | wc -l"), "5");
}

#[test]
fn after_waits_for_the_finish_and_cancels_on_failure() {
    let s = sandbox();
    s.script("after-go", r#"until [ -e go ]; do sleep .1; done; "$@""#);
    let first = s.ok("slurm-submit -- ./after-go touch prepared");
    let failing = s.ok("slurm-submit -- ./after-go false");
    let second = s.ok(&format!(
        "echo 'Submitted batch job {first}' | slurm-submit --after - -- cat prepared"
    ));
    let after_both = s.ok(&format!(
        "slurm-submit --after {first} --after {failing} -- touch ran"
    ));
    assert_eq!(s.status(&second, "state"), "pending");

    s.ok("touch go");
    s.ends(&second, "finished: finished 0");
    s.ends(&after_both, ": cancelled 1");
    assert!(!s.has("ran"));

    s.ok(&format!("slurm-submit --after {first} --wait -- true"));
    s.says(
        &format!("slurm-submit --after {failing} -- true"),
        1,
        "ended as failed",
    );
    s.says("slurm-submit --after '' -- true", 2, "the job is empty");
}

#[test]
fn waiting_can_give_up_or_take_the_first_and_leaves_the_jobs_running() {
    let s = sandbox();
    let slow = s.ok("slurm-submit -- sleep 600");
    let quick = s.ok("slurm-submit -- true");
    assert_eq!(s.ok(&format!("slurm-wait --any {slow} {quick}")), quick);
    for timeout in ["0", "1s"] {
        s.says(
            &format!("slurm-wait --timeout {timeout} {slow}"),
            124,
            "not cancelled",
        );
    }

    // SigCgt is the mask of the signals that a process catches, and SIGINT's bit is 2.
    let ctrl_c = format!(
        "set -m
         slurm-wait {slow} &
         until grep -qx slurm-wait /proc/$!/comm; do sleep .05; done
         until (( 0x$(grep SigCgt /proc/$!/status | cut -f2) & 2 )); do sleep .05; done
         kill -INT $!
         wait $!"
    );
    s.says(&ctrl_c, 130, "not cancelled");
    s.until(&format!(
        "test $(slurm-status {slow} --get state) = running"
    ));
}

#[test]
fn following_waits_for_the_start_crosses_restarts_and_ends_with_the_job() {
    let s = sandbox();
    let log = s.ok("
        slurm-submit --retries 1 -- bash -c 'printf try{attempt}; test {attempt} = 1' |
            slurm-logs -f |
            grep -v slurmline");
    assert_eq!(log, "try0\ntry1");
    s.says(
        "slurm-submit --follow -- bash -c 'echo hello; exit 5'",
        5,
        "hello",
    );
}

#[test]
fn a_cancelled_sweep_starts_no_more_jobs() {
    let s = sandbox();
    s.script("train", "touch started$1; sleep 600");
    s.ok("slurm-sweep n=1..4 -- ./train {n} | slurm-submit --max-parallel 1");
    s.until("test -e started1");
    s.ok("slurm-cancel last");
    s.stderr("slurm-wait last", 1);
    assert_eq!(s.ok("slurm-status last --get state | uniq"), "cancelled");
    assert_eq!(s.ok("ls started*"), "started1");
}
