//! How an attempt ended, as a pure function of what was seen.

use slurmline_core::history::End;

/// What is known of an attempt so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// Why it is being stopped, if it is.
    pub cause: Option<End>,
    /// Some rank was warned, or Slurm sent TERM.
    pub told: bool,
    /// Every rank exited 0.
    pub all_succeeded: bool,
    /// `--finished` matches a complete file.
    pub finished_file: bool,
}

/// The cause that stands when `new` is learnt after `old`.
pub fn prevailing(old: Option<End>, new: End) -> End {
    let weight = |cause| match cause {
        // A rank that fails while Slurm takes the job apart has not failed by itself.
        End::Crashed | End::Stalled => 1,
        // A trainer may requeue itself on any warning, which changes nothing about why it was warned.
        End::Requeued | End::Finished => 2,
        End::Timeout => 3,
        End::Preempted | End::NodeFailure => 4,
        End::Cancelled => 5,
    };
    old.filter(|old| weight(*old) >= weight(new)).unwrap_or(new)
}

pub fn conclude(facts: Facts) -> End {
    match facts.cause {
        Some(cause @ (End::Crashed | End::Stalled)) => cause,
        None if !facts.all_succeeded => End::Crashed,
        _ if facts.finished_file => End::Finished,
        // The limit was near, but the trainer never heard of it and reached its own end.
        None | Some(End::Timeout) if facts.all_succeeded && !facts.told => End::Finished,
        Some(cause) => cause,
        None => End::Crashed,
    }
}

#[cfg(test)]
mod tests {
    use End::*;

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
