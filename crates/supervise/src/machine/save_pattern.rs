//! What the saves so far say about the next one.

use std::time::Duration;

use slurmline_core::history::SavePattern;

/// How many saves are remembered. A trainer's pace can change.
const MEMORY: usize = 5;

/// Saves are regular if the longest interval is at most this many times the shortest, give or take
/// [`JITTER_SECONDS`].
const MAX_REGULAR_SPREAD: f64 = 1.5;

/// How exactly the time of a save is seen.
const JITTER_SECONDS: f64 = 0.2;

/// The next interval may be this much longer than the longest so far.
const INTERVAL_MARGIN: f64 = 1.05;

/// The next save may take this much longer than the longest so far.
const DURATION_MARGIN: f64 = 1.25;

/// Until a periodic save has been seen, one is over when it has had no new file for this long.
pub const DEFAULT_FILE_WAIT: Duration = Duration::from_secs(5);

/// Adds `value` to the latest values of a [`SavePattern`].
pub fn remember<T>(values: &mut Vec<T>, value: T) {
    values.push(value);
    if values.len() > MEMORY {
        values.remove(0);
    }
}

/// `duration` as the history has it.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}

/// The longest time to expect from the start of one save to the start of the next. `None` if the
/// saves are too few or irregular.
pub fn interval(pattern: &SavePattern) -> Option<Duration> {
    let mut samples = pattern.intervals.clone();
    // The time to a first save includes the start-up. It serves where few saves fit in an attempt.
    if samples.len() < 2 {
        samples.extend(&pattern.first_saves);
    }
    if samples.len() < 2 {
        return None;
    }
    let shortest = samples.iter().copied().reduce(f64::min)?;
    let longest = longest(&samples)?;
    if longest > shortest * MAX_REGULAR_SPREAD + JITTER_SECONDS {
        return None;
    }
    // Intervals that differ among themselves may differ as much again.
    duration(longest * INTERVAL_MARGIN + (longest - shortest))
}

/// The shortest time to expect from the start of one save to the start of the next.
pub fn shortest_interval(pattern: &SavePattern) -> Option<Duration> {
    let samples = pattern.intervals.iter().chain(&pattern.first_saves);
    duration(samples.copied().reduce(f64::min)? / DURATION_MARGIN)
}

/// The longest time to expect from a trainer's start to its first save.
pub fn first_save(pattern: &SavePattern) -> Option<Duration> {
    interval(pattern)?;
    duration(longest(&pattern.first_saves)? * DURATION_MARGIN)
}

/// The longest time to expect a save to take. Zero if none has been seen.
pub fn save_time(pattern: &SavePattern) -> Duration {
    with_margin(&pattern.durations)
}

/// The longest time to expect from a warning to the end of its save. Zero if none has been seen.
pub fn answer_time(pattern: &SavePattern) -> Duration {
    with_margin(&pattern.answers).max(save_time(pattern))
}

/// How many files a save usually has. Some have more, such as the best weights.
pub fn usual_files(pattern: &SavePattern) -> Option<u32> {
    let mut counts = pattern.files.clone();
    counts.sort_unstable();
    counts.get(counts.len() / 2).copied()
}

/// How long to wait for another file of a save that may lack one.
pub fn file_wait(pattern: &SavePattern) -> Duration {
    let wait = longest(&pattern.pauses).map(|pause| 2.0 * pause + 1.0);
    let wait = wait.and_then(duration).unwrap_or_default();
    match usual_files(pattern) {
        Some(_) => wait,
        None => wait.max(DEFAULT_FILE_WAIT),
    }
}

fn with_margin(durations: &[f64]) -> Duration {
    let expected = longest(durations).map(|it| it * DURATION_MARGIN + JITTER_SECONDS);
    expected.and_then(duration).unwrap_or_default()
}

fn longest(values: &[f64]) -> Option<f64> {
    values.iter().copied().reduce(f64::max)
}

fn duration(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_expected_only_from_two_or_more_that_agree() {
        let cases: [(&[f64], &[f64], Option<u64>); 7] = [
            (&[], &[100.0], None),
            (&[100.0], &[], None),
            (&[100.0], &[300.0], None),
            (&[100.0, 20.0], &[100.0], None),
            (&[], &[100.0, 100.0], Some(105)),
            (&[100.0], &[120.0], Some(146)),
            (&[100.0, 100.0], &[300.0], Some(105)),
        ];
        for (intervals, first_saves, expected) in cases {
            let pattern = SavePattern {
                intervals: intervals.to_vec(),
                first_saves: first_saves.to_vec(),
                ..SavePattern::default()
            };
            let found = interval(&pattern).map(|it| it.as_secs());
            assert_eq!(found, expected, "{pattern:?}");
        }
    }
}
