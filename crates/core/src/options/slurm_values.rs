//! Values in sbatch's own syntax.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result};
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::Value;

use super::values::WarnSignal;
use crate::units::digits;
use crate::usage_error;

/// How long before the limit `--signal` warns if it does not say.
const DEFAULT_SIGNAL_SECONDS: u16 = 60;

const SIGNAL_NAMES: [(&str, Signal); 15] = [
    ("HUP", Signal::HUP),
    ("INT", Signal::INT),
    ("QUIT", Signal::QUIT),
    ("ABRT", Signal::ABORT),
    ("KILL", Signal::KILL),
    ("ALRM", Signal::ALARM),
    ("TERM", Signal::TERM),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("URG", Signal::URG),
    ("CONT", Signal::CONT),
    ("STOP", Signal::STOP),
    ("TSTP", Signal::TSTP),
    ("XCPU", Signal::XCPU),
    ("WINCH", Signal::WINCH),
];

/// An option that may be given alone, or with a value.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Switch {
    /// Alone, or switched off.
    Plain(bool),
    /// With this value.
    With(String),
}

/// The value of `--nodes`: `2`, `2-4`, `2-8:2` or `2,4,8`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "Value")]
pub struct NodeCount {
    /// The fewest that will do.
    pub min: u32,
    /// The most that the job may get.
    pub max: u32,
    text: String,
}

/// The value of `--signal`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct SignalRequest {
    /// The signal.
    pub signal: WarnSignal,
    /// How long before the time limit it is sent.
    pub seconds: u16,
    /// `B:`: it is for the batch script itself, and not for its steps.
    pub is_for_script: bool,
}

impl Switch {
    /// Whether it is given.
    pub fn is_on(&self) -> bool {
        *self != Self::Plain(false)
    }

    /// Its value, if it has one.
    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Plain(_) => None,
            Self::With(value) => Some(value),
        }
    }
}

impl Default for Switch {
    fn default() -> Self {
        Self::Plain(false)
    }
}

impl NodeCount {
    /// Whether it is written as one number.
    pub(super) fn is_plain(&self) -> bool {
        digits::<u32>(&self.text).is_some()
    }
}

impl FromStr for NodeCount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut counts = Vec::new();
        for item in text.split(',') {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match [first, last, step].map(digits::<u32>) {
                [Some(first @ 1..), Some(last), Some(1..)] if first <= last => {
                    counts.extend([first, last]);
                }
                _ => usage_error!(
                    "`{text}` is no number of nodes",
                    hint = "write it like 2 or 2-4"
                ),
            }
        }
        counts.sort_unstable();
        Ok(Self {
            min: counts[0],
            max: counts[counts.len() - 1],
            text: text.to_owned(),
        })
    }
}

impl TryFrom<Value> for NodeCount {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => text.parse(),
            number => number.to_string().parse(),
        }
    }
}

impl fmt::Display for NodeCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for SignalRequest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let upper = text.to_uppercase();
        let (prefix, rest) = upper.rsplit_once(':').unwrap_or(("", &upper));
        let (name, seconds) = match rest.split_once('@') {
            Some((name, seconds)) => (name, digits(seconds)),
            None => (rest, Some(DEFAULT_SIGNAL_SECONDS)),
        };
        let is_prefix = prefix.chars().all(|letter| "BR:".contains(letter));
        let (Some(signal), Some(seconds), true) = (signal_named(name), seconds, is_prefix) else {
            usage_error!(
                "`{text}` is not a signal with a time in seconds",
                hint = "write it like USR1@90 or B:TERM@120"
            );
        };
        Ok(Self {
            signal: match signal {
                Signal::USR1 => WarnSignal::Usr1,
                Signal::USR2 => WarnSignal::Usr2,
                Signal::TERM => WarnSignal::Term,
                other => WarnSignal::Other(other.as_raw()),
            },
            seconds,
            is_for_script: prefix.contains('B'),
        })
    }
}

impl TryFrom<String> for SignalRequest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

fn signal_named(name: &str) -> Option<Signal> {
    if let Some(number) = digits::<u8>(name) {
        return Signal::from_named_raw(number.into());
    }
    let name = name.trim_start_matches("SIG");
    let (_, signal) = SIGNAL_NAMES.iter().find(|(known, _)| *known == name)?;
    Some(*signal)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn a_range_of_nodes_keeps_its_ends_and_its_spelling(min in 1u32..99, more in 0u32..99, form in 0..3usize) {
            let max = min + more;
            let text = &[format!("{min}-{max}"), format!("{min}-{max}:2"), format!("{max},{min}")][form];
            let count: NodeCount = text.parse().unwrap();
            prop_assert_eq!((count.min, count.max, &count.to_string()), (min, max, text));
            let backwards = format!("{}-{min}", max + 1);
            prop_assert!(backwards.parse::<NodeCount>().is_err());
        }

        #[test]
        fn a_signal_is_read_in_each_spelling(prefix in "(B:|R:|b:|RB:)?", name in "(SIG)?USR1|usr1|10", seconds: u16) {
            let request: SignalRequest = format!("{prefix}{name}@{seconds}").parse().unwrap();
            prop_assert_eq!((request.signal, request.seconds), (WarnSignal::Usr1, seconds));
            prop_assert_eq!(request.is_for_script, prefix.contains(['B', 'b']));
            let with_unit = format!("{name}@{seconds}s");
            prop_assert!(with_unit.parse::<SignalRequest>().is_err());
        }
    }
}
