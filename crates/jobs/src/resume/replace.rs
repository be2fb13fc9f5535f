//! `--replace`: giving one option of a command a new value.

use anyhow::Result;
use slurmline_core::usage_error;

/// Applies `replacement`, which is `NAME=VALUE`, to the last place where `command` sets `NAME`.
///
/// The command may set it as `--name value`, `--name=value` or `name=value`. If it does not, the
/// name may be misspelled, so the option is added only with `may_add`.
pub fn replace_option(command: &mut Vec<String>, replacement: &str, may_add: bool) -> Result<()> {
    let Some((name, value)) = replacement.split_once('=') else {
        usage_error!(
            "--replace `{replacement}` has no value",
            hint = "write it like --replace=--lr=0.1"
        );
    };
    let joined = position_of_joined(command, name);
    let separate = position_of_separate_value(command, name);
    let Some(last) = joined.max(separate) else {
        if may_add && !command.iter().any(|word| word == name) {
            command.push(replacement.to_owned());
            return Ok(());
        }
        usage_error!(
            "the command has no `{name}` with a value to replace",
            hint = "give the whole new command after --, or add the option with --force"
        );
    };
    let word = if joined == Some(last) {
        replacement
    } else {
        value
    };
    command[last] = word.to_owned();
    Ok(())
}

/// Where the last `name=value` is.
fn position_of_joined(command: &[String], name: &str) -> Option<usize> {
    let prefix = format!("{name}=");
    command.iter().rposition(|word| word.starts_with(&prefix))
}

/// Where the value after the last `name` is, if a value follows it.
fn position_of_separate_value(command: &[String], name: &str) -> Option<usize> {
    let position = command.iter().rposition(|word| word == name)? + 1;
    if command.get(position)?.starts_with("--") {
        return None;
    }
    Some(position)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(command: &str, replacement: &str) -> Option<String> {
        let mut words: Vec<_> = command.split(' ').map(String::from).collect();
        replace_option(&mut words, replacement, false).ok()?;
        Some(words.join(" "))
    }

    #[test]
    fn the_last_setting_is_replaced_in_its_own_spelling() {
        for (before, after) in [
            ("train --lr=1 --lr 2", "train --lr=1 --lr 9"),
            ("train --lr 1 --lr=2", "train --lr 1 --lr=9"),
            ("train --lr -1 --lrs=2", "train --lr 9 --lrs=2"),
        ] {
            assert_eq!(replaced(before, "--lr=9").as_deref(), Some(after));
        }
    }

    #[test]
    fn an_option_that_has_no_value_is_refused() {
        for command in ["train", "train --lr", "train --lr --fast"] {
            assert_eq!(replaced(command, "--lr=9"), None);
        }
    }
}
