//! The jobs that an id names.
//!
//! An id alone is not unique: clusters that share a home directory count separately, and Slurm's
//! counter wraps. It means the newest job with that id on this cluster.

use std::collections::HashMap;

use anyhow::Result;
use slurmline_core::config::Config;
use slurmline_core::history::State;
use slurmline_core::id::JobId;
use slurmline_core::index::{Entry, Index};
use slurmline_core::input::Budget;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{chain, error, fail, manifest, paths};

use crate::job_ref::JobRef;
use crate::label::Label;
use crate::scheduler;
use crate::status::Status;

/// Looks up ids, and reads each file only once. A sweep's thousand ids all lead to one manifest.
#[derive(Default)]
pub(super) struct IdLookup {
    /// The user's index by id, newest first. It is read at the first look-up.
    entries: Option<HashMap<JobId, Vec<Entry>>>,
    /// The runs of each job or array that has been looked up, sorted by id.
    runs: HashMap<SubmissionId, Vec<Run>>,
    /// When `runs` outgrows this, it is emptied.
    budget: Budget,
}

/// The id of a job or array, and the cluster if one was named.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SubmissionId {
    id: JobId,
    cluster: Option<String>,
}

impl IdLookup {
    /// The job with this id, or all the elements of the array that has it.
    pub(super) fn find(
        &mut self,
        id: JobId,
        cluster: Option<&str>,
        reporter: &dyn Reporter,
    ) -> Result<Vec<JobRef>> {
        let runs = self.indexed_runs(id.whole(), cluster)?;
        if !runs.is_empty() {
            return select_elements(runs, id);
        }
        if let Some(run) = in_run_roots(id, cluster, reporter)? {
            return Ok(vec![run.into()]);
        }
        if let Some(run) = continued_as(id, cluster)? {
            return Ok(vec![run.into()]);
        }
        if !scheduler::may_be_foreign(id) {
            return Err(no_such_job(Label::new(id, cluster.unwrap_or_default())));
        }
        let cluster = cluster.unwrap_or_default().to_owned();
        Ok(vec![JobRef::Foreign(id, cluster)])
    }

    fn indexed_runs(&mut self, id: JobId, cluster: Option<&str>) -> Result<&[Run]> {
        let key = SubmissionId {
            id,
            cluster: cluster.map(str::to_owned),
        };
        if !self.runs.contains_key(&key) {
            let submissions = on_meant_cluster(self.submissions(id)?, id, cluster);
            let runs = runs_of_newest(&submissions, id)?;
            let size = runs.iter().map(|run| run.job.size()).sum();
            if self.budget.add(size).is_err() {
                self.runs.clear();
                self.budget = Budget::default();
                // One that is too large by itself was queued by the first release, and has to open.
                let _ = self.budget.add(size);
            }
            self.runs.insert(key.clone(), runs);
        }
        Ok(&self.runs[&key])
    }

    /// The submissions that got `id` on any cluster, newest first.
    fn submissions(&mut self, id: JobId) -> Result<Vec<Submission>> {
        let entries = match &mut self.entries {
            Some(entries) => entries,
            unread => unread.insert(read_index()?),
        };
        let mut submissions = Vec::new();
        for entry in entries.get(&id).into_iter().flatten() {
            submissions.extend(entry.submission()?);
        }
        Ok(submissions)
    }
}

/// Fails if `status` shows that neither we nor Slurm know the job. Such an id is a mistake, and not
/// a lost job.
pub fn check_exists(job: &JobRef, status: &Status) -> Result<()> {
    match job {
        JobRef::Foreign(..) if status.is_unexplained => fail!(
            "the state of job {} is unknown: {}",
            job.label(),
            status.reason.as_deref().unwrap_or_default(),
            hint = "a run directory works in place of an id"
        ),
        JobRef::Foreign(id, cluster) if status.state == State::Lost => {
            Err(no_such_job(Label::new(*id, cluster)))
        }
        _ => Ok(()),
    }
}

fn no_such_job(id: Label) -> anyhow::Error {
    error::failure(
        format!("there is no job {id}"),
        "`slurm-status --all` lists yours; a run directory works in place of an id",
    )
}

fn read_index() -> Result<HashMap<JobId, Vec<Entry>>> {
    let mut by_id: HashMap<JobId, Vec<Entry>> = HashMap::new();
    // With no home directory there is no index, and the id may still be found in other ways.
    if let Ok(index) = Index::open() {
        for entry in index.entries()? {
            by_id.entry(entry.id).or_default().push(entry);
        }
    }
    Ok(by_id)
}

/// Leaves out the submissions of other clusters, unless nothing else can be meant.
fn on_meant_cluster(
    mut submissions: Vec<Submission>,
    id: JobId,
    cluster: Option<&str>,
) -> Vec<Submission> {
    if submissions.is_empty() {
        return submissions;
    }
    let excludes_other_clusters = cluster.is_some()
        || submissions.iter().any(|submission| is_on(submission, None))
        || scheduler::is_taken_here(id);
    if excludes_other_clusters {
        submissions.retain(|submission| is_on(submission, cluster));
    }
    submissions
}

/// Whether `submission` may be on the named cluster, or on this machine's if none is named.
fn is_on(submission: &Submission, cluster: Option<&str>) -> bool {
    let scheduler = scheduler::of_submission(submission);
    if !scheduler.properties().runs_on_other_nodes {
        // It is on no cluster. Its id came from the user's index, so no other job has it.
        return true;
    }
    match cluster {
        Some(name) if submission.cluster.is_empty() => {
            scheduler::of(submission.backend, name).is_here()
        }
        Some(name) => submission.cluster == name,
        None => scheduler.is_here(),
    }
}

/// The runs of the first of `submissions`, sorted by id.
fn runs_of_newest(submissions: &[Submission], id: JobId) -> Result<Vec<Run>> {
    let Some(newest) = submissions.first() else {
        return Ok(Vec::new());
    };
    let mut runs = Vec::new();
    for submission in submissions {
        // Each element of a hand-written array makes a submission of its own.
        let is_same_array = submission.element.is_some() && newest.element.is_some();
        if submission.uuid == newest.uuid || is_same_array {
            runs.extend(manifest::runs(submission, id)?);
        }
    }
    runs.sort_by_key(|run| run.id);
    runs.dedup_by_key(|run| run.id);
    Ok(runs)
}

/// The one of the sorted `runs` that is the element `id`, or all of them if `id` is no element's.
fn select_elements(runs: &[Run], id: JobId) -> Result<Vec<JobRef>> {
    if id.index.is_none() {
        return Ok(runs.iter().cloned().map(JobRef::from).collect());
    }
    let Ok(position) = runs.binary_search_by_key(&id, |run| run.id) else {
        let array = Label::of(&runs[0]).whole();
        fail!(
            "job {array} has no element {id}",
            hint = "`slurm-status {}` lists its elements",
            array.quoted()
        );
    };
    Ok(vec![runs[position].clone().into()])
}

/// The run that went on as the job `id` when it resubmitted itself.
fn continued_as(id: JobId, cluster: Option<&str>) -> Result<Option<Run>> {
    let Ok(index) = Index::open() else {
        return Ok(None);
    };
    for submission in index.continued_as(id)? {
        if let Some(first) = submission.job_id()
            && is_on(&submission, cluster)
        {
            let mut runs = manifest::runs(&submission, first)?.into_iter();
            if let Some(run) = runs.find(|run| chain::jobs(run).contains(&id)) {
                return Ok(Some(run));
            }
        }
    }
    Ok(None)
}

/// Looks for the run in its usual place, since the index may be on another machine.
fn in_run_roots(id: JobId, cluster: Option<&str>, reporter: &dyn Reporter) -> Result<Option<Run>> {
    let Ok(config) = Config::load(&paths::current_dir()?, None, reporter) else {
        return Ok(None);
    };
    for root in config.run_roots() {
        if let Ok(Some(run)) = Run::open(&root.join(id.to_string()))
            && run.id == id
            && is_on(&run.submission, cluster)
        {
            return Ok(Some(run));
        }
    }
    Ok(None)
}
