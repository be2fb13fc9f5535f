//! Finding the run that a line of the script made before a requeue, or before its supervisor died.

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::index::Index;
use slurmline_core::job::{JobSpec, Program};
use slurmline_core::manifest;
use slurmline_core::run::Run;
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::client;

/// The run that `spec` continues. It gets the command of `spec`.
///
/// A script may call `slurm-run` several times, so the command tells its runs apart. A command may
/// also differ from one start to the next, by a port or a date. Then an unfinished run with a
/// similar command is meant.
pub fn find(allocation: &Allocation, spec: &JobSpec) -> Result<Option<Run>> {
    let runs = runs_of_job(allocation)?;
    if let Some(run) = runs.iter().find(|run| is_same(&run.job.spec, spec)) {
        return Ok(Some(run.clone()));
    }
    for mut run in runs {
        if is_similar(&run.job.spec, spec) && is_unfinished(&run) {
            run.job.spec.command = spec.command.clone();
            return Ok(Some(run));
        }
    }
    Ok(None)
}

/// The runs that the job's script has made, newest first.
fn runs_of_job(allocation: &Allocation) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for entry in Index::open()?.entries()? {
        if entry.id == allocation.id.whole()
            && let Some(submission) = entry.submission()?
            && submission.hand_written
            && submission.element == allocation.id.index
            && submission.cluster == client::cluster_name()
        {
            runs.extend(manifest::runs(&submission, allocation.id)?);
        }
    }
    Ok(runs)
}

fn is_same(earlier: &JobSpec, now: &JobSpec) -> bool {
    earlier.command == now.command && earlier.cwd == now.cwd
}

fn is_similar(earlier: &JobSpec, now: &JobSpec) -> bool {
    earlier.command.len() == now.command.len()
        && Program::of(&earlier.command).default_name() == Program::of(&now.command).default_name()
}

fn is_unfinished(run: &Run) -> bool {
    let Ok(history) = run.history() else {
        return false;
    };
    let state = history.outcome.map(|outcome| outcome.state);
    state != Some(State::Finished)
}
