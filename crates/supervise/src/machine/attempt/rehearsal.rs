//! A rehearsal: the trainer is interrupted once it has saved, and runs again until it has loaded.
//!
//! The interruption is recorded as a requeue, and the end of the rehearsal as a finish.

use std::time::Duration;

use slurmline_checkpoint::Role;
use slurmline_core::history::{AttemptEnd, EndCause, Observed};

use super::observer::Observer;
use super::saves::Save;
use super::stop::{StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::{Context, MAX_START_UP_TIME};
use crate::machine::save_pattern;
use crate::protocol::Order;

/// A trainer may install its handler at any time, so rank 0 is asked for one this often.
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// The bounds of [`Waits::settling`].
const MIN_SETTLING: Duration = Duration::from_secs(1);
const MAX_SETTLING: Duration = Duration::from_secs(60);

/// A rehearsal as a reason to stop an attempt.
#[derive(Debug)]
pub struct RehearsalWatch {
    /// An earlier attempt has saved, so this one is to load.
    is_to_load: bool,
    waits: Waits,
    next_probe_at: Time,
    /// The probes that have had no answer yet.
    open_probes: u32,
    /// Since when the trainer could be warned.
    warnable_since: Option<Time>,
    /// The trainer has saved by itself, and rank 0 has been asked since then.
    has_probed_after_save: bool,
    /// TERM was tried after that save. The answer to the next probe follows any news of it.
    has_tried_term_after_save: bool,
    asked_at: Option<Time>,
    loaded_at: Option<Time>,
    /// The trainer is to be killed, for this cause.
    end: Option<EndCause>,
}

/// How patient a rehearsal is. All of it grows with the time limit, which users set for that.
#[derive(Debug)]
struct Waits {
    /// A trainer has its handler, or opens its checkpoint, a while before it trains.
    settling: Duration,
    /// From the first handler to the warning.
    before_warning: Duration,
    /// How long a trainer gets to save before TERM is tried, whose handlers often only exit.
    /// `None` if it is not tried.
    before_term: Option<Duration>,
    /// From the warning to the kill of a trainer that has an older save to resume from.
    for_answer: Duration,
}

impl RehearsalWatch {
    /// `None` unless the job is a rehearsal.
    pub fn new(context: &Context) -> Option<Self> {
        if !context.config.budget.is_rehearsal {
            return None;
        }
        let limit = context.config.time_limit.unwrap_or(MAX_START_UP_TIME);
        Some(Self {
            is_to_load: context.ends.iter().any(AttemptEnd::has_saved),
            waits: Waits::new(limit, context.ends.last()),
            next_probe_at: context.now(),
            open_probes: 0,
            warnable_since: None,
            has_probed_after_save: false,
            has_tried_term_after_save: false,
            asked_at: None,
            loaded_at: None,
            end: None,
        })
    }

    pub fn on_probe_answer(&mut self, now: Time, can_be_warned: bool) {
        self.open_probes = self.open_probes.saturating_sub(1);
        if can_be_warned {
            self.warnable_since.get_or_insert(now);
        } else {
            self.warnable_since = None;
        }
    }

    /// Acts on what the nodes have seen. This is called while the trainers run.
    pub fn follow(&mut self, context: &mut Context, observer: &Observer) {
        if self.end.is_some() {
            return;
        }
        self.asked_at = self.asked_at.or(observer.saves.told_at);
        if self.is_to_load && observer.loaded().is_some() {
            self.await_training(context, observer);
            return;
        }
        match self.asked_at {
            Some(asked_at) => self.await_answer(context, observer, asked_at),
            None => self.ask_when_ready(context, observer),
        }
    }

    pub fn stop_request(&self) -> Option<StopRequest> {
        if let Some(cause) = self.end {
            return Some(StopRequest::kill(cause));
        }
        // Until there is a save, only the time limit ends the wait.
        let deadline = self.asked_at? + MAX_START_UP_TIME;
        Some(StopRequest::new(
            EndCause::Requeued,
            Urgency::Warn,
            deadline,
        ))
    }

    /// Adds how long the warning took to bring a save. Other jobs record that only for a trainer
    /// that then exits, but here it decides the `--warn` that is advised.
    pub fn add_answer_time(&self, observer: &Observer, observed: &mut Observed) {
        if let Some(told_at) = observer.saves.told_at
            && let Some(save) = observer.saves.last().filter(|save| save.was_asked_for)
            && let Some(pattern) = &mut observed.pattern
        {
            let time = save_pattern::seconds(save.ended_at.since(told_at));
            save_pattern::remember(&mut pattern.answers, time);
        }
    }

    /// To open a checkpoint is not yet to accept it. A trainer that refuses it crashes soon after.
    fn await_training(&mut self, context: &mut Context, observer: &Observer) {
        let loaded_at = *self.loaded_at.get_or_insert(context.now());
        // Reading a checkpoint takes about as long as writing it.
        let reading = save_pattern::save_time(&context.save_pattern());
        if observer.loaded() == Some(false)
            || observer.saves.last().is_some()
            || context.is_due(loaded_at + reading + self.waits.settling)
        {
            self.end = Some(EndCause::Finished);
        }
    }

    fn ask_when_ready(&mut self, context: &mut Context, observer: &Observer) {
        let saves = &observer.saves;
        // Weights with no clear name may be a vocabulary, until they are written again.
        let is_checkpoint =
            |save: &Save| save.role == Role::Named || saves.without_latest().count > 0;
        if saves.last().is_some_and(is_checkpoint) {
            self.interrupt_after_save(context, observer);
            return;
        }
        if let Some(since) = self.warnable_since
            && context.is_due(since + self.waits.before_warning)
        {
            self.asked_at = Some(context.now());
            return;
        }
        if self.open_probes == 0 && context.is_due(self.next_probe_at) {
            if self.warnable_since.is_none()
                && self.is_term_due(context, observer, saves.started_at)
            {
                context.send(Order::WarnWithTerm);
            }
            self.probe(context);
        }
    }

    /// The trainer has saved by itself. It is still warned if it can be, to see what that does.
    fn interrupt_after_save(&mut self, context: &mut Context, observer: &Observer) {
        if self.open_probes > 0 || observer.saves.is_under_way(context) {
            return;
        }
        if !self.has_probed_after_save {
            self.has_probed_after_save = true;
            self.probe(context);
        } else if self.warnable_since.is_some() {
            self.asked_at = Some(context.now());
        } else if self.waits.before_term.is_some() && !self.has_tried_term_after_save {
            self.has_tried_term_after_save = true;
            context.send(Order::WarnWithTerm);
            self.probe(context);
        } else {
            self.end = Some(EndCause::Requeued);
        }
    }

    /// Lightning saves and trains on, so the trainer's exit is not waited for.
    fn await_answer(&mut self, context: &mut Context, observer: &Observer, asked_at: Time) {
        let saves = &observer.saves;
        // A trainer that saves every few seconds is never quiet. Its next save ends the one before.
        let has_saved_again = saves.without_latest().asked_count > 0 && !saves.is_writing();
        if saves.is_under_way(context) && !has_saved_again {
            return;
        }
        if let Some(save) = observer.saves.last()
            && (save.was_asked_for || context.is_due(asked_at + self.waits.for_answer))
        {
            self.end = Some(EndCause::Requeued);
        } else if self.is_term_due(context, observer, asked_at) {
            self.waits.before_term = None;
            context.send(Order::WarnWithTerm);
        }
    }

    fn is_term_due(&self, context: &mut Context, observer: &Observer, since: Time) -> bool {
        let Some(wait) = self.waits.before_term else {
            return false;
        };
        context.is_due(since + wait) && !observer.saves.is_writing()
    }

    fn probe(&mut self, context: &mut Context) {
        context.send(Order::Probe);
        self.open_probes += 1;
        self.next_probe_at = context.now() + PROBE_INTERVAL;
    }
}

impl Waits {
    /// For a rehearsal of length `limit`, in the attempt after `previous`.
    fn new(limit: Duration, previous: Option<&AttemptEnd>) -> Self {
        let settling = (limit / 30).clamp(MIN_SETTLING, MAX_SETTLING);
        let mut waits = Self {
            settling,
            before_warning: settling,
            before_term: Some(limit / 6),
            for_answer: limit / 4,
        };
        let Some(previous) = previous else {
            return waits;
        };
        if previous.observed.warned_by.as_deref() != Some("TERM") {
            waits.before_term = None;
        }
        waits.before_warning = if previous.has_saved() {
            // The warning is only to make a trainer show that it saves without having loaded.
            settling * 2
        } else {
            // The last one ended the trainer with no save. It may have come too early.
            limit / 3
        };
        waits
    }
}
