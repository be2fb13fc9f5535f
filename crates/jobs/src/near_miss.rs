//! The warning about a placeholder that is probably misspelled.

use slurmline_core::placeholder;

/// The warning for `{name}`, which is no known placeholder. `None` unless it is close to one:
/// other text in braces is probably meant for the command itself.
pub(crate) fn warning(name: &str) -> Option<String> {
    let of_earlier_job = name
        .starts_with("after.")
        .then_some(placeholder::AFTER_CHECKPOINT);
    let similar = placeholder::near_miss(name).or(of_earlier_job)?;
    Some(format!(
        "{{{name}}} is not a placeholder and stays as it is; did you mean {{{similar}}}?"
    ))
}
