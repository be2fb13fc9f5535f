//! A submitted job and its run directory.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;

use crate::history::History;
use crate::id::JobId;
use crate::job::{Settings, StoredJob};
use crate::options::Options;
use crate::record::Record;
use crate::store::RunDir;
use crate::submission::Submission;
use crate::{files, fresh};
use crate::{private, sharing};

/// How the line starts that opens an attempt in each rank's log. The attempt's number follows.
pub const ATTEMPT_HEADER: &str = "[slurmline] attempt ";

/// A job that has been submitted.
#[derive(Clone, Debug)]
pub struct Run {
    /// What it runs.
    pub job: StoredJob,
    /// Where and when it was submitted.
    pub submission: Submission,
    /// The id that it got.
    pub id: JobId,
    /// Its run directory. An element of an array has none until it starts.
    pub dir: PathBuf,
}

/// Whose the run directory is after [`Run::create`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirOwner {
    /// The run's own.
    ThisRun,
    /// The directory has a fixed name, and a job that was submitted later has taken it.
    LaterRun,
}

/// How `slurm-cancel` wants a job to stop. The more urgent request is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cancel {
    /// Warn the trainer, and give it time to save.
    AfterSave,
    /// Stop at once.
    Now,
}

impl Run {
    /// The run with the directory that its pattern gives. Touches no file.
    ///
    /// Another run may have that directory; [`locate`](Self::locate) checks.
    pub fn expected(submission: Submission, id: JobId, job: StoredJob) -> Self {
        Self {
            dir: job.run_dir(&id.to_string()),
            job,
            submission,
            id,
        }
    }

    /// The run with the directory that it has, or will have.
    pub fn locate(submission: Submission, id: JobId, job: StoredJob) -> Self {
        let mut run = Self::expected(submission, id, job);
        if run.job.has_fixed_dir() || run.owns_dir() {
            return run;
        }
        // Ids repeat, on other clusters and after Slurm's counter wraps, so the directory may be
        // another run's. The owner is read again because this run may have just made it.
        let is_taken = fresh::symlink_metadata(&run.dir).is_ok() && !run.owns_dir();
        let alternative = RunDir::new(&run.dir).alternative(run.submission.uuid);
        // With `slurm-resume --in-place`, a later run has taken over this one's own directory.
        let has_run_there = || run.history().is_ok_and(|it| !it.attempts.is_empty());
        if (is_taken && !has_run_there()) || fresh::exists(&alternative) {
            run.dir = alternative;
        }
        run
    }

    /// The run whose directory `dir` is, wherever it has been moved. `None` if it is no run's.
    pub fn open(dir: &Path) -> Result<Option<Self>> {
        let path = RunDir::new(dir).record();
        let Some(mut record) = files::read_json::<Record>(&path)? else {
            return Ok(None);
        };
        private::restore(&mut record, dir)?;
        let id = record.id.as_deref().and_then(JobId::parse_printed);
        let (Some((id, _cluster)), Some(submission)) = (id, record.submission.take()) else {
            anyhow::bail!("{} is damaged", path.display());
        };
        Ok(Some(Self {
            job: record.into(),
            submission,
            id,
            dir: dir.to_owned(),
        }))
    }

    /// The run that a record describes. `None` if the record is not of a submitted job of ours.
    pub fn from_record(mut record: Record) -> Option<Self> {
        let (id, _cluster) = JobId::parse_printed(record.id.as_deref()?)?;
        let dir = record.run_dir.take();
        if let Some(dir) = &dir {
            // The record still says what it lacks if this fails.
            let _ = private::restore(&mut record, dir);
        }
        let submission = record.submission.take()?;
        let job = StoredJob::from(record);
        match dir {
            Some(dir) if fresh::exists(&dir) => Some(Self {
                job,
                submission,
                id,
                dir,
            }),
            _ => Some(Self::locate(submission, id, job)),
        }
    }

    /// The job's record, with all that submitting added.
    pub fn to_record(&self) -> Record {
        Record {
            id: Some(self.id.to_string()),
            run_dir: Some(self.dir.clone()),
            submission: Some(self.submission.clone()),
            ..self.job.to_record()
        }
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        self.job.name()
    }

    /// Names this run among all of the user's.
    pub fn key(&self) -> String {
        format!("{}.{}", self.submission.uuid, self.id)
    }

    /// The settings in force. Fails if this release would refuse them.
    pub fn settings(&self) -> Result<&Settings> {
        let settings = self.job.settings();
        settings.with_context(|| format!("the record of job {} is damaged", self.id))
    }

    /// The options of its [`settings`](Self::settings).
    pub fn options(&self) -> Result<&Options> {
        Ok(&self.settings()?.options)
    }

    /// The paths in its run directory.
    pub fn files(&self) -> RunDir<'_> {
        RunDir::new(&self.dir)
    }

    /// The output of its batch script. It is there even if the run directory is not.
    pub fn batch_log(&self) -> PathBuf {
        self.submission.files().batch_log(self.id.index)
    }

    /// Reads what has happened to it.
    pub fn history(&self) -> Result<History> {
        History::read(&self.files().history(), self.submission.uuid, self.id)
    }

    /// Makes the run directory, or takes over one with a fixed name.
    ///
    /// The submitter and the job both do this, and the slower one finds it done.
    pub fn create(&mut self) -> Result<DirOwner> {
        let parent = self.dir.parent().unwrap_or(&self.dir);
        sharing::create_dirs_below(&self.submission.root, parent)?;
        if self.job.has_fixed_dir() {
            return self.take_over_fixed_dir();
        }
        if !self.owns_dir() {
            self.create_new_dir()?;
        }
        Ok(DirOwner::ThisRun)
    }

    /// Whether `slurm-cancel` has marked this job or its array, and how it wants the job to stop.
    pub fn cancellation(&self) -> Option<Cancel> {
        let dir = self.submission.files();
        let own = Cancel::read(&dir.cancel(self.id.index));
        if self.id.index.is_none() {
            return own;
        }
        let of_array = Cancel::read(&dir.cancel(None));
        own.max(of_array)
    }

    /// Leaves the mark that keeps this job from ever starting again.
    pub fn mark_cancelled(&self, how: Cancel) -> Result<()> {
        how.write(&self.submission.files().cancel(self.id.index))
    }

    /// Like [`mark_cancelled`](Self::mark_cancelled), for every job of this run's submission.
    pub fn mark_array_cancelled(&self, how: Cancel) -> Result<()> {
        how.write(&self.submission.files().cancel(None))
    }

    /// Whether the record in its directory is its own.
    pub fn owns_dir(&self) -> bool {
        match Self::open(&self.dir) {
            Ok(Some(owner)) => owner.submission.uuid == self.submission.uuid,
            Ok(None) | Err(_) => false,
        }
    }

    /// The directory appears in one step, with the record that says whose it is.
    fn create_new_dir(&self) -> Result<()> {
        let result = files::replace_with(&self.dir, |dir| self.write_files(RunDir::new(dir)));
        if result.is_err() && self.owns_dir() {
            // The other process that creates this run was faster.
            return Ok(());
        }
        result
    }

    fn take_over_fixed_dir(&mut self) -> Result<DirOwner> {
        if let Some(owner) = Self::open(&self.dir)? {
            // The training in the directory goes on, so it keeps its id.
            self.job.run_id = owner.job.run_id;
            if owner.submission.uuid == self.submission.uuid {
                return Ok(DirOwner::ThisRun);
            }
            if owner.submission.uuid > self.submission.uuid {
                return Ok(DirOwner::LaterRun);
            }
        }
        self.write_files(self.files())?;
        Ok(DirOwner::ThisRun)
    }

    fn write_files(&self, dir: RunDir) -> Result<()> {
        fs::create_dir_all(dir.logs())?;
        files::replace_private(&dir.script(), fs::read(self.submission.script())?)?;
        private::write_record(self.to_record(), dir)
    }
}

impl Cancel {
    const AFTER_SAVE_MARK: &str = "save";
    const NOW_MARK: &str = "now";

    fn read(path: &Path) -> Option<Self> {
        if files::claimed(path)? == Self::AFTER_SAVE_MARK {
            Some(Self::AfterSave)
        } else {
            Some(Self::Now)
        }
    }

    /// The mark is a link, like a claim, but it replaces an earlier one.
    fn write(self, path: &Path) -> Result<()> {
        let mark = match self {
            Self::AfterSave => Self::AFTER_SAVE_MARK,
            Self::Now => Self::NOW_MARK,
        };
        files::replace_with(path, |temporary| {
            Ok(fs::os::unix::fs::symlink(mark, temporary)?)
        })
    }
}
