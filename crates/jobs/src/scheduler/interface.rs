//! The [`Scheduler`] trait, and the types in its calls.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use slurmline_core::history::{Attempt, Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::job::Shape;
use slurmline_core::options::{Layer, Options};
use slurmline_core::report::Reporter;
use slurmline_core::submission::Submission;
use uuid::Uuid;

use crate::job_ref::JobRef;

/// Queues, follows and cancels the jobs of one back end, on one cluster or machine.
///
/// To queue jobs, write a submission with its [`script`](Self::script) and
/// [`submit`](Self::submit) it. Once all submissions have their ids, [`start`](Self::start) them.
pub trait Scheduler {
    /// The ways in which callers have to treat it differently.
    fn properties(&self) -> Properties;

    /// The name that a submission records: the Slurm cluster, or the host. Empty if unknown.
    fn cluster(&self) -> &str;

    /// Whether it is this machine's scheduler, as far as can be told. Machines that share a home
    /// directory also see each other's submissions.
    fn is_here(&self) -> bool;

    /// Fails if it could never queue a job with these options and this run root.
    fn check_options(&self, options: &Options, run_root: &Path) -> Result<()>;

    /// Fails if it is known not to have what a job of this shape needs.
    fn check_resources(&self, shape: &Shape) -> Result<()>;

    /// The variables that the user has set for it, and that will have no effect.
    fn ignored_variables(&self) -> Vec<String>;

    /// Whether it can hold a job back until the live job `other` has finished.
    fn can_wait_for(&self, other: &JobRef) -> bool;

    /// The batch script for a submission. It writes no file.
    fn script(&self, submission: &Submission, request: &Request) -> Result<String>;

    /// Queues a submission whose files have been written, and returns the id of its job or array.
    ///
    /// If the job goes to another cluster, `submission` and its manifest are corrected. The caller
    /// records the id.
    fn submit(
        &self,
        submission: &mut Submission,
        request: &Request,
        reporter: &dyn Reporter,
    ) -> Result<JobId, SubmitError>;

    /// Lets the jobs run. Call it once with all of this scheduler's submissions, after their ids
    /// are recorded, so that they share the machine and one `--max-parallel`.
    fn start(&self, supervisor: &Path, submissions: &[Submission]) -> Result<()>;

    /// The most elements that an array may have, if it can tell. This may cost a call, so ask only
    /// after [`SubmitError::ArrayTooLarge`].
    fn array_limit(&self) -> Option<usize>;

    /// Looks for the job of a submission that has no recorded id, because its submitter was killed
    /// or got no answer.
    fn find(&self, submission: &Submission) -> Result<Option<JobId>>;

    /// One answer for each question, in order. It fails if the scheduler does not answer.
    fn query(&self, questions: &[Question]) -> Result<Vec<Answer>>;

    /// One description for each job, in order.
    fn describe(&self, jobs: &[&JobRef], reporter: &dyn Reporter) -> Vec<Description>;

    /// Ends jobs now. The id of an array stands for all its elements.
    ///
    /// Mark the runs as cancelled first: see [`Properties::cancels_without_mark`].
    fn cancel(&self, ids: &[JobId]) -> Result<()>;
}

/// The ways in which schedulers differ for their callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Properties {
    /// Jobs run on other machines, which may not see this one's own disks.
    pub runs_on_other_nodes: bool,
    /// Nothing starts the job. The caller runs it, as a single task, on its own terminal.
    pub runs_in_foreground: bool,
    /// [`Scheduler::query`] loads a service that others share, so it has to be rare.
    pub queries_are_costly: bool,
    /// [`Scheduler::cancel`] ends a job by itself. If not, only the run's cancel mark does, a
    /// moment after it is written.
    pub cancels_without_mark: bool,
}

/// What a scheduler needs to know to queue one submission.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The options that its jobs share.
    pub options: &'a Options,
    /// The name of the job or array.
    pub name: &'a str,
    /// The number of its jobs.
    pub jobs: usize,
    /// The copy of `slurm-run` that the script starts.
    pub supervisor: &'a Path,
    /// The jobs' working directory. It need not exist yet.
    pub cwd: &'a Path,
    /// The jobs that have to finish first.
    pub after: &'a Prerequisites,
    /// Earlier submissions of the same call that have to end first, in any way. Slurm limits
    /// parallel jobs only within one array, so with `--max-parallel` submissions take turns.
    pub takes_turn_after: &'a [JobId],
}

/// The jobs that `--after` names and that have not finished yet.
#[derive(Clone, Debug, Default)]
pub struct Prerequisites {
    /// The jobs. Slurm forgets jobs that have ended, and refuses a dependency on one.
    pub live: Vec<JobRef>,
    /// The submissions that are arrays of which every element was named.
    pub complete_arrays: HashSet<Uuid>,
}

/// Why a submission got no id.
#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// The array has more elements than the site allows. No job was queued.
    #[error("sbatch refuses the array")]
    ArrayTooLarge,
    /// The queue has no room for this many more jobs of the user's. No job was queued.
    #[error("{0}")]
    QueueFull(String),
    /// The scheduler refused, in these words. No job was queued.
    #[error("{0}")]
    Rejected(String),
    /// A job may have been queued, and the scheduler would not say. Keep the submission's files.
    #[error("{0}")]
    Uncertain(String),
    /// One of our files could not be written. No job was queued.
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

/// A job whose own files do not say that it has ended.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// The job.
    pub job: &'a JobRef,
    /// The last attempt in its history.
    pub last_attempt: Option<&'a Attempt>,
    /// False if its history cannot be read now, so that it may have attempts all the same.
    pub history_is_readable: bool,
}

/// What a scheduler says about a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It has not ended.
    Live {
        /// Pending or running.
        state: State,
        /// Why it waits, or what is unusual about it.
        reason: Option<String>,
        /// Whether it will not start until someone releases it.
        held: bool,
    },
    /// It ended in this way.
    Ended(Outcome),
    /// It is gone, and the scheduler does not know how it ended. The text says what is missing.
    Gone(&'static str),
    /// The scheduler shows no such job, and could not be asked how it ended, or whether it ever
    /// existed. The text says why.
    Unexplained(String),
    /// The scheduler shows it only to its owner, who is another user. It may well be live.
    Hidden,
}

/// What is known of a job that is to be resumed.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// Its name now, which the user may have changed since it was submitted.
    pub name: Option<String>,
    /// Set if the name should have come from Slurm's accounting, and did not.
    pub name_fallback: Option<NameFallback>,
    /// For a job that we did not submit: its state, if the scheduler knows the job.
    pub state: Option<State>,
    /// For a job that we did not submit: the resources that it asked for, if accounting has them.
    pub options: Option<Layer>,
}

/// Where a job's name came from, when accounting has no current record of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameFallback {
    /// Slurm's controller.
    Controller,
    /// The run's own record.
    OwnRecord,
}

impl Description {
    /// The description that a job's own record gives.
    pub(super) fn recorded(job: &JobRef) -> Self {
        Self {
            name: job.run().map(|run| run.name().to_owned()),
            ..Self::default()
        }
    }
}
