//! What a supervisor and its wrappers say to each other, as lines of JSON.
//!
//! Both ends are always the same build, so this format can change freely.

use serde::{Deserialize, Serialize};

use crate::task::Plan;

/// Starts every report, which tells them from whatever a task prolog or a container prints.
const PREFIX: &str = "slurmline-report ";

/// From the supervisor to every wrapper.
#[derive(Debug, Deserialize, Serialize)]
pub enum Order {
    Go(Box<Plan>, Roster),
    /// Answers a wrapper's report of TERM: the supervisor can still be reached.
    Here,
    /// Ask the trainer to save, as soon as it can be asked.
    Warn,
    /// The time limit was extended: stop trying to warn.
    Continue,
    /// Slurm is taking the nodes: warn the trainer, or end it at once if it cannot be warned.
    Evict,
    /// The job is cancelled: TERM and no warning.
    Terminate,
    Kill,
    /// Leave, with staged data kept if another attempt follows on these nodes.
    Release {
        keep: bool,
    },
}

/// Who takes part in an attempt.
#[derive(Debug, Deserialize, Serialize)]
pub struct Roster {
    /// Each node with its number of tasks, rank 0's first.
    pub nodes: Vec<(String, u32)>,
    pub master_addr: String,
    pub master_port: u16,
}

/// From a wrapper to the supervisor.
#[derive(Debug, Deserialize, Serialize)]
pub enum Report {
    /// `port` is a free one, from rank 0.
    Hello {
        node: String,
        address: String,
        port: Option<u16>,
    },
    /// The wrapper got a signal, which is TERM if `ends`.
    Signalled {
        ends: bool,
    },
    /// The trainer has been told to stop.
    Told,
    /// The log has grown, or staging goes on.
    Alive,
    Exit(Exit),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// Why the trainer could not be started.
    pub error: Option<String>,
}

impl Exit {
    pub fn of(status: rustix::process::WaitStatus) -> Self {
        Self {
            code: status.exit_status(),
            signal: status.terminating_signal(),
            error: None,
        }
    }

    /// srun keeps the lines of different tasks apart only up to 1,024 bytes, so the text is cut.
    pub fn unstarted(code: i32, error: &str) -> Self {
        let error = slurmline_core::output::single_line(error);
        Self {
            code: Some(code),
            signal: None,
            error: Some(error[..error.floor_char_boundary(420)].to_owned()),
        }
    }
}

impl Report {
    pub fn to_line(&self, rank: u32) -> String {
        format!("{PREFIX}{}\n", serde_json::json!([rank, self]))
    }

    pub fn parse(line: &str) -> Option<(u32, Self)> {
        serde_json::from_str(line.split_once(PREFIX)?.1).ok()
    }
}
