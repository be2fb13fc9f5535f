//! The thread that looks for marks in the run's files: a cancel's, and a later attempt's.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::host::Host;
use super::run_directory::RunDirectory;
use crate::inbox::{Mailer, spawn_thread};
use crate::machine::Input;
use crate::plan::ToWrapper;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The handle on that thread.
#[derive(Clone, Default)]
pub struct MarkWatch {
    /// The wrappers of the latest attempt.
    wrappers: Arc<Mutex<Option<Sender<ToWrapper>>>>,
}

impl MarkWatch {
    pub fn start(directory: Arc<RunDirectory>, host: Arc<dyn Host>, mailer: Mailer<Input>) -> Self {
        let handle = Self::default();
        let watch = handle.clone();
        spawn_thread(move || {
            let mut known_cancel = None;
            loop {
                std::thread::sleep(CHECK_INTERVAL);
                match directory.writer().is_superseded(host.restart_count()) {
                    Ok(true) => return mailer.send(Input::Superseded),
                    Ok(false) => watch.send_heartbeat(),
                    // With no heartbeat, the wrappers look for themselves.
                    Err(_) => {}
                }
                if let Some(how) = directory.cancellation()
                    && known_cancel.replace(how) != Some(how)
                {
                    mailer.send(Input::Cancel(how));
                }
            }
        });
        handle
    }

    pub fn send_heartbeats_to(&self, wrappers: Sender<ToWrapper>) {
        *self.wrappers.lock().unwrap_or_else(PoisonError::into_inner) = Some(wrappers);
    }

    fn send_heartbeat(&self) {
        let wrappers = self.wrappers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(wrappers) = &*wrappers {
            // They may have gone.
            let _ = wrappers.send(ToWrapper::Heartbeat);
        }
    }
}
