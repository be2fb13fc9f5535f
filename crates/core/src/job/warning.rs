//! When a trainer is warned that its time is nearly over.

use crate::units::TimeSpan;

const DEFAULT_WARNING_SECONDS: f64 = 120.0;

/// By default, the warning time takes at most this share of a short time limit.
const MAX_DEFAULT_SHARE_OF_LIMIT: f64 = 0.25;

/// How many seconds before the end the trainer is warned.
///
/// `warn` is the value of `--warn`, and `limit` is the time limit in seconds. A `warn` that is not
/// shorter than the limit is ignored: the trainer would be stopped as soon as it starts.
pub fn warning_time(warn: Option<TimeSpan>, limit: Option<f64>) -> f64 {
    if let Some(warn) = warn {
        let seconds = warn.0 as f64;
        if limit.is_none_or(|limit| seconds < limit) {
            return seconds;
        }
    }
    match limit {
        Some(limit) => DEFAULT_WARNING_SECONDS.min(limit * MAX_DEFAULT_SHARE_OF_LIMIT),
        None => DEFAULT_WARNING_SECONDS,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_time_is_two_minutes_or_a_quarter_of_the_limit() {
        assert_eq!(warning_time(None, Some(60.0)), 15.0);
        assert_eq!(warning_time(None, Some(3600.0)), 120.0);
        assert_eq!(warning_time(Some(TimeSpan(50)), Some(60.0)), 50.0);
        assert_eq!(warning_time(Some(TimeSpan(60)), Some(60.0)), 15.0);
    }
}
