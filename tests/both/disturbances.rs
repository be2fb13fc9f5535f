//! A slow or failing file system, and other things that must not cost a job its restart.

use std::process::Command;

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox, repository};

/// Gives the job's supervisor and wrappers the file system of `faulty_disk.c`.
pub const FAULTY_DISK: &str = "--setup 'export LD_PRELOAD=~/faulty_disk.so'";

/// The warning is due at once, and is repeated until the trainer has a handler.
const WARNED_AT_ONCE: &str = "-t 10 --warn 599s";

/// A sandbox with the library that [`FAULTY_DISK`] loads.
pub fn with_faulty_disk() -> Sandbox {
    let s = sandbox();
    let compiler = Command::new("cc")
        .args(["-shared", "-fPIC", "-o"])
        .arg(s.home().join("faulty_disk.so"))
        .arg(repository().join("tests/faulty_disk.c"))
        .status();
    assert!(compiler.expect("Rust links with cc too").success());
    s.write("save", SAVE);
    s
}

/// Submits a trainer that, when it is warned, saves, starts `fault` and exits.
fn submit_with_fault_at_the_warning(s: &Sandbox, fault: &str) -> String {
    s.script(
        "train",
        &format!(
            "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
             trap './save 1; echo {fault} > ~/fault; exit' USR1
             while :; do sleep .1; done"
        ),
    );
    s.ok(&format!(
        "slurm-submit {WARNED_AT_ONCE} {FAULTY_DISK} -- ./train"
    ))
}

fn until_in_batch_log(s: &Sandbox, words: &str) {
    s.until(&format!(
        "grep -e '{words}' -e 'slurmline: job [^ ]* [ft]' runs/.slurmline/*/batch.log"
    ));
}

#[test]
fn a_checkpoint_that_cannot_be_read_at_the_warning_is_not_a_lack_of_progress() {
    let s = with_faulty_disk();
    let id = submit_with_fault_at_the_warning(&s, "stale step_1");
    until_in_batch_log(&s, "cannot prepare the attempt.*Stale file handle");
    s.ok("rm ~/fault");
    s.ends(&id, "timeout finished: finished 0");
}

#[test]
fn a_scan_that_does_not_end_does_not_prevent_the_restart() {
    let s = with_faulty_disk();
    let id = submit_with_fault_at_the_warning(&s, "hang step_1");
    until_in_batch_log(&s, "attempt 0 ended: timeout");
    if s.on_cluster {
        s.until(&format!("scontrol show job {id} | grep Restarts=1"));
    }
    s.ok("rm ~/fault");
    s.ends(&id, "timeout finished: finished 0");
}

#[test]
fn a_full_quota_across_a_restart_is_waited_out() {
    let s = with_faulty_disk();
    let id = submit_with_fault_at_the_warning(&s, "quota /slurmline/");
    until_in_batch_log(&s, "cannot write the history");
    if s.on_cluster {
        until_in_batch_log(&s, "could not record how it ended");
    }
    // Long enough for the start of the attempt to be refused as well.
    s.ok("for _ in 1 2 3; do rm ~/struck; until [ -e ~/struck ]; do sleep .1; done; done");
    s.ok("rm ~/fault");
    s.ends(&id, "timeout finished: finished 0");
}

#[test]
fn a_rank_waits_until_it_can_write_its_log() {
    let s = with_faulty_disk();
    s.ok("echo quota rank-1.log > ~/fault");
    let id = s.ok(&format!(
        "slurm-submit -N 2 {FAULTY_DISK} -- printf started"
    ));
    s.until("test -e ~/struck");
    s.ok("rm ~/fault");
    s.ends(&id, "finished: finished 0");
    assert_eq!(s.ok(&format!("slurm-logs {id} --rank 1")), "started");
}

#[test]
fn a_job_that_fails_and_cannot_write_why_still_has_a_reason() {
    let s = with_faulty_disk();
    s.script("train", "echo quota history > ~/fault; exit 3");
    // The supervisor gives up on the history shortly before the time limit.
    let id = s.ok(&format!("slurm-submit -t 1 {FAULTY_DISK} -- ./train"));
    s.says(&format!("slurm-wait {id}"), 1, "check the quota");
}

#[test]
fn a_cancel_is_handled_while_a_checkpoint_is_being_copied() {
    let s = with_faulty_disk();
    s.write("old/model.ckpt", "weights");
    s.ok("echo hang model.ckpt > ~/fault");
    let id = s.ok(&format!(
        "slurm-submit {FAULTY_DISK} --resume-from old/model.ckpt -- true"
    ));
    s.until("test -e ~/struck");
    s.ok(&format!("slurm-cancel {id}"));
    // Only a supervisor that was not killed in its copy writes this.
    s.until(&format!(
        "grep 'slurmline: job {id} cancelled$' runs/.slurmline/*/batch.log"
    ));
    s.ends(&id, ": cancelled 1");
}

#[test]
fn children_that_end_all_the_time_do_not_hide_a_trainers_output() {
    let s = sandbox();
    s.script(
        "train",
        "for i in $(seq 30); do echo $i; (sleep .05 &); sleep .5; done",
    );
    let id = s.ok("slurm-submit --stall-timeout 8s -- ./train");
    s.ends(&id, "finished: finished 0");
}
