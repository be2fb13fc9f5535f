//! Amounts of memory and disk space.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result};
use serde::Deserialize;

use super::number::split_number;
use crate::{error, usage_error};

const KIBIBYTE: u64 = 1 << 10;
const MEBIBYTE: u64 = 1 << 20;
const GIBIBYTE: u64 = 1 << 30;
const TEBIBYTE: u64 = 1 << 40;

/// Slurm reads a number with no unit as megabytes. Whoever writes less than this means gigabytes.
const MIN_WITHOUT_UNIT: f64 = 512.0;
/// Far inside what 64 bits hold.
const MAX_BYTES: f64 = 1e18;

/// A number of bytes. Every unit is binary, as it is to Slurm: `1GB` is 1024 MiB.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowercase = text.trim().to_lowercase();
        let Some((number, unit)) = split_number(&lowercase) else {
            return Err(not_a_size(text));
        };
        if unit.is_empty() && number > 0.0 && number < MIN_WITHOUT_UNIT {
            usage_error!(
                "the size `{text}` is ambiguous: Slurm would read it as megabytes",
                hint = "write {number}G or {number}M"
            );
        }
        let unit_bytes = match unit.trim_start() {
            "k" | "kb" | "kib" => KIBIBYTE,
            "" | "m" | "mb" | "mib" => MEBIBYTE,
            "g" | "gb" | "gib" => GIBIBYTE,
            "t" | "tb" | "tib" => TEBIBYTE,
            _ => return Err(not_a_size(text)),
        };
        let bytes = number * unit_bytes as f64;
        if bytes >= MAX_BYTES {
            return Err(not_a_size(text));
        }
        Ok(Self(bytes.ceil() as u64))
    }
}

fn not_a_size(text: &str) -> Error {
    error::usage(
        format!("`{text}` is not a size"),
        "write it like 40G, 1.5g or 512MiB",
    )
}

impl TryFrom<String> for Size {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Slurm's own form: whole gigabytes, or else megabytes rounded up.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = self.0.div_ceil(MEBIBYTE);
        if megabytes == 0 {
            f.write_str("0")
        } else if megabytes.is_multiple_of(1024) {
            write!(f, "{}G", megabytes / 1024)
        } else {
            write!(f, "{megabytes}M")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
