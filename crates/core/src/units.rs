//! Times and sizes, in Slurm's forms and in people's.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result};
use serde::Deserialize;

use crate::usage_error;

/// A length of time in whole seconds. Zero means no limit, as it does to Slurm.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub struct TimeSpan(pub u64);

/// A number of bytes. Every suffix is binary.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

const MEBIBYTE: u64 = 1 << 20;
/// Slurm keeps a limit in 32 bits and wraps without a word; ten years is far inside that.
const LONGEST: u64 = 3650 * 86_400;

impl TimeSpan {
    /// The seconds, unless there is no limit.
    pub fn limit(self) -> Option<f64> {
        (self.0 > 0).then_some(self.0 as f64)
    }
}

impl FromStr for TimeSpan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        if matches!(lower.as_str(), "-1" | "infinite" | "unlimited") {
            return Ok(Self(0));
        }
        match slurm_time(&lower).or_else(|| time_with_units(&lower)) {
            Some(seconds) if seconds <= LONGEST => Ok(Self(seconds)),
            Some(_) => {
                usage_error!("`{text}` is more than ten years"; "for no limit, write `unlimited`")
            }
            None => usage_error!("`{text}` is not a time";
                "write minutes (90), Slurm's form (1-12:00:00) or units (90s, 36h, 1d12h)"),
        }
    }
}

/// Slurm's own form, `D-HH:MM:SS`.
impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("UNLIMITED"),
            all => write!(
                f,
                "{}-{:02}:{:02}:{:02}",
                all / 86_400,
                all / 3600 % 24,
                all / 60 % 60,
                all % 60
            ),
        }
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let (number, suffix) = split_number(&lower);
        let unit: Option<u64> = match suffix.trim_start() {
            "k" | "kb" | "kib" => Some(1 << 10),
            "" | "m" | "mb" | "mib" => Some(MEBIBYTE),
            "g" | "gb" | "gib" => Some(1 << 30),
            "t" | "tb" | "tib" => Some(1 << 40),
            _ => None,
        };
        match (number, unit) {
            (Some(number), _) if suffix.is_empty() && number > 0.0 && number < 512.0 => {
                usage_error!("the size `{text}` is ambiguous: Slurm would read it as megabytes";
                    "write {number}G or {number}M")
            }
            (Some(number), Some(unit)) if number * (unit as f64) < 1e18 => {
                Ok(Self((number * unit as f64).ceil() as u64))
            }
            _ => usage_error!("`{text}` is not a size"; "write it like 40G, 1.5g or 512MiB"),
        }
    }
}

/// Slurm's own form: whole gigabytes, else whole megabytes rounded up.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.div_ceil(MEBIBYTE) {
            0 => f.write_str("0"),
            megabytes if megabytes % 1024 == 0 => write!(f, "{}G", megabytes / 1024),
            megabytes => write!(f, "{megabytes}M"),
        }
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl TryFrom<String> for Size {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// A run of decimal digits and nothing else; `str::parse` alone would take `+1`.
pub fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| text.parse().ok())?
}

fn slurm_time(text: &str) -> Option<u64> {
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(digits::<u32>(days)?), clock),
        None => (None, text),
    };
    let fields = clock
        .split(':')
        .map(digits::<u32>)
        .collect::<Option<Vec<_>>>()?;
    let weights: &[u64] = match (days, fields.len()) {
        (None, 1 | 2) => &[60, 1],
        (_, 1..=3) => &[3600, 60, 1],
        _ => return None,
    };
    let clock: u64 = fields
        .iter()
        .zip(weights)
        .map(|(field, weight)| u64::from(*field) * weight)
        .sum();
    Some(u64::from(days.unwrap_or(0)) * 86_400 + clock)
}

fn time_with_units(mut text: &str) -> Option<u64> {
    let mut seconds = 0.0;
    loop {
        let (number, rest) = split_number(text);
        let rest = rest.trim_start();
        let (unit, rest) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_alphabetic())
                .unwrap_or(rest.len()),
        );
        seconds += number?
            * match unit {
                "s" | "sec" => 1.0,
                "m" | "min" => 60.0,
                "h" => 3600.0,
                "d" => 86_400.0,
                _ => return None,
            };
        text = rest.trim_start();
        if text.is_empty() {
            return Some(f64::ceil(seconds) as u64);
        }
    }
}

fn split_number(text: &str) -> (Option<f64>, &str) {
    let end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    (text[..end].parse().ok(), &text[end..])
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
            ("UNLIMITED", 0),
        ];
        for (text, seconds) in cases {
            assert_eq!(
                text.parse::<TimeSpan>().unwrap(),
                TimeSpan(seconds),
                "{text}"
            );
        }
        for text in ["", "1h30", "1:2:3:4", "-5", "h", "9999d", "1-"] {
            assert!(text.parse::<TimeSpan>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary_and_a_small_bare_number_is_refused() {
        for (text, slurm) in [
            ("40GB", "40G"),
            ("40GiB", "40G"),
            ("1.5g", "1536M"),
            ("512", "512M"),
            ("0", "0"),
        ] {
            assert_eq!(text.parse::<Size>().unwrap().to_string(), slurm);
        }
        for text in ["1", "511", "40X", "G", "-1G"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
