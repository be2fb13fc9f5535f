//! What every phase knows, and how a phase asks for more without waiting.

use std::collections::BTreeMap;
use std::time::Duration;

use slurmline_core::history::{AttemptEnd, EndCause, Event, SavePattern};
use slurmline_core::job::warning_time;
use slurmline_core::run::Cancel;
use slurmline_slurm::allocation::AllocationState;
use slurmline_slurm::hostlist;

use super::allocation::{AllocationView, Freshness};
use super::config::{Config, RestartMode};
use super::journal::Journal;
use super::keeping::Keeping;
use super::messages::{Effect, ScanId, ScanReport, ScanRequest};
use super::save_pattern;
use crate::clock::{Clock, Time};
use crate::protocol::Order;

/// A controller that takes longer than this must not keep the ranks from being looked after.
pub const MAX_QUERY_WAIT: Duration = Duration::from_secs(6);

/// A phase in which no training runs ends at the time limit, or after this if that comes first.
pub const MAX_START_UP_TIME: Duration = Duration::from_secs(24 * 3600);

/// The first query waits until the tasks have started, so that it does not slow them.
const FIRST_QUERY_DELAY: Duration = Duration::from_millis(200);

/// How often to ask for the job's end time while the controller does not answer.
const END_QUERY_INTERVAL: Duration = Duration::from_secs(10);

/// Slurm's default time between its TERM and its KILL.
const DEFAULT_KILL_WAIT: Duration = Duration::from_secs(30);

/// The part of that time which is kept for writing the history and removing staged data.
const KILL_WAIT_RESERVE: Duration = Duration::from_secs(2);

/// However little time is left, an answer is waited for this long.
const MIN_WAIT: Duration = Duration::from_secs(1);

/// Trainers are killed at most this long before the allocation ends, to leave time for the requeue.
pub const MAX_REQUEUE_MARGIN: Duration = Duration::from_secs(15);

/// A save that is under way may use that margin up to this.
const MIN_REQUEUE_MARGIN: Duration = Duration::from_secs(3);

/// The state that outlasts a phase.
#[derive(Debug)]
pub struct Context {
    pub config: Config,
    pub clock: Clock,
    pub allocation: AllocationView,
    pub journal: Journal,
    /// How the job's attempts ended, those of earlier allocations too.
    pub ends: Vec<AttemptEnd>,
    /// How many attempts the job has started.
    pub attempt_count: u32,
    /// The restart count of the allocation that started the latest attempt.
    pub last_attempt_restart: Option<u32>,
    /// The latest attempt was offered a checkpoint.
    pub was_offered_checkpoint: bool,
    /// The nodes that the job has found to be bad.
    pub excluded_nodes: Vec<String>,
    pub keeping: Keeping,
    /// How long the trainer is expected to need from a warning to the end of its save.
    answer_time: Duration,
    /// The strongest cancel that was asked for.
    pub cancel: Option<Cancel>,
    /// When the supervisor first got TERM.
    pub term_at: Option<Time>,
    /// `--finished` matched a complete file when the latest scan began.
    pub has_finished_file: bool,
    /// When to ask for the job's end time. `None` while the one that we have is trusted.
    end_query_at: Option<Time>,
    kill_wait: Option<Duration>,
    kill_wait_query_at: Time,
    scans_started: u64,
    scan_results: BTreeMap<ScanId, Result<ScanReport, String>>,
    effects: Vec<Effect>,
}

/// The moments before a time limit at which the supervisor acts.
#[derive(Clone, Copy, Debug)]
pub struct LimitTimes {
    /// The trainer is warned.
    pub warn_at: Time,
    /// Whatever still runs is killed, so that the job can be requeued in time.
    pub deadline: Time,
    /// The same for a trainer that is in the middle of a save.
    pub save_deadline: Time,
}

impl Context {
    pub fn new(config: Config) -> Self {
        let clock = Clock::default();
        Self {
            allocation: AllocationView::new(clock.now(), config.time_limit),
            journal: Journal::default(),
            ends: Vec::new(),
            attempt_count: 0,
            last_attempt_restart: None,
            was_offered_checkpoint: false,
            excluded_nodes: Vec::new(),
            keeping: Keeping::default(),
            answer_time: Duration::ZERO,
            cancel: None,
            term_at: None,
            has_finished_file: false,
            end_query_at: Some(clock.now() + FIRST_QUERY_DELAY),
            kill_wait: None,
            kill_wait_query_at: clock.now(),
            scans_started: 0,
            scan_results: BTreeMap::new(),
            effects: Vec::new(),
            config,
            clock,
        }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Whether `time` has come. If it has not, the machine will be woken then.
    pub fn is_due(&mut self, time: Time) -> bool {
        self.clock.is_due(time)
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn send(&mut self, order: Order) {
        self.emit(Effect::Send(order));
    }

    pub fn log(&mut self, message: String) {
        self.emit(Effect::Log(message));
    }

    pub fn record(&mut self, event: Event) {
        self.journal.add(&self.clock, event);
    }

    /// Records the end of the latest attempt.
    pub fn record_end(&mut self, end: AttemptEnd) {
        let number = self.attempt_count - 1;
        match end.explanation() {
            Some(why) => self.log(format!("attempt {number} ended: {}: {why}", end.end)),
            None => self.log(format!("attempt {number} ended: {}", end.end)),
        }
        self.record(Event::End(end.clone()));
        self.ends.push(end);
    }

    pub fn last_cause(&self) -> Option<EndCause> {
        self.ends.last().map(|end| end.end)
    }

    /// The allocation's nodes.
    pub fn nodes(&self) -> Vec<String> {
        hostlist::expand(&self.config.nodes).unwrap_or_default()
    }

    pub fn has_excluded_node(&self) -> bool {
        let nodes = self.nodes();
        self.excluded_nodes.iter().any(|node| nodes.contains(node))
    }

    /// How many allocations in a row, before this one, have started no attempt.
    pub fn restarts_without_attempt(&self) -> u32 {
        let first_without_attempt = self.last_attempt_restart.map_or(0, |last| last + 1);
        (self.config.restart_count).saturating_sub(first_without_attempt)
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// The allocation's state as of `since` or later. Asks the scheduler if that is needed.
    ///
    /// `None` while the answer is awaited, and `Unknown` if it does not come.
    pub fn state_since(&mut self, since: Time) -> Option<AllocationState> {
        if !self.is_due(since) {
            return None;
        }
        match self.allocation.freshness(&mut self.clock, since) {
            Freshness::Answered => Some(self.allocation.state()),
            Freshness::Unanswered => Some(AllocationState::Unknown),
            Freshness::Waiting => None,
            Freshness::NotAsked => {
                let give_up_at = self.deadline_within(MAX_QUERY_WAIT);
                let id = self.allocation.add_query(self.now(), give_up_at);
                self.emit(Effect::Query(id));
                self.clock.wake_at(give_up_at);
                None
            }
        }
    }

    /// Notes a sign that the job's end time may have changed.
    pub fn doubt_end_time(&mut self) {
        self.end_query_at = Some(self.now());
    }

    /// Asks for the job's end time until the scheduler has answered.
    pub fn refresh_end_time(&mut self) {
        let Some(query_at) = self.end_query_at else {
            return;
        };
        match self.state_since(query_at) {
            None => {}
            Some(AllocationState::Unknown) => {
                self.end_query_at = Some(self.now() + END_QUERY_INTERVAL);
                self.clock.wake_within(END_QUERY_INTERVAL);
            }
            Some(_) => self.end_query_at = None,
        }
    }

    /// When to act on the time limit. `None` without one, or once the scheduler takes the nodes.
    pub fn limit_times(&self) -> Option<LimitTimes> {
        if self.allocation.is_being_taken() {
            return None;
        }
        let end = self.allocation.end()?;
        let limit = self.allocation.limit();
        let warning_time = self.warning_time(limit);
        let margin = (warning_time / 2).min(MAX_REQUEUE_MARGIN);
        // However slow the saves are, half of the time is for training.
        let needed = (margin + self.answer_time).min(limit.map_or(Duration::MAX, |it| it / 2));
        Some(LimitTimes {
            warn_at: end - warning_time.max(needed),
            deadline: end - margin,
            save_deadline: end - (margin / 2).min(MIN_REQUEUE_MARGIN),
        })
    }

    /// How the trainer has saved in the attempts that have ended.
    pub fn save_pattern(&self) -> SavePattern {
        let mut latest_first = self.ends.iter().rev();
        let pattern = latest_first.find_map(|end| end.observed.pattern.clone());
        pattern.unwrap_or_default()
    }

    /// Moves the warning to an earlier time, if saves like those of `pattern` need that.
    pub fn allow_for_saves(&mut self, pattern: &SavePattern) {
        self.answer_time = save_pattern::answer_time(pattern);
    }

    /// Makes the last good copy of what was saved at `saved_at`, when there is time for that.
    pub fn keep_copy(&mut self, saved_at: Time) {
        if self.config.keeps_last_good
            && let Some(effect) = self.keeping.copy(&mut self.clock, saved_at)
        {
            self.emit(effect);
        }
    }

    /// How long a trainer gets to save, in a job with the time limit `limit`.
    pub fn warning_time(&self, limit: Option<Duration>) -> Duration {
        let limit = limit.map(|limit| limit.as_secs_f64());
        let seconds = warning_time(self.config.warn, limit);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    /// Whether one of the [`LimitTimes`] has come, and the scheduler was asked since then whether
    /// the limit has moved.
    pub fn is_confirmed_due(&mut self, time: Time) -> bool {
        self.state_since(time.max(self.clock.resumed_at()))
            .is_some()
    }

    /// The deadline for a wait of at most `longest`.
    ///
    /// A wait takes at most a third of the time that the allocation has left. So however many
    /// waits run out one after another, there is still time for the requeue.
    pub fn deadline_within(&self, longest: Duration) -> Time {
        let Some(forced_end) = self.forced_end() else {
            return self.now() + longest;
        };
        let share = forced_end.since(self.now()) / 3;
        self.now() + longest.min(share.max(MIN_WAIT))
    }

    /// The earliest time at which the scheduler may end this process.
    pub fn forced_end(&self) -> Option<Time> {
        if self.config.restart_mode == RestartMode::InPlace {
            return None;
        }
        match self.teardown_start() {
            Some(start) => Some(start + self.kill_wait.unwrap_or(DEFAULT_KILL_WAIT)),
            None => self.allocation.end(),
        }
    }

    /// When the scheduler began to end the job, as far as we can tell.
    pub fn teardown_start(&self) -> Option<Time> {
        if self.allocation.ending_cause().is_none() {
            return self.term_at;
        }
        let noticed_at = self.allocation.state_changed_at();
        Some(self.term_at.map_or(noticed_at, |at| at.min(noticed_at)))
    }

    /// How long ranks may take to stop after TERM. It is a guess until the scheduler has answered.
    pub fn teardown_time(&mut self) -> Duration {
        let kill_wait = self.known_kill_wait().unwrap_or(DEFAULT_KILL_WAIT);
        kill_wait.saturating_sub(KILL_WAIT_RESERVE)
    }

    /// The scheduler's time between its TERM and its KILL. Asks for it until there is an answer.
    pub fn known_kill_wait(&mut self) -> Option<Duration> {
        if self.kill_wait.is_none() && self.is_due(self.kill_wait_query_at) {
            self.kill_wait_query_at = self.now() + MAX_QUERY_WAIT;
            self.emit(Effect::QueryKillWait);
        }
        self.kill_wait
    }

    pub fn on_kill_wait(&mut self, answer: Option<Duration>) {
        self.kill_wait = self.kill_wait.or(answer);
    }

    pub fn start_scan(&mut self, request: ScanRequest) -> ScanId {
        let id = ScanId(self.scans_started);
        self.scans_started += 1;
        self.has_finished_file = false;
        self.emit(Effect::Scan(id, request));
        id
    }

    pub fn on_scan_result(&mut self, id: ScanId, result: Result<ScanReport, String>) {
        self.scan_results.insert(id, result);
    }

    /// What a scan found, or why it failed. `None` while it runs. It is returned only once.
    pub fn take_scan_result(&mut self, id: ScanId) -> Option<Result<ScanReport, String>> {
        self.scan_results.remove(&id)
    }
}
