//! What is seen of a trainer's saves and loads, and what follows from it.

use slurmline_core::history::Observed;
use slurmline_sim::{Fault, Listening, Run, Scenario};

use crate::{
    FINISHES_AFTER_ONE_LIMIT, ends, ends_on_both, first_duration, reason, resumed_from,
    two_attempts,
};

/// A trainer with no handler that overwrites its checkpoint every 20 s, for 2 s. Its saves begin
/// at about 21 s, 41 s and so on, and the deadline is at 105 s.
fn unwarned() -> Scenario {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::Never;
    scenario.trainer.overwrites = true;
    scenario
}

fn observed(run: &Run, attempt: usize) -> &Observed {
    &run.attempts[attempt].observed
}

/// How many seconds the first attempt trained after the end of the save that the second loaded.
fn redone(run: &Run, scenario: &Scenario) -> f64 {
    let trainer = &scenario.trainer;
    run.trained[0].1 - run.trained[1].0 as f64 - trainer.save_time - trainer.pause_in_save
}

#[test]
fn a_trainer_with_no_handler_is_stopped_right_after_its_last_save_whatever_the_interval() {
    for interval in [11, 17, 20, 26, 33, 45] {
        for pause_in_save in [0.0, 3.0] {
            let mut scenario = unwarned();
            scenario.trainer.work = 125;
            scenario.trainer.save_interval = Some(f64::from(interval));
            scenario.trainer.pause_in_save = pause_in_save;
            for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
                let redone = redone(&run, &scenario);
                assert!(
                    (0.0..0.05 * f64::from(interval)).contains(&redone),
                    "{redone}"
                );
                assert!(resumed_from(&run) as u32 > 95 - interval * 5 / 4);
                let first = observed(&run, 0);
                assert_eq!(first.saves, Some(resumed_from(&run) as u32 / interval));
                assert!((first.lost_seconds.unwrap() - redone).abs() < 0.2);
                assert_eq!((first.loaded, observed(&run, 1).loaded), (None, Some(true)));
            }
        }
    }
}

#[test]
fn a_long_pause_between_the_files_of_an_hourly_save_is_waited_out() {
    let mut scenario = unwarned();
    scenario.job.time_limit = 4 * 3600;
    scenario.trainer.work = 5 * 3600;
    scenario.trainer.save_interval = Some(3600.0);
    scenario.trainer.pause_in_save = 90.0;
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert_eq!(resumed_from(&run), 3 * 3600);
        assert!(redone(&run, &scenario) < 36.0);
    }
}

#[test]
fn where_one_save_fits_in_a_limit_the_earlier_attempts_show_that_it_is_the_last() {
    let mut scenario = unwarned();
    scenario.trainer.save_interval = Some(60.0);
    scenario.trainer.work = 170;
    for run in ends_on_both(&scenario, "timeout timeout finished: finished 0") {
        assert!(observed(&run, 0).lost_seconds > Some(40.0));
        assert!(observed(&run, 1).lost_seconds < Some(3.0));
    }
}

#[test]
fn a_first_save_inside_the_warning_time_is_the_last() {
    let mut scenario = unwarned();
    scenario.trainer.save_interval = Some(90.0);
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert!(first_duration(&run) < 100.0);
    }
}

#[test]
fn a_trainer_is_not_stopped_early_if_no_requeue_would_follow() {
    let mut scenario = unwarned();
    scenario.trainer.save_interval = Some(30.0);
    scenario.trainer.work = 100;
    scenario.job.max_timeouts = Some(0);
    ends_on_both(&scenario, "finished: finished 0");
}

#[test]
fn a_save_at_the_deadline_gets_to_end() {
    let mut scenario = unwarned();
    scenario.job.stops_after_save = false;
    scenario.trainer.save_time = 10.0;
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert_eq!(resumed_from(&run), 100);
    }
}

#[test]
fn a_save_gets_to_end_at_a_crash_a_cancel_and_a_preemption() {
    let cases = [
        (Fault::Crash(1), "crashed: failed 7"),
        (Fault::Scancel, "cancelled: cancelled 1"),
        (Fault::CancelAfterSave, "cancelled: cancelled 1"),
        (Fault::Preempt(0), "preempted: failed 1"),
    ];
    for (fault, story) in cases {
        let mut scenario = unwarned();
        scenario.site.allows_requeue = fault != Fault::Preempt(0);
        scenario.trainer.save_time = 6.0;
        scenario.trainer.pause_in_save = 2.0;
        scenario.faults = vec![(44.5, fault)];
        for run in ends(&scenario, story) {
            assert_eq!(run.checkpoint, Some(40), "{fault:?}");
            assert!(first_duration(&run) < 52.0, "{fault:?}");
        }
    }
}

#[test]
fn a_grace_time_is_used_for_the_saves_that_fit_in_it_and_no_longer() {
    for (grace_time, saved, latest_end) in [(8, 60, 67.0), (40, 80, 85.0)] {
        let mut scenario = unwarned();
        scenario.trainer.work = 120;
        scenario.faults = vec![(65.0, Fault::Preempt(grace_time))];
        for run in ends(&scenario, "preempted finished: finished 0") {
            assert_eq!(resumed_from(&run), saved);
            assert!(first_duration(&run) < latest_end);
        }
    }
}

#[test]
fn a_kill_in_the_third_save_costs_only_that_save() {
    let mut scenario = unwarned();
    scenario.job.retries = 1;
    scenario.trainer.work = 70;
    scenario.job.time_limit = 180;
    scenario.faults = vec![(62.5, Fault::Crash(0))];
    for run in ends_on_both(&scenario, "crashed finished: finished 0") {
        assert_eq!(resumed_from(&run), 40);
        assert_eq!(observed(&run, 0).saves, Some(2));
    }
}

#[test]
fn the_next_handler_is_tried_if_no_save_begins() {
    for (listening, signal) in [
        (Listening::SavesAndExits(0), "USR1"),
        (Listening::SavesOnSecondHandler, "USR2"),
        (Listening::SavesOnTerm, "TERM"),
        (Listening::PollsStopFile, "stop_file"),
    ] {
        let mut scenario = two_attempts();
        scenario.trainer.listening = listening;
        scenario.trainer.save_interval = None;
        for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
            assert!(resumed_from(&run) >= 88, "{listening:?}");
            assert_eq!(observed(&run, 0).warned_by.as_deref(), Some(signal));
        }
    }
}

#[test]
fn a_periodic_save_just_after_the_warning_is_not_taken_for_its_answer() {
    let mut scenario = two_attempts();
    scenario.trainer.listening = Listening::SavesOnSecondHandler;
    scenario.trainer.save_interval = Some(30.0);
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert!(resumed_from(&run) > 90);
    }
}

#[test]
fn after_a_save_that_was_too_slow_for_the_warning_it_comes_earlier() {
    let mut scenario = two_attempts();
    scenario.job.warn = Some(10);
    scenario.trainer.save_interval = None;
    scenario.trainer.save_time = 15.0;
    ends_on_both(&scenario, "timeout timeout finished: finished 0");
}

#[test]
fn a_trainer_that_starts_over_is_reported_and_with_require_resume_failed_at_once() {
    let mut scenario = unwarned();
    scenario.trainer.resumes = false;
    for run in ends_on_both(&scenario, "timeout timeout: timeout 124") {
        assert_eq!(observed(&run, 1).loaded, Some(false));
        assert!(reason(&run).contains("without having loaded"));
    }
    scenario.job.requires_resume = true;
    scenario.job.retries = 3;
    for run in ends_on_both(&scenario, "timeout crashed: failed 1") {
        assert!(run.trained[1].1 < 21.0);
        assert!(reason(&run).contains("--require-resume"));
    }
}

#[test]
fn where_nothing_can_be_watched_nothing_is_claimed() {
    let mut scenario = unwarned();
    scenario.site.can_watch = false;
    scenario.job.requires_resume = true;
    for run in ends_on_both(&scenario, FINISHES_AFTER_ONE_LIMIT) {
        assert!(first_duration(&run) > 104.0);
        assert!(
            run.attempts
                .iter()
                .all(|it| it.observed == Observed::default())
        );
    }
}
