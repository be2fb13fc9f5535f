//! Sites that forbid requeueing.

use slurmline_sim::{Fault, Listening, Scenario};

use crate::{FINISHES_AFTER_ONE_LIMIT, ends, one_attempt, reason, two_attempts};

fn resubmitting(mut scenario: Scenario, faults: &[(f64, Fault)]) -> Scenario {
    scenario.site.allows_requeue = false;
    scenario.job.resubmits = true;
    scenario.faults = faults.to_vec();
    scenario
}

#[test]
fn a_job_goes_on_after_its_time_limit_and_a_refused_requeue_names_the_option() {
    let mut scenario = resubmitting(two_attempts(), &[]);
    ends(&scenario, FINISHES_AFTER_ONE_LIMIT);
    scenario.job.resubmits = false;
    let runs = ends(&scenario, "timeout: timeout 124");
    assert!(reason(&runs[0]).contains("--restart resubmit"));
    assert!(!runs[0].starts_dependents);
}

#[test]
fn a_job_goes_on_after_a_preemption_or_the_loss_of_a_later_node() {
    for (fault, end) in [
        (Fault::Preempt(0), "preempted"),
        (Fault::Preempt(40), "preempted"),
        (Fault::NodeSetDown(1), "node-failure"),
    ] {
        let scenario = resubmitting(one_attempt(), &[(30.0, fault)]);
        ends(&scenario, &format!("{end} finished: finished 0"));
    }
}

#[test]
fn a_cancelled_job_has_no_successor() {
    let scenario = resubmitting(two_attempts(), &[(30.0, Fault::Scancel)]);
    ends(&scenario, "cancelled: cancelled 1");
}

#[test]
fn a_job_that_finishes_while_it_is_preempted_starts_its_dependents() {
    let mut scenario = one_attempt();
    scenario.site.allows_requeue = false;
    scenario.job.has_finished_file = true;
    scenario.site.scan_time = 2.0;
    scenario.faults = vec![(62.5, Fault::Preempt(0))];
    for run in ends(&scenario, "finished: finished 0") {
        assert!(run.starts_dependents, "{}", run.trace.join("\n"));
    }
}

#[test]
fn a_job_has_its_successor_in_time_although_the_controller_goes_quiet_at_a_preemption() {
    let faults = [(30.0, Fault::Preempt(0)), (30.1, Fault::ControllerDown(7))];
    let mut scenario = resubmitting(one_attempt(), &faults);
    scenario.site.kill_wait = 10;
    scenario.trainer.listening = Listening::SavesAndContinues;
    ends(&scenario, "preempted finished: finished 0");
}
