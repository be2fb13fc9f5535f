//! Progress of a long copy: a bar on a terminal, an occasional plain line in a log.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use slurmline_core::{clock, output};

const SECONDS_BETWEEN_LINES: u64 = 20;

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    on_terminal: bool,
    /// The second at which there is next something to show. Short copies show nothing.
    next_show: AtomicU64,
}

impl Progress {
    pub fn new(what: String, bytes: u64) -> Self {
        let template = "{msg} [{bar:25}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
        let style = ProgressStyle::with_template(template)
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = ProgressBar::with_draw_target(Some(bytes), ProgressDrawTarget::hidden());
        let on_terminal = std::io::stderr().is_terminal();
        Self {
            bar: bar
                .with_style(style)
                .with_message(output::single_line(&what)),
            started: Instant::now(),
            on_terminal,
            next_show: AtomicU64::new(if on_terminal { 1 } else { 5 }),
        }
    }

    pub fn add(&self, bytes: u64) {
        self.bar.inc(bytes);
        let (second, due) = (
            self.started.elapsed().as_secs(),
            self.next_show.load(Relaxed),
        );
        let next = if self.on_terminal {
            u64::MAX
        } else {
            second + SECONDS_BETWEEN_LINES
        };
        if second < due
            || self
                .next_show
                .compare_exchange(due, next, Relaxed, Relaxed)
                .is_err()
        {
            return;
        }
        if self.on_terminal {
            return self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        let rate = (done / second).max(1);
        let left = clock::brief((total.saturating_sub(done) / rate) as f64);
        let (done, total, rate) = (HumanBytes(done), HumanBytes(total), HumanBytes(rate));
        output::note(format!(
            "{}: {done} of {total}, {rate}/s, {left} left",
            self.bar.message()
        ));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
