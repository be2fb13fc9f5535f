//! Our own processes and the file system failing under a trainer that has no retries.

use super::disturbances::{FAULTY_DISK, with_faulty_disk};
use crate::sandbox;
use crate::sandbox::{TOY_SLOW_AT_FIRST, toy};

const GOES_ON: &str = "infrastructure finished: finished 0";

#[test]
fn a_killed_supervisor_is_replaced_and_the_training_goes_on_from_its_checkpoint() {
    let s = sandbox();
    s.script("train", TOY_SLOW_AT_FIRST);
    let setup = "--setup 'echo $$ > supervisor; sleep 600 & echo $! >> helpers'";
    let submit = toy(setup, "--steps 400 --save-every 2");
    let id = s.ok(&submit.replace("toy_trainer", "./train"));
    s.until_logged(&id, "saved");
    s.ok("kill -9 $(cat supervisor)");
    s.ends(&id, GOES_ON);
    assert_eq!(
        s.status(&id, "attempts.0.detail"),
        "its supervisor was killed"
    );
    s.ok(&format!("slurm-logs {id} | grep 'starts at step [1-9]'"));
    s.ok("! grep -s '^State:.[RS]' /proc/$(head -1 helpers)/status");
}

#[test]
fn a_killed_wrapper_takes_its_trainer_along_and_costs_no_retry() {
    let s = sandbox();
    s.script(
        "train",
        "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         echo $$ > pid$RANK
         [ $RANK = 0 ] || kill -9 $PPID
         exec sleep 600",
    );
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.ends(&id, GOES_ON);
    assert_eq!(s.status(&id, "attempts.0.failure.rank"), "1");
    s.until("test ! -e /proc/$(cat pid1) || grep -q zombie /proc/$(cat pid1)/status");
}

#[test]
fn a_trainer_that_dies_of_a_stale_file_handle_runs_again() {
    let s = sandbox();
    s.script(
        "train",
        "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         echo 'OSError: [Errno 116] Stale file handle' >&2
         exit 1",
    );
    let id = s.ok("slurm-submit -- ./train");
    s.ends(&id, GOES_ON);
}

#[test]
fn a_trainer_that_dies_in_silence_while_the_quota_is_full_runs_again_once_there_is_room() {
    let s = with_faulty_disk();
    s.script(
        "train",
        "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         echo quota /runs/ > ~/fault
         exit 1",
    );
    let id = s.ok(&format!("slurm-submit {FAULTY_DISK} -- ./train"));
    s.until("grep -e 'will try again' -e 'slurmline: job .* failed' runs/.slurmline/*/batch.log");
    s.ok("rm ~/fault");
    s.ends(&id, GOES_ON);
    assert!(s.status(&id, "attempts.0.detail").contains("quota"));
}
