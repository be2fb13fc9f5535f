//! A wrapper's own look at the [writer marks](crate::writer), for when its supervisor is silent.
//!
//! While heartbeats come, the supervisor looks for everyone. That spares the file server a request
//! from each rank in each second.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use crate::inbox::spawn_thread;
use crate::plan::Plan;
use crate::writer;

/// Heartbeats come once a second.
const MAX_SILENCE: Duration = Duration::from_millis(1500);

/// The handle on the thread that looks.
pub struct Lookout(Sender<()>);

impl Lookout {
    /// Calls `on_superseded` once the run directory shows a mark that is later than the plan's.
    pub fn start(plan: Arc<Plan>, on_superseded: impl FnOnce() + Send + 'static) -> Self {
        let (sender, heartbeats) = mpsc::channel();
        spawn_thread(move || {
            loop {
                let waiting_since = Instant::now();
                let heard = heartbeats.recv_timeout(MAX_SILENCE);
                if heard == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
                // The first heartbeats after a freeze are old ones, so the time decides.
                if heard.is_ok() && waiting_since.elapsed() < MAX_SILENCE {
                    continue;
                }
                // A directory that cannot be read says nothing.
                let latest = writer::latest_mark(&plan.run_dir).unwrap_or_default();
                if latest > Some(plan.writer_mark) {
                    return on_superseded();
                }
            }
        });
        Self(sender)
    }

    /// The supervisor has just seen that the attempt is not superseded.
    pub fn on_heartbeat(&self) {
        // The thread ends when it has found that it is.
        let _ = self.0.send(());
    }
}
