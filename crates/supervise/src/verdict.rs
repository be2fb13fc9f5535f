//! How an attempt ended, as a pure function of what was seen.

use slurmline_core::history::EndCause;

/// What is known of an attempt so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// Why it is being stopped, if it is.
    pub cause: Option<EndCause>,
    /// Some rank was warned, or Slurm sent TERM.
    pub told: bool,
    /// Every rank exited 0.
    pub all_succeeded: bool,
    /// `--finished` matches a complete file.
    pub finished_file: bool,
}

/// The cause that stands when `new` is learnt after `old`.
pub fn prevailing(old: Option<EndCause>, new: EndCause) -> EndCause {
    let weight = |cause| match cause {
        // A rank that fails while Slurm takes the job apart has not failed by itself.
        EndCause::Crashed | EndCause::Stalled => 1,
        // A trainer may requeue itself on any warning, which changes nothing about why it was warned.
        EndCause::Requeued | EndCause::Finished => 2,
        EndCause::Timeout => 3,
        EndCause::Preempted | EndCause::NodeFailure => 4,
        EndCause::Cancelled => 5,
    };
    old.filter(|old| weight(*old) >= weight(new)).unwrap_or(new)
}

pub fn conclude(facts: Facts) -> EndCause {
    match facts.cause {
        Some(cause @ (EndCause::Crashed | EndCause::Stalled)) => cause,
        None if !facts.all_succeeded => EndCause::Crashed,
        _ if facts.finished_file => EndCause::Finished,
        // The limit was near, but the trainer never heard of it and reached its own end.
        None | Some(EndCause::Timeout) if facts.all_succeeded && !facts.told => EndCause::Finished,
        Some(cause) => cause,
        None => EndCause::Crashed,
    }
}

#[cfg(test)]
mod tests {
    use EndCause::*;

    use super::*;

    #[test]
    fn exit_zero_is_finished_only_if_no_one_was_told_to_stop() {
        let cases = [
            (None, false, true, false, Finished),
            (None, false, false, true, Crashed),
            (Some(Timeout), false, true, false, Finished),
            (Some(Timeout), true, true, false, Timeout),
            (Some(Timeout), true, false, true, Finished),
            (Some(NodeFailure), false, true, false, NodeFailure),
            (Some(Requeued), false, true, false, Requeued),
            (Some(Cancelled), true, true, false, Cancelled),
            (Some(Crashed), false, false, true, Crashed),
        ];
        for (cause, told, all_succeeded, finished_file, expected) in cases {
            let facts = Facts {
                cause,
                told,
                all_succeeded,
                finished_file,
            };
            assert_eq!(conclude(facts), expected, "{facts:?}");
        }
    }

    #[test]
    fn a_requeue_after_our_warning_is_a_timeout_and_a_cancel_beats_all() {
        assert_eq!(prevailing(Some(Timeout), Requeued), Timeout);
        assert_eq!(prevailing(Some(Timeout), Preempted), Preempted);
        assert_eq!(prevailing(Some(Crashed), NodeFailure), NodeFailure);
        assert_eq!(prevailing(Some(Preempted), Cancelled), Cancelled);
    }
}
