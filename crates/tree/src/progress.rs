//! Telling a [`Reporter`] how a long copy is going.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use indicatif::HumanBytes;
use slurmline_core::report::{ProgressBar, Reporter};
use slurmline_core::{clock, text};

/// A shorter copy is not reported.
const SECONDS_BEFORE_FIRST_NOTE: u64 = 5;
const SECONDS_BETWEEN_NOTES: u64 = 20;

/// The progress of one copy, which many threads add to.
pub enum Progress<'a> {
    /// The reporter shows a bar.
    Bar(Box<dyn ProgressBar>),
    /// The reporter has no bar, and gets a note now and then.
    Notes(Notes<'a>),
}

impl<'a> Progress<'a> {
    /// Starts on a copy of `total_bytes`. `activity` is what to call it, as in "staging /data".
    pub fn start(activity: &str, total_bytes: u64, reporter: &'a dyn Reporter) -> Self {
        let activity = text::single_line(activity);
        match reporter.progress_bar(&activity, total_bytes) {
            Some(bar) => Self::Bar(bar),
            None => Self::Notes(Notes::new(activity, total_bytes, reporter)),
        }
    }

    /// Counts `bytes` more as done.
    pub fn add(&self, bytes: u64) {
        match self {
            Self::Bar(bar) => bar.add(bytes),
            Self::Notes(notes) => notes.add(bytes, notes.started.elapsed().as_secs()),
        }
    }
}

/// Progress as an occasional line, which suits a log.
pub struct Notes<'a> {
    activity: String,
    total_bytes: u64,
    reporter: &'a dyn Reporter,
    started: Instant,
    done_bytes: AtomicU64,
    /// In seconds since the start.
    next_note: AtomicU64,
}

impl<'a> Notes<'a> {
    fn new(activity: String, total_bytes: u64, reporter: &'a dyn Reporter) -> Self {
        Self {
            activity,
            total_bytes,
            reporter,
            started: Instant::now(),
            done_bytes: AtomicU64::new(0),
            next_note: AtomicU64::new(SECONDS_BEFORE_FIRST_NOTE),
        }
    }

    /// Counts `bytes` more as done, `seconds` after the start.
    fn add(&self, bytes: u64, seconds: u64) {
        let done = self.done_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if !self.claim_note(seconds) {
            return;
        }
        let bytes_per_second = (done / seconds).max(1);
        let seconds_left = self.total_bytes.saturating_sub(done) / bytes_per_second;
        self.reporter.note(&format!(
            "{}: {} of {}, {}/s, {} left",
            self.activity,
            HumanBytes(done),
            HumanBytes(self.total_bytes),
            HumanBytes(bytes_per_second),
            clock::brief(seconds_left as f64)
        ));
    }

    /// Whether a note is due, and this thread is the one to send it.
    fn claim_note(&self, seconds: u64) -> bool {
        let due = self.next_note.load(Ordering::Relaxed);
        if seconds < due {
            return false;
        }
        let next = seconds + SECONDS_BETWEEN_NOTES;
        self.next_note
            .compare_exchange(due, next, Ordering::Relaxed, Ordering::Relaxed)
            .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[derive(Default)]
    struct Recorder(Mutex<Vec<String>>);

    impl Reporter for Recorder {
        fn note(&self, message: &str) {
            self.0.lock().unwrap().push(message.to_owned());
        }

        fn warn(&self, message: &str) {
            panic!("progress is no warning: {message}");
        }
    }

    #[test]
    fn a_long_copy_gets_a_note_after_five_seconds_and_then_every_twenty() {
        let recorder = Recorder::default();
        let notes = Notes::new("staging x".to_owned(), 400, &recorder);
        for second in 1..=40 {
            notes.add(10, second);
        }
        assert_eq!(
            *recorder.0.lock().unwrap(),
            [
                "staging x: 50 B of 400 B, 10 B/s, 35s left",
                "staging x: 250 B of 400 B, 10 B/s, 15s left"
            ]
        );
    }
}
