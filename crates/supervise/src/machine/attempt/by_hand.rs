//! Signals that reach the trainers from outside while the job runs on, as from `scancel --signal`.
//!
//! Such a signal is no reason to stop: a trainer may save and train on. But one that exits soon
//! after it, or soon after its next save, has not finished its training, whatever its status.

use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::process::signal_name;

use super::saves::Save;
use super::stop::{StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::Context;
use crate::protocol::asks_to_end;

/// An exit answers a signal if it comes within the warning time, or within this if that is longer.
const MIN_ANSWER_TIME: Duration = Duration::from_secs(30);

/// Where Slurm signals whole process trees, a trainer's exit can be reported before its signal.
const MAX_REPORT_DELAY: Duration = Duration::from_secs(1);

/// The latest signal from outside, and whether a trainer has exited on it.
#[derive(Debug, Default)]
pub struct ByHandWatch {
    signal: Option<(Signal, Time)>,
    /// When the save that may answer it began and ended. Some trainers first end their epoch.
    save: Option<(Time, Time)>,
    last_exit_at: Option<Time>,
    /// The signal that a trainer has exited on, and when it did.
    answered: Option<(Signal, Time)>,
}

impl ByHandWatch {
    pub fn on_signal(&mut self, context: &Context, signal: Signal, sent_at: Time) {
        self.signal = Some((signal, sent_at));
        self.save = None;
        self.look_for_answer(context);
    }

    /// Takes the attempt's latest save. A trainer that gets to a second one has trained on.
    pub fn on_save(&mut self, context: &Context, save: &Save) {
        let Some((_, sent_at)) = self.signal else {
            return;
        };
        let is_second = self
            .save
            .is_some_and(|(began_at, _)| sent_at < began_at && began_at < save.began_at);
        if !is_second {
            self.save = Some((save.began_at, save.ended_at));
            self.look_for_answer(context);
        }
    }

    /// Returns whether the trainers are ending because of a signal, so that this is no crash.
    pub fn on_trainer_exit(&mut self, context: &Context) -> bool {
        self.last_exit_at = Some(context.now());
        self.look_for_answer(context);
        self.was_answered()
    }

    pub fn was_answered(&self) -> bool {
        self.answered.is_some()
    }

    /// The other ranks have had the signal too, and get time to end their saves.
    pub fn stop_request(&self, context: &Context) -> Option<StopRequest> {
        let (signal, answered_at) = self.answered?;
        // USR1 may be Slurm's own warning, after which the job has to go on.
        let cause = if asks_to_end(signal) {
            EndCause::Crashed
        } else {
            EndCause::Requeued
        };
        let deadline = answered_at + answer_time(context);
        Some(StopRequest::new(cause, Urgency::NotYet, deadline))
    }

    pub fn detail(&self) -> Option<String> {
        let (signal, _) = self.answered?;
        let name = signal_name(signal);
        Some(format!(
            "the trainer exited after it was sent {name}, though the job was not being ended"
        ))
    }

    fn look_for_answer(&mut self, context: &Context) {
        let (Some((signal, sent_at)), Some(exit_at)) = (self.signal, self.last_exit_at) else {
            return;
        };
        let saved_at = self.save.map_or(sent_at, |(_, ended_at)| ended_at);
        let is_soon = exit_at.since(saved_at.max(sent_at)) <= answer_time(context);
        if is_soon && sent_at.since(exit_at) <= MAX_REPORT_DELAY {
            self.answered.get_or_insert((signal, exit_at));
        }
    }
}

fn answer_time(context: &Context) -> Duration {
    let warning_time = context.warning_time(context.allocation.limit());
    warning_time.max(MIN_ANSWER_TIME)
}
