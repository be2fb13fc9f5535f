//! The one output layer: data on stdout, everything else on stderr.
//!
//! Nothing here panics on a closed pipe or a full disk, and users' text never reaches a terminal as
//! an escape sequence.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};

pub use crate::text::{count, printable, short_list as some_of, single_line};

/// The reporter of the programs, which prints on stderr.
pub struct Stderr;

impl crate::report::Reporter for Stderr {
    fn note(&self, message: &str) {
        note(message);
    }

    fn warn(&self, message: &str) {
        warn(message);
    }
}

/// The reader of stdout has gone. [`crate::error::finish`] ends the program quietly on it.
#[derive(Debug)]
pub struct ClosedPipe;

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stdout is closed")
    }
}

impl std::error::Error for ClosedPipe {}

static STDOUT: LazyLock<Mutex<BufWriter<Stdout>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(1 << 16, io::stdout())));
static ON_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

/// Prints one line of data: exact in a pipe, with control characters spelled out on a terminal.
pub fn line(text: impl Display) -> Result<()> {
    if *ON_TERMINAL {
        write(|out| writeln!(out, "{}", printable(&text.to_string())).and_then(|()| out.flush()))
    } else {
        write(|out| writeln!(out, "{text}"))
    }
}

/// Passes bytes through untouched, as for a log.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    write(|out| out.write_all(bytes))
}

pub fn flush() -> Result<()> {
    write(Write::flush)
}

/// Prints a summary or a progress line on stderr.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", printable(&text.to_string())).as_bytes());
}

pub fn warn(text: impl Display) {
    labelled("warning", text);
}

pub fn labelled(label: &str, text: impl Display) {
    note(format!("{label}: {text}"));
}

fn write(action: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
    match action(&mut STDOUT.lock().unwrap_or_else(PoisonError::into_inner)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        other => other.context("cannot write to stdout"),
    }
}
