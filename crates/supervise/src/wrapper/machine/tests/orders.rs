//! What each order and each signal from outside does to a trainer.

use rustix::process::Signal;
use slurmline_core::options::WarnSignal;

use super::rig::{Rig, TERM, USR1, USR2, process};
use crate::protocol::{Exit, Order, Report};
use crate::wrapper::machine::{Input, ProcessInfo};

const ALL: &[Signal] = &[USR1, USR2, TERM];

fn trainer(caught: &[Signal]) -> ProcessInfo {
    process(2, "/env/bin/python t.py", caught)
}

fn warned(how: &str) -> Report {
    Report::Warned(how.to_owned())
}

#[test]
fn each_handler_is_tried_once_and_reported_and_logged() {
    let mut rig = Rig::new(trainer(ALL));
    assert_eq!(rig.order(Order::Warn), "USR1 to [2]");
    assert_eq!(rig.order(Order::WarnAgain), "USR2 to [2]");
    assert_eq!(rig.order(Order::WarnAgain), "");
    assert_eq!(rig.order(Order::WarnWithTerm), "TERM to [2]");
    for order in [Order::Warn, Order::WarnWithTerm, Order::Evict] {
        assert_eq!(rig.order(order), "");
    }
    assert_eq!(
        rig.reports,
        [Report::Told, warned("USR1"), warned("USR2"), warned("TERM")]
    );
    assert_eq!(rig.log.len(), 3);
    assert_eq!(
        rig.log[1],
        "sent USR2 to pid 2 (python t.py) to ask for a save"
    );
}

#[test]
fn a_command_is_logged_short_and_without_escapes() {
    let command = format!("python '\u{1b}[2J\n' {}", "é".repeat(500));
    let mut rig = Rig::new(process(2, &command, &[USR1]));
    rig.order(Order::Warn);
    let line = &rig.log[0];
    assert!(
        !line.contains(char::is_control) && line.chars().count() < 120,
        "{line}"
    );
}

#[test]
fn a_trainer_with_only_a_handler_for_term_gets_it_last() {
    let mut rig = Rig::new(trainer(&[TERM]));
    assert_eq!(
        rig.order(Order::Warn) + &rig.order(Order::WarnAgain) + &rig.wait(5),
        ""
    );
    assert_eq!(rig.log.len(), 1, "the lack of a handler is logged once");
    assert_eq!(rig.order(Order::WarnWithTerm), "TERM to [2]");
    assert_eq!(rig.wait(5), "");
    assert_eq!(rig.reports, [Report::Told, warned("TERM")]);
}

#[test]
fn a_rank_that_installs_its_handlers_late_gets_what_the_others_got() {
    let mut rig = Rig::new(trainer(&[]));
    for order in [Order::Warn, Order::WarnAgain, Order::WarnWithTerm] {
        assert_eq!(rig.order(order), "");
    }
    rig.tree = Some(trainer(ALL));
    assert_eq!(rig.wait(5), "USR1 to [2], USR2 to [2]");
}

#[test]
fn warnings_that_were_taken_back_are_never_delivered() {
    let mut rig = Rig::new(trainer(&[]));
    for order in [Order::Warn, Order::WarnAgain, Order::Continue] {
        rig.order(order);
    }
    rig.tree = Some(trainer(ALL));
    assert_eq!(rig.wait(5) + &rig.order(Order::WarnAgain), "");
}

#[test]
fn only_auto_without_a_stop_file_tries_other_handlers() {
    let cases = [
        (WarnSignal::Auto, true, "stop file"),
        (WarnSignal::Usr2, true, "stop file, USR2 to [2]"),
        (WarnSignal::Usr1, false, "USR1 to [2]"),
        (WarnSignal::Never, false, ""),
    ];
    for (signal, uses_stop_file, expected) in cases {
        let mut rig = Rig::started(0, trainer(ALL), signal, uses_stop_file);
        assert_eq!(rig.order(Order::Warn), expected);
        assert_eq!(
            rig.order(Order::WarnAgain) + &rig.order(Order::WarnWithTerm),
            ""
        );
        assert_eq!(rig.reports.contains(&warned("stop_file")), uses_stop_file);
    }
}

#[test]
fn an_eviction_sends_no_signal_to_a_command_with_a_stop_file() {
    let mut rig = Rig::started(0, trainer(ALL), WarnSignal::Auto, true);
    assert_eq!(rig.order(Order::Evict), "stop file");
    assert_eq!(rig.order(Order::Evict), "");
}

#[test]
fn an_eviction_tries_both_warnings_before_term() {
    for [first, second] in [
        [Order::Evict, Order::WarnAgain],
        [Order::Warn, Order::Evict],
    ] {
        let mut rig = Rig::new(trainer(ALL));
        assert_eq!(rig.order(first), "USR1 to [2]");
        assert_eq!(rig.order(second), "USR2 to [2]");
        assert_eq!(rig.order(Order::Evict), "TERM to [2]");
    }
}

#[test]
fn a_probe_says_whether_a_warning_would_arrive_and_sends_none() {
    let cases: [(&[Signal], _, _, _); 6] = [
        (&[USR2], WarnSignal::Auto, false, true),
        (&[TERM], WarnSignal::Auto, false, false),
        (&[], WarnSignal::Auto, true, true),
        (&[], WarnSignal::Term, false, true),
        (ALL, WarnSignal::Never, false, false),
        (&[], WarnSignal::Never, true, true),
    ];
    for (caught, signal, uses_stop_file, expected) in cases {
        let mut rig = Rig::started(0, trainer(caught), signal, uses_stop_file);
        assert_eq!(rig.order(Order::Probe) + &rig.wait(5), "");
        assert_eq!(rig.reports, [Report::CanBeWarned(expected)]);
    }
}

#[test]
fn rank_0_always_answers_a_probe_and_no_other_rank_does() {
    let mut ended = Rig::new(trainer(ALL));
    ended.give(Input::TrainerExited(Exit::Code(0)));
    let mut hanging = Rig::new(trainer(ALL));
    hanging.tree = None;
    for mut rig in [Rig::waiting(0), ended, hanging] {
        rig.order(Order::Probe);
        rig.wait(5);
        assert_eq!(rig.reports.last(), Some(&Report::CanBeWarned(false)));
    }
    let mut other = Rig::started(1, trainer(ALL), WarnSignal::Auto, false);
    other.order(Order::Probe);
    other.wait(5);
    assert_eq!(other.reports, []);
}

#[test]
fn a_signal_from_outside_goes_to_the_handler_and_is_no_order_to_stop() {
    let caught = [USR2, TERM, Signal::HUP];
    let mut rig = Rig::new(process(1, "bash go.sh", &[Signal::INT]).above(trainer(&caught)));
    assert_eq!(rig.signal(USR2), "USR2 to [2]");
    assert_eq!(rig.signal(Signal::HUP), "HUP to [2]");
    assert_eq!(rig.order(Order::PassOnTerm), "TERM to [2]");
    let numbers = [USR2, Signal::HUP, TERM].map(Signal::as_raw);
    assert_eq!(rig.reports, numbers.map(Report::PassedOn));

    assert_eq!(rig.signal(USR1), "", "it may be Slurm's warning");
    assert_eq!(rig.signal(Signal::INT), "INT to [1, 2]");
    rig.wait(10);
    assert_eq!(rig.order(Order::Warn), "USR2 to [2]");
}

#[test]
fn slurms_own_warning_and_ours_are_one_signal_if_they_come_together() {
    let mut rig = Rig::new(trainer(&[USR1, TERM]));
    assert_eq!(rig.signal(USR1), "USR1 to [2]");
    assert_eq!(rig.order(Order::Evict), "");
    assert_eq!(rig.reports[1..], [Report::Told, warned("USR1")]);
}

#[test]
fn a_trainer_that_exits_before_its_signal_is_passed_on_may_have_had_it() {
    let mut rig = Rig::new(trainer(ALL));
    rig.tree = None;
    rig.signal(USR2);
    rig.give(Input::TrainerExited(Exit::Code(0)));
    let passed_on = Report::PassedOn(USR2.as_raw());
    assert_eq!(rig.reports, [passed_on, Report::Exited(Exit::Code(0))]);
}

#[test]
fn before_the_trainer_starts_only_a_signal_to_end_it_counts() {
    let mut rig = Rig::waiting(0);
    rig.signal(USR1);
    assert_eq!(rig.reports, []);
    rig.order(Order::PassOnTerm);
    assert_eq!(rig.reports, [Report::Exited(Exit::Signal(TERM.as_raw()))]);
}
