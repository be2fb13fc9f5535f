//! What people and MPI do to a running job through Slurm.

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
fn a_rank_that_fails_keeps_its_code_when_slurm_then_kills_the_step() {
    let s = sandbox();
    // As with MPI_Abort, the wrappers die too. Rank 0's is stopped, so that it cannot leave first.
    s.script(
        "train",
        "if [ $RANK = 0 ]; then kill -STOP $PPID; touch stopped; exec sleep 600; fi
         until [ -e stopped ]; do sleep .1; done
         exit 7",
    );
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.until(&format!("grep stopping runs/{id}/slurmline/history.jsonl"));
    s.ok(&format!("scancel --signal KILL {id}.0"));
    s.ends(&id, "crashed: failed 7");
    assert!(!s.status(&id, "reason").contains("memory"));
}
