//! Errors that say what failed and what to try.

/// An error with a hint about what to try.
///
/// It travels inside an [`anyhow::Error`], under any context that is added.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct HintedError {
    /// What failed, and on which thing.
    pub message: String,
    /// What to try.
    pub hint: String,
    /// The call itself was wrong, which exits 2 rather than 1.
    pub usage: bool,
}

/// An error for work that failed. The program exits with status 1.
pub fn failure(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    anyhow::Error::new(HintedError {
        message: message.into(),
        hint: hint.into(),
        usage: false,
    })
}

/// An error for a call that was wrong. The program exits with status 2.
pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    anyhow::Error::new(HintedError {
        message: message.into(),
        hint: hint.into(),
        usage: true,
    })
}

/// Returns a [`failure`] from the current function.
///
/// The message and the hint are each written as for `format!`:
/// `fail!("cannot read {}", path.display(), hint = "ask {owner} for access")`.
#[macro_export]
macro_rules! fail {
    ($($arguments:tt)+) => {
        return Err($crate::format_error!(failure [] $($arguments)+))
    };
}

/// Returns a [`usage`] error from the current function. It is written like [`fail!`].
#[macro_export]
macro_rules! usage_error {
    ($($arguments:tt)+) => {
        return Err($crate::format_error!(usage [] $($arguments)+))
    };
}

/// Splits the arguments of [`fail!`] at `hint =`, by moving one at a time into the brackets.
#[doc(hidden)]
#[macro_export]
macro_rules! format_error {
    ($constructor:ident [$($message:expr,)+] hint = $($hint:tt)+) => {
        $crate::error::$constructor(format!($($message),+), format!($($hint)+))
    };
    ($constructor:ident [$($message:expr,)*] $next:expr, $($rest:tt)+) => {
        $crate::format_error!($constructor [$($message,)* $next,] $($rest)+)
    };
}

/// The error and its hint on one line, for a history entry or a warning.
pub fn one_line(error: &anyhow::Error) -> String {
    match error.downcast_ref::<HintedError>() {
        Some(hinted) => format!("{error:#}; {}", hinted.hint),
        None => format!("{error:#}"),
    }
}

/// Whether `error` comes from a path that is not there.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_and_the_hint_are_both_formatted() {
        fn refuse(name: &str) -> anyhow::Result<()> {
            usage_error!("{name} is {}", 1, hint = "make {name} {}", 2,);
        }
        assert_eq!(one_line(&refuse("x").unwrap_err()), "x is 1; make x 2");
    }
}
