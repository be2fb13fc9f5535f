//! How a program ends: its error message and its exit code.

use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::error::HintedError;

use crate::output;

/// The exit code for a call that was wrong. clap uses the same.
const USAGE_CODE: u8 = 2;

/// Flushes stdout, prints the program's error if it has one, and returns the code to exit with.
pub fn finish(result: Result<ExitCode>) -> ExitCode {
    let flushed = output::flush();
    match (result, flushed) {
        (Ok(code), Ok(())) => code,
        (Err(error), _) | (Ok(_), Err(error)) => report(&error),
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    output::labelled("error", format!("{error:#}"));
    let Some(hinted) = error.downcast_ref::<HintedError>() else {
        return ExitCode::FAILURE;
    };
    output::labelled("hint", &hinted.hint);
    if hinted.usage {
        ExitCode::from(USAGE_CODE)
    } else {
        ExitCode::FAILURE
    }
}
