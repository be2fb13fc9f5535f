//! The phases of an attempt: Launching, Training, Saving, Killing and Concluding.

use std::time::Duration;

use slurmline_core::history::{AttemptEnd, EndCause, Event, ProgressMark};
use slurmline_core::text;

use super::concluding::Concluding;
use super::ranks::Ranks;
use super::reasons::{News, Reasons};
use super::stop::{StopRequest, Urgency};
use super::verdict::{Facts, verdict};
use crate::clock::Time;
use crate::machine::context::{Context, MAX_START_UP_TIME};
use crate::machine::messages::{Effect, LaunchEvent, MpiAbort};
use crate::machine::policy::is_crash;
use crate::machine::preparing::Launch;
use crate::protocol::{JobSignal, Order, Report};

/// After a crash, a wrapper that has not answered the kill for this long is on a dead node.
const DEAD_NODE_SILENCE: Duration = Duration::from_secs(20);

/// How long to wait for the answers to any other kill. The job restarts or ends either way.
const KILL_ANSWER_TIME: Duration = Duration::from_secs(2);

/// Every order goes to every rank, and thousands of them may report the same TERM.
const ACKNOWLEDGE_INTERVAL: Duration = Duration::from_millis(500);

/// One attempt of a job.
#[derive(Debug)]
pub struct Attempt {
    number: u32,
    phase: AttemptPhase,
    /// The newest checkpoint at its start.
    baseline: Option<ProgressMark>,
    launched_at: Time,
    was_delayed: bool,
    ranks: Ranks,
    launcher_has_exited: bool,
    /// A wrapper has reported TERM, and has had no answer yet.
    owes_acknowledgement: bool,
    next_acknowledgement_at: Time,
    /// The cause that was last written to the history.
    recorded_cause: Option<EndCause>,
    reasons: Reasons,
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
            baseline: launch.ready.mark,
            launched_at: context.now(),
            was_delayed: launch.was_delayed,
            ranks: Ranks::new(context.config.tasks),
            launcher_has_exited: false,
            owes_acknowledgement: false,
            next_acknowledgement_at: context.now(),
            recorded_cause: None,
            reasons: Reasons::default(),
        }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn phase(&self) -> &AttemptPhase {
        &self.phase
    }

    pub fn launcher_has_exited(&self) -> bool {
        self.launcher_has_exited
    }

    pub fn on_event(&mut self, context: &mut Context, event: LaunchEvent) {
        match event {
            LaunchEvent::Report(rank, report) => self.on_report(context, rank, report),
            LaunchEvent::Notice(notice, line) => {
                if self
                    .reasons
                    .on_notice(context, &mut self.ranks, notice, line)
                    == News::RankFailed
                {
                    self.suspect_crash(context);
                }
            }
            LaunchEvent::Exited => {
                self.launcher_has_exited = true;
                if !self.ranks.all_ended() {
                    self.suspect_crash(context);
                }
            }
        }
    }

    pub fn on_mpi_abort(&mut self, abort: Option<MpiAbort>) {
        self.reasons.crash.on_mpi_abort(&self.ranks, abort);
    }

    /// Acts on all that is known, and returns the attempt's end once that is certain.
    pub fn advance(&mut self, context: &mut Context) -> Option<AttemptEnd> {
        if self.owes_acknowledgement && context.is_due(self.next_acknowledgement_at) {
            context.send(Order::Acknowledge);
            self.owes_acknowledgement = false;
            self.next_acknowledgement_at = context.now() + ACKNOWLEDGE_INTERVAL;
        }
        if !matches!(self.phase, AttemptPhase::Concluding(_)) {
            self.supervise_trainers(context);
        }
        self.conclude(context)
    }

    fn on_report(&mut self, context: &mut Context, rank: u32, report: Report) {
        match report {
            Report::Hello(hello) => {
                self.ranks.on_hello(rank, hello);
                if self.ranks.all_started() {
                    self.start_trainers(context);
                }
            }
            Report::Signalled(JobSignal::Term) => {
                self.owes_acknowledgement = true;
                // After a wrapper's death, srun sends TERM to the others.
                if !self.reasons.crash.is_suspected() {
                    self.reasons.teardown.on_rank_term(context.now());
                }
            }
            // All ranks get the same warning, so one of them speaks for all.
            Report::Signalled(JobSignal::Warning) if rank == 0 => context.doubt_end_time(),
            Report::Signalled(_) | Report::Warned(_) | Report::CanBeWarned(_) => {}
            Report::PassedOn(signal) => self.reasons.teardown.on_passed_on(context, signal),
            Report::Told => self.ranks.were_told = true,
            Report::Delayed(error) => {
                if self.reasons.on_rank_delayed(rank, &error) {
                    context.log(format!(
                        "rank {rank} cannot start yet, and will try again: {error}"
                    ));
                }
                self.was_delayed = true;
            }
            Report::Active => self.reasons.stall.on_activity(context.now()),
            Report::Exited(exit) => {
                let answers_signal = self.reasons.teardown.by_hand.on_trainer_exit(context);
                let news = self.reasons.on_trainer_exit(&mut self.ranks, rank, exit);
                if news == News::RankFailed && !answers_signal {
                    self.suspect_crash(context);
                }
            }
        }
    }

    fn start_trainers(&mut self, context: &mut Context) {
        let Some(roster) = self.ranks.roster(context.config.master_port) else {
            let detail = "rank 0's host has no free port; name one with --master-port";
            self.reasons.set_fault(EndCause::Crashed, detail);
            return;
        };
        // A wrapper that was ordered to stop first does not start its trainer.
        context.send(Order::Go(roster, context.config.trainer));
        self.reasons.stall.on_activity(context.now());
        if matches!(self.phase, AttemptPhase::Launching { .. }) {
            self.phase = AttemptPhase::Training;
        }
    }

    /// A rank that fails after the order to stop was interrupted, and has not crashed.
    fn suspect_crash(&mut self, context: &Context) {
        let was_ordered_to_stop = match self.phase {
            AttemptPhase::Launching { .. } | AttemptPhase::Training => false,
            AttemptPhase::Saving { ordered } => ordered > Urgency::Warn || self.ranks.were_told,
            AttemptPhase::Killing { .. } | AttemptPhase::Concluding(_) => true,
        };
        if !was_ordered_to_stop {
            self.reasons.crash.suspect(context.now());
        }
    }

    /// Stops the trainers if there is a reason to, and moves on to Concluding once they have ended.
    fn supervise_trainers(&mut self, context: &mut Context) {
        if self.ranks.all_ended() || self.launcher_has_exited {
            self.phase =
                AttemptPhase::Concluding(Concluding::start(context, self.baseline.clone()));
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
                if let Some(detail) = self.reasons.stall.check(context) {
                    self.reasons.set_fault(EndCause::Stalled, &detail);
                }
            }
            _ => {}
        }
        self.reasons.cancel.follow(context);
        let request = self.reasons.stop_request(context, &self.ranks);
        match request {
            Some(request) => self.stop(context, request),
            None => self.resume_training(context),
        }
        if let AttemptPhase::Killing { deadline } = self.phase {
            let is_crash = request.is_some_and(|request| is_crash(request.cause));
            self.await_kill(context, deadline, is_crash);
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
        if request.urgency == Urgency::Kill || context.is_due(request.deadline) {
            context.send(Order::Kill);
            self.phase = AttemptPhase::Killing {
                deadline: context.now() + KILL_ANSWER_TIME,
            };
            return;
        }
        if request.urgency > ordered
            && let Some(order) = request.urgency.order()
        {
            context.send(order);
        }
        self.phase = AttemptPhase::Saving {
            ordered: ordered.max(request.urgency),
        };
    }

    /// Takes back a warning that no trainer has heard, as after the time limit was extended.
    fn resume_training(&mut self, context: &mut Context) {
        if !matches!(self.phase, AttemptPhase::Saving { .. }) {
            return;
        }
        context.send(Order::Continue);
        self.phase = AttemptPhase::Training;
        if !self.ranks.all_started() {
            self.phase = launching(context);
        }
    }

    /// Gives up on wrappers that do not answer the kill. After a crash they get longer, because
    /// their silence then changes the cause: the crash came from a dead node.
    fn await_kill(&mut self, context: &mut Context, mut deadline: Time, is_crash: bool) {
        if is_crash {
            let longest = deadline + (DEAD_NODE_SILENCE - KILL_ANSWER_TIME);
            let limit = context
                .limit_times()
                .map_or(longest, |limit| limit.deadline);
            deadline = limit.clamp(deadline, longest);
        }
        if !context.is_due(deadline) {
            return;
        }
        if is_crash {
            let silent = text::short_list(self.ranks.nodes_still_running());
            self.reasons.blame_nodes(&silent);
        }
        self.phase = AttemptPhase::Concluding(Concluding::start(context, self.baseline.clone()));
    }

    /// The attempt's end, once the last evidence is in or has been waited for long enough.
    fn conclude(&mut self, context: &mut Context) -> Option<AttemptEnd> {
        if !matches!(self.phase, AttemptPhase::Concluding(_)) {
            return None;
        }
        let request = self.reasons.stop_request(context, &self.ranks);
        let AttemptPhase::Concluding(concluding) = &mut self.phase else {
            return None;
        };
        concluding.scan.collect(context);
        let scan = concluding.scan.report().cloned();
        let cause = verdict(Facts {
            cause: request.map(|request| request.cause),
            // Where Slurm signals whole process trees, its TERM has reached the trainers.
            were_told: self.ranks.were_told
                || self.reasons.teardown.got_term(context)
                || self.reasons.teardown.by_hand.was_answered()
                || context.allocation.is_being_taken(),
            all_succeeded: self.ranks.all_succeeded(),
            has_finished_file: context.has_finished_file,
            is_cancelled: context.cancel.is_some(),
        });
        let is_blame_open = cause == EndCause::Crashed && self.reasons.crash.is_asking(context);
        if !concluding.is_settled(context, cause)
            || self.reasons.teardown.is_asking(context)
            || is_blame_open
        {
            return None;
        }
        if let Some(problem) = concluding.scan.problem() {
            context.log(format!(
                "cannot tell whether the attempt made progress: {problem}"
            ));
        }
        let mut end = self.reasons.explain(cause, &self.ranks);
        end.progress = scan.map(|scan| scan.progress);
        // An attempt that lost its time to the cluster shows nothing about what a full one saves.
        let was_paused = context.clock.resumed_at() > self.launched_at;
        let lost_time = self.was_delayed || was_paused || !self.ranks.all_started();
        if cause == EndCause::Timeout && lost_time && end.progress == Some(false) {
            end.progress = None;
        }
        Some(end)
    }
}

fn launching(context: &Context) -> AttemptPhase {
    AttemptPhase::Launching {
        deadline: context.now() + MAX_START_UP_TIME,
    }
}
