//! What people, MPI and the file system do to a job that only Slurm can show.

use crate::both::disturbances::{FAULTY_DISK, with_faulty_disk};
use crate::sandbox;

#[test]
fn suspended_time_is_not_a_stall() {
    let s = sandbox();
    s.script(
        "train",
        "until [ -e resumed ]; do echo ready; sleep .2; done; sleep 2",
    );
    let id = s.ok("slurm-submit --stall-timeout 10s -- ./train");
    s.until_logged(&id, "ready");
    s.admin(
        "login",
        &format!("scontrol suspend {id}; sleep 18; scontrol resume {id}"),
    );
    s.write("resumed", "");
    s.ends(&id, "finished: finished 0");
}

#[test]
fn term_for_the_tasks_ends_the_job_with_the_code_of_term() {
    let s = sandbox();
    let id = s.ok("slurm-submit -- bash -c 'echo ready; exec sleep 600'");
    s.until_logged(&id, "ready");
    s.ok(&format!("scancel --signal TERM {id}"));
    s.ends(&id, "crashed: failed 143");
    let reason = s.status(&id, "reason");
    assert!(
        reason.contains("signal 15") && !reason.contains("memory"),
        "{reason}"
    );
}

#[test]
fn a_warning_that_slurm_sends_to_the_tasks_spares_a_trainer_with_no_handler() {
    let s = sandbox();
    s.script("train", "echo ready; until [ -e go ]; do sleep .1; done");
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.until_logged(&id, "ready");
    s.ok(&format!("scancel --signal USR1 {id}"));
    if s.slurm_kills_tasks_at_once() {
        // Slurm signals the trainer itself there. The job goes on in a second attempt.
        s.until(&format!("slurm-logs {id} --attempt 1 | grep ready"));
        s.write("go", "");
        s.ends(&id, "requeued finished: finished 0");
        return;
    }
    s.until_logged(&id, "USR1, which was not passed on");
    s.write("go", "");
    s.ends(&id, "finished: finished 0");
}

#[test]
fn every_rank_ends_its_save_after_term_for_the_tasks() {
    let s = sandbox();
    s.script(
        "train",
        "trap '[ $RANK = 0 ] && exit 143; sleep 2; echo saved; exit' TERM
         touch ready$RANK
         while :; do sleep .1; done",
    );
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.until("test -e ready0 -a -e ready1");
    s.ok(&format!("scancel --signal TERM {id}"));
    s.ends(&id, "crashed: failed 143");
    s.ok(&format!("slurm-logs {id} --all | grep -F '[rank 1] saved'"));
}

#[test]
fn mpi_abort_ends_the_job_with_its_code_although_slurm_kills_every_task() {
    let s = sandbox();
    // MPICH prints this line, asks Slurm to kill the step, and waits for its own death.
    s.script(
        "train",
        "if [ $RANK = 1 ]; then
             echo 'Abort(7) on node 1: application called MPI_Abort(MPI_COMM_WORLD, 7) - process 1'
             scancel --signal KILL $SLURM_JOB_ID.$SLURM_STEP_ID
         fi
         exec sleep 600",
    );
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.ends(&id, "crashed: failed 7");
    assert_eq!(
        s.status(&id, "reason"),
        "rank 1 on n2 exited with code 7: it called MPI_Abort"
    );
}

#[test]
fn a_history_that_cannot_be_opened_until_the_time_limit_does_not_end_the_job() {
    let s = with_faulty_disk();
    s.ok("echo hang history > ~/fault");
    let id = s.ok(&format!("slurm-submit -t 1 {FAULTY_DISK} -- true"));
    s.until(&format!(
        "scontrol show job {id} | grep -e Restarts=1 -e JobState=TIMEOUT"
    ));
    s.ok("rm ~/fault");
    s.ends(&id, "finished: finished 0");
}

#[test]
fn an_allocation_in_which_slurm_starts_no_step_is_given_up() {
    let s = sandbox();
    s.fake(
        "srun",
        r#"if [ "${SLURM_RESTART_COUNT:-0}" != 0 ]; then exec /usr/bin/srun "$@"; fi
           echo "srun: Job $SLURM_JOB_ID step creation temporarily disabled, retrying (Requested nodes are busy)" >&2
           exec sleep 600"#,
    );
    let job = s.ok("slurm-submit -- true");
    s.ends(&job, "node-failure finished: finished 0");
}
