//! The one output layer: data on stdout, everything else on stderr.
//!
//! Nothing here panics on a closed pipe or a full disk, and users' text never reaches a terminal as
//! an escape sequence.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};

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

/// `text` with every control character but newline and tab spelled out.
pub fn printable(text: &str) -> String {
    spell_out(text, &['\n', '\t'])
}

/// `text` with every control character spelled out, for a table cell or a log header.
pub fn single_line(text: &str) -> String {
    spell_out(text, &[])
}

/// "1 job", "2 jobs".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items
        .by_ref()
        .take(8)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn spell_out(text: &str, kept: &[char]) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !kept.contains(&character) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

fn write(action: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
    match action(&mut STDOUT.lock().unwrap_or_else(PoisonError::into_inner)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        other => other.context("cannot write to stdout"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_never_reach_a_terminal() {
        assert_eq!(printable("a\x1b[31m\u{9b}é\n"), "a\\u{1b}[31m\\u{9b}é\n");
        assert_eq!(single_line("a\nb"), "a\\nb");
    }
}
