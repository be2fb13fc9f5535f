//! `slurm-resume`, and `--resume-from`.

use serde_json::Value;

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox};

/// Finishes if its arguments name a checkpoint. Otherwise it saves two, and fails.
const FAILS_UNTIL_RESUMED: &str = r#"
    echo args "$@"
    if [[ $* == *step_* ]]; then exit; fi
    ./save 1 2
    echo -n step_2.ckpt > $SLURMLINE_RUN_DIR/last_checkpoint
    echo c > $SLURMLINE_RUN_DIR/config.yaml
    exit 3"#;

/// Runs a job that fails with a checkpoint, and returns its id.
fn failed_job(s: &Sandbox, options: &str) -> String {
    s.write("save", SAVE).script("train", FAILS_UNTIL_RESUMED);
    let id = s.ok(&format!(
        "slurm-submit {options} --resume-arg {{checkpoint}} -- ./train --lr 1 {{run_id}}"
    ));
    s.ends(&id, "crashed: failed 3");
    id
}

#[test]
fn a_resumed_job_continues_in_a_copy_and_leaves_the_old_run_alone() {
    let s = sandbox();
    let old = failed_job(&s, "-J 'a|b c' -t 10");
    let list_old_run = format!("find runs/{old} -printf '%p %T@ %n\n' | sort");
    let old_run_before = s.ok(&list_old_run);
    s.write("slurmline.toml", "env = { ADDED_SINCE = 1 }");

    let record = s.json(&format!(
        "slurm-resume {old} --replace=--lr=2 --carry '*.yaml' | slurm-submit -t 20 --wait --json"
    ));
    let new = record["id"].as_str().unwrap();
    let run_dir = record["run_dir"].as_str().unwrap();
    let run_id = s.status(&old, "run_id");
    assert_eq!(record["name"], format!("a|b c_resumed_from_{old}"));
    assert_eq!(record["settings"]["time"], "20");
    assert_eq!(record["settings"]["env"], Value::Null);
    assert_eq!(
        s.ok(&format!("slurm-logs {new} -n 1")),
        format!("args --lr 2 {run_id} {run_dir}/step_2.ckpt")
    );
    assert_eq!(
        s.ok(&format!("ls runs/{new}")),
        "config.yaml\nlast_checkpoint\nslurmline\nstep_2.ckpt"
    );
    assert_eq!(s.ok(&list_old_run), old_run_before);

    s.says(
        &format!("slurm-resume {old}"),
        1,
        &format!("already been resumed as job {new}"),
    );
    s.says(&format!("slurm-resume {new}"), 1, "has finished");
    assert_eq!(
        s.ok("slurm-status --state failed --json | slurm-resume"),
        ""
    );
    assert_eq!(
        s.ok(&format!("slurm-resume {new} --force --get name")),
        format!("a|b c_resumed_from_{old}_resumed_from_{new}")
    );
}

#[test]
fn a_fixed_directory_gets_a_sibling_or_is_continued_in_place() {
    let s = sandbox();
    let old = failed_job(&s, "--run-dir out");
    let sibling = s.ok(&format!("slurm-resume {old} --get options.run-dir"));
    assert!(sibling.ends_with("/out_%j"), "{sibling}");

    let new = s.ok(&format!("slurm-resume {old} --in-place --submit"));
    s.ends(&new, "finished: finished 0");
    s.ends(&old, "crashed: failed 3");
    // The two jobs share one log file, and each shows only its own part.
    for job in [&old, &new] {
        assert_eq!(s.ok(&format!("slurm-logs {job} | grep -c ^args")), "1");
    }
    assert_eq!(s.status("out", "id"), new);
}

#[test]
fn it_never_starts_from_zero_or_in_another_environment_silently() {
    let s = sandbox();
    let id = s.ok("VIRTUAL_ENV=/env/a slurm-submit -- sleep 600");
    s.says(&format!("slurm-resume {id}"), 1, "is still");
    s.ok(&format!("slurm-cancel {id}; slurm-wait {id} || true"));
    s.says(
        &format!("slurm-resume {id} --fresh"),
        1,
        "had the Python environment /env/a",
    );
    s.says(
        &format!("VIRTUAL_ENV=/env/a slurm-resume {id}"),
        1,
        "left no checkpoint",
    );
    s.says(
        &format!("VIRTUAL_ENV=/env/a slurm-submit --resume-job {id}"),
        1,
        "left no checkpoint",
    );
    s.says(
        &format!("VIRTUAL_ENV=/env/a slurm-resume {id} --fresh"),
        0,
        "it was not copied",
    );
}

#[test]
fn resume_from_is_checked_at_submit_and_applies_from_the_first_attempt() {
    let s = sandbox();
    s.write("old/model_9.pkl", "weights")
        .write("old/last_checkpoint", "model_9.pkl\r\n")
        .write("old/empty.pth", "");
    s.says(
        "slurm-submit --resume-from old/nothing.pth -- true",
        1,
        "does not exist",
    );
    s.says(
        "slurm-submit --resume-from old/empty.pth -- true",
        1,
        "is incomplete",
    );
    let run_dir = s.ok(
        "slurm-submit --resume-from old/last_checkpoint --checkpoint-dir output \
         --resume-arg {checkpoint} --wait --get run_dir -- printf '%s\n'",
    );
    assert_eq!(
        s.ok("slurm-logs last -n 1"),
        format!("{run_dir}/output/model_9.pkl")
    );
    assert_eq!(
        s.ok(&format!("cat {run_dir}/output/last_checkpoint")),
        "model_9.pkl"
    );
}

#[test]
fn a_saved_record_resumes_its_job_once() {
    let s = sandbox();
    let old = failed_job(&s, "");
    s.says(
        &format!("slurm-resume {old} --replace=--flag=1 -- ./train --flag --lr 1"),
        2,
        "no `--flag` with a value",
    );
    s.ok(&format!("slurm-resume {old} > record"));
    s.says("cat record record | slurm-submit", 1, "resumed twice");
    s.ok("slurm-submit < record");
    s.says("slurm-submit < record", 1, "resumed twice");
}

#[test]
fn submits_of_one_resume_record_at_once_make_one_job() {
    let s = sandbox();
    let id = s.ok("slurm-submit -- bash -c 'echo w > {run_dir}/step_1.ckpt; exit 3'");
    s.ends(&id, "crashed: failed 3");
    s.ok(&format!(
        "slurm-resume {id} -- true > record
         for n in 1 2 3 4; do
             (slurm-submit - < record >> ids 2>> said && echo 0 || echo $?) >> codes &
         done
         wait"
    ));
    assert_eq!(s.ok("sort codes | tr -d '\\n'"), "0111");
    let winner = s.ok("cat ids");
    s.ends(&winner, "finished: finished 0");
    let refusal = format!("already been resumed as job {winner}");
    assert_eq!(s.read("said").matches(&refusal).count(), 3);
}

#[test]
fn a_finished_run_goes_on_with_the_optimizer_of_its_checkpoint() {
    let s = sandbox();
    let id = s.ok(&sandbox::toy("--wait", "--layout pair"));
    let resumed = s.ok(&format!(
        "slurm-resume --force {id} --replace=--steps=120 | slurm-submit --wait"
    ));
    assert!(s.log(&resumed).contains("starts at step 100"));
}
