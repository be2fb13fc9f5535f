//! The phases of a supervisor, and the ways from one to the next.
//!
//! ```text
//! Preparing -> Launching -> Training -> Saving -> Killing -> Concluding -> Releasing
//!     ^                                                                       |
//!     +-------------------- a retry ------------------------------------------+
//!     +-------------------- in place <------- Restarting <--------------------+
//!                                                  +--------> Closing <-------+
//! ```
//!
//! An attempt skips the phases that it does not need, and Preparing can go straight to Restarting
//! or Closing.

use std::time::Duration;

use slurmline_core::history::{self, AttemptEnd, Exclusion, Outcome};
use slurmline_core::run::Cancel;

use super::attempt::{Attempt, AttemptPhase};
use super::closing::Closing;
use super::config::{Config, RestartMode};
use super::context::Context;
use super::messages::{Effect, Input, LaunchEvent};
use super::policy::Next;
use super::preparing::{Preparing, PreparingEnd};
use super::release::WrapperRelease;
use super::restarting::{Restarting, RestartingEnd};
use super::{moving, own_fault};
use crate::clock::Now;
use crate::protocol::JobSignal;

/// While a deadline runs, the machine wakes this often, so that it can tell how long a pause was.
const PAUSE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A job's supervisor, from its start in an allocation to its exit.
#[derive(Debug)]
pub struct Machine {
    context: Context,
    phase: Phase,
    /// The release of the latest attempt's wrappers. It can go on beside the phases after it.
    release: Option<WrapperRelease>,
    is_superseded: bool,
}

#[derive(Debug)]
enum Phase {
    Preparing(Preparing),
    /// Launching, Training, Saving, Killing and Concluding.
    Attempt(Box<Attempt>),
    /// Waiting for the wrappers to go, before what comes next.
    Releasing(Next),
    Restarting(Restarting),
    Closing(Closing),
    Exited,
}

/// Which phase a supervisor is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PhaseName {
    /// The run directory is made ready, and the checkpoint is chosen.
    Preparing,
    /// The wrappers are starting.
    Launching,
    /// The trainers run undisturbed.
    Training,
    /// The trainers were asked to stop, and have until a deadline to do so.
    Saving,
    /// The trainers are being killed.
    Killing,
    /// The trainers have ended, and the cause is being established.
    Concluding,
    /// The wrappers are cleaning up.
    Releasing,
    /// A new time limit is being asked for.
    Restarting,
    /// The last entries of the history are being written.
    Closing,
    /// Nothing more happens.
    Exited,
}

impl Machine {
    /// A supervisor for a job whose history has `attempts`, `exclusions` and, if the job has ended,
    /// `outcome`.
    pub fn new(
        config: Config,
        attempts: &[history::Attempt],
        exclusions: &[Exclusion],
        outcome: Option<&Outcome>,
    ) -> Self {
        let mut context = Context::new(config);
        context.excluded_nodes = exclusions.iter().map(|it| it.node.clone()).collect();
        let ends = attempts.iter().filter_map(history::Attempt::ending);
        context.ends = ends.cloned().collect();
        context.attempt_count = attempts.len() as u32;
        context.last_attempt_restart = attempts.last().map(|attempt| attempt.start.restart);
        context.was_offered_checkpoint =
            (attempts.last()).is_some_and(|attempt| attempt.start.checkpoint.is_some());
        let phase = match outcome {
            Some(outcome) => Phase::Closing(Closing::already_ended(&mut context, outcome)),
            None => Phase::Preparing(Preparing::after_history(attempts.last())),
        };
        Self {
            context,
            phase,
            release: None,
            is_superseded: false,
        }
    }

    /// Takes one input, and returns what to do about it.
    pub fn step(&mut self, now: Now, input: Input) -> Vec<Effect> {
        let pause = self.context.clock.advance(now);
        if matches!(self.phase, Phase::Exited) {
            return Vec::new();
        }
        if !pause.is_zero() {
            self.context.allocation.on_pause(pause);
            self.context.doubt_end_time();
        }
        self.take_input(input);
        while let Some(next) = self.advance() {
            self.phase = next;
        }
        self.do_background_work();
        self.context.take_effects()
    }

    /// How long after the latest input the machine needs an [`Input::Tick`], if no other comes.
    pub fn sleep_time(&self) -> Option<Duration> {
        self.context.clock.sleep_time()
    }

    /// The current phase.
    pub fn phase(&self) -> PhaseName {
        match &self.phase {
            Phase::Preparing(_) => PhaseName::Preparing,
            Phase::Attempt(attempt) => match attempt.phase() {
                AttemptPhase::Launching { .. } => PhaseName::Launching,
                AttemptPhase::Training => PhaseName::Training,
                AttemptPhase::Saving { .. } => PhaseName::Saving,
                AttemptPhase::Killing { .. } => PhaseName::Killing,
                AttemptPhase::Concluding(_) => PhaseName::Concluding,
            },
            Phase::Releasing(_) => PhaseName::Releasing,
            Phase::Restarting(_) => PhaseName::Restarting,
            Phase::Closing(_) => PhaseName::Closing,
            Phase::Exited => PhaseName::Exited,
        }
    }

    /// Adds `input` to what is known. An answer that comes after its phase is of no use any more.
    fn take_input(&mut self, input: Input) {
        let context = &mut self.context;
        match (input, &mut self.phase) {
            (Input::Signal(JobSignal::Warning), _) => context.doubt_end_time(),
            (Input::Signal(JobSignal::Term), _) => {
                // Slurm may send TERM twice, and its KILL is timed from the first.
                context.term_at.get_or_insert(context.now());
                context.doubt_end_time();
            }
            (Input::Signal(JobSignal::Interrupt), Phase::Preparing(_)) => {
                context.cancel = Some(Cancel::Now);
            }
            (Input::Cancel(how), _) => context.cancel = context.cancel.max(Some(how)),
            (Input::Superseded, _) => self.on_superseded(),
            (Input::Scheduler(id, state), _) => {
                context.allocation.on_answer(&context.clock, id, state);
            }
            (Input::KillWait(kill_wait), _) => context.on_kill_wait(kill_wait),
            (Input::FinishedFile, _) => context.has_finished_file = true,
            (Input::Scanned(id, result), _) => context.on_scan_result(id, result),
            (Input::Kept, _) => context.keeping.on_copied(context.now()),
            (Input::NotLoadedReported, Phase::Attempt(attempt)) => attempt.on_not_loaded_reported(),
            (Input::Recorded(result), _) => {
                if let Some(log) = context.journal.on_result(&context.clock, result) {
                    context.emit(log);
                }
            }
            (Input::EarlierEnd(cause), Phase::Preparing(preparing)) => {
                preparing.on_earlier_end(context, cause);
            }
            (Input::Avoidance(answer), Phase::Preparing(preparing)) => {
                preparing.on_avoidance(answer)
            }
            (Input::Prepared(result), Phase::Preparing(preparing)) => preparing.on_prepared(result),
            (Input::Launch(number, event), Phase::Attempt(attempt))
                if number == attempt.number() =>
            {
                attempt.on_event(context, event);
            }
            (Input::Launch(number, LaunchEvent::Exited), _) => {
                if let Some(release) = &mut self.release {
                    release.on_launcher_exit(number);
                }
            }
            (Input::Inspected(found), Phase::Attempt(attempt)) => attempt.on_inspected(found),
            (Input::Restarted(answer), Phase::Restarting(restarting)) => {
                restarting.on_answer(context, answer);
            }
            (Input::DependentsReleased, Phase::Closing(closing)) => {
                closing.on_dependents_released()
            }
            (Input::EndNotified, Phase::Closing(closing)) => closing.on_notified(context.now()),
            (Input::JobCancelled, Phase::Closing(closing)) => closing.on_job_cancelled(),
            _ => {}
        }
    }

    /// A node that was given up for dead has come back, and the job has moved on without it.
    /// Its trainers must not save, and its supervisor must not record.
    fn on_superseded(&mut self) {
        if self.is_superseded {
            return;
        }
        self.is_superseded = true;
        self.context.journal.discard();
        // Wrappers on other nodes get no more heartbeats, and then find the mark themselves.
        self.context.emit(Effect::KillEverything);
        self.release = None;
        let message = "a later attempt of this job has started, so this one stops";
        self.context.log(message.to_owned());
        self.phase = Phase::Closing(Closing::without_outcome(&self.context));
    }

    /// Lets the current phase decide, and returns the next one if it is over.
    fn advance(&mut self) -> Option<Phase> {
        let context = &mut self.context;
        if let Some(release) = &mut self.release {
            release.advance(context);
        }
        self.release.take_if(|release| release.is_done());
        match &mut self.phase {
            Phase::Preparing(preparing) => Some(match preparing.advance(context)? {
                PreparingEnd::Launch(launch) => {
                    Phase::Attempt(Box::new(Attempt::launch(context, launch)))
                }
                PreparingEnd::Restart => Phase::Restarting(Restarting::new(context.now())),
                PreparingEnd::Stop(outcome) => {
                    Phase::Closing(Closing::with_outcome(context, outcome))
                }
            }),
            Phase::Attempt(attempt) => {
                let end = attempt.advance(context)?;
                let (number, cause) = (attempt.number(), end.end);
                let next = record_and_decide(context, end);
                if !attempt.launcher_has_exited() {
                    let stays = next == Next::Retry && moving::suspects_here(context).is_empty();
                    self.release = Some(WrapperRelease::new(context, number, cause, stays));
                }
                Some(Phase::Releasing(next))
            }
            Phase::Releasing(next) => {
                let requeues =
                    *next == Next::Restart && context.config.restart_mode != RestartMode::InPlace;
                if let Some(release) = &self.release
                    && !(requeues && release.allows_requeue(context))
                {
                    return None;
                }
                Some(match next.clone() {
                    Next::Retry => Phase::Preparing(Preparing::new(context.now())),
                    Next::Restart => Phase::Restarting(Restarting::new(context.now())),
                    Next::Stop(outcome) => Phase::Closing(Closing::with_outcome(context, outcome)),
                })
            }
            Phase::Restarting(restarting) => Some(match restarting.advance(context)? {
                RestartingEnd::Leave => Phase::Closing(Closing::without_outcome(context)),
                RestartingEnd::InPlace => {
                    context.config.restart_count += 1;
                    context.allocation.renew(context.now());
                    Phase::Preparing(Preparing::new(context.now()))
                }
                RestartingEnd::Stop(outcome) => {
                    Phase::Closing(Closing::with_outcome(context, outcome))
                }
            }),
            Phase::Closing(closing) => {
                let exit_code = closing.advance(context)?;
                if self.release.is_some() {
                    return None;
                }
                context.emit(Effect::Exit(exit_code));
                Some(Phase::Exited)
            }
            Phase::Exited => None,
        }
    }

    fn do_background_work(&mut self) {
        let phase = self.phase();
        let context = &mut self.context;
        if phase == PhaseName::Exited {
            return;
        }
        if let Some(write) = context.journal.next_write(&mut context.clock) {
            context.emit(write);
        }
        if phase != PhaseName::Closing {
            context.refresh_end_time();
        }
        // Its successor has to be submitted before the KILL, and by then an answer may come too late.
        if phase == PhaseName::Training && context.config.restart_mode == RestartMode::Resubmit {
            context.known_kill_wait();
        }
        // Between saves, undisturbed training times nothing that a pause could spoil, and so it
        // costs no ticks.
        let is_saving = matches!(&self.phase, Phase::Attempt(it) if it.is_writing_save());
        if phase != PhaseName::Training || is_saving || context.config.stall_timeout.is_some() {
            context.clock.wake_within(PAUSE_CHECK_INTERVAL);
        }
    }
}

fn record_and_decide(context: &mut Context, end: AttemptEnd) -> Next {
    context.record_end(end);
    match own_fault::next_step(context) {
        Next::Retry if context.allocation.is_being_taken() => Next::Restart,
        next => next,
    }
}
