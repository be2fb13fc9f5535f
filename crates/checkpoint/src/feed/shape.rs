//! What the sizes and times of a save's files say about whether it is over.

use std::time::Duration;

use crate::checkpoint::{Checkpoint, Verdict};
use crate::disk::name_of;
use crate::last_good::Stats;
use crate::names::Conventions;

/// A save that may well be whole is taken to be so when it has not changed for this long.
const SHORT_QUIET_TIME: Duration = Duration::from_secs(5);
/// The same for one that has clearly less than the saves before it.
const LONG_QUIET_TIME: Duration = Duration::from_secs(600);
/// The size of a whole save varies by at most this share.
const SIZE_TOLERANCE: f64 = 0.1;

/// The files of a checkpoint at one moment.
#[derive(Clone)]
pub struct Shape {
    files: usize,
    bytes: u64,
    /// Its format or its convention says that it is complete.
    is_checked: bool,
    /// The files that every save writes anew. A configuration beside them may be written once.
    states: Stats,
}

impl Shape {
    pub fn of(checkpoint: &Checkpoint, stats: &Stats, conventions: &Conventions) -> Self {
        let mut states = stats.clone();
        states.retain(|path, _| conventions.extension(&name_of(path)).is_binary());
        Self {
            files: stats.len(),
            bytes: stats.values().map(|stat| stat.size).sum(),
            is_checked: checkpoint.verdict == Verdict::Complete,
            states: if states.is_empty() {
                stats.clone()
            } else {
                states
            },
        }
    }

    /// Whether a save has written to it after `time`, in nanoseconds since the epoch.
    pub fn is_later_than(&self, time: i64) -> bool {
        self.states.values().any(|stat| stat.modified > time)
    }

    /// For how long it has to stay like this, given the last saves of its family. `None` if it
    /// mixes two saves, however long it stays.
    pub fn quiet_time(&self, earlier: &[Self]) -> Option<Duration> {
        let Some(last) = earlier.last() else {
            return Some(SHORT_QUIET_TIME);
        };
        // Under a fixed name, the files that a save has yet to write are there already.
        let is_old = |(path, stat)| last.states.get(path) == Some(stat);
        if self.states.iter().any(is_old) && !self.states.iter().all(is_old) {
            return None;
        }
        let has_files = earlier.iter().all(|it| self.files >= it.files);
        let has_share = |share: f64| {
            self.is_checked
                || earlier
                    .iter()
                    .all(|it| self.bytes as f64 >= it.bytes as f64 * share)
        };
        Some(if has_files && has_share(1.0) {
            Duration::ZERO
        } else if has_files && has_share(1.0 - SIZE_TOLERANCE) {
            SHORT_QUIET_TIME
        } else {
            LONG_QUIET_TIME
        })
    }

    /// Whether what has been written since belongs to another save. It does if it replaces a file,
    /// and is further in time from these files than they are from each other.
    pub fn is_followed_by_another(&self, now: &Stats) -> bool {
        let times = || self.states.values().map(|stat| stat.modified);
        let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        let pairs = self
            .states
            .iter()
            .filter_map(|(path, old)| Some((old, now.get(path)?)));
        let mut changed = pairs.filter(|(old, new)| old != new).peekable();
        changed.peek().is_some()
            && changed.all(|(old, new)| new.size <= old.size && new.modified - last > last - first)
    }
}
