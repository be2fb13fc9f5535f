//! The options that users pass through to sbatch and srun, with `--sbatch` and `--srun`.

use anyhow::Result;
use slurmline_core::usage_error;

/// An option of sbatch or srun that we set ourselves, or that would break the job.
pub struct Reserved {
    long: &'static str,
    short: Option<char>,
    /// What the user can do instead.
    hint: &'static str,
}

impl Reserved {
    /// The option `--long`, which may also be written `-short`.
    pub const fn new(long: &'static str, short: Option<char>, hint: &'static str) -> Self {
        Self { long, short, hint }
    }

    /// Whether `flag`, with its dashes, is this option. A short flag may have its value attached.
    fn matches(&self, flag: &str) -> bool {
        let name = flag.trim_start_matches('-');
        if flag.starts_with("--") {
            name == self.long
        } else {
            self.short.is_some_and(|short| name.starts_with(short))
        }
    }
}

/// The user's `option` for `program` as one argument. It fails if the option is reserved.
pub fn argument(program: &str, option: &str, reserved: &[Reserved]) -> Result<String> {
    let option = option.trim_start();
    let (flag, rest) = option.split_at(option.find(['=', ' ']).unwrap_or(option.len()));
    if !flag.starts_with('-') || flag.trim_start_matches('-').is_empty() {
        usage_error!(
            "--{program} `{option}` is not an option",
            hint = "write one option with its value: --{program}=--name=value"
        );
    }
    if let Some(Reserved { long, hint, .. }) = reserved.iter().find(|entry| entry.matches(flag)) {
        usage_error!("--{program} cannot set --{long}", hint = "{hint}");
    }
    let Some(value) = rest.strip_prefix(' ') else {
        return Ok(option.to_owned());
    };
    let joiner = if flag.starts_with("--") { "=" } else { "" };
    Ok(format!("{flag}{joiner}{}", value.trim_start()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RESERVED: &[Reserved] = &[Reserved::new("output", Some('o'), "no")];

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn a_value_is_joined_to_its_flag(value in "[!-~][ -~]{0,9}") {
            let long = argument("srun", &format!("--nice  {value}"), RESERVED).unwrap();
            prop_assert_eq!(long, format!("--nice={value}"));
            let short = argument("srun", &format!("-p {value}"), RESERVED).unwrap();
            prop_assert_eq!(short, format!("-p{value}"));
        }

        #[test]
        fn a_reserved_option_is_refused_in_every_spelling(option in " ?(--output[= ]|-o).{0,9}") {
            prop_assert!(argument("srun", &option, RESERVED).is_err());
        }
    }
}
