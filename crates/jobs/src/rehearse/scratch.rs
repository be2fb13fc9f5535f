//! The one directory that holds all of a rehearsal, and removing it afterwards.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slurmline_core::audience::Audience;
use slurmline_core::index::Index;
use slurmline_core::report::{Reporter, Silent};
use slurmline_core::run::{Cancel, Run};
use slurmline_core::{error, fail, files, paths, store};

use crate::job_ref::JobRef;
use crate::planned::PlannedJob;
use crate::scheduler::{self, Answer, Question};
use crate::{shell, status};

/// How long a job gets to leave its nodes. Slurm kills what is left after 30 seconds by default.
const MAX_END_WAIT: Duration = Duration::from_secs(120);

/// The pause between two questions to the scheduler doubles, from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// A run root of a rehearsal's own. Dropping it ends the rehearsal's job, and removes it.
pub struct Scratch<'a> {
    dir: PathBuf,
    run: Option<Run>,
    reporter: &'a dyn Reporter,
}

impl<'a> Scratch<'a> {
    /// Makes a new directory on the file system of `real`'s run directory. `reporter` is warned if
    /// it cannot be removed.
    pub fn create(real: &PlannedJob, reporter: &'a dyn Reporter) -> Result<Self> {
        let dir = store::new_rehearsal_root(&place_for(real));
        fs_err::create_dir(&dir).context("cannot make the rehearsal's directory")?;
        let scratch = Self {
            dir,
            run: None,
            reporter,
        };
        Audience::Owner.restrict(&scratch.dir)?;
        files::hide_from_git(&scratch.dir)?;
        Ok(scratch)
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// The job that uses it, once that is queued.
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref()
    }

    /// Notes that `run` is queued.
    pub fn set_run(&mut self, run: Run) {
        self.run = Some(run);
    }

    fn remove(&self) -> Result<()> {
        if let Some(run) = &self.run {
            end(run)?;
            Index::open()?.remove(&run.submission, run.id)?;
        }
        Ok(files::remove(&self.dir)?)
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if let Err(failure) = self.remove() {
            self.reporter.warn(&format!(
                "the rehearsal's files are left: {}; later, run: rm -r {}",
                error::one_line(&failure),
                shell::quoted(&self.dir)
            ));
        }
    }
}

/// A directory that exists, so that the scratch directory is all that has to be made and removed.
fn place_for(real: &PlannedJob) -> PathBuf {
    let Some(dir) = real.job.fixed_dir() else {
        return paths::existing(&real.location.run_root).to_owned();
    };
    let dir = paths::real(&dir);
    let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
    match dir.parent() {
        Some(parent) if device(parent) == device(&dir) && paths::writable(parent) => {
            paths::existing(parent).to_owned()
        }
        _ => paths::existing(&dir).to_owned(),
    }
}

/// Cancels the job if it is live, and waits until none of its processes can write any more.
fn end(run: &Run) -> Result<()> {
    let scheduler = scheduler::of_submission(&run.submission);
    let jobs = [JobRef::from(run.clone())];
    let status = status::of(&jobs, &Silent).remove(0);
    if status.state.is_live() {
        let marked = run.mark_cancelled(Cancel::Now);
        scheduler.cancel(&[run.id])?;
        if !scheduler.properties().cancels_without_mark {
            marked?;
        }
    }
    // A job has ended by its history a moment before its supervisor exits.
    let questions = [Question {
        job: &jobs[0],
        last_attempt: status.attempts.last(),
        history_is_readable: true,
    }];
    let deadline = Instant::now() + MAX_END_WAIT;
    let mut pause = FIRST_PAUSE;
    while Instant::now() < deadline {
        if let Ok([Answer::Ended(_) | Answer::Gone(_) | Answer::Unexplained(_)]) =
            scheduler.query(&questions).as_deref()
        {
            return Ok(());
        }
        std::thread::sleep(pause);
        pause = MAX_PAUSE.min(pause * 2);
    }
    fail!(
        "job {} has not ended",
        jobs[0].label(),
        hint = "end it with `slurm-cancel {}`",
        jobs[0].quoted_label()
    )
}
