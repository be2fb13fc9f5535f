//! Every job that can be found in some run roots, whoever submitted it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use slurmline_core::clock::{self, DAY};
use slurmline_core::id::JobId;
use slurmline_core::record::Record;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::store::RunRoot;
use slurmline_core::submission::Submission;
use slurmline_core::{error, files, fresh, manifest};
use uuid::Uuid;

use crate::job_ref::JobRef;
use crate::status::{self, Status};
use crate::{continuation, scheduler};

/// A submit may take this long from using something to recording its job, as in a pipe with a
/// rehearsal.
pub const SUBMIT_SECONDS: f64 = DAY as f64;

/// Stands for the id of jobs that have none yet. No scheduler gives it out.
const NO_ID: JobId = JobId {
    local: false,
    number: 0,
    index: None,
};

/// The jobs of some run roots.
#[derive(Default)]
pub struct Census {
    pub submissions: Vec<Known>,
    /// The records that a submit has saved for later.
    pub unsubmitted: Vec<Record>,
    /// The roots that hold something which cannot be read, and so may need anything.
    pub unclear_roots: BTreeSet<PathBuf>,
}

/// A submission with its runs.
pub struct Known {
    pub submission: Submission,
    pub runs: Vec<Run>,
    /// One for each run. Empty if the jobs have no id.
    pub statuses: Vec<Status>,
}

impl Census {
    /// `roots` are real paths.
    pub fn take(roots: &BTreeSet<PathBuf>, reporter: &dyn Reporter) -> Self {
        let mut census = Self::default();
        for root in roots {
            if let Err(failure) = census.add_root(root) {
                reporter.warn(&format!(
                    "{}; so all in {} stays",
                    error::one_line(&failure),
                    root.display()
                ));
                census.unclear_roots.insert(root.clone());
            }
        }
        let queued = || census.submissions.iter().filter(|it| it.has_id());
        let jobs: Vec<_> = queued()
            .flat_map(|it| &it.runs)
            .cloned()
            .map(JobRef::from)
            .collect();
        let mut statuses = status::of(&jobs, reporter).into_iter();
        for known in census.submissions.iter_mut().filter(|it| it.has_id()) {
            known.statuses = statuses.by_ref().take(known.runs.len()).collect();
        }
        census
    }

    /// Each run that has an id, with its status.
    pub fn runs(&self) -> impl Iterator<Item = (&Run, &Status)> {
        self.submissions
            .iter()
            .flat_map(|it| it.runs.iter().zip(&it.statuses))
    }

    /// Adds all that can be read, and fails if that is not all.
    fn add_root(&mut self, root: &Path) -> Result<()> {
        let paths = files::list(&RunRoot::new(root).store())?;
        let is_submission = |path: &&PathBuf| {
            path.file_name()
                .and_then(|it| it.to_str())
                .is_some_and(|it| Uuid::try_parse(it).is_ok())
        };
        let read: Vec<_> = paths
            .par_iter()
            .filter(is_submission)
            .map(|dir| Known::read(dir))
            .collect();
        let mut result = Ok(());
        for known in read {
            match known {
                Ok(known) => self.submissions.extend(known),
                Err(failure) => result = Err(failure),
            }
        }
        for path in paths.iter().filter(|path| RunRoot::is_unsubmitted(path)) {
            // A teammate's is closed, and names the teammate's own copies.
            for line in fresh::read(path)
                .unwrap_or_default()
                .split(|byte| *byte == b'\n')
            {
                self.unsubmitted.extend(serde_json::from_slice(line).ok());
            }
        }
        result
    }
}

impl Known {
    /// Whether one of its jobs may run now or later.
    pub fn may_be_live(&self) -> bool {
        let is_young = clock::now() - self.submission.time < SUBMIT_SECONDS;
        self.statuses.iter().any(may_be_live) || (!self.has_id() && is_young)
    }

    /// Whether one of its jobs is live or can be resumed, as far as their usual places tell.
    pub fn is_needed(&self) -> bool {
        self.may_be_live() || (self.has_id() && self.runs.iter().any(has_future))
    }

    fn has_id(&self) -> bool {
        self.runs
            .first()
            .is_some_and(|run| run.id.number != NO_ID.number)
    }

    /// `None` if a submit has withdrawn it, or has not written it yet.
    fn read(dir: &Path) -> Result<Option<Self>> {
        let submission = match Submission::read(dir) {
            Err(failure) if error::is_not_found(&failure) => return Ok(None),
            submission => submission?,
        };
        let id = scheduler::job_id_of(&submission)?;
        let runs = manifest::runs(&submission, id.unwrap_or(NO_ID))?;
        Ok(Some(Self {
            submission,
            runs,
            statuses: Vec::new(),
        }))
    }
}

/// Whether nothing shows that the job is over.
pub fn may_be_live(status: &Status) -> bool {
    status.state.is_live() || status.is_unexplained
}

/// Whether the run is still there to be resumed.
pub fn has_future(run: &Run) -> bool {
    // An element that has never started has no directory, and can be started all the same.
    let awaits_start = || {
        run.submission.array
            && !fresh::exists(&run.batch_log())
            && run.cancellation().is_none()
            && continuation::id_of(run).is_none()
    };
    !matches!(files::optional(fresh::symlink_metadata(&run.dir)), Ok(None)) || awaits_start()
}
