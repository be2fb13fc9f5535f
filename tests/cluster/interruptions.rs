//! Time limits, preemption, dead nodes and requeues, as Slurm really deals them.

use crate::sandbox::{SAVE, Sandbox, TOY_SLOW_AT_FIRST};
use crate::{PREEMPTIBLE, THIRD_NODE, field, preempt, sandbox, slurms_verdict, take_turn};

/// Slurm's shortest limit, with the warning ten seconds in.
const LIMIT: &str = "-t 1 --warn 50s";

/// Trains until it is warned in its first attempt, and finishes in its second.
const UNTIL_WARNED: &str = "
    [ $SLURMLINE_ATTEMPT = 0 ] || exit 0
    trap './save 1; echo saved; exit' USR1
    echo ready
    while :; do sleep .2; done";

/// Has a handler and a worker process, and prints whether the worker outlived the warning.
const PYTHON_WITH_WORKER: &str = "
import multiprocessing, os, signal, time

def on_warning(*_):
    time.sleep(1)
    print(worker.is_alive())
    exit()

if __name__ == '__main__' and os.environ['SLURMLINE_ATTEMPT'] == '0':
    context = multiprocessing.get_context('spawn')
    worker = context.Process(target=time.sleep, args=(600,), daemon=True)
    signal.signal(signal.SIGUSR1, on_warning)
    worker.start()
    time.sleep(600)
";

/// Sets n3 down, and back up once nothing of its jobs is left there.
///
/// A node that comes straight back is the fault campaign's to test.
fn fail_third_node(s: &Sandbox) {
    s.admin(
        "login",
        "scontrol update node=n3 state=drain reason=test
         scontrol update node=n3 state=down reason=test",
    );
    s.admin(
        "n3",
        "while pgrep --ns $$ --nslist net slurmstepd; do sleep .3; done; sleep 2",
    );
    s.admin("login", "scontrol update node=n3 state=resume");
}

/// A sandbox in which `./train` is a bash script with these lines.
fn with_trainer(lines: &str) -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).script("train", lines);
    s
}

fn submit_ddp(s: &Sandbox, options: &str, seconds_per_step: f64) -> String {
    s.ok(&format!(
        "slurm-submit -N 2 {options} -- python3 examples/ddp.py --out {{run_dir}} \
         --steps 150 --save-every 5 --pause {seconds_per_step}"
    ))
}

fn final_weights(s: &Sandbox, job: &str) -> String {
    s.ok(&format!(
        "slurm-logs {job} | grep 'final weights' | tail -1"
    ))
}

#[test]
fn ddp_ends_with_the_same_weights_after_a_time_limit_and_a_preemption() {
    let _turn = take_turn(&PREEMPTIBLE);
    let s = sandbox();
    s.copy("examples", "examples");
    let uninterrupted = submit_ddp(&s, "", 0.0);
    let id = submit_ddp(&s, "-p scavenge --gres red:1 -t 10 --warn 179s", 0.15);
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
    s.ends(&uninterrupted, "finished: finished 0");
    assert_eq!(final_weights(&s, &id), final_weights(&s, &uninterrupted));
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
    assert_eq!(s.log(&dependent), "finished");
    assert_eq!(field(&s, quick, "Restarts"), "0");
    assert_eq!(field(&s, slow, "Restarts"), "1");
}

#[test]
fn a_trainer_with_no_handler_trains_to_the_deadline_and_is_requeued() {
    // The warning is due 30 seconds after the job's start, and the deadline after 45.
    let s = with_trainer(
        "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         ./save 1
         while :; do echo $((EPOCHSECONDS - STARTED)); sleep .5; done",
    );
    let setup = "export STARTED=$(SLURM_TIME_FORMAT=%s squeue -h -j $SLURM_JOB_ID -o %S)";
    let id = s.ok(&format!(
        "slurm-submit -N 2 -t 1 --warn 30s --setup '{setup}' -- ./train"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
    let last_seen = s.ok(&format!(
        "slurm-logs {id} --attempt 0 | grep '^[0-9]' | tail -n 1"
    ));
    assert!(last_seen.parse::<u32>().unwrap() > 35, "{last_seen}");
}

#[test]
fn a_python_handler_behind_a_shell_is_warned_and_its_workers_are_not() {
    let s = sandbox();
    s.write("train.py", PYTHON_WITH_WORKER);
    let id = s.ok(&format!(
        "slurm-submit {LIMIT} --max-timeouts 1 -- bash -c 'python3 train.py; echo done'"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(s.output(&format!("{id} --attempt 0")), "True\ndone");
}

#[test]
fn a_trainer_that_requeues_itself_restarts_once_and_spends_the_budget() {
    let s = with_trainer(
        "trap 'scontrol requeue $SLURM_JOB_ID' USR1
         trap exit TERM
         while :; do sleep .2; done",
    );
    let id = s.ok(&format!("slurm-submit {LIMIT} --max-timeouts 1 -- ./train"));
    s.ends(&id, "timeout timeout: timeout 124");
    // The trainer's last requeue starts the job once more, and that must add no attempt.
    assert_eq!(slurms_verdict(&s, &id), "FAILED 124:0");
    s.ends(&id, "timeout timeout: timeout 124");
}

#[test]
fn a_requeue_with_no_warning_is_one_restart_even_if_the_trainer_exits_0() {
    let s = with_trainer("[ $SLURMLINE_ATTEMPT = 1 ] || scontrol requeue $SLURM_JOB_ID");
    let id = s.ok("slurm-submit -- ./train");
    s.ends(&id, "requeued finished: finished 0");
}

#[test]
fn a_requeue_is_no_finish_when_slurms_term_also_kills_our_squeue() {
    let s = with_trainer(
        "[ $SLURMLINE_ATTEMPT = 1 ] && exit
         touch ~/kill-next-squeue
         scontrol requeue $SLURM_JOB_ID",
    );
    s.fake(
        "squeue",
        r#"if [ -n "$SLURM_JOB_ID" ] && rm ~/kill-next-squeue; then sleep 1; kill $$; fi
           exec /usr/bin/squeue "$@""#,
    );
    let id = s.ok("slurm-submit -- ./train");
    s.ends(&id, "requeued finished: finished 0");
}

#[test]
fn preemption_with_only_term_still_warns() {
    let _turn = take_turn(&PREEMPTIBLE);
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok("slurm-submit -p scavenge --gres green:1 --max-timeouts 0 -- ./train");
    s.until_logged(&id, "ready");
    preempt(&s, &id, "green");
    s.ends(&id, "preempted finished: finished 0");
    if !s.slurm_kills_tasks_at_once() {
        assert!(s.log(&id).contains("saved"));
    }
}

#[test]
fn preemption_with_grace_time_saves_and_restarts_from_that_checkpoint() {
    let _turn = take_turn(&PREEMPTIBLE);
    // The grace time starts with a TERM, which some sites send to the trainer itself too.
    let s = with_trainer(&format!("trap '' TERM\n{UNTIL_WARNED}"));
    let id = s.ok("slurm-submit -p grace --gres blue:1 -- ./train");
    s.until_logged(&id, "ready");
    preempt(&s, &id, "blue");
    s.ends(&id, "preempted finished: finished 0");
    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
    assert_eq!(s.output(&format!("{id} --attempt 0")), "ready\nsaved");
    let checkpoint = s.status(&id, "attempts.1.checkpoint");
    assert!(checkpoint.ends_with("/step_1.ckpt"), "{checkpoint}");
}

#[test]
fn preemption_lets_the_save_of_a_trainer_with_no_handler_end() {
    let _turn = take_turn(&PREEMPTIBLE);
    let s = with_trainer(
        "trap '' TERM
         [ $SLURMLINE_ATTEMPT = 1 ] && exec cat $SLURMLINE_CHECKPOINT
         {
             echo begun; echo ready >&2
             until squeue -j $SLURM_JOB_ID -hO PreemptTime | grep -q '[0-9]'; do sleep .3; done
             sleep 2; echo ended
         } > $SLURMLINE_RUN_DIR/ckpt.pt
         sleep 600",
    );
    let id = s.ok("slurm-submit -p grace --gres blue:1 -- ./train");
    s.until_logged(&id, "ready");
    preempt(&s, &id, "blue");
    s.ends(&id, "preempted finished: finished 0");
    assert!(s.log(&id).ends_with("begun\nended"), "{}", s.log(&id));
}

#[test]
fn a_job_survives_the_loss_of_its_last_node_and_of_its_first() {
    let _turn = take_turn(&THIRD_NODE);
    for nodes in ["-N 2 -w n1,n3", "-w n3"] {
        let s = with_trainer(TOY_SLOW_AT_FIRST);
        let id = s.ok(&format!(
            "slurm-submit -p whole {nodes} --resume-arg=--resume={{checkpoint}} \
             -- ./train --out {{run_dir}} --steps 150 --save-every 2"
        ));
        s.until_logged(&id, "saved");
        fail_third_node(&s);
        s.ends(&id, "node-failure finished: finished 0");
        s.ok(&format!(
            "slurm-logs {id} --attempt 1 | grep 'starts at step [1-9]'"
        ));
    }
}

#[test]
fn a_node_failure_where_requeue_is_forbidden_is_a_failure_and_no_cancel() {
    let _turn = take_turn(&THIRD_NODE);
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok("slurm-submit -p whole -N 2 -w n1,n3 --sbatch=--no-requeue -- ./train");
    s.until_logged(&id, "ready");
    fail_third_node(&s);
    s.ends(&id, "node-failure: failed 1");
}

#[test]
fn a_restart_in_which_no_step_can_start_is_requeued() {
    let s = with_trainer("[ $SLURMLINE_ATTEMPT != 0 ] || scontrol requeue $SLURM_JOB_ID");
    // In the first restart, another step takes all of the allocation's resources.
    s.write(
        "block",
        r#"if [ "$SLURM_RESTART_COUNT" = 1 ]; then
               srun bash -c 'touch blocked; sleep 600' &
               until [ -e blocked ]; do sleep .1; done
           fi"#,
    );
    let id = s.ok("slurm-submit --setup 'source ./block' -- ./train");
    s.ends(&id, "requeued node-failure finished: finished 0");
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
    assert!(!s.log(&id).contains("saved"));
}

#[test]
fn where_requeue_is_forbidden_the_job_times_out_and_says_how_to_go_on() {
    let s = with_trainer(UNTIL_WARNED);
    let id = s.ok(&format!(
        "slurm-submit {LIMIT} --sbatch=--no-requeue -- ./train"
    ));
    s.ends(&id, "timeout: timeout 124");
    assert_eq!(slurms_verdict(&s, &id), "FAILED 124:0");
    assert!(s.status(&id, "reason").contains("--restart resubmit"));
    s.ok(&format!(
        "grep 'slurm-resume {id} | slurm-submit' runs/.slurmline/*/batch.log"
    ));
}

#[test]
fn an_extended_limit_is_noticed_before_the_warning() {
    // Without the extension, the warning would come 20 seconds after the start.
    let s = with_trainer(
        "trap 'echo warned' USR1
         echo ready
         until [ -e extended ]; do sleep .2; done
         sleep 25",
    );
    let id = s.ok("slurm-submit -t 1 --warn 40s -- ./train");
    s.until_logged(&id, "ready");
    s.admin("login", &format!("scontrol update job {id} TimeLimit=10"));
    s.write("extended", "");
    s.ends(&id, "finished: finished 0");
    assert_eq!(s.log(&id), "ready");
}
