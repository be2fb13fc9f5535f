//! One rank's trainer from its start to its end, and the wrapper's own exit after it.

use std::time::Duration;

use rustix::process::Signal;

use super::messages::{Effect, Input, ProcessInfo, StartError};
use super::poll::Poll;
use super::requests::Requests;
use super::roles;
use super::stopping::{Delivery, StopOrder, Stopper};
use crate::clock::{Clock, Now, Time};
use crate::protocol::{
    CUT_OFF_AFTER, Exit, JobSignal, Order, Report, Roster, STORAGE_RETRY_TIME, asks_to_end,
    fit_in_report,
};

/// How often to look whether a trainer that is to be warned has installed a handler.
const WARNING_RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How often to look whether the processes that were asked to save have ended.
const SAVE_CHECK_INTERVAL: Duration = Duration::from_millis(100);

const STORAGE_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How long a trainer may save after TERM once the supervisor is gone. Slurm's KILL usually comes
/// after 30 s.
const UNSUPERVISED_SAVE_TIME: Duration = Duration::from_secs(25);

/// A wrapper, from its hello to its exit.
#[derive(Debug, Default)]
pub struct Machine {
    clock: Clock,
    effects: Vec<Effect>,
    rank: u32,
    /// Set by the order to start.
    roster: Option<Roster>,
    trainer: Trainer,
    leaving: Option<Leaving>,
    /// When the node's preparation first gave an error that may pass.
    storage_error_since: Option<Time>,
    /// Some process runs below the wrapper.
    has_children: bool,
    requests: Requests,
    stopper: Stopper,
    is_killing: bool,
    got_term: bool,
    /// The command died of TERM and left processes behind. Where Slurm signals whole process trees,
    /// that is a shell whose trainer is saving.
    shell_may_have_died: bool,
    /// When the wrapper is to take itself for cut off, unless an order comes.
    cut_off_at: Option<Time>,
    listing: Poll,
    log_check: Poll,
    log_size: Option<u64>,
}

#[derive(Debug, Default, PartialEq)]
enum Trainer {
    #[default]
    AwaitingOrder,
    PreparingNode,
    /// The node's preparation failed, and is tried again at this time.
    PausingUntil(Time),
    Spawning,
    Running,
    /// Its command has ended, but a process below it may still be saving: a shell can die first.
    Ended(Exit),
    Reported,
}

#[derive(Clone, Copy, Debug)]
enum Leaving {
    /// The supervisor is gone, and the trainer may save until this time.
    LettingSaveEnd(Time),
    Killing {
        keep_staged_data: bool,
    },
    RemovingScratch,
    Gone,
}

impl Machine {
    /// The machine of the wrapper for `rank`.
    pub fn new(rank: u32) -> Self {
        Self {
            rank,
            ..Self::default()
        }
    }

    /// Takes one input, and returns what to do about it.
    pub fn step(&mut self, now: Now, input: Input) -> Vec<Effect> {
        self.clock.advance(now);
        if matches!(self.leaving, Some(Leaving::Gone)) {
            return Vec::new();
        }
        self.take_input(input);
        if self.cut_off_at.is_some_and(|at| self.clock.is_due(at)) {
            // It has to go: Slurm's KILL for it would also hit the job's next attempt.
            self.on_supervisor_gone();
        }
        let is_running = self.trainer == Trainer::Running;
        self.requests
            .expire_probe(&mut self.clock, is_running, &mut self.effects);
        self.look_after_trainer();
        self.watch_log();
        self.leave();
        std::mem::take(&mut self.effects)
    }

    /// How long after the latest input the machine needs an [`Input::Tick`], if no other comes.
    pub fn sleep_time(&self) -> Option<Duration> {
        self.clock.sleep_time()
    }

    fn take_input(&mut self, input: Input) {
        match input {
            Input::Tick => {}
            Input::Order(order) => self.on_order(order),
            Input::SupervisorGone => self.on_supervisor_gone(),
            Input::Superseded => self.kill_and_leave(false),
            Input::Signal(signal) => self.on_signal(signal),
            Input::SignalForTrainer(signal) => self.pass_on(signal),
            Input::NodePrepared(result) => self.on_node_prepared(result),
            Input::Spawned(result) => self.on_spawned(result),
            Input::TrainerExited(exit) => self.on_trainer_exit(exit),
            Input::NoChildrenLeft => self.on_no_children_left(),
            Input::Processes(children) => self.on_processes(&children),
            Input::Killed => {
                self.is_killing = false;
                self.end_trainer(Exit::KilledByWrapper);
                self.on_no_children_left();
            }
            Input::LogSize(size) => {
                self.log_check.on_answer();
                let has_grown = std::mem::replace(&mut self.log_size, size) != size;
                if has_grown || self.trainer != Trainer::Running {
                    self.effects.push(Effect::Report(Report::Active));
                }
            }
            Input::ScratchRemoved => self.exit(),
        }
    }

    fn on_order(&mut self, order: Order) {
        self.cut_off_at = None;
        match order {
            Order::Go(roster, settings) if self.trainer == Trainer::AwaitingOrder => {
                self.stopper.settings = settings;
                self.roster = Some(roster);
                self.prepare_node();
            }
            Order::Go(..) | Order::Acknowledge => {}
            // The driver serves these, which need no decision.
            Order::CheckNode(_) | Order::Describe | Order::Watch(_) | Order::Flush => {}
            Order::Warn => self.queue(StopOrder::Warn),
            Order::WarnAgain => self.requests_for_now().warn_again = true,
            Order::WarnWithTerm => self.requests_for_now().warn_with_term = true,
            Order::Probe if self.rank == 0 => {
                let now = self.clock.now();
                self.requests_for_now().add_probe(now);
            }
            Order::Probe => {}
            Order::PassOnTerm => self.pass_on(Signal::TERM),
            Order::Continue => self.requests.withdraw_warnings(),
            Order::Evict if self.has_children => self.queue(StopOrder::Evict),
            Order::Terminate if self.has_children => self.queue(StopOrder::Terminate),
            Order::Evict | Order::Terminate | Order::Kill => self.kill(),
            Order::Release { keep_staged_data } => self.kill_and_leave(keep_staged_data),
        }
    }

    fn on_signal(&mut self, signal: JobSignal) {
        match signal {
            JobSignal::Interrupt if self.has_children => {}
            JobSignal::Interrupt => self.end_trainer(Exit::Signal(Signal::INT.as_raw())),
            JobSignal::Warning => self.effects.push(Effect::Report(Report::Signalled(signal))),
            JobSignal::Term => {
                self.got_term = true;
                self.cut_off_at
                    .get_or_insert(self.clock.now() + CUT_OFF_AFTER);
                self.effects.push(Effect::Report(Report::Signalled(signal)));
            }
        }
    }

    fn pass_on(&mut self, signal: Signal) {
        let has_ended = matches!(self.trainer, Trainer::Ended(_) | Trainer::Reported);
        if self.has_children || has_ended {
            self.requests_for_now().to_pass_on.push(signal);
        } else if asks_to_end(signal) {
            // The trainer has not started, so it has no handler yet.
            self.end_trainer(Exit::Signal(signal.as_raw()));
        }
    }

    /// No order will come. If Slurm is ending the job, the trainer still gets a moment to save.
    fn on_supervisor_gone(&mut self) {
        self.cut_off_at = None;
        if self.leaving.is_some() {
            return;
        }
        if !self.got_term || !self.has_children {
            self.kill_and_leave(false);
            return;
        }
        if !self.stopper.has_signalled() {
            self.queue(StopOrder::Terminate);
        }
        self.leaving = Some(Leaving::LettingSaveEnd(
            self.clock.now() + UNSUPERVISED_SAVE_TIME,
        ));
    }

    fn prepare_node(&mut self) {
        if let Some(roster) = &self.roster {
            self.effects.push(Effect::PrepareNode(roster.clone()));
            self.trainer = Trainer::PreparingNode;
        }
    }

    fn on_node_prepared(&mut self, result: Result<(), StartError>) {
        if self.trainer != Trainer::PreparingNode {
            return;
        }
        let Err(error) = result else {
            self.effects.push(Effect::Spawn);
            self.trainer = Trainer::Spawning;
            return;
        };
        let now = self.clock.now();
        if error.may_pass && self.storage_error_since.is_none() {
            let report = Report::Delayed(fit_in_report(&error.message));
            self.effects.push(Effect::Report(report));
        }
        let since = *self.storage_error_since.get_or_insert(now);
        if error.may_pass && now.since(since) < STORAGE_RETRY_TIME {
            self.trainer = Trainer::PausingUntil(now + STORAGE_RETRY_PAUSE);
        } else {
            self.end_trainer(Exit::not_started(error.code, &error.message));
        }
    }

    fn on_spawned(&mut self, result: Result<(), StartError>) {
        if let Err(error) = result {
            self.end_trainer(Exit::not_started(error.code, &error.message));
            return;
        }
        self.has_children = true;
        if self.trainer == Trainer::Spawning {
            self.trainer = Trainer::Running;
        } else {
            // The order to kill came while it was being started.
            self.kill();
        }
    }

    fn on_trainer_exit(&mut self, exit: Exit) {
        if self.is_killing && exit == Exit::Signal(Signal::KILL.as_raw()) {
            // This is reported once all are dead, so that no leftover meets the next attempt.
            return;
        }
        self.shell_may_have_died = exit == Exit::Signal(Signal::TERM.as_raw());
        self.end_trainer(exit);
    }

    fn on_no_children_left(&mut self) {
        self.has_children = false;
        self.shell_may_have_died = false;
        self.requests.drop_orders();
        self.stopper.forget_ended(&[]);
    }

    fn on_processes(&mut self, children: &[ProcessInfo]) {
        self.listing.on_answer();
        let members = roles::members(children);
        if std::mem::take(&mut self.shell_may_have_died) && self.got_term {
            self.stopper.expect_saves_on_term(&members);
        }
        self.stopper.forget_ended(&members);
        let (stopper, effects) = (&mut self.stopper, &mut self.effects);
        if self.trainer == Trainer::Running {
            self.requests
                .serve(self.clock.now(), stopper, &members, effects);
        } else if !stopper.is_any_saving() {
            // What a trainer that has ended leaves behind is not worth a signal, unless it is saving.
            self.requests.drop_orders();
        }
        if self.requests.deliver(stopper, &members, effects) == Delivery::KillInstead {
            self.kill();
        }
    }

    fn queue(&mut self, order: StopOrder) {
        let requests = self.requests_for_now();
        requests.stop = requests.stop.max(Some(order));
    }

    /// The requests, to add one that does not wait for the next regular look at the processes.
    fn requests_for_now(&mut self) -> &mut Requests {
        self.listing.set_next(self.clock.now());
        &mut self.requests
    }

    /// Notes how the trainer ended, unless that is known.
    fn end_trainer(&mut self, exit: Exit) {
        if !matches!(self.trainer, Trainer::Ended(_) | Trainer::Reported) {
            self.trainer = Trainer::Ended(exit);
            self.listing
                .set_next(self.clock.now() + SAVE_CHECK_INTERVAL);
        }
    }

    fn kill(&mut self) {
        self.requests.drop_orders();
        if !self.has_children {
            self.end_trainer(Exit::KilledByWrapper);
        } else if !self.is_killing {
            self.is_killing = true;
            self.effects.push(Effect::KillAll);
        }
    }

    fn kill_and_leave(&mut self, keep_staged_data: bool) {
        if matches!(self.leaving, None | Some(Leaving::LettingSaveEnd(_))) {
            self.kill();
            self.leaving = Some(Leaving::Killing { keep_staged_data });
        }
    }

    fn look_after_trainer(&mut self) {
        let is_saving = self.stopper.is_any_saving() || self.shell_may_have_died;
        if matches!(self.trainer, Trainer::Ended(_) | Trainer::Reported) {
            self.requests.on_trainer_gone(&mut self.effects);
        }
        let listing_interval = match &self.trainer {
            Trainer::PausingUntil(time) => {
                if self.clock.is_due(*time) {
                    self.prepare_node();
                }
                return;
            }
            Trainer::Running if self.requests.is_any_waiting() => {
                let is_warning =
                    matches!(self.requests.stop, Some(StopOrder::Warn | StopOrder::Evict));
                if self.stopper.settings.uses_stop_file && is_warning {
                    self.stopper.create_stop_file(&mut self.effects);
                }
                WARNING_RETRY_PAUSE
            }
            Trainer::Ended(_) if is_saving => SAVE_CHECK_INTERVAL,
            Trainer::Ended(exit) => {
                self.effects
                    .push(Effect::Report(Report::Exited(exit.clone())));
                self.trainer = Trainer::Reported;
                return;
            }
            _ => return,
        };
        if self.listing.begin(&mut self.clock, listing_interval) {
            self.effects.push(Effect::ListProcesses);
        }
    }

    fn watch_log(&mut self) {
        let Some(interval) = self.stopper.settings.log_check_interval else {
            return;
        };
        if self.trainer != Trainer::Reported && self.log_check.begin(&mut self.clock, interval) {
            self.effects.push(Effect::MeasureLog);
        }
    }

    fn leave(&mut self) {
        if let Some(Leaving::LettingSaveEnd(deadline)) = self.leaving
            && (self.trainer == Trainer::Reported || self.clock.is_due(deadline))
        {
            self.kill_and_leave(false);
        }
        if let Some(Leaving::Killing { keep_staged_data }) = self.leaving
            && !self.is_killing
        {
            if keep_staged_data || self.roster.is_none() {
                self.exit();
            } else {
                self.effects.push(Effect::RemoveScratch);
                self.leaving = Some(Leaving::RemovingScratch);
            }
        }
    }

    fn exit(&mut self) {
        self.effects.push(Effect::Exit);
        self.leaving = Some(Leaving::Gone);
    }
}
