//! The warning about a placeholder that is probably misspelled.

use slurmline_core::placeholder;

/// The warning for `{name}`, which is no known placeholder. `None` unless it is close to one:
/// other text in braces is probably meant for the command itself.
pub(crate) fn warning(name: &str) -> Option<String> {
    let similar = placeholder::near_miss(name)?;
    Some(format!(
        "{{{name}}} is not a placeholder and stays as it is; did you mean {{{similar}}}?"
    ))
}
