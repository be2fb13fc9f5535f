//! Wall-clock time as seconds since the epoch, the form that Slurm and the history use.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Seconds in a minute.
pub const MINUTE: u64 = 60;
/// Seconds in an hour.
pub const HOUR: u64 = 60 * MINUTE;
/// Seconds in a day.
pub const DAY: u64 = 24 * HOUR;

/// A time in the year 5138. A damaged file may hold one with more than four digits in its year,
/// which cannot be formatted.
const LATEST_TIME: f64 = 1e11;

/// Now, to the millisecond.
pub fn now() -> f64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_millis() as f64 / 1000.0
}

/// `seconds` as a duration. It is zero if `seconds` is negative, infinite or not a number.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// A time in the form `2026-01-31T08:00:00Z`.
pub fn stamp(time: f64) -> String {
    let time = UNIX_EPOCH + duration(time.min(LATEST_TIME));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Reads `2026-01-31`, or a time as [`stamp`] writes it. Both are in UTC.
pub fn parse_date(text: &str) -> Option<f64> {
    let parse = humantime::parse_rfc3339_weak;
    let time = parse(text)
        .or_else(|_| parse(&format!("{text} 00:00:00")))
        .ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
}

/// A length of time in its two largest units: `45s`, `3m20s`, `2d4h`.
///
/// This fits a table's column, and `--time` takes it. humantime would write `2days 4h 1m 30s`.
pub fn brief(seconds: f64) -> String {
    let total = duration(seconds).as_secs();
    if total >= DAY {
        in_two_units(total / DAY, 'd', total % DAY / HOUR, 'h')
    } else if total >= HOUR {
        in_two_units(total / HOUR, 'h', total % HOUR / MINUTE, 'm')
    } else if total >= MINUTE {
        in_two_units(total / MINUTE, 'm', total % MINUTE, 's')
    } else {
        format!("{total}s")
    }
}

fn in_two_units(large: u64, large_unit: char, small: u64, small_unit: char) -> String {
    if small == 0 {
        format!("{large}{large_unit}")
    } else {
        format!("{large}{large_unit}{small}{small_unit}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brief_keeps_two_units() {
        assert_eq!(
            [0.0, 200.0, 3600.0, 3601.0, 187_290.0].map(brief),
            ["0s", "3m20s", "1h", "1h", "2d4h"]
        );
    }
}
