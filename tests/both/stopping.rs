//! Crashes, stalls and cancels.

use crate::sandbox;
use crate::sandbox::{SAVE, toy};

#[test]
fn a_crash_is_retried_from_the_newest_complete_checkpoint() {
    let s = sandbox();
    s.write("save", SAVE).script(
        "train",
        "echo from ${1-nothing}
         [ $SLURMLINE_ATTEMPT = 1 ] && exit
         ./save 1 2
         : > $SLURMLINE_RUN_DIR/step_3.ckpt
         kill -SEGV $$",
    );
    let id = s.ok("slurm-submit --retries 1 --resume-arg {checkpoint} -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(
        s.ok(&format!("slurm-logs {id} --attempt 0")),
        "from nothing"
    );
    let second_log = s.ok(&format!("slurm-logs {id} --attempt 1"));
    assert!(
        second_log.contains("restarted (crashed), offered"),
        "{second_log}"
    );
    assert!(second_log.ends_with("step_2.ckpt"), "{second_log}");
    let moved_to = s.ok(&format!(
        "cd runs/{id}; find . -name step_3.ckpt | cut -d/ -f2"
    ));
    assert_eq!(moved_to, ".slurmline-torn");

    let without_retries = s.ok("slurm-submit -- ./train");
    s.ends(&without_retries, "crashed: failed 139");
}

#[test]
fn with_only_incomplete_checkpoints_the_job_fails_rather_than_start_from_zero() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         if [ $SLURMLINE_ATTEMPT = 0 ]; then echo weights > checkpoint.pth; exit 3; fi
         cat checkpoint.pth; : > checkpoint.pth; exit 3",
    );
    s.says(
        "slurm-submit --retries 3 --keep-last-good=false --wait -- ./train",
        1,
        "only incomplete checkpoints",
    );
    s.ends("last", "crashed crashed: failed 1");
}

#[test]
fn silence_is_a_stall_and_is_retried_like_a_crash() {
    let s = sandbox();
    let id = s.ok("slurm-submit --stall-timeout 3s --retries 1 -- sleep 600");
    s.ends(&id, "stalled stalled: failed 1");
}

#[test]
fn a_cancel_sends_term_and_no_warning() {
    let s = sandbox();
    s.script(
        "train",
        "trap 'echo warned' USR1
         trap 'echo got term; exit 0' TERM
         echo ready
         while :; do sleep .1; done",
    );
    let id = s.ok("slurm-submit --retries 5 -- ./train");
    s.until_logged(&id, "ready");
    assert_eq!(s.ok(&format!("slurm-cancel {id}")), id);
    s.ends(&id, "cancelled: cancelled 1");

    let log = s.log(&id);
    assert!(!log.contains("warned"), "{log}");
    if !s.slurm_kills_tasks_at_once() {
        assert!(log.contains("got term"), "{log}");
    }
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
