//! The bar that shows a long copy on a terminal.

use std::io::{self, IsTerminal};
use std::sync::Once;
use std::time::{Duration, Instant};

use crate::output::Stderr;
use indicatif::{ProgressDrawTarget, ProgressStyle};
use slurmline_core::report::{ProgressBar, Reporter};

const TEMPLATE: &str = "{msg} [{bar:25}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
/// A shorter copy shows nothing.
const SHOWN_AFTER: Duration = Duration::from_secs(1);

/// A reporter that prints like [`Stderr`], and shows a bar if stderr is a terminal.
pub struct StderrWithBar;

impl Reporter for StderrWithBar {
    fn note(&self, message: &str) {
        Stderr.note(message);
    }

    fn warn(&self, message: &str) {
        Stderr.warn(message);
    }

    fn progress_bar(&self, activity: &str, total_bytes: u64) -> Option<Box<dyn ProgressBar>> {
        terminal_bar(activity, total_bytes)
    }
}

/// A bar on stderr, if that is a terminal.
pub fn terminal_bar(activity: &str, total_bytes: u64) -> Option<Box<dyn ProgressBar>> {
    if !io::stderr().is_terminal() {
        return None;
    }
    let style = ProgressStyle::with_template(TEMPLATE)
        .expect("the template is valid")
        .progress_chars("=> ");
    let hidden = ProgressDrawTarget::hidden();
    let bar = indicatif::ProgressBar::with_draw_target(Some(total_bytes), hidden)
        .with_style(style)
        .with_message(activity.to_owned());
    Some(Box::new(TerminalBar {
        bar,
        started: Instant::now(),
        shown: Once::new(),
    }))
}

struct TerminalBar {
    bar: indicatif::ProgressBar,
    started: Instant,
    shown: Once,
}

impl ProgressBar for TerminalBar {
    fn add(&self, bytes: u64) {
        self.bar.inc(bytes);
        if self.started.elapsed() >= SHOWN_AFTER {
            self.shown
                .call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
    }
}

impl Drop for TerminalBar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
