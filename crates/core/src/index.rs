//! The user's index of submissions, by which an id finds its run from any directory.
//!
//! Every entry is a link that appears in one step, so hosts that share a home need no lock.

use std::cmp::Reverse;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use uuid::Uuid;

use crate::audience::Audience;
use crate::id::JobId;
use crate::store::IndexDir;
use crate::submission::Submission;
use crate::{files, fresh, paths};

/// The index of the current user.
pub struct Index {
    dir: IndexDir,
}

/// A submission that got an id.
#[derive(Clone)]
pub struct Entry {
    /// The id of its job or array.
    pub id: JobId,
    /// Its [`Submission::uuid`].
    pub uuid: Uuid,
    link: PathBuf,
}

impl Index {
    /// Finds the index. Its directories are made when something is first added.
    pub fn open() -> Result<Self> {
        let state_home = paths::state_home().context("set HOME or XDG_STATE_HOME")?;
        Ok(Self {
            dir: IndexDir::in_state_home(&state_home),
        })
    }

    /// The paths in the index.
    pub fn files(&self) -> &IndexDir {
        &self.dir
    }

    /// Makes its directory unless that exists, and closes it to other users: the links in it show
    /// paths that may be private.
    pub fn create(&self) -> Result<()> {
        fs::create_dir_all(self.dir.path())?;
        // A home on a file system without permissions has to work too.
        let _ = Audience::Owner.restrict(self.dir.path());
        Ok(())
    }

    /// Notes that `submission` got the id `id`.
    pub fn add(&self, submission: &Submission, id: JobId) -> Result<()> {
        self.link_to(submission, &self.dir.job(id.whole(), submission.uuid))
    }

    /// Undoes [`add`](Self::add).
    pub fn remove(&self, submission: &Submission, id: JobId) -> Result<()> {
        Ok(files::remove(&self.dir.job(id.whole(), submission.uuid))?)
    }

    /// Every submission that got an id, newest first.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let links = files::list(&self.dir.jobs())?;
        let mut entries: Vec<_> = links.into_iter().filter_map(Entry::of_link).collect();
        entries.sort_unstable_by_key(|entry| Reverse(entry.uuid));
        Ok(entries)
    }

    /// Notes that a run of `submission` goes on as the job `id`.
    pub fn add_successor(&self, submission: &Submission, id: JobId) -> Result<()> {
        self.link_to(submission, &self.dir.successor(id, submission.uuid))
    }

    /// The submissions with a run that went on as the job `id`, newest first.
    pub fn continued_as(&self, id: JobId) -> Result<Vec<Submission>> {
        let mut submissions = Vec::new();
        for link in files::list(&self.dir.successors())? {
            if let Some(entry) = Entry::of_link(link)
                && entry.id == id
            {
                submissions.extend(entry.submission()?);
            }
        }
        submissions.sort_unstable_by_key(|submission| Reverse(submission.uuid));
        Ok(submissions)
    }

    /// Every entry that is about a submission, with that submission's id.
    pub fn all_links(&self) -> Result<Vec<(Uuid, PathBuf)>> {
        let mut links = Vec::new();
        let files = &self.dir;
        for dir in [
            files.jobs(),
            files.successors(),
            files.fixed_submissions(),
            files.resumed_marks(),
        ] {
            for link in files::list(&dir)? {
                let name = link.file_name().unwrap_or_default().to_string_lossy();
                let uuid = name.split('.').find_map(|part| Uuid::try_parse(part).ok());
                links.extend(uuid.map(|uuid| (uuid, link)));
            }
        }
        Ok(links)
    }

    /// Takes the next unused `local-N`.
    pub fn next_local_id(&self) -> Result<JobId> {
        let claims = files::list(&self.dir.local_ids())?;
        let numbers = claims.iter().filter_map(|claim| number_in_name(claim));
        let mut number = numbers.max().unwrap_or(0) + 1;
        let token = Uuid::new_v4().to_string();
        while self.claim(&self.dir.local_id(number), &token)? != token {
            number += 1;
        }
        Ok(JobId {
            local: true,
            number,
            index: None,
        })
    }

    /// Notes that job `id` continues the run with this key. The old run itself is not touched.
    pub fn mark_resumed(&self, run_key: &str, id: impl Display) -> Result<()> {
        self.claim(&self.dir.resumed(run_key), &id.to_string())?;
        Ok(())
    }

    /// The id of the job that continues the run with this key, if there is one.
    pub fn resumed_as(&self, run_key: &str) -> Option<String> {
        files::claimed(&self.dir.resumed(run_key))
    }

    /// Notes a submission whose jobs must not be queued twice, so that a later submit finds them:
    /// they have fixed run directories, resume a run, or are being submitted with `--once`.
    pub fn mark_unique(&self, submission: &Submission) -> Result<()> {
        self.link_to(submission, &self.dir.fixed_submission(submission.uuid))
    }

    /// Undoes [`mark_unique`](Self::mark_unique). A mark that stays only costs a later look.
    pub fn unmark_unique(&self, submission: &Submission) {
        let _ = fs::remove_file(self.dir.fixed_submission(submission.uuid));
    }

    /// The submissions marked with [`mark_unique`](Self::mark_unique) that can still be read.
    pub fn unique(&self) -> Result<Vec<Submission>> {
        let mut submissions = Vec::new();
        for link in files::list(&self.dir.fixed_submissions())? {
            if let Ok(Some(submission)) = follow(&link) {
                submissions.push(submission);
            }
        }
        Ok(submissions)
    }

    /// Takes the claim at `path` for `holder` unless it is held, and returns its holder either way.
    ///
    /// `path` is one of [`files`](Self::files).
    pub fn claim(&self, path: &Path, holder: &str) -> Result<String> {
        // The directory is nearly always there, so it is made only after a failure.
        if let Ok(holder) = files::claim(path, holder) {
            return Ok(holder);
        }
        self.create()?;
        fs::create_dir_all(path.parent().unwrap_or(self.dir.path()))?;
        files::claim(path, holder)
    }

    fn link_to(&self, submission: &Submission, link: &Path) -> Result<()> {
        self.claim(link, &paths::text(&submission.dir()))?;
        Ok(())
    }
}

impl Entry {
    /// Reads the submission. `None` once its run root has been deleted, or where it is not mounted.
    pub fn submission(&self) -> Result<Option<Submission>> {
        follow(&self.link)
    }

    /// The directory that its submission had. It may be gone.
    pub fn dir(&self) -> Option<PathBuf> {
        fresh::read_link(&self.link).ok()
    }

    fn of_link(link: PathBuf) -> Option<Self> {
        let (id, uuid) = IndexDir::parse_job_link(&link)?;
        let id = JobId::parse(id)?;
        Some(Self { id, uuid, link })
    }
}

/// The submission that `link` points to, if both exist.
fn follow(link: &Path) -> Result<Option<Submission>> {
    let Some(dir) = files::optional(fresh::read_link(link))? else {
        return Ok(None);
    };
    match Submission::read(&dir) {
        Ok(submission) => Ok(Some(submission)),
        Err(_) if !fresh::exists(&dir) => Ok(None),
        Err(error) => Err(error),
    }
}

fn number_in_name(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.parse().ok()
}
