//! Writing any text so that sbatch or bash reads it back unchanged.

use anyhow::{Context, Result};
use slurmline_core::usage_error;

/// The `#SBATCH` line for one argument, in the encoding that every release reads alike.
pub fn directive(argument: &str) -> Result<String> {
    if argument.contains(|c: char| c.is_control() && c != '\t') {
        let shown = argument.escape_debug();
        usage_error!(
            "`{shown}` holds a newline or another control character, which Slurm cannot \
            take",
            hint = "remove it"
        );
    }
    let value_start = argument.find('=').map_or(0, |equals| equals + 1);
    let (name, value) = argument.split_at(value_start);
    if !is_plain(name) {
        Ok(format!("#SBATCH {}\n", quote_for_sbatch(argument)))
    } else if !is_plain(value) {
        Ok(format!("#SBATCH {name}{}\n", quote_for_sbatch(value)))
    } else {
        Ok(format!("#SBATCH {argument}\n"))
    }
}

fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./:,@%=+".contains(c))
}

fn quote_for_sbatch(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// `text` as one word of bash.
pub fn quote_for_bash(text: &str) -> Result<String> {
    // sbatch refuses a script with CR LF anywhere, so each carriage return is spelled out.
    let mut parts = Vec::new();
    for part in text.split('\r') {
        parts.push(shlex::try_quote(part).context("a NUL byte cannot be in a script")?);
    }
    Ok(parts.join("$'\\r'"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn bash_reads_quoted_text_back(text in "[ -~\n\r\té日]{0,24}") {
            let script = format!("printf %s {}", quote_for_bash(&text).unwrap());
            let output = Command::new("/bin/bash").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}
