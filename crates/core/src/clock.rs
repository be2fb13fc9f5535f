//! Wall-clock time as seconds since the epoch, the form that Slurm and the history use.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Now, to the millisecond.
pub fn now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0.0, |since| since.as_millis() as f64 / 1000.0)
}

/// `seconds` as a duration; zero if negative.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// `2026-01-31T08:00:00Z`.
pub fn stamp(time: f64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + duration(time.min(1e11))).to_string()
}

/// A length of time in its two largest units: `45s`, `3m20s`, `2d4h`.
pub fn brief(seconds: f64) -> String {
    let total = duration(seconds).as_secs();
    let parts = [
        (total / 86_400, 'd'),
        (total / 3600 % 24, 'h'),
        (total / 60 % 60, 'm'),
        (total % 60, 's'),
    ];
    let largest = parts
        .iter()
        .position(|(amount, _)| *amount > 0)
        .unwrap_or(3);
    let shown = parts[largest..]
        .iter()
        .take(2)
        .enumerate()
        .filter(|(at, (amount, _))| *at == 0 || *amount > 0);
    shown
        .map(|(_, (amount, unit))| format!("{amount}{unit}"))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn brief_keeps_two_units() {
        assert_eq!(
            [0.0, 200.0, 3600.0, 187_290.0].map(super::brief),
            ["0s", "3m20s", "1h", "2d4h"]
        );
    }
}
