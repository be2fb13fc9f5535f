//! One writer: how an attempt finds out that the job has moved on without it.
//!
//! Slurm cannot end the processes of a node that it cannot reach, and they may still reach the run
//! directory. So the news goes through that directory, as a [`WriterMark`]. Marks are read by
//! listing it, which makes a network file system ask its server; a look-up by name would not.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use fs_err as fs;
use slurmline_core::files;
use slurmline_core::run::Run;
use slurmline_core::store::{RunDir, WriterMark};
use uuid::Uuid;

use crate::protocol::SUPERSEDED_KILL_TIME;

/// A supervisor's side: it sets the marks.
pub struct Writer {
    run_dir: PathBuf,
    submission: Uuid,
    own: Mutex<Own>,
}

#[derive(Default)]
struct Own {
    /// The latest mark that this process has set.
    mark: Option<WriterMark>,
    /// When it last replaced the mark of an attempt that another supervisor left running.
    took_over_at: Option<Instant>,
}

/// The mark that counts in `run_dir`. `None` if there is none.
pub fn latest_mark(run_dir: &Path) -> io::Result<Option<WriterMark>> {
    Ok(marks(run_dir)?.into_iter().max())
}

fn marks(run_dir: &Path) -> io::Result<Vec<WriterMark>> {
    let mut marks = Vec::new();
    let entries = files::optional(fs::read_dir(RunDir::new(run_dir).meta()))?;
    for entry in entries.into_iter().flatten() {
        marks.extend(entry?.file_name().to_str().and_then(WriterMark::parse));
    }
    Ok(marks)
}

impl Writer {
    pub fn new(run: &Run) -> Self {
        Self {
            run_dir: run.dir.clone(),
            submission: run.submission.uuid,
            own: Mutex::default(),
        }
    }

    /// The mark of an attempt that is running.
    pub fn mark(&self, restart: u32, attempt: u32) -> WriterMark {
        WriterMark {
            submission: self.submission,
            restart,
            attempt,
            has_ended: false,
        }
    }

    /// Whether a later allocation, or a later job, has taken the directory.
    pub fn is_superseded(&self, restart: u32) -> io::Result<bool> {
        let latest = latest_mark(&self.run_dir)?;
        // A restart in place may have raised our own mark since `restart` was read.
        let own = self.own().mark.max(Some(self.mark(restart, 0)));
        let allocation = |mark: WriterMark| (mark.submission, mark.restart);
        Ok(latest.map(allocation) > own.map(allocation))
    }

    /// Supersedes every attempt before `mark`. It does nothing if that is done already.
    pub fn raise_to(&self, mark: WriterMark) -> io::Result<()> {
        let mut own = self.own();
        let older = marks(&self.run_dir)?;
        let latest = older.iter().max().copied();
        if latest >= Some(mark) {
            return Ok(());
        }
        let dir = RunDir::new(&self.run_dir);
        fs::File::create(dir.writer_mark(mark))?;
        if latest.is_some_and(|it| !it.has_ended) && latest != own.mark {
            own.took_over_at = Some(Instant::now());
        }
        own.mark = Some(mark);
        for mark in older {
            // One that stays counts for nothing.
            let _ = fs::remove_file(dir.writer_mark(mark));
        }
        Ok(())
    }

    /// Waits until the trainers that another supervisor left running have had time to be killed.
    pub fn wait_for_superseded_trainers(&self) {
        let took_over_at = self.own().took_over_at;
        if let Some(at) = took_over_at {
            std::thread::sleep(SUPERSEDED_KILL_TIME.saturating_sub(at.elapsed()));
        }
    }

    fn own(&self) -> MutexGuard<'_, Own> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writer(run_dir: &Path, submission: u128) -> Writer {
        fs::create_dir_all(RunDir::new(run_dir).meta()).unwrap();
        Writer {
            run_dir: run_dir.to_owned(),
            submission: Uuid::from_u128(submission),
            own: Mutex::default(),
        }
    }

    #[test]
    fn a_late_mark_of_an_older_allocation_or_job_changes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let (old, new) = (writer(dir.path(), 1), writer(dir.path(), 2));
        old.raise_to(old.mark(9, 9)).unwrap();
        old.raise_to(old.mark(10, 10)).unwrap();
        assert!(writer(dir.path(), 1).is_superseded(9).unwrap());
        assert!(!old.is_superseded(9).unwrap());
        new.raise_to(new.mark(0, 0)).unwrap();
        old.raise_to(old.mark(11, 11)).unwrap();
        assert_eq!(marks(dir.path()).unwrap(), [new.mark(0, 0)]);
        assert!(old.is_superseded(11).unwrap() && !new.is_superseded(0).unwrap());
    }

    #[test]
    fn only_an_attempt_that_someone_else_left_running_is_waited_for() {
        let dir = tempfile::tempdir().unwrap();
        let takes_over = |restart, has_ended| {
            let writer = writer(dir.path(), 1);
            writer.raise_to(writer.mark(restart, 0)).unwrap();
            let last = WriterMark {
                has_ended,
                ..writer.mark(restart, 1)
            };
            writer.raise_to(last).unwrap();
            writer.own.into_inner().unwrap().took_over_at.is_some()
        };
        assert!(!takes_over(0, true));
        assert!(!takes_over(1, false));
        assert!(takes_over(2, true));
    }
}
