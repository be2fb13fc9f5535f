//! Lengths of time.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result};
use serde::Deserialize;

use super::number::{digits, split_number};
use crate::clock::{DAY, HOUR, MINUTE};
use crate::usage_error;

/// Slurm keeps a limit in 32 bits, and silently wraps a larger one. Ten years is far inside that.
const MAX_SECONDS: u64 = 3650 * DAY;
/// Slurm's words for no limit, besides `0`.
const NO_LIMIT: &[&str] = &["-1", "infinite", "unlimited"];

/// A length of time in whole seconds. Zero means no limit, as it does to Slurm.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub struct TimeSpan(pub u64);

impl TimeSpan {
    /// The seconds, unless there is no limit.
    pub fn limit(self) -> Option<f64> {
        match self.0 {
            0 => None,
            seconds => Some(seconds as f64),
        }
    }
}

impl FromStr for TimeSpan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowercase = text.trim().to_lowercase();
        if NO_LIMIT.contains(&lowercase.as_str()) {
            return Ok(Self(0));
        }
        let Some(seconds) = in_slurms_form(&lowercase).or_else(|| with_units(&lowercase)) else {
            usage_error!(
                "`{text}` is not a time",
                hint = "write minutes (90), Slurm's form (1-12:00:00) or units (90s, 36h, 1d12h)"
            );
        };
        if seconds > MAX_SECONDS {
            usage_error!(
                "`{text}` is more than ten years",
                hint = "for no limit, write `unlimited`"
            );
        }
        Ok(Self(seconds))
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Slurm's own form, `D-HH:MM:SS`.
impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("UNLIMITED");
        }
        let days = self.0 / DAY;
        let hours = self.0 % DAY / HOUR;
        let minutes = self.0 % HOUR / MINUTE;
        let seconds = self.0 % MINUTE;
        write!(f, "{days}-{hours:02}:{minutes:02}:{seconds:02}")
    }
}

/// The seconds in `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
fn in_slurms_form(text: &str) -> Option<u64> {
    let (days, rest) = match text.split_once('-') {
        Some((days, rest)) => (Some(slurm_field(days)?), rest),
        None => (None, text),
    };
    let fields: Vec<u64> = rest.split(':').map(slurm_field).collect::<Option<_>>()?;
    let seconds = match (days, &fields[..]) {
        (None, [minutes]) => minutes * MINUTE,
        (None, [minutes, seconds]) => minutes * MINUTE + seconds,
        (Some(_), [hours]) => hours * HOUR,
        (Some(_), [hours, minutes]) => hours * HOUR + minutes * MINUTE,
        (_, [hours, minutes, seconds]) => hours * HOUR + minutes * MINUTE + seconds,
        _ => return None,
    };
    Some(days.unwrap_or(0) * DAY + seconds)
}

/// A field has at most 32 bits, so no sum of them overflows.
fn slurm_field(text: &str) -> Option<u64> {
    digits::<u32>(text).map(u64::from)
}

/// The seconds in `36h`, `1d12h` or `1.5 hours`, rounded up.
///
/// humantime is asked only what each unit is worth. Given all of the text, it would refuse `.5h`
/// and `1.333h`, and would read `1 30m` as 130 minutes.
fn with_units(text: &str) -> Option<u64> {
    let mut seconds = 0.0;
    let mut rest = text;
    loop {
        let (number, after_number) = split_number(rest)?;
        let after_number = after_number.trim_start();
        let after_unit = after_number.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &after_number[..after_number.len() - after_unit.len()];
        let one_unit = humantime::parse_duration(&format!("1{unit}")).ok()?;
        // Whoever writes `30ms` means minutes, and would get a limit of one second.
        if one_unit.as_secs() == 0 {
            return None;
        }
        seconds += number * one_unit.as_secs_f64();

        rest = after_unit.trim_start();
        if rest.is_empty() {
            return Some(seconds.ceil() as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_slurms_forms_and_units() {
        let cases = [
            ("90", 5400),
            ("1:30", 90),
            ("1:00:00", 3600),
            ("2-12", 216_000),
            ("1-0:30", 88_200),
            ("90s", 90),
            ("1d12h", 129_600),
            ("1.5h", 5400),
            (".5h", 1800),
            ("1.333h", 4799),
            ("30M", 1800),
            ("2 hours 5 min", 7500),
            ("UNLIMITED", 0),
        ];
        for (text, seconds) in cases {
            assert_eq!(text.parse::<TimeSpan>().unwrap().0, seconds, "{text}");
        }
        for text in ["", "1h30", "1 30m", "1:2:3:4", "-5", "h", "9999d", "1-"] {
            assert!(text.parse::<TimeSpan>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_unit_below_a_second_is_refused() {
        for text in ["30ms", "1h30ms", "5us", "5ns"] {
            assert!(text.parse::<TimeSpan>().is_err(), "{text}");
        }
    }
}
