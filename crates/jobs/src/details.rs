//! What there is to know of one run beyond its status, and what to do about it next.

use std::fmt;

use slurmline_checkpoint::{Checkpoint, Search};
use slurmline_core::history::State;
use slurmline_core::run::Run;

use crate::label::Label;
use crate::logs::{self, LogTail};
use crate::not_loaded::NotLoaded;
use crate::status::Status;
use crate::{checkpoints, continuation, prerequisites, shell};

/// What a run's directory adds to its status.
#[derive(Clone, Debug)]
pub struct Details {
    /// The checkpoint that it would resume from.
    pub checkpoint: Option<Checkpoint>,
    /// The latest attempt that did not load its checkpoint.
    pub not_loaded: Option<NotLoaded>,
    /// The job finished, but not by the proof that it was given.
    pub unmatched_finished: Option<UnmatchedFinished>,
    /// The ends of the logs that may say why it did not finish. Empty if it is live or finished.
    pub log_tails: Vec<LogTail>,
    /// What the user probably wants to do now.
    pub next_step: NextStep,
}

/// A `--finished` that matches nothing, although the trainer exited 0.
#[derive(Clone, Debug)]
pub struct UnmatchedFinished {
    /// The glob, as it is typed in a shell.
    pub glob: String,
    /// The line of shell that goes on with the training until the glob matches.
    pub command: String,
}

/// Something to do about a job. It is displayed as the command that does it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NextStep {
    /// Let the held job start.
    Release(Label),
    /// Watch the live job.
    FollowLog(Label),
    /// See what the finished job printed.
    ReadLog(Label),
    /// Continue from its checkpoint.
    Resume(Label),
    /// Continue from the checkpoint that its last attempt did not load, with this command.
    ResumeFromKept(String),
    /// Start again, since it has no checkpoint.
    StartAgain(Label),
    /// Continue the job that it waited for in vain, together with all that waited.
    ResumeWithDependents {
        /// That job.
        id: Label,
        /// Whether that has a checkpoint.
        has_checkpoint: bool,
    },
    /// Look at the job that it was resumed as.
    SeeContinuation(String),
}

impl Details {
    /// Scans the run's checkpoints once, and reads the ends of its logs if they matter.
    pub fn read(run: &Run, status: &Status) -> Self {
        let checkpoint = checkpoints::to_resume_from(run).or_else(|| checkpoints::inherited(run));
        let not_loaded = NotLoaded::find(run, &status.attempts, status.state);
        let log_tails = if status.state.is_live() || status.state == State::Finished {
            Vec::new()
        } else {
            logs::failure_tails(run, status)
        };
        let next_step = match continuation::id_of(run) {
            Some(next) if status.has_stopped() => NextStep::SeeContinuation(next),
            _ if status.has_stopped()
                && let Some(step) = revival(run, status) =>
            {
                step
            }
            _ => next_step(
                Label::of(run),
                status,
                checkpoint.as_ref(),
                not_loaded.as_ref(),
            ),
        };
        Self {
            next_step,
            unmatched_finished: unmatched_finished(run, status.state, checkpoint.is_some()),
            checkpoint,
            not_loaded,
            log_tails,
        }
    }
}

fn unmatched_finished(run: &Run, state: State, has_checkpoint: bool) -> Option<UnmatchedFinished> {
    if state != State::Finished {
        return None;
    }
    let options = run.options().ok()?;
    let glob = shell::quoted_text(options.finished.as_deref()?);
    // A directory that cannot be read may well hold the file.
    let found = Search::new(&run.dir, options).ok()?.finished().ok()?;
    if found.is_some() {
        return None;
    }
    let fresh = if has_checkpoint { "" } else { " --fresh" };
    let id = Label::of(run).quoted();
    Some(UnmatchedFinished {
        command: format!("slurm-resume {id} --force{fresh} --until {glob} | slurm-submit"),
        glob,
    })
}

/// What brings back a job that never started because one before it did not finish.
fn revival(run: &Run, status: &Status) -> Option<NextStep> {
    let failed = prerequisites::first_failure(run, status)?;
    let checkpoint =
        checkpoints::to_resume_from(&failed).or_else(|| checkpoints::inherited(&failed));
    Some(NextStep::ResumeWithDependents {
        id: Label::of(&failed),
        has_checkpoint: checkpoint.is_some(),
    })
}

fn next_step(
    id: Label,
    status: &Status,
    checkpoint: Option<&Checkpoint>,
    not_loaded: Option<&NotLoaded>,
) -> NextStep {
    if status.held {
        return NextStep::Release(id);
    }
    match status.state {
        State::Pending | State::Running => NextStep::FollowLog(id),
        State::Finished => NextStep::ReadLog(id),
        State::Failed | State::Timeout | State::Cancelled | State::Lost => {
            // An attempt that did load has built on the new start, which may be further by now.
            let mut attempts = status.attempts.iter().rev();
            let latest_load = attempts.find_map(|attempt| attempt.observed.loaded);
            if latest_load == Some(false)
                && let Some(kept) = not_loaded.and_then(|report| report.kept.as_ref())
            {
                NextStep::ResumeFromKept(kept.command.clone())
            } else if checkpoint.is_some() {
                NextStep::Resume(id)
            } else {
                NextStep::StartAgain(id)
            }
        }
    }
}

impl fmt::Display for NextStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(id) => f.write_str(&id.release_command()),
            Self::FollowLog(id) => write!(f, "slurm-logs -f {}", id.quoted()),
            Self::ReadLog(id) => write!(f, "slurm-logs {}", id.quoted()),
            Self::Resume(id) => write!(f, "slurm-resume {} | slurm-submit", id.quoted()),
            Self::SeeContinuation(id) => write!(f, "slurm-status {}", shell::quoted_text(id)),
            Self::ResumeWithDependents { id, has_checkpoint } => {
                let id = id.quoted();
                let fresh = if *has_checkpoint { "" } else { " --fresh" };
                write!(
                    f,
                    "slurm-resume {id}{fresh} --with-dependents | slurm-submit"
                )
            }
            Self::ResumeFromKept(command) => f.write_str(command),
            Self::StartAgain(id) => {
                write!(f, "slurm-resume {} --fresh | slurm-submit", id.quoted())
            }
        }
    }
}
