//! Whatever a job id or a run directory can name.

use std::path::PathBuf;

use slurmline_core::id::JobId;
use slurmline_core::input::size;
use slurmline_core::paths;
use slurmline_core::record::Record;
use slurmline_core::run::Run;

use crate::label::Label;
use crate::shell;

/// A job that the user has named.
#[derive(Clone, Debug)]
pub enum JobRef {
    /// A job that we submitted.
    Run(Box<Run>),
    /// A Slurm job that we did not submit, and the name of its cluster. An empty name means this
    /// machine's cluster.
    Foreign(JobId, String),
    /// A directory whose training was finished already, so that no job was queued.
    Done(PathBuf),
}

impl JobRef {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.run().map_or(size::JOB, |run| run.job.size())
    }

    /// The job of a record. `None` if the record has not been submitted.
    pub fn from_record(record: Record) -> Option<Self> {
        if record.submission.is_some() {
            return Some(Run::from_record(record)?.into());
        }
        let (id, cluster) = JobId::parse_printed(&record.id?)?;
        Some(Self::Foreign(id, cluster.unwrap_or_default()))
    }

    /// What `slurm-submit` printed for it: its id, or its directory if it has none.
    pub fn label(&self) -> String {
        match self {
            Self::Run(run) => Label::of(run).to_string(),
            Self::Foreign(id, cluster) => Label::new(*id, cluster).to_string(),
            Self::Done(dir) => paths::text(dir),
        }
    }

    /// Its [`label`](Self::label) as it has to be typed in a shell.
    pub fn quoted_label(&self) -> String {
        shell::quoted_text(&self.label())
    }

    /// The label of its array, or else its own. `None` if no job was queued for it.
    pub fn whole_label(&self) -> Option<Label> {
        match self {
            Self::Run(run) => Some(Label::of(run).whole()),
            Self::Foreign(id, cluster) => Some(Label::new(id.whole(), cluster)),
            Self::Done(_) => None,
        }
    }

    /// Tells it from every other job, which its label does not once ids repeat.
    pub fn unique_name(&self) -> String {
        self.run().map_or_else(|| self.label(), Run::key)
    }

    /// Its id, if a job was queued for it.
    pub fn id(&self) -> Option<JobId> {
        match self {
            Self::Run(run) => Some(run.id),
            Self::Foreign(id, _) => Some(*id),
            Self::Done(_) => None,
        }
    }

    /// Its run, if we submitted it.
    pub fn run(&self) -> Option<&Run> {
        match self {
            Self::Run(run) => Some(run),
            Self::Foreign(..) | Self::Done(_) => None,
        }
    }
}

impl From<Run> for JobRef {
    fn from(run: Run) -> Self {
        Self::Run(Box::new(run))
    }
}
