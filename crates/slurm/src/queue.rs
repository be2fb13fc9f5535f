//! What the controller knows of jobs, through squeue.

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::units::TimeSpan;

use crate::client::{Client, SEPARATOR, rows};
use crate::state::{self, JobState};

#[derive(Clone, Debug)]
pub struct Queued {
    pub id: JobId,
    /// An element's own number, which is not its array's.
    pub raw_id: u64,
    pub state: JobState,
    pub reason: String,
    pub preempted: bool,
    pub restarts: u32,
    pub end: Option<f64>,
    pub limit: Option<f64>,
    pub exit_status: u8,
    /// The path of the batch script, which holds the submission's uuid.
    pub script: String,
    pub name: String,
    pub uid: u32,
}

const FIELDS: [&str; 12] = [
    "JobArrayID",
    "JobID",
    "State",
    "Reason",
    "PreemptTime",
    "RestartCnt",
    "EndTime",
    "TimeLimit",
    "exit_code",
    "Command",
    "Name",
    "UserID",
];

impl Client {
    /// The jobs among `ids` that the controller still has, ended ones too. No ids means all the user's.
    pub fn queue(&self, ids: &[JobId]) -> Result<Vec<Queued>> {
        // A suffix after the colon also lifts the limit on a column's width.
        let format = format!("--Format={}:", FIELDS.join(&format!(":{SEPARATOR},")));
        match self.run(
            "squeue",
            [
                "--noheader",
                "--all",
                "--states=all",
                &format,
                &state::selection(ids),
            ],
        ) {
            Ok(answer) => Ok(parse(&answer)),
            Err(error) if error.to_string().contains("Invalid job id") => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

impl Queued {
    pub fn is_held(&self) -> bool {
        let reason = self.reason.to_lowercase();
        self.state.is("REQUEUE_HOLD") || self.state.is("PENDING") && reason.contains("held")
    }
}

fn parse(answer: &str) -> Vec<Queued> {
    let mut jobs = Vec::new();
    for [
        ids,
        raw_id,
        state,
        reason,
        preempt,
        restarts,
        end,
        limit,
        status,
        script,
        name,
        uid,
    ] in rows(answer)
    {
        let limit = limit.parse().ok().and_then(TimeSpan::limit);
        jobs.extend(state::ids(ids).into_iter().map(|id| Queued {
            id,
            raw_id: raw_id.parse().unwrap_or(id.number),
            state: JobState::parse(state),
            reason: reason.to_owned(),
            preempted: preempt.parse::<u64>().is_ok_and(|time| time > 0),
            restarts: restarts.parse().unwrap_or(0),
            end: end.parse().ok().filter(|_| limit.is_some()),
            limit,
            exit_status: state::exit_status(status),
            script: script.to_owned(),
            name: name.to_owned(),
            uid: uid.parse().unwrap_or(u32::MAX),
        }));
    }
    jobs
}
