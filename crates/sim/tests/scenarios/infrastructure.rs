//! Nodes that come back, and our own processes or the file system failing under a job.

use slurmline_sim::{Fault, Scenario, run_with_trace};

use crate::{FINISHES_AFTER_ONE_LIMIT, ends, ends_on_both, one_attempt, reason, two_attempts};

const GOES_ON: &str = "infrastructure finished: finished 0";

/// A training that still runs when the nodes of its first allocation come back, after 210 s.
fn long_training(faults: &[(f64, Fault)]) -> Scenario {
    let mut scenario = one_attempt();
    scenario.job.time_limit = 3600;
    scenario.trainer.work = 400;
    scenario.faults = faults.to_vec();
    scenario
}

#[test]
fn nodes_that_were_cut_off_leave_no_trace_and_do_no_harm_when_they_return() {
    let scenario = long_training(&[(10.0, Fault::NodesCutOff)]);
    ends(&scenario, "node-failure finished: finished 0");
}

#[test]
fn an_srun_that_thaws_and_kills_the_new_step_costs_no_retry() {
    let scenario = long_training(&[(10.0, Fault::NodesFreeze)]);
    let mut killed_steps = 0;
    for seed in 0..50 {
        let run = run_with_trace(Scenario {
            seed,
            ..scenario.clone()
        });
        assert_eq!(run.violation, None);
        if run.story() != "node-failure finished: finished 0" {
            assert_eq!(run.story(), format!("node-failure {GOES_ON}"));
            killed_steps += 1;
        }
    }
    assert!(killed_steps > 0);
}

#[test]
fn a_step_that_waits_for_the_one_before_it_is_no_node_failure() {
    let mut scenario = long_training(&[(10.0, Fault::Requeue), (300.0, Fault::KillWrapper(1))]);
    scenario.site.step_lingers = 120.0;
    ends(&scenario, &format!("requeued {GOES_ON}"));
}

#[test]
fn a_job_that_is_preempted_while_it_waits_for_a_step_still_gets_its_successor() {
    let mut scenario = long_training(&[(10.0, Fault::KillWrapper(1)), (40.0, Fault::Preempt(0))]);
    scenario.job.resubmits = true;
    scenario.site.allows_requeue = false;
    scenario.site.kill_wait = 10;
    scenario.site.step_lingers = 120.0;
    ends(&scenario, "infrastructure preempted finished: finished 0");
}

#[test]
fn a_crash_on_a_node_that_is_cut_off_does_not_end_the_job() {
    let mut scenario = long_training(&[(10.0, Fault::NodesCutOff), (12.0, Fault::Crash(0))]);
    scenario.job.nodes = 1;
    ends(&scenario, "node-failure finished: finished 0");
}

#[test]
fn a_crash_while_the_controller_is_down_is_still_a_crash() {
    let scenario = long_training(&[(10.0, Fault::ControllerDown(300)), (12.0, Fault::Crash(0))]);
    ends(&scenario, "crashed: failed 7");
}

#[test]
fn a_controller_or_a_file_system_that_is_down_kills_nothing() {
    for fault in [Fault::ControllerDown(300), Fault::DiskErrors(300)] {
        ends(&long_training(&[(10.0, fault)]), "finished: finished 0");
    }
}

#[test]
fn a_killed_wrapper_is_named_and_costs_no_retry() {
    let mut scenario = one_attempt();
    scenario.faults = vec![(10.0, Fault::KillWrapper(1))];
    for run in ends_on_both(&scenario, GOES_ON) {
        let end = run.attempts[0].ending().unwrap();
        assert_eq!(end.failure.as_ref().unwrap().rank, 1);
    }
}

#[test]
fn a_killed_srun_or_supervisor_costs_neither_a_retry_nor_the_allocation() {
    for fault in [Fault::KillSrun, Fault::KillSupervisor] {
        for run in ends(&long_training(&[(10.0, fault)]), GOES_ON) {
            assert_eq!(run.attempts[1].start.restart, 0);
        }
    }
}

#[test]
fn a_supervisor_that_is_killed_at_the_time_limit_is_replaced_by_one_that_requeues() {
    let mut scenario = two_attempts();
    scenario.faults = vec![(91.0, Fault::KillSupervisor)];
    for run in ends(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert_eq!(run.attempts[1].start.restart, 1);
    }
}

#[test]
fn a_trainer_that_fails_on_a_full_quota_runs_again_once_there_is_room() {
    for seconds in [0, 200] {
        let fault = Fault::DiskErrorsCrashTrainer(seconds);
        ends_on_both(&long_training(&[(10.0, fault)]), GOES_ON);
    }
}

#[test]
fn wrappers_that_are_killed_again_and_again_end_the_job_with_that_cause() {
    let mut scenario = long_training(&[]);
    scenario.trainer.save_interval = None;
    for number in 1..=5 {
        let time = f64::from(number) * 30.0;
        scenario.faults.push((time, Fault::KillWrapper(0)));
    }
    let story = "infrastructure ".repeat(4) + "infrastructure: failed 137";
    for run in ends_on_both(&scenario, &story) {
        assert!(reason(&run).contains("its wrapper"), "{}", reason(&run));
    }
}
