//! A warning that brings no save. That a process catches a signal does not mean that it saves on
//! it, so the trainer's other handlers are tried.

use std::time::Duration;

use super::observer::Observer;
use super::stop::{StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::save_pattern;
use crate::protocol::Order;

/// A trainer gets a quarter of its time to begin a save, but no more than this.
const MAX_PATIENCE: Duration = Duration::from_secs(10);

/// The same while Slurm takes the nodes.
const MAX_PATIENCE_IN_TEARDOWN: Duration = Duration::from_secs(2);

/// A trainer that has had no other warning gets TERM half its time before the kill, but no more
/// than this beyond what its saves take.
const MAX_TERM_LEAD: Duration = Duration::from_secs(30);

/// One that was warned may be gathering its state, so TERM comes only this long before the kill.
const MAX_TERM_LEAD_AFTER_WARNING: Duration = Duration::from_secs(5);

/// The further warnings of one attempt.
#[derive(Debug, Default)]
pub struct Escalation {
    /// When the first warning was ordered.
    warned_at: Option<Time>,
    has_warned_again: bool,
    has_tried_term: bool,
}

impl Escalation {
    /// Sends the next warning if it is due. `request` says when the trainers are killed.
    pub fn follow(
        &mut self,
        context: &mut Context,
        observer: &Observer,
        ordered: Urgency,
        request: StopRequest,
    ) {
        if !(Urgency::Warn..=Urgency::Evict).contains(&ordered) || !observer.sees_all() {
            return;
        }
        let mut deadline = request.deadline;
        if let Some(limit) = context.limit_times() {
            deadline = deadline.min(limit.deadline);
        }
        let time_given = deadline.since(*self.warned_at.get_or_insert(context.now()));
        let saves = &observer.saves;
        let has_saved = saves.told_at.is_some_and(|at| saves.has_begun_since(at));
        // A save that was due anyway does not show that the trainer has heard the warning.
        if saves.is_writing() || (has_saved && !saves.was_latest_due()) {
            return;
        }
        let known = saves.with_latest().pattern;
        let mut term_lead = (time_given / 2)
            .min(MAX_TERM_LEAD)
            .max(save_pattern::save_time(&known));
        if let Some(told_at) = saves.told_at {
            let patience = match ordered {
                Urgency::Evict => MAX_PATIENCE_IN_TEARDOWN,
                _ => MAX_PATIENCE,
            };
            // A trainer that was busy with a save of its own could not answer before its end.
            let free_at = saves.last().map_or(told_at, |it| it.ended_at.max(told_at));
            if !self.has_warned_again && context.is_due(free_at + patience.min(time_given / 4)) {
                self.has_warned_again = true;
                context.send(Order::WarnAgain);
            }
            term_lead = (time_given / 4).min(MAX_TERM_LEAD_AFTER_WARNING);
        }
        // Many handlers for TERM only exit, which would cost the save that is about to come.
        let next_save_fits = saves.next_save_fits(context, deadline, request.save_deadline);
        if !self.has_tried_term
            && !has_saved
            && !saves.is_under_way(context)
            && next_save_fits != Some(true)
            && context.is_confirmed_due(deadline - term_lead)
        {
            self.has_tried_term = true;
            context.send(Order::WarnWithTerm);
        }
    }
}
