//! Run directories with no job id in their names. Each may have only one live job.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::index::Index;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::store::RunDir;
use slurmline_core::{fail, paths, usage_error};

use super::claim::{Claim, wait_for_first_release};
use super::marked::{self, Marked};
use super::resumes;
use crate::job_ref::JobRef;
use crate::planned::PlannedJob;
use crate::status;

/// The fixed run directories of a call's jobs, each by its [`paths::real`].
pub struct FixedDirs(HashSet<PathBuf>);

impl FixedDirs {
    /// Fails if two of the jobs have the same directory.
    pub fn of(jobs: &[&PlannedJob]) -> Result<Self> {
        let mut dirs = HashSet::new();
        for dir in jobs.iter().filter_map(|planned| planned.job.fixed_dir()) {
            if dir.exists() && !dir.is_dir() {
                fail!(
                    "the run directory {} is a file",
                    dir.display(),
                    hint = "choose another --run-dir"
                );
            }
            if !dirs.insert(paths::real(&dir)) {
                usage_error!(
                    "two jobs have the run directory {}",
                    dir.display(),
                    hint = "put %j or every sweep parameter in --run-dir"
                );
            }
        }
        Ok(Self(dirs))
    }

    /// Keeps other submits from the directories and from `resume_marks`, and fails if a live job has
    /// one of the directories.
    ///
    /// There is no claim if there is nothing to claim.
    pub fn claim(
        &self,
        resume_marks: HashSet<PathBuf>,
        reporter: &dyn Reporter,
    ) -> Result<Option<Claim>> {
        let paths = &self.0 | &resume_marks;
        if paths.is_empty() {
            return Ok(None);
        }
        let index = Index::open()?;
        index.create()?;
        let claim = Claim::take(index.files(), &paths, reporter)?;
        let marked = marked::all(&index)?;
        // A submit that was killed around its call of sbatch has not noted what it resumed.
        for run in marked.iter().flat_map(|marked| &marked.runs) {
            resumes::mark(&index, &run.submission, run.id, &run.job.spec)?;
        }
        marked::unmark_ended(&marked, &claim, &index)?;
        self.refuse_live_owner(&marked, reporter)?;
        Ok(Some(claim))
    }

    /// Fails if a live job has one of the directories. It claims nothing.
    pub fn check_free(&self, reporter: &dyn Reporter) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.refuse_live_owner(&marked::all(&Index::open()?)?, reporter)
    }

    /// Like [`check_free`](Self::check_free), for a submit that has held its claim for long.
    ///
    /// The first release does not see claims, so it may have taken a directory meanwhile.
    pub fn check_still_free(&self, reporter: &dyn Reporter) -> Result<()> {
        if !self.0.is_empty() {
            wait_for_first_release(Index::open()?.files(), reporter);
        }
        self.check_free(reporter)
    }

    fn refuse_live_owner(&self, marked: &[Marked], reporter: &dyn Reporter) -> Result<()> {
        let mut owners = Vec::new();
        for dir in &self.0 {
            owners.extend(Run::open(dir)?.map(JobRef::from));
        }
        // The elements of an array write nothing in their directories until they start.
        for run in marked.iter().flat_map(|marked| &marked.runs) {
            if self.0.contains(&paths::real(&run.dir)) {
                owners.push(run.clone().into());
            }
        }
        for (owner, status) in owners.iter().zip(status::of(&owners, reporter)) {
            if let Some(Run { dir, .. }) = owner.run()
                && status.state.is_live()
            {
                fail!(
                    "{} belongs to job {}, which is {}",
                    dir.display(),
                    owner.label(),
                    status.state,
                    hint = "wait for it, end it with `slurm-cancel {}`, or put %j in --run-dir",
                    owner.quoted_label()
                );
            }
        }
        self.0.iter().try_for_each(|dir| check_writable(dir))
    }
}

/// Fails for a directory in which the job could not record itself, such as a teammate's.
fn check_writable(dir: &Path) -> Result<()> {
    if !paths::writable(&RunDir::new(dir).meta()) {
        fail!(
            "you cannot write in the run directory {}",
            dir.display(),
            hint = "choose a --run-dir of your own"
        );
    }
    Ok(())
}
