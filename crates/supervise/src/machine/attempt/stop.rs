//! What a reason to stop an attempt asks for, and which of several prevails.

use std::time::Duration;

use slurmline_core::history::EndCause;

use crate::clock::Time;
use crate::protocol::Order;

/// Where nothing else limits it, a save that is under way is waited for this long.
pub const MAX_SAVE_WAIT: Duration = Duration::from_secs(300);

/// How urgently the trainers are stopped, from least to most. Each level is ordered only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// The cause is known, but the trainers are not to hear of it yet.
    NotYet,
    /// Ask them to save.
    Warn,
    /// The job is preempted, and has some grace time.
    EvictWithGrace,
    /// Slurm is ending the job.
    Evict,
    /// Send TERM.
    Terminate,
    /// Kill them now.
    Kill,
}

/// One reason's wish to stop the attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopRequest {
    pub cause: EndCause,
    pub urgency: Urgency,
    /// When to kill the trainers if they have not stopped.
    pub deadline: Time,
    /// Until when a save that is under way holds off all that could end a trainer.
    pub save_deadline: Time,
}

impl Urgency {
    pub fn order(self) -> Option<Order> {
        match self {
            Self::NotYet => None,
            Self::Warn => Some(Order::Warn),
            Self::EvictWithGrace | Self::Evict => Some(Order::Evict),
            Self::Terminate => Some(Order::Terminate),
            Self::Kill => Some(Order::Kill),
        }
    }
}

impl StopRequest {
    pub fn new(cause: EndCause, urgency: Urgency, deadline: Time) -> Self {
        Self {
            cause,
            urgency,
            deadline,
            save_deadline: deadline,
        }
    }

    pub fn sparing_saves_until(mut self, time: Time) -> Self {
        self.save_deadline = time;
        self
    }

    pub fn kill(cause: EndCause) -> Self {
        Self::new(cause, Urgency::Kill, Time::default())
    }

    /// The request that satisfies both.
    pub fn combine(self, other: Self) -> Self {
        Self {
            cause: prevailing(self.cause, other.cause),
            urgency: self.urgency.max(other.urgency),
            deadline: self.deadline.min(other.deadline),
            save_deadline: self.save_deadline.min(other.save_deadline),
        }
    }
}

/// The cause that explains the attempt's end when both apply. A tie goes to the first.
pub fn prevailing(first: EndCause, second: EndCause) -> EndCause {
    if weight(second) > weight(first) {
        second
    } else {
        first
    }
}

fn weight(cause: EndCause) -> u8 {
    match cause {
        // A rank that fails while Slurm takes the job apart has not failed by itself.
        EndCause::Crashed | EndCause::Stalled | EndCause::Infrastructure | EndCause::BadNode => 1,
        // A trainer may requeue itself on any warning. That changes nothing about why it was warned.
        EndCause::Requeued | EndCause::Finished => 2,
        EndCause::Timeout => 3,
        EndCause::Preempted | EndCause::NodeFailure => 4,
        EndCause::Cancelled => 5,
    }
}

#[cfg(test)]
mod tests {
    use EndCause::*;

    use super::*;

    #[test]
    fn a_requeue_after_our_warning_is_a_timeout_and_a_cancel_beats_all() {
        assert_eq!(prevailing(Timeout, Requeued), Timeout);
        assert_eq!(prevailing(Timeout, Preempted), Preempted);
        assert_eq!(prevailing(Crashed, NodeFailure), NodeFailure);
        assert_eq!(prevailing(Preempted, Cancelled), Cancelled);
    }
}
