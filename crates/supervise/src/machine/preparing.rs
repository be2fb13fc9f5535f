//! The phase before an attempt: settling the one before it, and making the run directory ready.

use std::time::Duration;

use slurmline_core::history::{self, AttemptEnd, AttemptStart, EndCause, Event, Outcome, State};
use slurmline_core::text::count;
use slurmline_slurm::allocation::{AllocationState, Avoidance};

use super::config::RestartMode;
use super::context::{Context, MAX_START_UP_TIME};
use super::failed_node::FailedNode;
use super::messages::{Effect, Preparation, PrepareRequest, ReadyAttempt};
use super::moving::{self, Moving};
use super::open_attempt::OpenAttempt;
use super::own_fault;
use super::policy::{self, Next};
use super::storage_trouble::StorageTrouble;
use crate::clock::Time;

const STORAGE_RETRY_PAUSE: Duration = Duration::from_secs(2);

/// How many allocations in a row may run out of time before they start an attempt, and be requeued.
const MAX_RESTARTS_WITHOUT_ATTEMPT: u32 = 3;

const TOO_SLOW: &str = "finding or copying the checkpoint takes too long";

/// The way from a new allocation, or from a crash, to the launch of an attempt.
#[derive(Debug)]
pub struct Preparing {
    step: Step,
    began_at: Time,
    failed_node: FailedNode,
    storage: StorageTrouble,
}

#[derive(Debug)]
enum Step {
    /// The last attempt has no end in the history: its supervisor was killed, or lost its node.
    FoundOpenAttempt(Box<history::Attempt>),
    ClosingOpenAttempt(OpenAttempt),
    ApplyingPolicy,
    Moving(Moving),
    WaitingForFailedNode,
    PausingUntil(Time),
    AwaitingPreparation,
    Prepared(Preparation),
    RecordingStart(ReadyAttempt),
}

/// How the phase ends.
#[derive(Debug)]
pub enum PreparingEnd {
    Launch(Launch),
    Restart,
    Stop(Outcome),
}

/// An attempt whose start is in the history.
#[derive(Debug)]
pub struct Launch {
    pub ready: ReadyAttempt,
    /// It follows a node failure so closely that Slurm may refuse to start its step.
    pub follows_node_failure: bool,
    /// Waiting for a node or for the file system took some of its time.
    pub was_delayed: bool,
}

impl Preparing {
    /// For a new supervisor. `last` is the history's last attempt.
    pub fn after_history(last: Option<&history::Attempt>) -> Self {
        let mut preparing = Self::new(Time::default());
        match last.map(|attempt| (attempt, &attempt.ended)) {
            Some((attempt, None)) => {
                preparing.step = Step::FoundOpenAttempt(Box::new(attempt.clone()));
            }
            Some((_, Some((time, end)))) if end.end == EndCause::NodeFailure => {
                preparing.failed_node.failed_at = Some(*time);
            }
            _ => {}
        }
        preparing
    }

    /// For another attempt of the same supervisor.
    pub fn new(now: Time) -> Self {
        Self {
            step: Step::ApplyingPolicy,
            began_at: now,
            failed_node: FailedNode::default(),
            storage: StorageTrouble::default(),
        }
    }

    pub fn on_prepared(&mut self, preparation: Preparation) {
        if matches!(self.step, Step::AwaitingPreparation) {
            self.step = Step::Prepared(preparation);
        }
    }

    pub fn on_earlier_end(&mut self, context: &Context, cause: Option<EndCause>) {
        if let Step::ClosingOpenAttempt(open) = &mut self.step {
            open.on_accounting_answer(context, cause);
        }
    }

    pub fn on_avoidance(&mut self, answer: Avoidance) {
        if let Step::Moving(moving) = &mut self.step {
            moving.on_answer(answer);
        }
    }

    pub fn advance(&mut self, context: &mut Context) -> Option<PreparingEnd> {
        let end = match self.interruption(context) {
            Some(end) => end,
            // Nothing may start while it is unclear why the supervisor got TERM.
            None if context.term_at.is_some() => return None,
            None => return self.take_steps(context),
        };
        if matches!(self.step, Step::RecordingStart(_)) {
            // The start may reach the history yet, and then it needs an end.
            let cause = match &end {
                PreparingEnd::Stop(outcome) if outcome.state == State::Cancelled => {
                    EndCause::Cancelled
                }
                _ => EndCause::Requeued,
            };
            context.record_end(AttemptEnd::because(cause, "its tasks were never started"));
        }
        Some(end)
    }

    /// What ends the phase from outside, whichever step it has reached.
    fn interruption(&mut self, context: &mut Context) -> Option<PreparingEnd> {
        if context.cancel.is_some() {
            return Some(PreparingEnd::Stop(Outcome::new(State::Cancelled, None)));
        }
        if context.allocation.ending_cause() == Some(EndCause::Timeout) {
            return Some(self.out_of_time(context));
        }
        if context.allocation.is_being_taken() {
            return Some(PreparingEnd::Restart);
        }
        if let Some(term_at) = context.term_at {
            if context.state_since(term_at)? == AllocationState::Unknown {
                return Some(PreparingEnd::Restart);
            }
            let reason = "the supervisor was sent TERM, though the job was not being ended";
            return Some(failed(reason.to_owned()));
        }
        if let Some(error) = context.journal.error() {
            self.storage.on_error(context.now(), error);
        }
        if self.is_held_up_by_storage(context)
            && let Some(reason) = self.storage.reason_to_give_up(context.now())
        {
            return Some(failed(reason));
        }
        let is_overdue = context.is_due(self.began_at + MAX_START_UP_TIME);
        match context.config.restart_mode {
            RestartMode::Requeue | RestartMode::Resubmit => {
                let limit = context.limit_times();
                if is_overdue || limit.is_some_and(|it| context.is_confirmed_due(it.deadline)) {
                    return Some(self.out_of_time(context));
                }
            }
            // No one takes these nodes away, and starting over would run two preparations at once.
            RestartMode::InPlace => {
                if is_overdue {
                    return Some(failed(TOO_SLOW.to_owned()));
                }
            }
        }
        None
    }

    fn is_held_up_by_storage(&self, context: &Context) -> bool {
        match self.step {
            Step::PausingUntil(_) => true,
            Step::RecordingStart(_) => context.journal.error().is_some(),
            _ => false,
        }
    }

    /// No attempt is recorded for such an allocation, so Slurm's restart count is the budget.
    fn out_of_time(&self, context: &mut Context) -> PreparingEnd {
        // That wait ends by itself, so it needs no budget.
        if matches!(self.step, Step::WaitingForFailedNode) {
            return PreparingEnd::Restart;
        }
        let why = self.storage.last_error().unwrap_or(TOO_SLOW);
        let restarts = context.restarts_without_attempt();
        let max_timeouts = context.config.budget.max_timeouts.unwrap_or(u32::MAX);
        if restarts < MAX_RESTARTS_WITHOUT_ATTEMPT.min(max_timeouts) {
            context.log(format!(
                "the time limit came before an attempt could start: {why}"
            ));
            return PreparingEnd::Restart;
        }
        let reason = format!(
            "the time limit came before an attempt could start, in {} in a row: {why}",
            count(restarts as usize + 1, "allocation")
        );
        PreparingEnd::Stop(Outcome::new(State::Timeout, reason))
    }

    /// Goes through the steps until one has to wait, or ends the phase.
    fn take_steps(&mut self, context: &mut Context) -> Option<PreparingEnd> {
        loop {
            match std::mem::replace(&mut self.step, Step::AwaitingPreparation) {
                Step::FoundOpenAttempt(attempt) => {
                    self.step = Step::ClosingOpenAttempt(OpenAttempt::look_into(context, &attempt));
                }
                Step::ClosingOpenAttempt(mut open) => {
                    if !open.close(context) {
                        self.step = Step::ClosingOpenAttempt(open);
                        return None;
                    }
                    if let Some(EndCause::NodeFailure | EndCause::Requeued) = context.last_cause() {
                        // A node may have failed, and for all we know just now.
                        self.failed_node.failed_at = Some(context.clock.wall());
                    }
                    self.step = Step::ApplyingPolicy;
                }
                Step::ApplyingPolicy => {
                    if let Some(end) = self.apply_policy(context) {
                        return Some(end);
                    }
                }
                Step::Moving(mut moving) => match moving.advance(context) {
                    None => {
                        self.step = Step::Moving(moving);
                        return None;
                    }
                    Some(Next::Retry) => self.step = step_on_these_nodes(context),
                    Some(Next::Restart) => return Some(PreparingEnd::Restart),
                    Some(Next::Stop(outcome)) => return Some(PreparingEnd::Stop(outcome)),
                },
                Step::WaitingForFailedNode => {
                    if !self.failed_node.is_clean(context) {
                        self.step = Step::WaitingForFailedNode;
                        return None;
                    }
                    request_preparation(context);
                }
                Step::PausingUntil(time) => {
                    if !context.is_due(time) {
                        self.step = Step::PausingUntil(time);
                        return None;
                    }
                    request_preparation(context);
                }
                Step::AwaitingPreparation => return None,
                Step::Prepared(preparation) => {
                    if let Some(end) = self.use_preparation(context, preparation) {
                        return Some(end);
                    }
                }
                Step::RecordingStart(ready) => {
                    if !context.journal.is_written() {
                        self.step = Step::RecordingStart(ready);
                        return None;
                    }
                    context.last_attempt_restart = Some(context.config.restart_count);
                    return Some(PreparingEnd::Launch(Launch {
                        ready,
                        follows_node_failure: self.failed_node.was_waited_for,
                        was_delayed: self.failed_node.was_waited_for
                            || self.storage.last_error().is_some(),
                    }));
                }
            }
        }
    }

    fn apply_policy(&mut self, context: &mut Context) -> Option<PreparingEnd> {
        let is_same_allocation = context.last_attempt_restart == Some(context.config.restart_count);
        self.step = match own_fault::next_step(context) {
            Next::Stop(outcome) => return Some(PreparingEnd::Stop(outcome)),
            // The supervisor before this one was killed before it could ask for that.
            Next::Restart if is_same_allocation => return Some(PreparingEnd::Restart),
            _ if !is_same_allocation && moving::refuses_allocation(context) => {
                return Some(PreparingEnd::Restart);
            }
            Next::Retry | Next::Restart => {
                Moving::begin(context).map_or_else(|| step_on_these_nodes(context), Step::Moving)
            }
        };
        None
    }

    fn use_preparation(
        &mut self,
        context: &mut Context,
        preparation: Preparation,
    ) -> Option<PreparingEnd> {
        match preparation {
            Preparation::Ready(ready) => {
                self.storage.on_success();
                record_start(context, &ready);
                self.step = Step::RecordingStart(ready);
                None
            }
            Preparation::StorageError(error) => {
                if self.storage.last_error().is_none() {
                    context.log(format!(
                        "cannot prepare the attempt, and will try again: {error}"
                    ));
                }
                self.storage.on_error(context.now(), &error);
                self.step = Step::PausingUntil(context.now() + STORAGE_RETRY_PAUSE);
                None
            }
            Preparation::Finished(file) => {
                let reason = format!("{} is there", file.display());
                Some(PreparingEnd::Stop(Outcome::new(State::Finished, reason)))
            }
            Preparation::Cancelled => {
                Some(PreparingEnd::Stop(Outcome::new(State::Cancelled, None)))
            }
            Preparation::Failed(reason) => Some(failed(reason)),
        }
    }
}

fn step_on_these_nodes(context: &Context) -> Step {
    match policy::pause_before_retry(&context.ends) {
        Duration::ZERO => Step::WaitingForFailedNode,
        pause => Step::PausingUntil(context.now() + pause),
    }
}

fn request_preparation(context: &mut Context) {
    let previous_end = context.last_cause();
    let last_saves = context.ends.last().and_then(|end| end.observed.saves);
    context.emit(Effect::Prepare(PrepareRequest {
        attempt: context.attempt_count,
        previous_end,
        // After a crash the file does not count: the crash may have been in what follows it.
        trust_finished_file: !matches!(
            previous_end,
            Some(EndCause::Crashed | EndCause::Infrastructure | EndCause::BadNode)
        ),
        may_start_over: !context.was_offered_checkpoint && last_saves == Some(0),
    }));
}

fn record_start(context: &mut Context, ready: &ReadyAttempt) {
    let attempt = context.attempt_count;
    context.attempt_count += 1;
    context.was_offered_checkpoint = ready.checkpoint.is_some();
    context.log(format!("attempt {attempt}: {}", ready.description));
    context.record(Event::Start(AttemptStart {
        attempt,
        restart: context.config.restart_count,
        nodes: context.config.nodes.clone(),
        owner: context.config.owner.clone(),
        held_since: context.config.held_since,
        cpus: context.config.cpus,
        checkpoint: ready.checkpoint.clone(),
        mark: ready.mark.clone(),
    }));
}

fn failed(reason: String) -> PreparingEnd {
    PreparingEnd::Stop(Outcome::new(State::Failed, reason))
}
