//! Crashes, stalls and cancels.

use crate::sandbox;
use crate::sandbox::{SAVE, toy};

#[test]
fn a_crash_is_retried_from_the_newest_whole_checkpoint() {
    let s = sandbox();
    s.write("save", SAVE);
    s.write("train", "#!/bin/bash\necho from ${1-nothing}\n[ $SLURMLINE_ATTEMPT = 1 ] && exit\n./save 1 2; : > $SLURMLINE_RUN_DIR/step_3.ckpt; kill -SEGV $$");
    let id = s.ok("slurm-submit --retries 1 --resume-arg {checkpoint} -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(
        s.ok(&format!("slurm-logs {id} --attempt 0")),
        "from nothing"
    );
    let second = s.ok(&format!("slurm-logs {id} --attempt 1"));
    assert!(
        second.contains("restarted (crashed) from") && second.ends_with("step_2.ckpt"),
        "{second}"
    );
    assert_eq!(
        s.ok(&format!(
            "cd runs/{id}; find . -name step_3.ckpt | cut -d/ -f2"
        )),
        ".slurmline-torn"
    );
    s.ends(&s.ok("slurm-submit -- ./train"), "crashed: failed 139");
}

#[test]
fn with_only_torn_checkpoints_the_job_fails_rather_than_start_from_zero() {
    let s = sandbox();
    s.says(
        "slurm-submit --retries 3 --wait -- bash -c ': > {run_dir}/checkpoint.pth; exit 3'",
        1,
        "only torn checkpoints",
    );
    s.ends("last", "crashed: failed 1");
}

#[test]
fn silence_is_a_stall_and_output_is_not() {
    let s = sandbox();
    let quiet = s.ok("slurm-submit --stall-timeout 3s --retries 1 -- sleep 600");
    let talking =
        s.ok("slurm-submit --stall-timeout 3s -- bash -c 'for i in $(seq 16); do echo $i; sleep .3; done'");
    s.ends(&quiet, "stalled stalled: failed 1");
    s.ends(&talking, "finished: finished 0");
}

#[test]
fn a_cancel_sends_term_and_no_warning() {
    let s = sandbox();
    s.write("train", "#!/bin/bash\ntrap 'echo warned' USR1; trap 'echo got term; exit 0' TERM\necho ready\nwhile :; do sleep .1; done");
    let id = s.ok("slurm-submit --retries 5 -- ./train");
    s.until_logged(&id, "ready");
    assert_eq!(s.ok(&format!("slurm-cancel {id}")), id);
    s.ends(&id, "cancelled: cancelled 1");
    assert!(!s.ok(&format!("slurm-logs {id}")).contains("warned"));
}

#[test]
fn cancel_with_save_waits_for_the_checkpoint() {
    let s = sandbox();
    let id = s.ok(&toy(
        "-N 2",
        "--handler --steps 99999 --step-time 50 --save-every 99999 --save-time 700",
    ));
    s.until_logged(&id, "starts at");
    s.ok(&format!(
        "slurm-cancel --save {id}; slurm-checkpoint runs/{id}"
    ));
    s.ends(&id, "cancelled: cancelled 1");
}

#[test]
fn a_killed_wrapper_is_a_crash_of_its_rank() {
    let s = sandbox();
    let id = s.ok(
        "slurm-submit -N 2 -- bash -c 'echo $$ > pid$RANK; [ $RANK = 0 ] || kill -9 $PPID; exec sleep 600'",
    );
    s.ends(&id, "crashed: failed 137");
    assert_eq!(
        s.ok(&format!("slurm-status {id} --get attempts.0.failure.rank")),
        "1"
    );
    s.until("test ! -e /proc/$(cat pid1) || grep -q zombie /proc/$(cat pid1)/status");
}

#[test]
fn a_killed_supervisor_is_a_failure_that_can_be_resumed() {
    let s = sandbox();
    let id = s.ok(&toy(
        "--setup 'echo $$ > supervisor'",
        "--steps 200 --step-time 30 --save-every 5",
    ));
    s.until_logged(&id, "saved");
    s.ok("kill -9 $(cat supervisor)");
    s.ends(&id, "crashed: failed 137");
    s.ok(&format!(
        "slurm-resume {id} --replace=--step-time=0 | slurm-submit | slurm-wait"
    ));
}
