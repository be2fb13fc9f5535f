//! What a supervisor knows of its job before it starts.

use std::time::Duration;

use slurmline_core::units::TimeSpan;

use super::policy::Budget;
use crate::protocol::TrainerSettings;

/// The job's options that the supervisor acts on, and the allocation that it runs in.
#[derive(Clone, Debug)]
pub struct Config {
    /// The job's id, for messages.
    pub job_id: String,
    /// How many wrappers an attempt has.
    pub tasks: u32,
    /// The time limit that was asked for. It is used until the scheduler states the real one.
    pub time_limit: Option<Duration>,
    /// The value of `--warn`.
    pub warn: Option<TimeSpan>,
    /// The value of `--stall-timeout`.
    pub stall_timeout: Option<Duration>,
    /// How long `--node-check` may take. `None` without one.
    pub node_check_time: Option<Duration>,
    /// The value of `--master-port`.
    pub master_port: Option<u16>,
    /// How often the job may restart.
    pub budget: Budget,
    /// `--stop-after-save` is not `never`, and the job may be requeued.
    pub stops_after_save: bool,
    /// The value of `--keep-last-good`.
    pub keeps_last_good: bool,
    /// `--until` is set.
    pub needs_finished_file: bool,
    /// The wrappers stage data, which takes them time to remove.
    pub stages_data: bool,
    /// How long `--notify` may take. `None` without one.
    pub notify_time: Option<Duration>,
    /// What the wrappers need to know of the trainer.
    pub trainer: TrainerSettings,
    /// How the job gets a new time limit.
    pub restart_mode: RestartMode,
    /// How often the job was restarted before this allocation.
    pub restart_count: u32,
    /// The allocation's nodes, as a host list.
    pub nodes: String,
    /// Names this supervisor in the history.
    pub owner: String,
    /// When the allocation's batch script started, in seconds since the epoch.
    pub held_since: Option<f64>,
    /// How many CPUs the allocation has, if the scheduler says.
    pub cpus: Option<u32>,
}

/// How a job gets a new time limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestartMode {
    /// The scheduler ends this allocation, and starts a new supervisor in another. It also kills
    /// this supervisor if that takes too long.
    Requeue,
    /// The same, but the other allocation is that of a new job, which this supervisor submits.
    Resubmit,
    /// This supervisor carries on. No one else enforces the time limit.
    InPlace,
}
