//! The supervisor's own output. It goes to a file on the shared disk, so writing it can block.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use slurmline_core::report::Reporter;

use crate::inbox::spawn_thread;

/// How long an exiting supervisor waits for its last lines to be written.
const MAX_FLUSH_TIME: Duration = Duration::from_secs(2);

/// Passes lines to a thread that writes them.
#[derive(Clone)]
pub struct BatchLog(Sender<Message>);

enum Message {
    Line(String),
    Flush(Sender<()>),
}

impl BatchLog {
    pub fn start(output: Arc<dyn Reporter>) -> Self {
        let (sender, messages) = mpsc::channel();
        spawn_thread(move || {
            for message in messages {
                match message {
                    Message::Line(line) => output.note(&line),
                    // Dropping the sender is the answer.
                    Message::Flush(_done) => {}
                }
            }
        });
        Self(sender)
    }

    /// Adds a line that another program printed.
    pub fn copy(&self, line: String) {
        // Without the thread there is no log, and the job goes on all the same.
        let _ = self.0.send(Message::Line(line));
    }

    /// Waits a moment for all lines to be written.
    pub fn flush(&self) {
        let (done, answer) = mpsc::channel();
        if self.0.send(Message::Flush(done)).is_ok() {
            let _ = answer.recv_timeout(MAX_FLUSH_TIME);
        }
    }
}

impl Reporter for BatchLog {
    fn note(&self, message: &str) {
        self.copy(format!("slurmline: {message}"));
    }

    fn warn(&self, message: &str) {
        self.copy(format!("slurmline: warning: {message}"));
    }
}
