//! The queue that a driver's loop waits on, and the threads that fill it.

use std::sync::mpsc::{self, Receiver, SendError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::clock::Now;

/// Receives a loop's messages, and tells the time.
pub struct Inbox<T> {
    receiver: Receiver<T>,
    mailer: Mailer<T>,
    created_at: Instant,
}

/// Sends messages to an [`Inbox`], from any thread.
pub struct Mailer<T>(Sender<T>);

impl<T: Send + 'static> Inbox<T> {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self {
            receiver,
            mailer: Mailer(sender),
            created_at: Instant::now(),
        }
    }

    pub fn mailer(&self) -> Mailer<T> {
        self.mailer.clone()
    }

    /// The next message. `None` if `timeout` passes first.
    pub fn wait(&self, timeout: Option<Duration>) -> Option<T> {
        self.receiver
            .recv_timeout(timeout.unwrap_or(Duration::MAX))
            .ok()
    }

    pub fn now(&self) -> Now {
        Now::since(self.created_at)
    }

    /// Does `work` on a thread of its own, and delivers what it returns.
    ///
    /// A trainer can use up all the threads that its job may have. It still has to be warned and
    /// killed, so the work is then done at once, on the caller's thread.
    pub fn run_in_background(&self, work: impl FnOnce() -> T + Send + 'static) {
        let mailer = self.mailer();
        let (give, take) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        spawn_thread(move || {
            if let Ok(task) = take.recv() {
                task();
            }
        });
        if let Err(SendError(task)) = give.send(Box::new(move || mailer.send(work()))) {
            task();
        }
    }
}

impl<T> Mailer<T> {
    pub fn send(&self, message: T) {
        // The loop has ended, so the process is about to exit.
        let _ = self.0.send(message);
    }
}

impl<T> Clone for Mailer<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Starts a thread that no one waits for.
///
/// If the system has none to give, `work` is dropped. A panic would take the whole job down.
pub fn spawn_thread(work: impl FnOnce() + Send + 'static) {
    let _ = thread::Builder::new().spawn(work);
}
