//! Time limits, preemption, dead nodes and requeues, as Slurm really deals them.

use std::sync::{Mutex, PoisonError};

use crate::sandbox::{SAVE, Sandbox, toy};
use crate::{field, sandbox, slurms_verdict};

/// Slurm's shortest limit, with the warning ten seconds in.
const LIMIT: &str = "-t 1 --warn 50s";
/// Trains until it is warned in its first attempt, and finishes in its second.
const UNTIL_WARNED: &str = "#!/bin/bash\n[ $SLURMLINE_ATTEMPT = 0 ] || exit 0\ntrap './save 1; echo saved; exit' USR1\necho ready\nwhile :; do sleep .2; done";

/// Held by a test that uses n3, which one of them sets down.
pub static THIRD_NODE: Mutex<()> = Mutex::new(());

/// Held by a test with a job that can be preempted, since Slurm may preempt more than it has to.
static PREEMPTIBLE: Mutex<()> = Mutex::new(());

/// Takes the token that `job` holds on its first node.
fn preempt(s: &Sandbox, job: &str, token: &str) {
    s.ok(&format!(
        "sbatch -o /dev/null -p urgent -w {} --gres {token}:1 --wrap true",
        field(s, job, "BatchHost")
    ));
}

/// Sets n3 down, and back up once nothing of its jobs is left there. The fault campaign brings it straight back.
fn fail_third_node(s: &Sandbox) {
    s.admin(
        "login",
        "scontrol update node=n3 state=drain reason=test; scontrol update node=n3 state=down reason=test",
    );
    s.admin(
        "n3",
        "while pgrep --ns $$ --nslist net slurmstepd; do sleep .3; done; sleep 2",
    );
    s.admin("login", "scontrol update node=n3 state=resume");
}

fn with_trainer(script: &str) -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).write("train", script);
    s
}

#[test]
fn ddp_ends_with_the_same_weights_after_a_time_limit_and_a_preemption() {
    let _turn = PREEMPTIBLE.lock().unwrap_or_else(PoisonError::into_inner);
    let s = sandbox();
    s.copy("examples", "examples");
    let submit = |options, pause| {
        s.ok(&format!("slurm-submit -N 2 {options} -- python3 examples/ddp.py --out {{run_dir}} --steps 150 --save-every 5 --pause {pause}"))
    };
    let plain = submit("", 0.0);
    let id = submit("-p scavenge --gres red:1 -t 10 --warn 179s", 0.15);
    s.until_logged(&id, "step 10:");
    // Shortening the limit starts the clock at a known step, however loaded the machine is.
    s.ok(&format!(
        "scontrol update job {id} TimeLimit=3; scancel --batch --signal USR1 {id}"
    ));
    s.until(&format!(
        "slurm-status {id} --get attempts.0.end | grep timeout"
    ));
    s.admin("login", &format!("scontrol update job {id} TimeLimit=10"));
    s.until(&format!("slurm-logs {id} --attempt 1 | grep 'starts at'"));
    preempt(&s, &id, "red");
    s.ends(&id, "timeout preempted finished: finished 0");
    s.ends(&plain, "finished: finished 0");
    let weights = |job| {
        s.ok(&format!(
            "slurm-logs {job} | grep 'final weights' | tail -1"
        ))
    };
    assert_eq!(weights(&id), weights(&plain));
}

#[test]
fn a_time_limit_restarts_one_element_and_its_dependent_waits() {
    let s = with_trainer(UNTIL_WARNED);
    let ids = s.ok(&format!(
        "slurm-sweep run=true,./train -- {{run}} | slurm-submit {LIMIT}"
    ));
    let (quick, slow) = ids.split_once('\n').unwrap();
    let dependent = s.ok(&format!(
        "slurm-submit --after {slow} -- slurm-status {slow} --get state"
    ));
    s.ends(slow, "timeout finished: finished 0");
    s.ends(&dependent, "finished: finished 0");
    assert_eq!(s.ok(&format!("slurm-logs {dependent}")), "finished");
    assert_eq!(
        (field(&s, quick, "Restarts"), field(&s, slow, "Restarts")),
        ("0".into(), "1".into())
    );
}

#[test]
fn a_trainer_with_no_handler_trains_to_the_deadline_and_is_requeued() {
    let s = with_trainer("#!/bin/bash\n[ $SLURMLINE_ATTEMPT = 0 ] || exit 0\n./save 1; sleep 600");
    let id = s.ok("slurm-submit -N 2 -t 1 --warn 30s -- ./train");
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
}

#[test]
fn a_python_handler_behind_a_shell_is_warned_and_its_workers_are_not() {
    let script = "import multiprocessing as m, os, signal, time\n\
                  if __name__ == '__main__' and os.environ['SLURMLINE_ATTEMPT'] == '0':\n \
                  worker = m.get_context('spawn').Process(target=time.sleep, args=(600,), daemon=True)\n \
                  signal.signal(signal.SIGUSR1, lambda *_: (time.sleep(1), print(worker.is_alive()), exit()))\n \
                  worker.start()\n time.sleep(600)\n";
    let s = with_trainer(script);
    let id = s.ok(&format!(
        "slurm-submit {LIMIT} --max-timeouts 1 -- bash -c 'python3 train; echo done'"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(s.ok(&format!("slurm-logs {id} --attempt 0")), "True\ndone");
}

#[test]
fn a_trainer_that_requeues_itself_restarts_once_and_spends_the_budget() {
    let s = with_trainer(
        "#!/bin/bash\ntrap 'scontrol requeue $SLURM_JOB_ID' USR1; trap exit TERM\nwhile :; do sleep .2; done",
    );
    let id = s.ok(&format!("slurm-submit {LIMIT} --max-timeouts 1 -- ./train"));
    s.ends(&id, "timeout timeout: timeout 124");
    assert_eq!(slurms_verdict(&s, &id), "FAILED 124:0");
    s.ends(&id, "timeout timeout: timeout 124");
}

#[test]
fn a_requeue_with_no_warning_is_one_restart_even_if_the_trainer_exits_0() {
    let s =
        with_trainer("#!/bin/bash\n[ $SLURMLINE_ATTEMPT = 1 ] || scontrol requeue $SLURM_JOB_ID");
    s.ends(
        &s.ok("slurm-submit -- ./train"),
        "requeued finished: finished 0",
    );
}

#[test]
fn a_requeue_is_no_finish_when_slurms_term_also_ends_the_question_why() {
    let s = with_trainer(
        "#!/bin/bash\n[ $SLURMLINE_ATTEMPT = 1 ] || { touch ~/doomed; scontrol requeue $SLURM_JOB_ID; }",
    );
    s.fake(
        "squeue",
        "if [ -n \"$SLURM_JOB_ID\" ] && rm ~/doomed; then sleep 1; kill $$; fi; exec /usr/bin/squeue \"$@\"",
    );
    s.ends(
        &s.ok("slurm-submit -- ./train"),
        "requeued finished: finished 0",
    );
}

#[test]
fn preemption_with_only_term_still_warns() {
    let _turn = PREEMPTIBLE.lock().unwrap_or_else(PoisonError::into_inner);
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok("slurm-submit -p scavenge --gres green:1 --max-timeouts 0 -- ./train");
    s.until_logged(&id, "ready");
    preempt(&s, &id, "green");
    s.ends(&id, "preempted finished: finished 0");
    // Where Slurm signals whole process trees, srun kills the tasks at once.
    let tracks_by_cgroup = s.ok("scontrol show config").contains("proctrack/cgroup");
    assert!(s.ok(&format!("slurm-logs {id}")).contains("saved") || !tracks_by_cgroup);
}

#[test]
fn preemption_with_grace_time_restarts() {
    let _turn = PREEMPTIBLE.lock().unwrap_or_else(PoisonError::into_inner);
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok("slurm-submit -p grace --gres blue:1 -- ./train");
    s.until_logged(&id, "ready");
    preempt(&s, &id, "blue");
    s.ends(&id, "preempted finished: finished 0");
    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
}

#[test]
fn a_job_survives_the_loss_of_its_last_node_and_of_its_first() {
    let _turn = THIRD_NODE.lock().unwrap_or_else(PoisonError::into_inner);
    for nodes in ["-p whole -N 2 -w n1,n3", "-p whole -w n3"] {
        let s = sandbox();
        let id = s.ok(&toy(nodes, "--steps 150 --step-time 50 --save-every 5"));
        s.until_logged(&id, "saved");
        fail_third_node(&s);
        s.ends(&id, "node-failure finished: finished 0");
    }
}

#[test]
fn a_node_failure_where_requeue_is_forbidden_is_a_failure_and_no_cancel() {
    let _turn = THIRD_NODE.lock().unwrap_or_else(PoisonError::into_inner);
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok("slurm-submit -p whole -N 2 -w n1,n3 --sbatch=--no-requeue -- ./train");
    s.until_logged(&id, "ready");
    fail_third_node(&s);
    s.ends(&id, "node-failure: failed 1");
}

#[test]
fn a_restart_in_which_no_step_can_start_is_requeued() {
    let s =
        with_trainer("#!/bin/bash\n[ $SLURMLINE_ATTEMPT != 0 ] || scontrol requeue $SLURM_JOB_ID");
    let blocker = "[ \"$SLURM_RESTART_COUNT\" != 1 ] || { srun bash -c \"touch in; sleep 600\" & until [ -e in ]; do sleep .1; done; }";
    s.ends(
        &s.ok(&format!("slurm-submit --setup '{blocker}' -- ./train")),
        "requeued node-failure finished: finished 0",
    );
}

#[test]
fn a_job_that_scancel_ended_never_comes_back() {
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.until_logged(&id, "ready");
    s.ok(&format!("scancel {id}"));
    s.ends(&id, "cancelled: cancelled 1");
    assert!(slurms_verdict(&s, &id).starts_with("CANCELLED"));
    s.ok(&format!("scontrol requeue {id}"));
    assert!(!slurms_verdict(&s, &id).starts_with("COMPLETED"));
    s.ends(&id, "cancelled: cancelled 1");
    assert!(!s.ok(&format!("slurm-logs {id}")).contains("saved"));
}

#[test]
fn where_requeue_is_forbidden_the_job_times_out_and_says_how_to_go_on() {
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok(&format!(
        "slurm-submit {LIMIT} --sbatch=--no-requeue -- ./train"
    ));
    s.ends(&id, "timeout: timeout 124");
    assert_eq!(slurms_verdict(&s, &id), "FAILED 124:0");
    s.ok(&format!(
        "grep 'slurm-resume {id} | slurm-submit' runs/.slurmline/*/batch.log"
    ));
}

#[test]
fn an_extended_limit_is_noticed_before_the_warning() {
    let s = with_trainer(
        "#!/bin/bash\ntrap 'echo warned' USR1\necho ready\nuntil [ -e extended ]; do sleep .2; done; sleep 25",
    );
    let id = s.ok("slurm-submit -t 1 --warn 40s -- ./train");
    s.until_logged(&id, "ready");
    s.admin("login", &format!("scontrol update job {id} TimeLimit=10"));
    s.write("extended", "").ends(&id, "finished: finished 0");
    assert_eq!(s.ok(&format!("slurm-logs {id}")), "ready");
}
