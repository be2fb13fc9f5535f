//! Time limits, cancels, preemption and faults.

use slurmline_core::options::WarnSignal;
use slurmline_sim::{Fault, Listening, Scenario, run_with_trace};

use crate::{
    FINISHES_AFTER_ONE_LIMIT, ends, ends_on_both, first_duration, one_attempt, reason,
    resumed_from, two_attempts,
};

#[test]
fn a_warned_trainer_loses_nothing_however_it_listens() {
    for listening in [
        Listening::SavesAndExits(0),
        Listening::SavesAndExits(9),
        Listening::SavesAndContinues,
        Listening::RequeuesItself,
        Listening::PollsStopFile,
    ] {
        let mut scenario = two_attempts();
        scenario.trainer.listening = listening;
        scenario.trainer.save_interval = None;
        for run in ends(&scenario, FINISHES_AFTER_ONE_LIMIT) {
            assert!(resumed_from(&run) >= 88, "{listening:?}");
        }
    }
}

#[test]
fn every_ranks_save_is_waited_for() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::SavesAndExits(9);
    scenario.trainer.save_interval = None;
    scenario.trainer.save_time = 14.0;
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert!(resumed_from(&run) >= 88);
    }
}

#[test]
fn a_handler_that_hangs_does_not_prevent_the_restart() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::HangsInHandler;
    ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT);
}

#[test]
fn without_stop_after_save_a_trainer_with_no_handler_trains_until_the_deadline() {
    let mut scenario = two_attempts();
    scenario.job.stops_after_save = false;
    scenario.trainer.listening = Listening::Never;
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert_eq!(resumed_from(&run), 100);
        assert!(first_duration(&run) > 104.0);
    }
}

#[test]
fn a_job_that_saves_nothing_is_not_restarted() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::Never;
    scenario.trainer.save_interval = None;
    for run in ends_on_both(&scenario, "timeout: timeout 124") {
        assert!(reason(&run).starts_with("no progress"));
    }
}

#[test]
fn a_job_is_restarted_only_while_it_makes_progress() {
    let mut scenario = two_attempts();
    scenario.site.is_local = true;
    scenario.trainer.listening = Listening::Never;
    scenario.faults = vec![(110.0, Fault::Hang)];
    ends(&scenario, "timeout timeout: timeout 124");
}

#[test]
fn a_trainer_that_ends_before_it_can_be_warned_is_finished() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::Never;
    scenario.trainer.work = 95;
    ends_on_both(&scenario, "finished: finished 0");
}

#[test]
fn the_warning_signal_can_be_chosen_or_left_out() {
    let mut scenario = two_attempts();
    scenario.trainer.save_interval = None;
    scenario.job.warn_signal = WarnSignal::Never;
    ends_on_both(&scenario, "timeout: timeout 124");
    scenario.trainer.listening = Listening::SavesOnTerm;
    scenario.job.warn_signal = WarnSignal::Term;
    ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT);
}

#[test]
fn an_extended_limit_takes_back_a_warning_that_no_one_heard() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::Never;
    scenario.faults = vec![(95.0, Fault::ChangeLimit(120))];
    ends(&scenario, "finished: finished 0");
}

#[test]
fn silence_is_a_stall_and_output_or_checkpoints_are_not() {
    let mut scenario = one_attempt();
    scenario.job.stall_timeout = Some(8);
    ends_on_both(&scenario, "finished: finished 0");
    scenario.trainer.writes_output = false;
    scenario.trainer.save_interval = Some(5.0);
    ends_on_both(&scenario, "finished: finished 0");
    scenario.trainer.save_interval = None;
    scenario.job.retries = 1;
    ends_on_both(&scenario, "stalled stalled: failed 1");
}

#[test]
fn suspended_time_counts_neither_as_a_stall_nor_against_the_limit() {
    let mut scenario = one_attempt();
    scenario.job.stall_timeout = Some(8);
    scenario.trainer.work = 400;
    scenario.job.time_limit = 300;
    scenario.faults = vec![(10.0, Fault::Suspend(300))];
    ends(&scenario, "finished: finished 0");
}

#[test]
fn a_scan_that_outlasts_the_limit_does_not_prevent_the_requeue() {
    let mut scenario = two_attempts();
    scenario.site.scan_time = 80.0;
    for run in ends(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert_eq!(run.attempts[0].ending().unwrap().progress, None);
    }
}

#[test]
fn read_errors_at_the_warning_are_not_taken_for_a_lack_of_progress() {
    let mut scenario = two_attempts();
    scenario.faults = vec![(89.0, Fault::DiskErrors(5))];
    ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT);
}

#[test]
fn a_full_quota_across_a_restart_is_waited_out() {
    let mut scenario = two_attempts();
    scenario.faults = vec![(91.0, Fault::DiskErrors(20))];
    ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT);
}

#[test]
fn a_quota_that_stays_full_ends_the_job_with_that_reason() {
    let mut scenario = one_attempt();
    scenario.job.time_limit = 3600;
    scenario.faults = vec![(0.0, Fault::DiskErrors(620))];
    for run in ends_on_both(&scenario, ": failed 1") {
        assert!(reason(&run).ends_with("Disk quota exceeded"));
    }
}

#[test]
fn a_controller_that_is_down_delays_the_requeue_and_no_more() {
    let mut scenario = two_attempts();
    scenario.faults = vec![(80.0, Fault::ControllerDown(25))];
    ends(&scenario, FINISHES_AFTER_ONE_LIMIT);
}

#[test]
fn a_cancel_is_handled_at_once_while_the_requeue_is_retried() {
    let mut scenario = two_attempts();
    scenario.faults = vec![(80.0, Fault::ControllerDown(20)), (100.1, Fault::Scancel)];
    ends(&scenario, "timeout: cancelled 1");
}

#[test]
fn an_abort_ends_the_job_with_the_trainers_own_code() {
    let mut scenario = one_attempt();
    scenario.faults = vec![(10.0, Fault::Abort(1))];
    ends(&scenario, "crashed: failed 7");
}

#[test]
fn term_to_the_tasks_ends_the_job_with_the_code_of_term() {
    let mut scenario = one_attempt();
    scenario.job.nodes = 1;
    scenario.faults = vec![(10.0, Fault::TermToTasks)];
    ends_on_both(&scenario, "crashed: failed 143");
}

#[test]
fn a_slow_save_on_term_to_the_tasks_is_waited_for_and_is_no_finish() {
    let mut scenario = one_attempt();
    scenario.job.nodes = 1;
    scenario.job.time_limit = 3600;
    scenario.trainer.work = 3000;
    scenario.trainer.listening = Listening::SavesOnTerm;
    scenario.trainer.save_interval = None;
    scenario.trainer.save_time = 200.0;
    scenario.faults = vec![(10.0, Fault::TermToTasks)];
    for run in ends_on_both(&scenario, "crashed: failed 1") {
        assert!(run.checkpoint.is_some());
    }
}

#[test]
fn a_crash_next_to_a_silent_node_is_a_node_failure() {
    let mut scenario = one_attempt();
    scenario.faults = vec![(10.0, Fault::NodeDies(1))];
    ends(&scenario, "node-failure finished: finished 0");
}

#[test]
fn a_requeue_is_no_finish_when_the_controller_does_not_say_so() {
    let mut scenario = one_attempt();
    scenario.faults = vec![
        (9.0, Fault::ControllerDown(5)),
        (10.0, Fault::TrainerRequeuesAndExits),
    ];
    ends(&scenario, "requeued finished: finished 0");
}

#[test]
fn preemption_lets_the_trainer_save_with_or_without_grace_time() {
    for grace_time in [0, 40] {
        let mut scenario = one_attempt();
        scenario.trainer.save_interval = None;
        scenario.faults = vec![(30.0, Fault::Preempt(grace_time))];
        for run in ends(&scenario, "preempted finished: finished 0") {
            assert!(resumed_from(&run) >= 28);
        }
    }
}

#[test]
fn cancel_with_save_ends_a_trainer_that_trains_on_soon_after_its_save() {
    let mut scenario = one_attempt();
    scenario.trainer.listening = Listening::SavesAndContinues;
    scenario.trainer.save_interval = None;
    scenario.faults = vec![(20.0, Fault::CancelAfterSave)];
    for run in ends_on_both(&scenario, "cancelled: cancelled 1") {
        assert!(run.checkpoint >= Some(18) && first_duration(&run) < 35.0);
    }
}

#[test]
fn a_warning_that_was_taken_back_does_not_cut_a_later_save_short() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::SavesOnTerm;
    scenario.trainer.save_interval = None;
    scenario.faults = vec![(95.0, Fault::ChangeLimit(120)), (130.0, Fault::Preempt(0))];
    for run in ends(&scenario, "preempted finished: finished 0") {
        assert!(resumed_from(&run) >= 128);
    }
}

#[test]
fn slow_scans_do_not_turn_many_requeues_into_a_failure() {
    let mut scenario = two_attempts();
    scenario.site.scan_time = 80.0;
    scenario.job.time_limit = 36_000;
    scenario.trainer.work = 3000;
    for number in 1..=12 {
        scenario
            .faults
            .push((f64::from(number) * 200.0, Fault::Requeue));
    }
    ends(
        &scenario,
        &("requeued ".repeat(12) + "finished: finished 0"),
    );
}

#[test]
fn the_finished_file_counts_however_slow_the_scan_is() {
    let mut scenario = two_attempts();
    scenario.site.scan_time = 80.0;
    scenario.job.has_finished_file = true;
    scenario.job.max_timeouts = Some(0);
    scenario.trainer.listening = Listening::SavesAndContinues;
    scenario.trainer.work = 95;
    ends_on_both(&scenario, "finished: finished 0");
}

#[test]
fn ranks_that_cannot_write_their_logs_until_the_limit_are_restarted_and_say_why() {
    let mut scenario = one_attempt();
    scenario.job.nodes = 1;
    // The start of the attempt is in the history by then, and its tasks are hardly ever running yet.
    scenario.faults = vec![(0.061, Fault::DiskErrors(104))];
    let mut delayed_runs = 0;
    for seed in 0..50 {
        let run = run_with_trace(Scenario {
            seed,
            ..scenario.clone()
        });
        assert_eq!(run.violation, None);
        assert!(
            run.story().ends_with("finished: finished 0"),
            "{}",
            run.story()
        );
        let detail = run.attempts[0].ending().and_then(|end| end.detail.as_ref());
        if detail.is_some_and(|detail| detail.ends_with("Disk quota exceeded")) {
            delayed_runs += 1;
        }
    }
    assert!(delayed_runs > 40, "{delayed_runs}");
}
