//! Errors that say what failed and what to try, and how a program reports them.

use std::fmt;
use std::process::ExitCode;

use crate::output;

/// An error with its mend. It travels inside [`anyhow::Error`], under any added context.
#[derive(Debug)]
pub struct HintedError {
    pub message: String,
    pub hint: String,
    /// The call itself was wrong, which exits 2 rather than 1.
    pub usage: bool,
}

impl fmt::Display for HintedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for HintedError {}

/// Returns a failure (exit 1): `fail!("message"; "hint")`, both as in `format!`.
#[macro_export]
macro_rules! fail {
    ($($message:expr),+; $($hint:expr),+) => {
        return Err($crate::error::advice(format!($($message),+), format!($($hint),+), false))
    };
}

/// Returns a usage error (exit 2): `usage_error!("message"; "hint")`, both as in `format!`.
#[macro_export]
macro_rules! usage_error {
    ($($message:expr),+; $($hint:expr),+) => {
        return Err($crate::error::advice(format!($($message),+), format!($($hint),+), true))
    };
}

pub fn advice(message: String, hint: String, usage: bool) -> anyhow::Error {
    HintedError {
        message,
        hint,
        usage,
    }
    .into()
}

/// Prints a program's error, if any, and gives its exit status.
pub fn finish(result: anyhow::Result<ExitCode>) -> ExitCode {
    let error = match result.and_then(|code| output::flush().map(|()| code)) {
        Ok(code) => return code,
        Err(error) => error,
    };
    if error.is::<output::ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    let _ = output::flush();
    output::labelled("error", format!("{error:#}"));
    let advice = error.downcast_ref::<HintedError>();
    if let Some(advice) = advice {
        output::labelled("hint", &advice.hint);
    }
    ExitCode::from(if advice.is_some_and(|advice| advice.usage) {
        2
    } else {
        1
    })
}

/// The error and its hint on one line, for a history entry or a warning.
pub fn one_line(error: &anyhow::Error) -> String {
    match error.downcast_ref::<HintedError>() {
        Some(advice) => format!("{error:#}; {}", advice.hint),
        None => format!("{error:#}"),
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.get(..200).unwrap_or(word).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, candidate), candidate))
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean …?" when a candidate is near, else `otherwise`.
pub fn suggest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    nearest(word, candidates).map_or_else(
        || otherwise.to_owned(),
        |near| format!("did you mean `{near}`?"),
    )
}
