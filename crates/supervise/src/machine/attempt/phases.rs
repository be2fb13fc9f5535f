//! The phases of an attempt: Launching, Training, Saving, Killing and Concluding.

use std::time::Duration;

use slurmline_core::history::{AttemptEnd, EndCause, Event, ProgressMark};
use slurmline_core::text;

use super::concluding::Concluding;
use super::escalation::Escalation;
use super::observer::Observer;
use super::ranks::Ranks;
use super::reasons::Reasons;
use super::stop::{StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::{Context, MAX_START_UP_TIME};
use crate::machine::messages::Effect;
use crate::machine::policy::{NOT_LOADED, is_crash};
use crate::machine::preparing::Launch;
use crate::protocol::Order;

/// After a crash, a wrapper that has not answered the kill for this long is on a dead node.
const DEAD_NODE_SILENCE: Duration = Duration::from_secs(20);

/// How long to wait for the answers to any other kill. The job restarts or ends either way.
const KILL_ANSWER_TIME: Duration = Duration::from_secs(2);

/// Every order goes to every rank, and thousands of them may report the same TERM.
const ACKNOWLEDGE_INTERVAL: Duration = Duration::from_millis(500);

/// How long an attempt's end waits for the checkpoint that it did not load to be put aside.
const MAX_REPORT_WAIT: Duration = Duration::from_secs(5);

/// One attempt of a job. `news.rs` takes its inputs, and `ending.rs` judges it.
#[derive(Debug)]
pub struct Attempt {
    number: u32,
    pub(super) phase: AttemptPhase,
    /// The newest checkpoint at its start.
    pub(super) baseline: Option<ProgressMark>,
    pub(super) launched_at: Time,
    pub(super) was_delayed: bool,
    pub(super) ranks: Ranks,
    pub(super) launcher_has_exited: bool,
    /// A wrapper has reported TERM, and has had no answer yet.
    pub(super) owes_acknowledgement: bool,
    next_acknowledgement_at: Time,
    /// The cause that was last written to the history.
    recorded_cause: Option<EndCause>,
    pub(super) reasons: Reasons,
    pub(super) observer: Observer,
    escalation: Escalation,
    /// When an order was first held back for a save.
    sparing_since: Option<Time>,
    has_started_trainers: bool,
    /// Until when to wait for [`Effect::ReportNotLoaded`], while that is under way.
    pub(super) report_deadline: Option<Time>,
}

/// Where an attempt stands. Training ends at the time limit, and Concluding has its own deadlines.
#[derive(Debug)]
pub enum AttemptPhase {
    Launching { deadline: Time },
    Training,
    Saving { ordered: Urgency },
    Killing { deadline: Time },
    Concluding(Concluding),
}

impl Attempt {
    /// Starts the wrappers of the attempt that was recorded last.
    pub fn launch(context: &mut Context, launch: Launch) -> Self {
        let number = context.attempt_count - 1;
        context.emit(Effect::Launch {
            attempt: number,
            fail_if_busy: launch.follows_node_failure,
        });
        Self {
            number,
            phase: launching(context),
            baseline: launch.ready.mark.clone(),
            launched_at: context.now(),
            was_delayed: launch.was_delayed,
            ranks: Ranks::new(context.config.tasks),
            launcher_has_exited: false,
            owes_acknowledgement: false,
            next_acknowledgement_at: context.now(),
            recorded_cause: None,
            reasons: Reasons::new(context, launch.ready.mark),
            observer: Observer::new(context),
            escalation: Escalation::default(),
            sparing_since: None,
            has_started_trainers: false,
            report_deadline: None,
        }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn phase(&self) -> &AttemptPhase {
        &self.phase
    }

    pub fn is_writing_save(&self) -> bool {
        self.observer.saves.is_writing()
    }

    pub fn launcher_has_exited(&self) -> bool {
        self.launcher_has_exited
    }

    /// Acts on all that is known, and returns the attempt's end once that is certain.
    pub fn advance(&mut self, context: &mut Context) -> Option<AttemptEnd> {
        if self.owes_acknowledgement && context.is_due(self.next_acknowledgement_at) {
            context.send(Order::Acknowledge);
            self.owes_acknowledgement = false;
            self.next_acknowledgement_at = context.now() + ACKNOWLEDGE_INTERVAL;
        }
        self.check_load(context);
        if !matches!(self.phase, AttemptPhase::Concluding(_)) {
            self.start_trainers(context);
            self.supervise_trainers(context);
        }
        if !matches!(self.phase, AttemptPhase::Concluding(_)) {
            self.observer.record_news(context);
            if let Some(saved_at) = self.observer.save_to_copy(context, self.launched_at) {
                context.keep_copy(saved_at);
            }
        }
        self.conclude(context)
    }

    fn check_load(&mut self, context: &mut Context) {
        if !self.observer.finds_not_loaded(context) {
            return;
        }
        context.emit(Effect::ReportNotLoaded);
        self.report_deadline = Some(context.deadline_within(MAX_REPORT_WAIT));
        if context.config.budget.requires_resume {
            self.reasons.set_fault(EndCause::Crashed, NOT_LOADED);
        }
    }

    /// Starts the trainers once every wrapper is there and every node is watching.
    fn start_trainers(&mut self, context: &mut Context) {
        if self.has_started_trainers || !self.ranks.all_started() {
            return;
        }
        let Some(roster) = self.ranks.roster(context.config.master_port) else {
            let detail = "rank 0's host has no free port; name one with --master-port";
            self.reasons.set_fault(EndCause::Crashed, detail);
            return;
        };
        if context.cancel.is_some() {
            return;
        }
        let is_watched = self.observer.allows_start(context, roster.nodes.len());
        if !self.reasons.node_check.has_passed(context, &roster) || !is_watched {
            return;
        }
        self.has_started_trainers = true;
        // A wrapper that was ordered to stop first does not start its trainer.
        context.send(Order::Go(roster, context.config.trainer));
        self.reasons.stall.on_activity(context.now());
        if matches!(self.phase, AttemptPhase::Launching { .. }) {
            self.phase = AttemptPhase::Training;
        }
    }

    /// Stops the trainers if there is a reason to, and moves on to Concluding once they have ended.
    fn supervise_trainers(&mut self, context: &mut Context) {
        // Slurm also starts no step in a job that it is ending.
        if context.term_at.is_none() && !matches!(self.phase, AttemptPhase::Killing { .. }) {
            (self.reasons).check_step(context, &self.ranks, self.launcher_has_exited);
        }
        if self.ranks.all_ended() || self.launcher_has_exited {
            self.start_concluding(context);
            return;
        }
        match self.phase {
            AttemptPhase::Launching { deadline } if context.is_due(deadline) => {
                self.reasons.set_fault(
                    EndCause::NodeFailure,
                    "the tasks did not start within a day",
                );
            }
            AttemptPhase::Training => {
                if let Some(detail) = self.reasons.stall.check(context, &self.ranks) {
                    self.reasons.set_fault(EndCause::Stalled, &detail);
                }
            }
            _ => {}
        }
        self.reasons.cancel.follow(context, &self.observer.saves);
        self.reasons.last_save.follow(context, &self.observer);
        if self.has_started_trainers
            && let Some(rehearsal) = &mut self.reasons.rehearsal
        {
            rehearsal.follow(context, &self.observer);
        }
        let request = self.reasons.stop_request(context, &self.ranks);
        match request {
            Some(request) => self.stop(context, request),
            None => self.resume_training(context),
        }
        if let AttemptPhase::Killing { deadline } = self.phase {
            let has_failed =
                request.is_some_and(|it| is_crash(it.cause) || it.cause == EndCause::BadNode);
            self.await_kill(context, deadline, has_failed);
        }
    }

    fn stop(&mut self, context: &mut Context, request: StopRequest) {
        // Written at once, in case the supervisor is killed before the attempt's end.
        if self.recorded_cause.replace(request.cause) != Some(request.cause) {
            context.record(Event::Stopping {
                cause: request.cause,
            });
        }
        let ordered = match self.phase {
            AttemptPhase::Launching { .. } | AttemptPhase::Training => Urgency::NotYet,
            AttemptPhase::Saving { ordered } => ordered,
            AttemptPhase::Killing { .. } | AttemptPhase::Concluding(_) => return,
        };
        let mut urgency = request.urgency;
        // Tasks that wait for their step answer no order, and have nothing to save. A time limit
        // may still be extended.
        let is_final = urgency > Urgency::NotYet && request.cause != EndCause::Timeout;
        if (is_final && !self.has_started_trainers) || context.is_due(request.deadline) {
            urgency = Urgency::Kill;
        }
        let is_held_back = match urgency {
            Urgency::NotYet => false,
            // It would start a save just before the kill.
            Urgency::Warn => self.reasons.last_save.is_deciding(),
            _ => self.spares_save(context, request, urgency),
        };
        if is_held_back {
            urgency = ordered;
        }
        if urgency > ordered
            && let Some(order) = urgency.order()
        {
            context.send(order);
        }
        let ordered = ordered.max(urgency);
        if ordered == Urgency::Kill {
            self.observer.on_stopped(context.now(), true);
            self.phase = AttemptPhase::Killing {
                deadline: context.now() + KILL_ANSWER_TIME,
            };
            return;
        }
        self.phase = AttemptPhase::Saving { ordered };
        if !self.reasons.last_save.is_deciding() {
            (self.escalation).follow(context, &self.observer, ordered, request);
        }
    }

    /// Whether an order that could end a trainer has to wait for a save. One that is under way may
    /// end, and a grace time may be long enough for the next.
    fn spares_save(
        &mut self,
        context: &mut Context,
        request: StopRequest,
        urgency: Urgency,
    ) -> bool {
        let saves = &self.observer.saves;
        let is_saving = match request.cause {
            // The trainer trains on during the wait, which someone who cancels does not expect.
            EndCause::Cancelled => saves.is_evidently_under_way(context),
            _ => saves.is_under_way(context),
        };
        if is_saving {
            let mut deadline = request.save_deadline;
            let since = *self.sparing_since.get_or_insert(context.now());
            // The other half is for a trainer that saves on TERM.
            if urgency < Urgency::Kill && saves.is_writing_doubtful() {
                deadline = since + deadline.since(since) / 2;
            }
            return !context.is_due(deadline);
        }
        let grace_began_at = context.allocation.state_changed_at();
        let last_save = &mut self.reasons.last_save;
        urgency == Urgency::EvictWithGrace
            && last_save.awaits_save(context, &self.observer, grace_began_at, request.deadline)
    }

    /// Takes back a warning that no trainer has heard, as after the time limit was extended.
    fn resume_training(&mut self, context: &mut Context) {
        if !matches!(self.phase, AttemptPhase::Saving { .. }) {
            return;
        }
        context.send(Order::Continue);
        self.escalation = Escalation::default();
        self.phase = AttemptPhase::Training;
        if !self.has_started_trainers {
            self.phase = launching(context);
        }
    }

    /// Gives up on wrappers that do not answer the kill. After a crash or a failed check they get
    /// longer, because their silence then changes the cause: the failure came from a dead node.
    fn await_kill(&mut self, context: &mut Context, mut deadline: Time, has_failed: bool) {
        if has_failed {
            let longest = deadline + (DEAD_NODE_SILENCE - KILL_ANSWER_TIME);
            let limit = context
                .limit_times()
                .map_or(longest, |limit| limit.deadline);
            deadline = limit.clamp(deadline, longest);
        }
        if !context.is_due(deadline) {
            return;
        }
        if has_failed {
            let silent = text::short_list(self.ranks.nodes_still_running());
            self.reasons.blame_nodes(&silent);
        }
        self.start_concluding(context);
    }

    fn start_concluding(&mut self, context: &Context) {
        self.observer.on_stopped(context.now(), false);
        self.phase = AttemptPhase::Concluding(Concluding::start(context));
    }
}

fn launching(context: &Context) -> AttemptPhase {
    AttemptPhase::Launching {
        deadline: context.now() + MAX_START_UP_TIME,
    }
}
