//! What the scheduler has said about this allocation, and how fresh that is.

use std::time::Duration;

use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::AllocationState;

use super::messages::QueryId;
use crate::clock::{Clock, Time};

/// The scheduler's answers, put together. They can arrive late and out of order.
#[derive(Debug)]
pub struct AllocationView {
    queries: Vec<Query>,
    /// Never `Unknown` again once there was an answer.
    state: AllocationState,
    /// When the query was sent that `state` came from.
    state_as_of: Option<Time>,
    /// When `state` first said that the job is preempted, or that it is being ended.
    state_changed_at: Time,
    end: Option<Time>,
    limit: Option<Duration>,
}

#[derive(Debug)]
struct Query {
    sent_at: Time,
    give_up_at: Time,
    has_failed: bool,
}

/// How far the question "what is the state, as of some time or later?" has got.
#[derive(Debug, PartialEq)]
pub enum Freshness {
    NotAsked,
    Waiting,
    Answered,
    /// The query failed, or took too long.
    Unanswered,
}

impl AllocationView {
    /// Until the scheduler answers, the allocation is taken to start now and to last for `limit`.
    pub fn new(now: Time, limit: Option<Duration>) -> Self {
        Self {
            queries: Vec::new(),
            state: AllocationState::Unknown,
            state_as_of: None,
            state_changed_at: now,
            end: limit.map(|limit| now + limit),
            limit,
        }
    }

    /// Starts over after a restart in place. Answers to earlier queries no longer count.
    pub fn renew(&mut self, now: Time) {
        self.state = AllocationState::Unknown;
        self.state_as_of = Some(now);
        self.end = self.limit.map(|limit| now + limit);
    }

    /// The latest state that the scheduler gave.
    pub fn state(&self) -> AllocationState {
        self.state
    }

    /// When the job was first seen to be in its grace time, or to be ending.
    pub fn state_changed_at(&self) -> Time {
        self.state_changed_at
    }

    /// Whether the state comes from a query that was sent at `time` or later.
    pub fn is_known_since(&self, time: Time) -> bool {
        self.state_as_of.is_some_and(|as_of| as_of >= time)
    }

    /// Whether the scheduler is taking the nodes away, with or without grace time.
    pub fn is_being_taken(&self) -> bool {
        matches!(
            self.state,
            AllocationState::Grace { .. } | AllocationState::Ending { .. }
        )
    }

    /// Why the scheduler is ending the job, if it is.
    pub fn ending_cause(&self) -> Option<EndCause> {
        match self.state {
            AllocationState::Ending { cause, .. } => Some(cause),
            _ => None,
        }
    }

    /// When the time limit or the grace time is over.
    pub fn end(&self) -> Option<Time> {
        self.end
    }

    /// The length of the time limit.
    pub fn limit(&self) -> Option<Duration> {
        self.limit
    }

    pub fn add_query(&mut self, now: Time, give_up_at: Time) -> QueryId {
        self.queries.push(Query {
            sent_at: now,
            give_up_at,
            has_failed: false,
        });
        QueryId(self.queries.len() - 1)
    }

    pub fn freshness(&self, clock: &mut Clock, since: Time) -> Freshness {
        if self.is_known_since(since) {
            return Freshness::Answered;
        }
        let first = self.queries.partition_point(|query| query.sent_at < since);
        match self.queries.get(first) {
            None => Freshness::NotAsked,
            Some(query) if query.has_failed || clock.is_due(query.give_up_at) => {
                Freshness::Unanswered
            }
            Some(_) => Freshness::Waiting,
        }
    }

    pub fn on_answer(&mut self, clock: &Clock, id: QueryId, state: AllocationState) {
        let query = &mut self.queries[id.0];
        if state == AllocationState::Unknown {
            query.has_failed = true;
            return;
        }
        let is_newest = self.state_as_of.is_none_or(|as_of| as_of <= query.sent_at);
        self.state_as_of = self.state_as_of.max(Some(query.sent_at));
        // An allocation only moves forward, whichever query the controller got to first.
        let moves_forward = stage(state) > stage(self.state);
        if moves_forward && !matches!(state, AllocationState::Running { .. }) {
            self.state_changed_at = clock.now();
        }
        if moves_forward || (is_newest && stage(state) == stage(self.state)) {
            self.state = state;
            self.update_end(clock);
        }
    }

    /// Our process was stopped for `pause`. Slurm moves the end if it suspended the job, but not if
    /// the node froze. Assuming the second is safe, since the end is checked before it is acted on.
    pub fn on_pause(&mut self, pause: Duration) {
        self.end = self.end.map(|end| end - pause);
    }

    fn update_end(&mut self, clock: &Clock) {
        /// Slurm states whole seconds, so a smaller change is only the drift of two clocks.
        const SMALLEST_CHANGE: Duration = Duration::from_millis(500);

        let stated_end = match self.state {
            AllocationState::Running { end, limit } => {
                self.limit = limit.and_then(|limit| Duration::try_from_secs_f64(limit).ok());
                end
            }
            AllocationState::Grace { end } => end,
            AllocationState::Ending { .. } | AllocationState::Unknown => return,
        };
        let new_end = stated_end.map(|end| clock.time_of(end));
        if let (Some(old), Some(new)) = (self.end, new_end)
            && old.since(new).max(new.since(old)) < SMALLEST_CHANGE
        {
            return;
        }
        self.end = new_end;
    }
}

/// Orders the states that an allocation goes through.
fn stage(state: AllocationState) -> u8 {
    match state {
        AllocationState::Unknown => 0,
        AllocationState::Running { .. } => 1,
        AllocationState::Grace { .. } => 2,
        AllocationState::Ending { .. } => 3,
    }
}
