//! Which scheduler a back end, a submission or a job has.

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::options::{Backend, Options};
use slurmline_core::report::Reporter;
use slurmline_core::submission::Submission;
use slurmline_core::{fail, paths};
use slurmline_slurm::client::{self, Client};
use slurmline_slurm::conf;
use slurmline_slurm::destination;
use slurmline_slurm::error::SlurmError;

use super::interface::{Description, Scheduler};
use super::local::{Local, Mode};
use super::slurm::Slurm;
use crate::job_ref::JobRef;

/// The scheduler of `backend` on the cluster or host called `cluster`. An empty name means this
/// machine's.
pub fn of(backend: Backend, cluster: &str) -> Box<dyn Scheduler> {
    match backend {
        Backend::Slurm => Box::new(Slurm::new(cluster)),
        // `choose_backend` replaces `Auto` before a job is submitted.
        Backend::Local | Backend::Auto => Box::new(Local::new(host(cluster), Mode::Queue)),
        Backend::Debug => Box::new(Local::new(host(cluster), Mode::Foreground)),
    }
}

fn host(name: &str) -> String {
    if name.is_empty() {
        paths::hostname()
    } else {
        name.to_owned()
    }
}

/// The scheduler that takes this machine's new jobs for `backend`.
pub fn here(backend: Backend) -> Box<dyn Scheduler> {
    of(backend, "")
}

/// The scheduler that takes a new job with these options, which may name another cluster.
pub fn for_new_job(backend: Backend, options: &Options) -> Box<dyn Scheduler> {
    match backend {
        Backend::Slurm => of(backend, &destination::clusters(options)),
        _ => here(backend),
    }
}

/// The scheduler that has the jobs of `submission`.
pub fn of_submission(submission: &Submission) -> Box<dyn Scheduler> {
    of(submission.backend, &submission.cluster)
}

/// The scheduler that has `job`. `None` if no job was queued for it.
pub fn of_job(job: &JobRef) -> Option<Box<dyn Scheduler>> {
    let address = Address::of(job)?;
    Some(of(address.backend, address.cluster))
}

/// Whether `id` can be that of a job which we did not submit. Only Slurm has such jobs.
pub fn may_be_foreign(id: JobId) -> bool {
    !id.local && which::which("squeue").is_ok()
}

/// Whether the controller of this machine's cluster may have a job with this id, be it live or just
/// ended. It costs one call.
pub fn is_taken_here(id: JobId) -> bool {
    match Client::default().queue(&[id]) {
        Ok(jobs) => !jobs.is_empty(),
        Err(SlurmError::ProgramMissing { .. }) => false,
        Err(_) => true,
    }
}

/// What tells one scheduler from another.
#[derive(PartialEq)]
struct Address<'a> {
    backend: Backend,
    cluster: &'a str,
}

impl<'a> Address<'a> {
    fn of(job: &'a JobRef) -> Option<Self> {
        let (backend, mut cluster) = match job {
            JobRef::Run(run) => (run.submission.backend, run.submission.cluster.as_str()),
            JobRef::Foreign(_, cluster) => (Backend::Slurm, cluster.as_str()),
            JobRef::Done(_) => return None,
        };
        if backend == Backend::Slurm && cluster.is_empty() {
            cluster = client::cluster_name();
        }
        Some(Self { backend, cluster })
    }
}

/// Items whose jobs have the same scheduler.
pub struct Group<T> {
    /// The scheduler.
    pub scheduler: Box<dyn Scheduler>,
    /// The items, in the order in which they were given.
    pub items: Vec<T>,
}

/// Sorts items by the scheduler of the job that comes with each, so that one call can cover them
/// all. An item is left out if no job was queued for it.
pub fn group<'a, T>(items: impl IntoIterator<Item = (&'a JobRef, T)>) -> Vec<Group<T>> {
    let mut addresses = Vec::new();
    let mut groups: Vec<Group<T>> = Vec::new();
    for (job, item) in items {
        let Some(address) = Address::of(job) else {
            continue;
        };
        if let Some(position) = addresses.iter().position(|known| *known == address) {
            groups[position].items.push(item);
        } else {
            groups.push(Group {
                scheduler: of(address.backend, address.cluster),
                items: vec![item],
            });
            addresses.push(address);
        }
    }
    groups
}

/// Asks each job's scheduler to [describe](Scheduler::describe) it, with one call for each
/// scheduler. The descriptions are in the order of `jobs`.
pub fn describe(jobs: &[&JobRef], reporter: &dyn Reporter) -> Vec<Description> {
    let mut descriptions = vec![Description::default(); jobs.len()];
    for Group {
        scheduler,
        items: positions,
    } in group(jobs.iter().copied().zip(0..))
    {
        let own_jobs: Vec<&JobRef> = positions.iter().map(|position| jobs[*position]).collect();
        let answers = scheduler.describe(&own_jobs, reporter);
        for (position, description) in positions.into_iter().zip(answers) {
            descriptions[position] = description;
        }
    }
    descriptions
}

/// The back end for a job with these options, which is never [`Backend::Auto`].
///
/// Where Slurm seems to be meant and sbatch is missing, it fails, so that nobody trains on a login
/// node by accident.
pub fn choose_backend(options: &Options) -> Result<Backend> {
    if options.here {
        // As there, the caller supervises the job, and the job has an id of this machine's.
        return Ok(Backend::Debug);
    }
    if matches!(options.backend, Backend::Local | Backend::Debug) {
        return Ok(options.backend);
    }
    if which::which("sbatch").is_ok() {
        return Ok(Backend::Slurm);
    }
    if let Some(sign) = sign_of_slurm(options) {
        fail!(
            "sbatch is not on PATH, but {sign}",
            hint = "load Slurm's module, or run on this machine with --backend local"
        );
    }
    Ok(Backend::Local)
}

/// Whether [`choose_backend`] gave `chosen` for these options only because sbatch was not found.
pub fn is_fallback(options: &Options, chosen: Backend) -> bool {
    options.backend == Backend::Auto && chosen != Backend::Slurm
}

fn sign_of_slurm(options: &Options) -> Option<String> {
    if options.partition.is_some() {
        Some("the job names its partition".to_owned())
    } else if options.account.is_some() {
        Some("the job names its account".to_owned())
    } else if options.qos.is_some() {
        Some("the job names its QOS".to_owned())
    } else if let Some(path) = conf::file() {
        Some(format!("this machine has {path}"))
    } else if options.backend == Backend::Slurm {
        Some("--backend is slurm".to_owned())
    } else {
        None
    }
}

/// The id that `submission` got. Its submitter may have been killed before it recorded that.
pub fn job_id_of(submission: &Submission) -> Result<Option<JobId>> {
    match submission.job_id() {
        Some(id) => Ok(Some(id)),
        None => of_submission(submission).find(submission),
    }
}
