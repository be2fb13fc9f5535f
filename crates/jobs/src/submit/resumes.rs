//! A run is resumed once, however often and from however many hosts its record is submitted.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::fail;
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::job::JobSpec;
use slurmline_core::options::{Backend, Key};
use slurmline_core::record::Resume;
use slurmline_core::submission::Submission;

use crate::label::Label;
use crate::planned::PlannedJob;

const BRANCH_HINT: &str = "for a second branch, make the record with `slurm-resume --force`";

/// The marks that queueing `jobs` will set. A submit claims them from before its last
/// [`refuse_second`] until it has set them.
pub fn marks(jobs: &[&PlannedJob]) -> Result<HashSet<PathBuf>> {
    let mut marks = HashSet::new();
    for (_, resume) in unforced(jobs) {
        marks.insert(Index::open()?.files().resumed(&resume.key));
    }
    Ok(marks)
}

/// Fails if one of `jobs` continues a run that another job continues.
pub fn refuse_second(jobs: &[&PlannedJob]) -> Result<()> {
    let mut seen = HashSet::new();
    for (spec, resume) in unforced(jobs) {
        let old = spec.resumed_from.as_deref().unwrap_or_default();
        // A sweep may branch from one run, with other parameters for each branch.
        if !seen.insert((&resume.key, &spec.params, spec.options.array_index())) {
            fail!("job {old} would be resumed twice", hint = "{BRANCH_HINT}");
        }
        if let Some(successor) = Index::open()?.resumed_as(&resume.key) {
            fail!(
                "job {old} would be resumed twice: it has already been resumed as job {successor}",
                hint = "no job was queued; {BRANCH_HINT}"
            );
        }
    }
    Ok(())
}

/// Notes that the job `id` of `submission` continues the run that `spec` names, if it names one.
pub fn mark(index: &Index, submission: &Submission, id: JobId, spec: &JobSpec) -> Result<()> {
    match &spec.resume {
        Some(resume) if !is_trial(submission, spec) => {
            index.mark_resumed(&resume.key, Label::in_submission(submission, id))
        }
        _ => Ok(()),
    }
}

/// Whether the job leaves the run that it resumes still to be resumed.
pub fn is_trial(submission: &Submission, spec: &JobSpec) -> bool {
    submission.rehearsal || is_debugging(submission.backend, spec)
}

/// `--here` has that back end too, and trains in earnest.
fn is_debugging(backend: Backend, spec: &JobSpec) -> bool {
    backend == Backend::Debug && !spec.options.is_set(Key::Here)
}

fn unforced<'a>(jobs: &[&'a PlannedJob]) -> impl Iterator<Item = (&'a JobSpec, &'a Resume)> {
    let counted = jobs
        .iter()
        .filter(|it| !is_debugging(it.backend, &it.job.spec));
    let specs = counted.map(|planned| &planned.job.spec);
    let resuming = specs.filter_map(|spec| Some((spec, spec.resume.as_ref()?)));
    resuming.filter(|(_, resume)| !resume.forced)
}
