//! A supervisor's signals, from its first moment on.
//!
//! Before its machine can start, a supervisor has to read its manifest and its history. If the file
//! system hangs or fails then, Slurm's warning must not end it, and the time limit must not end
//! the job.

use std::io;
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::process;
use slurmline_slurm::allocation::{Allocation, AllocationState, RequeueScope};

use crate::protocol::JobSignal;

/// With no history to count in, Slurm's restart count is all that bounds these requeues.
const MAX_RESTARTS_WITHOUT_HISTORY: u32 = 30;

type Handler = Box<dyn Fn(Signal) + Send + Sync>;

/// The signals of this process.
pub struct Signals(Arc<OnceLock<Handler>>);

impl Signals {
    /// Starts to catch them. `allocation` is the Slurm job that this process supervises, if any.
    pub fn catch(allocation: Option<Allocation>) -> io::Result<Self> {
        let handler: Arc<OnceLock<Handler>> = Arc::default();
        let signals = Self(Arc::clone(&handler));
        process::listen_for_signals(move |signal| {
            if signal == Signal::CHILD {
                return;
            }
            match handler.get() {
                Some(handler) => handler(signal),
                None => on_early_signal(signal, allocation.as_ref()),
            }
        })?;
        Ok(signals)
    }

    /// From now on, gives every signal to `handler`.
    pub fn pass_to(self, handler: impl Fn(Signal) + Send + Sync + 'static) {
        self.0.get_or_init(|| Box::new(handler));
    }
}

/// No attempt is open yet, so there is nothing to stop and nothing to record.
fn on_early_signal(signal: Signal, allocation: Option<&Allocation>) {
    if JobSignal::of(signal) == JobSignal::Warning {
        return;
    }
    let at_time_limit = AllocationState::Ending {
        cause: EndCause::Timeout,
        returns: false,
    };
    if let Some(allocation) = allocation
        && allocation.restart < MAX_RESTARTS_WITHOUT_HISTORY
        && allocation.state() == at_time_limit
    {
        // If this fails too, Slurm's TIMEOUT is the truth about the job.
        let _ = allocation.requeue(RequeueScope::EvenIfEnded);
    }
    std::process::exit(128 + signal.as_raw());
}
