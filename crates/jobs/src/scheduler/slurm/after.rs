//! `--after` and `--max-parallel` as Slurm's dependencies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::options::Restart;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use super::latest::Chains;
use crate::awaited::{self, AwaitedRun};
use crate::job_ref::JobRef;
use crate::scheduler::interface::{Prerequisites, Request};

/// What the request waits for, in the syntax of `sbatch --dependency`.
pub fn dependencies(request: &Request) -> Vec<String> {
    let mut chains = Chains::default();
    let mut must_succeed = BTreeSet::new();
    let mut must_end = BTreeSet::new();
    for job in &request.after.live {
        let Some(run) = job.run() else {
            must_succeed.extend(job.id());
            continue;
        };
        let ids = if is_judged_by_dependent(run, &mut chains) {
            &mut must_end
        } else {
            &mut must_succeed
        };
        ids.insert((chains.successor_id(run)).unwrap_or_else(|| id_among(request.after, run)));
    }
    let mut dependencies = Vec::new();
    for (kind, ids) in [("afterok", must_succeed), ("afterany", must_end)] {
        if !ids.is_empty() {
            let ids: Vec<String> = ids.iter().map(JobId::to_string).collect();
            dependencies.push(format!("{kind}:{}", ids.join(":")));
        }
    }
    for id in BTreeSet::from_iter(request.takes_turn_after) {
        dependencies.push(format!("afterany:{id}"));
    }
    dependencies
}

/// Stores which runs the jobs of `submission` wait for, and whether they have to check them.
pub fn record(submission: &Submission, after: &Prerequisites) -> Result<()> {
    let mut chains = Chains::default();
    let mut runs = BTreeMap::new();
    let mut needs_check = false;
    for run in after.live.iter().filter_map(JobRef::run) {
        let id = id_among(after, run);
        runs.insert(id, AwaitedRun::new(&run.submission, id));
        needs_check |= is_judged_by_dependent(run, &mut chains);
    }
    if !runs.is_empty() {
        awaited::write(&submission.files(), &Vec::from_iter(runs.into_values()))?;
    }
    if needs_check {
        awaited::require_check(&submission.files())?;
    }
    Ok(())
}

/// Whether the run may go on as another job, so that Slurm's word on one job says nothing of it.
fn is_judged_by_dependent(run: &Run, chains: &mut Chains) -> bool {
    let may_resubmit = (run.options()).map_or(true, |it| it.restart == Restart::Resubmit);
    may_resubmit || chains.may_have_successor(run)
}

/// One id for a complete array keeps the dependency within Slurm's limit on its length.
fn id_among(after: &Prerequisites, run: &Run) -> JobId {
    if after.complete_arrays.contains(&run.submission.uuid) {
        run.id.whole()
    } else {
        run.id
    }
}
