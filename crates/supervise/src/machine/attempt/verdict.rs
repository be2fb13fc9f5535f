//! How an attempt ended, as a pure function of what was seen.

use slurmline_core::history::EndCause;

/// What is known of an attempt whose trainers have ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// Why it was being stopped, if it was.
    pub cause: Option<EndCause>,
    /// Some trainer was told to stop.
    pub were_told: bool,
    /// Every rank exited 0.
    pub all_succeeded: bool,
    /// `--finished` matches a complete file.
    pub has_finished_file: bool,
    /// With `--until`, nothing but that file shows that the training is over.
    pub needs_finished_file: bool,
    /// `slurm-cancel` has left its mark.
    pub is_cancelled: bool,
}

pub fn verdict(facts: Facts) -> EndCause {
    let cause = match facts.cause {
        Some(cause @ (EndCause::Crashed | EndCause::Stalled | EndCause::BadNode)) => cause,
        None if !facts.all_succeeded => EndCause::Crashed,
        _ if facts.has_finished_file => EndCause::Finished,
        // The limit may have been near, but the trainer never heard of it and reached its own end.
        None | Some(EndCause::Timeout) if facts.all_succeeded && !facts.were_told => {
            if facts.needs_finished_file {
                // It has stopped by a clock of its own.
                EndCause::Timeout
            } else {
                EndCause::Finished
            }
        }
        Some(cause) => cause,
        // A wrapper that lost touch with us has stopped its trainer.
        None => EndCause::Requeued,
    };
    if facts.is_cancelled && cause != EndCause::Finished {
        return EndCause::Cancelled;
    }
    cause
}

#[cfg(test)]
mod tests {
    use EndCause::*;

    use super::*;

    #[test]
    fn exit_zero_is_finished_only_if_no_one_was_told_to_stop() {
        let cases = [
            (None, "succeeded", Finished),
            (None, "succeeded cancelled", Finished),
            (None, "succeeded told", Requeued),
            (None, "file", Crashed),
            (None, "succeeded until", Timeout),
            (None, "succeeded until file", Finished),
            (None, "succeeded until cancelled", Cancelled),
            (Some(Timeout), "succeeded", Finished),
            (Some(Timeout), "succeeded told", Timeout),
            (Some(Timeout), "succeeded told cancelled", Cancelled),
            (Some(Timeout), "told file", Finished),
            (Some(NodeFailure), "succeeded", NodeFailure),
            (Some(Requeued), "succeeded", Requeued),
            (Some(Cancelled), "succeeded told", Cancelled),
            (Some(Crashed), "file", Crashed),
        ];
        for (cause, seen, expected) in cases {
            let facts = Facts {
                cause,
                were_told: seen.contains("told"),
                all_succeeded: seen.contains("succeeded"),
                has_finished_file: seen.contains("file"),
                needs_finished_file: seen.contains("until"),
                is_cancelled: seen.contains("cancelled"),
            };
            assert_eq!(verdict(facts), expected, "{facts:?}");
        }
    }
}
