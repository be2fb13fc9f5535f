//! What the controller knows of jobs, through squeue.

use std::path::Path;

use slurmline_core::id::JobId;
use slurmline_core::ownership;
use slurmline_core::store::STORE_DIR;
use slurmline_core::submission::Submission;
use slurmline_core::units::TimeSpan;

use crate::client::Client;
use crate::columns::{self, SEPARATOR, Selection};
use crate::error::SlurmError;
use crate::state::{JobState, Reason};

/// One job, or one element of an array, as the controller has it.
#[derive(Clone, Debug)]
pub struct Queued {
    /// Its id, with the index if it is an element.
    pub id: JobId,
    /// Its own number. An element's is not its array's.
    pub raw_id: u64,
    /// Its state.
    pub state: JobState,
    /// Why it waits, or why it ended.
    pub reason: Reason,
    /// Whether Slurm has chosen to preempt it.
    pub preempted: bool,
    /// How often it has been requeued.
    pub restarts: u32,
    /// When its time is up, in seconds since the epoch. `None` without a time limit.
    pub end: Option<f64>,
    /// Its time limit in seconds.
    pub limit: Option<f64>,
    /// The exit status of its script, once that has ended.
    pub exit_status: u8,
    /// Its name.
    pub name: String,
    /// The path of the batch script. If we submitted it, this holds the submission's uuid.
    script: String,
    uid: u32,
}

const COLUMNS: [&str; 12] = [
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
    /// The jobs among `ids` that the controller still has, also ended ones, and perhaps others.
    /// No ids means all the user's jobs.
    pub fn queue(&self, ids: &[JobId]) -> Result<Vec<Queued>, SlurmError> {
        // The text after a colon follows the column. It also lifts the limit on the width.
        let format = format!("--Format={}:", COLUMNS.join(&format!(":{SEPARATOR},")));
        let selection = Selection::including(ids).argument();
        let arguments = ["--noheader", "--all", "--states=all", &format, &selection];
        match self.run("squeue", arguments) {
            Ok(answer) => Ok(parse(&answer)),
            // squeue fails in this way only when it is asked about a single job.
            Err(SlurmError::UnknownJob(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

impl Queued {
    /// Whether it will not start until someone releases it.
    pub fn is_held(&self) -> bool {
        match self.state {
            JobState::RequeueHold => true,
            JobState::Pending => matches!(self.reason, Reason::Held(_)),
            _ => false,
        }
    }

    /// Whether its batch script is the one that was written for `submission`.
    pub fn runs_script_of(&self, submission: &Submission) -> bool {
        self.script.contains(&submission.uuid.to_string())
    }

    /// Whether its batch script is the one that was written for the successor of `job`.
    pub fn runs_successor_of(&self, submission: &Submission, job: JobId) -> bool {
        // The run root may be mounted elsewhere on this machine.
        let script = submission.files().successor_script(job);
        let in_root = script.strip_prefix(&submission.root).unwrap_or(&script);
        Path::new(&self.script).ends_with(in_root)
    }

    /// Whether this is the job of `submission` called `name`, and not another that has its id.
    pub fn is_of(&self, submission: &Submission, name: &str) -> bool {
        if self.runs_script_of(submission) {
            return true;
        }
        let is_of_another_submission = self.script.contains(STORE_DIR);
        let owner = ownership::other_owner(submission);
        let is_owners = self.uid == owner.unwrap_or(rustix::process::getuid().as_raw());
        if !is_owners {
            return false;
        }
        if is_of_another_submission {
            // `slurm-run` may have made a run of its own inside a script that we submitted.
            return submission.hand_written && self.name == name;
        }
        // The script was written by hand, or a site's wrapper submitted a copy of ours.
        submission.hand_written || self.name == name
    }
}

fn parse(answer: &str) -> Vec<Queued> {
    let mut jobs = Vec::new();
    for row in columns::rows(answer) {
        let [
            ids,
            raw_id,
            state,
            reason,
            preempt_time,
            restarts,
            end,
            limit,
            status,
            script,
            name,
            uid,
        ] = row;
        let limit = limit.parse().ok().and_then(TimeSpan::limit);
        // For a job without a limit, Slurm prints an end that is a year away.
        let end = if limit.is_some() {
            end.parse().ok()
        } else {
            None
        };
        let reason = Reason::parse(reason);
        for id in columns::job_ids(ids) {
            jobs.push(Queued {
                id,
                raw_id: raw_id.parse().unwrap_or(id.number),
                state: JobState::parse(state),
                reason: reason.clone(),
                preempted: preempt_time.parse::<u64>().is_ok_and(|time| time > 0),
                restarts: restarts.parse().unwrap_or(0),
                end,
                limit,
                exit_status: columns::exit_status(status),
                name: name.to_owned(),
                script: script.to_owned(),
                uid: uid.parse().unwrap_or(u32::MAX),
            });
        }
    }
    jobs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_pending_elements_gives_one_job_for_each() {
        let row = "7_[0-1],7,PENDING,JobHeldUser,N/A,2,99,UNLIMITED,0:0,/s,train,5\n";
        let jobs = parse(&row.replace(',', SEPARATOR));
        assert_eq!(jobs.len(), 2);
        assert_eq!(jobs[1].id.to_string(), "7_1");
        assert_eq!(jobs[1].restarts, 2);
        assert_eq!(jobs[1].end, None);
        assert!(jobs[1].is_held());
        assert!(!jobs[1].preempted);
    }
}
