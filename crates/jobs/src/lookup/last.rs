//! The jobs that `last` names.

use anyhow::Result;
use slurmline_core::index::Index;
use slurmline_core::{fail, manifest};

use crate::job_ref::JobRef;
use crate::scheduler;

/// All that the user's latest `slurm-submit` on this cluster or machine queued, in order.
pub(super) fn find() -> Result<Vec<JobRef>> {
    let mut latest_call = None;
    let mut newest_first = Vec::new();
    for entry in Index::open()?.entries()? {
        // A call gets its UUID before its submissions do, and UUIDs grow with time.
        if latest_call.is_some_and(|call| entry.uuid < call) {
            break;
        }
        let Some(submission) = entry.submission()? else {
            continue;
        };
        let made_on = submission.sent_from.as_ref().unwrap_or(&submission.cluster);
        if submission.rehearsal || !scheduler::of(submission.backend, made_on).is_here() {
            continue;
        }
        let call = *latest_call.get_or_insert(submission.call);
        if submission.call == call {
            newest_first.push(manifest::runs(&submission, entry.id)?);
        }
    }
    if newest_first.is_empty() {
        fail!(
            "you have submitted no job here",
            hint = "start one with `slurm-submit -- COMMAND`"
        );
    }
    let runs = newest_first.into_iter().rev().flatten();
    Ok(runs.map(JobRef::from).collect())
}
