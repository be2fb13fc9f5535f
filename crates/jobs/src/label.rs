//! A job's id as users see it and type it.

use std::fmt;

use slurmline_core::id::JobId;
use slurmline_core::options::Backend;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_slurm::client;

use crate::shell;

/// An id that says which cluster has the job, unless that goes without saying: `42` or `42;other`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    id: JobId,
    cluster: Option<String>,
}

impl Label {
    /// The label of the job `id` of `cluster`. An empty name means this machine's cluster.
    pub fn new(id: JobId, cluster: &str) -> Self {
        let cluster = (!client::is_here(cluster)).then(|| cluster.to_owned());
        Self { id, cluster }
    }

    /// The label of a run.
    pub fn of(run: &Run) -> Self {
        Self::in_submission(&run.submission, run.id)
    }

    /// The label of the job `id` of `submission`.
    ///
    /// A job that was sent to another cluster names it everywhere, since what the job itself writes
    /// there is read here.
    pub fn in_submission(submission: &Submission, id: JobId) -> Self {
        let is_elsewhere = submission.backend == Backend::Slurm
            && (submission.sent_from.is_some() || !client::is_here(&submission.cluster));
        Self {
            id,
            cluster: is_elsewhere.then(|| submission.cluster.clone()),
        }
    }

    /// The label of the array that this is an element of, or else this label itself.
    pub fn whole(self) -> Self {
        Self {
            id: self.id.whole(),
            ..self
        }
    }

    /// The label as it has to be typed in a shell, where `;` ends a command.
    pub fn quoted(&self) -> String {
        shell::quoted_text(&self.to_string())
    }

    /// The command that lets the held job start.
    pub fn release_command(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("scontrol -M {cluster} release {}", self.id),
            None => format!("scontrol release {}", self.id),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cluster {
            Some(cluster) => write!(f, "{};{cluster}", self.id),
            None => write!(f, "{}", self.id),
        }
    }
}
