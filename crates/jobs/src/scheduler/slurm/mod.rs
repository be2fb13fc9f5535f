//! The scheduler of the Slurm back end.

mod after;
mod describe;
mod latest;
mod query;

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::id::{self, JobId};
use slurmline_core::job::Shape;
use slurmline_core::options::ArrayIndices;
use slurmline_core::options::Options;
use slurmline_core::report::Reporter;
use slurmline_core::submission::Submission;
use slurmline_core::{error, fail, paths, usage_error};
use slurmline_slurm::client::{self, Client};
use slurmline_slurm::script::{self, ScriptParams};
use slurmline_slurm::{destination, environment, sbatch};

use super::interface::{
    Answer, Description, Properties, Question, Request, Scheduler, SubmitError,
};
use crate::job_ref::JobRef;

/// One Slurm cluster.
pub struct Slurm {
    /// Empty for this machine's.
    cluster: String,
}

impl Slurm {
    pub fn new(cluster: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
        }
    }

    fn client(&self) -> Client {
        Client::of(&self.cluster)
    }

    /// Whether a job of the cluster called `name` is one of this cluster's.
    fn is_called(&self, name: &str) -> bool {
        name == self.cluster || (self.is_here() && client::is_here(name))
    }

    /// Refuses a choice of clusters with which a job could not be found again or held back.
    fn check_clusters(&self, options: &Options) -> Result<()> {
        let clusters = &self.cluster;
        if clusters == "all" || !clusters.split(',').all(id::is_cluster_name) {
            usage_error!(
                "`{clusters}` does not name the clusters that may get the job",
                hint = "write it like --sbatch=--clusters=a, or --sbatch=--clusters=a,b"
            );
        }
        if destination::is_undecided(clusters) && options.max_parallel.is_some() {
            usage_error!(
                "--max-parallel cannot hold across the clusters {clusters}",
                hint = "name one cluster"
            );
        }
        Ok(())
    }
}

impl Scheduler for Slurm {
    fn properties(&self) -> Properties {
        Properties {
            runs_on_other_nodes: true,
            runs_in_foreground: false,
            queries_are_costly: true,
            cancels_without_mark: true,
        }
    }

    fn cluster(&self) -> &str {
        if self.cluster.is_empty() {
            client::cluster_name()
        } else {
            &self.cluster
        }
    }

    fn is_here(&self) -> bool {
        client::is_here(&self.cluster)
    }

    fn check_options(&self, options: &Options, run_root: &Path) -> Result<()> {
        self.check_clusters(options)?;
        let root = paths::text(run_root);
        // Slurm removes backslashes from a log's path, and then expands no `%` in it.
        if root.contains(|c: char| c == '\\' || c.is_control()) {
            usage_error!(
                "Slurm cannot write a log under `{root}`, which holds a backslash or a \
                control character",
                hint = "choose another --run-dir"
            );
        }
        Ok(())
    }

    fn check_resources(&self, _shape: &Shape) -> Result<()> {
        // sbatch does this.
        Ok(())
    }

    fn ignored_variables(&self) -> Vec<String> {
        environment::ignored()
    }

    fn can_wait_for(&self, other: &JobRef) -> bool {
        match other {
            // A dependency is a bare number, which every cluster takes for a job of its own.
            JobRef::Run(run) => !run.id.local && self.is_called(&run.submission.cluster),
            JobRef::Foreign(_, cluster) => self.is_called(cluster),
            JobRef::Done(_) => false,
        }
    }

    fn script(&self, submission: &Submission, request: &Request) -> Result<String> {
        let array = ArrayIndices {
            indices: submission.element_indices().take(request.jobs).collect(),
            max_parallel: request.options.max_parallel,
        };
        let params = ScriptParams {
            name: request.name,
            log: &batch_log(submission),
            array: submission.array.then_some(array),
            after: &after::dependencies(request),
        };
        script::render(
            request.options,
            &params,
            request.supervisor,
            &submission.dir(),
        )
    }

    fn submit(
        &self,
        submission: &mut Submission,
        request: &Request,
        reporter: &dyn Reporter,
    ) -> Result<JobId, SubmitError> {
        after::record(submission, request.after)?;
        let log = batch_log(submission);
        let cwd = paths::existing(request.cwd);
        let accepted = sbatch::submit(
            submission,
            request.name,
            request.options,
            &log,
            cwd,
            reporter,
        )?;
        if let Some(cluster) = accepted.cluster
            && let Err(failure) = submission.set_cluster(cluster)
        {
            // The job exists, so its id must reach the user all the same.
            reporter.warn(&error::one_line(&failure));
        }
        Ok(accepted.id)
    }

    fn start(&self, _supervisor: &Path, _submissions: &[Submission]) -> Result<()> {
        Ok(())
    }

    fn array_limit(&self) -> Option<usize> {
        sbatch::array_limit(&self.client())
    }

    fn find(&self, submission: &Submission) -> Result<Option<JobId>> {
        Ok(sbatch::find(submission)?.map(|accepted| accepted.id))
    }

    fn query(&self, questions: &[Question]) -> Result<Vec<Answer>> {
        let jobs: Vec<&JobRef> = questions.iter().map(|question| question.job).collect();
        latest::answers(&self.client(), &jobs)
    }

    fn describe(&self, jobs: &[&JobRef], reporter: &dyn Reporter) -> Vec<Description> {
        describe::descriptions(&self.client(), jobs, reporter)
    }

    fn cancel(&self, ids: &[JobId]) -> Result<()> {
        if destination::is_undecided(&self.cluster) {
            fail!(
                "it was not recorded which of the clusters {} has the job",
                self.cluster,
                hint = "find it with `squeue --me -M {}`, and use scancel",
                self.cluster
            );
        }
        Ok(self.client().cancel(ids)?)
    }
}

impl From<sbatch::SubmitError> for SubmitError {
    fn from(error: sbatch::SubmitError) -> Self {
        match error {
            sbatch::SubmitError::ArrayTooLarge => Self::ArrayTooLarge,
            sbatch::SubmitError::QueueFull(said) => Self::QueueFull(said),
            sbatch::SubmitError::Rejected(error) => Self::Rejected(error.to_string()),
            sbatch::SubmitError::Uncertain(said) => Self::Uncertain(said),
        }
    }
}

/// Where Slurm is to write the output of the submission's script.
fn batch_log(submission: &Submission) -> PathBuf {
    let dir = submission.files();
    if submission.array {
        dir.array_batch_log_pattern()
    } else {
        dir.batch_log(None)
    }
}
