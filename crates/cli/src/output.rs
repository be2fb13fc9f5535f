//! The one output layer: data on stdout, everything else on stderr.
//!
//! Nothing here panics on a full disk, and users' text never reaches a terminal as an escape
//! sequence.
//!
//! A reader that has gone, as `head` does, is no error. What is printed after that is dropped, so a
//! program does all of its work and exits with the code that it would have had. A program whose
//! only work is printing asks [`is_closed`], and stops.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use slurmline_core::report::Reporter;
use slurmline_core::text::printable;

const BUFFER_BYTES: usize = 1 << 16;

static STDOUT: LazyLock<Mutex<BufWriter<Stdout>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(BUFFER_BYTES, io::stdout())));
static ON_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// The reporter of the programs, which prints on stderr.
pub struct Stderr;

impl Reporter for Stderr {
    fn note(&self, message: &str) {
        note(message);
    }

    fn warn(&self, message: &str) {
        warn(message);
    }
}

/// Prints one line of data: exact in a pipe, with control characters spelled out on a terminal.
pub fn line(text: impl Display) -> Result<()> {
    if *ON_TERMINAL {
        write_stdout(|out| writeln!(out, "{}", printable(&text.to_string())))?;
        flush()
    } else {
        write_stdout(|out| writeln!(out, "{text}"))
    }
}

/// Passes bytes to stdout untouched, as for a log.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    write_stdout(|out| out.write_all(bytes))
}

/// Sends on what has been printed to stdout so far.
pub fn flush() -> Result<()> {
    write_stdout(Write::flush)
}

/// Whether the reader of stdout has been seen to go.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

/// Sleeps, and wakes early if the reader of stdout goes. [`is_closed`] then says so.
///
/// Otherwise a program learns of that only from its next write, which may be hours away.
pub fn sleep_unless_closed(duration: Duration) {
    let stdout = io::stdout();
    // With no event asked for, `poll` reports only errors and hang-ups.
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    let timeout = Timespec::try_from(duration).ok();
    match rustix::event::poll(&mut watched, timeout.as_ref()) {
        Ok(0) => {}
        Ok(_) => IS_CLOSED.store(true, Ordering::Relaxed),
        Err(_) => std::thread::sleep(duration),
    }
}

/// Prints a summary or a progress line on stderr.
pub fn note(text: impl Display) {
    stderr_bytes(format!("{}\n", printable(&text.to_string())).as_bytes());
}

/// Prints a warning on stderr.
pub fn warn(text: impl Display) {
    labelled("warning", text);
}

/// Prints `label: text` on stderr.
pub fn labelled(label: &str, text: impl Display) {
    note(format!("{label}: {text}"));
}

/// Passes bytes to stderr untouched, as for a log.
pub fn stderr_bytes(bytes: &[u8]) {
    // There is nowhere to report that stderr cannot be written.
    let _ = io::stderr().write_all(bytes);
}

fn write_stdout(action: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
    if is_closed() {
        return Ok(());
    }
    let mut stdout = STDOUT.lock().unwrap_or_else(PoisonError::into_inner);
    match action(&mut stdout) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            IS_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        result => result.context("cannot write to stdout"),
    }
}
