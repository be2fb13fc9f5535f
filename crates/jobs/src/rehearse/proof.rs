//! What a rehearsal that succeeded has shown, and the warning time that follows from it.

use std::path::PathBuf;

use slurmline_core::history::Attempt;
use slurmline_core::job::warning_time;
use slurmline_core::options::{Options, WarnSignal};
use slurmline_core::units::TimeSpan;

/// A save may take this many times as long on a busy file system, or later in a step.
const SLOW_SAVE_FACTOR: f64 = 2.0;

/// The end of the warning time, up to this many seconds, is kept for the requeue.
const REQUEUE_SECONDS: f64 = 15.0;

/// What was seen of a trainer that resumed. All times are in seconds, and `None` is unknown.
#[derive(Clone, Debug)]
pub struct Proof {
    /// The checkpoint that it was offered, relative to the run directory.
    pub checkpoint: PathBuf,
    /// The warning on which it saved: a signal's name, or `stop_file`. `None` if there was none.
    pub warned_by: Option<String>,
    /// The time from its start to the end of the first save that it was not asked for.
    pub first_save_seconds: Option<f64>,
    /// The longest save. One that was asked for counts from the warning.
    pub save_seconds: Option<f64>,
    /// The time from its second start until it opened the checkpoint.
    pub start_seconds: Option<f64>,
    /// The warning time that the real job has.
    pub warning_seconds: f64,
    /// The real job sends TERM only as a last resort, and that is what the trainer saves on.
    pub needs_term: bool,
}

impl Proof {
    /// From the attempt that saved, and the one that loaded `checkpoint`. `real` is the real job's.
    pub(super) fn new(
        checkpoint: PathBuf,
        saving: &Attempt,
        loading: &Attempt,
        real: &Options,
    ) -> Self {
        let pattern = saving.observed.pattern.clone().unwrap_or_default();
        let warned_by = saving.observed.warned_by.clone();
        let saves_on_term = warned_by.as_deref() == Some("TERM");
        Self {
            checkpoint,
            warned_by,
            first_save_seconds: pattern.first_saves.last().copied(),
            save_seconds: (pattern.durations.into_iter().chain(pattern.answers)).reduce(f64::max),
            start_seconds: loading.observed.load_seconds,
            warning_seconds: warning_time(real.warn, real.time.and_then(TimeSpan::limit)),
            needs_term: saves_on_term && real.warn_signal == WarnSignal::Auto,
        }
    }

    /// The shortest `--warn` that leaves room for a slow save, in whole tens of seconds.
    pub fn needed_warning_seconds(&self) -> Option<f64> {
        let needed = self.save_seconds? * SLOW_SAVE_FACTOR + REQUEUE_SECONDS;
        Some((needed / 10.0).ceil() * 10.0)
    }
}
