//! The user's index of submissions, by which an id finds its run from any directory.
//!
//! Every entry is a link that appears in one step, so hosts that share a home need no lock.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use uuid::Uuid;

use crate::id::JobId;
use crate::submission::Origin;
use crate::{files, paths};

pub struct Index {
    dir: PathBuf,
}

/// A submission that got an id.
#[derive(Clone)]
pub struct Entry {
    pub id: JobId,
    pub submission: Uuid,
    link: PathBuf,
}

impl Index {
    pub fn open() -> Result<Self> {
        let state =
            paths::xdg("XDG_STATE_HOME", ".local/state").context("set HOME or XDG_STATE_HOME")?;
        Ok(Self {
            dir: state.join("slurmline"),
        })
    }

    pub fn add(&self, origin: &Origin, id: JobId) -> Result<()> {
        self.claim(
            &format!("jobs/{}.{}", id.whole(), origin.submission),
            &paths::text(&origin.dir()),
        )
        .map(drop)
    }

    /// Newest first.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entry = |link: PathBuf| {
            let (id, submission) = link.file_name()?.to_str()?.split_once('.')?;
            Some(Entry {
                id: JobId::parse(id)?,
                submission: submission.parse().ok()?,
                link,
            })
        };
        let mut entries: Vec<_> = self.list("jobs")?.into_iter().filter_map(entry).collect();
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.submission));
        Ok(entries)
    }

    /// Takes the next unused `local-N`.
    pub fn next_local_id(&self) -> Result<JobId> {
        let taken = self.list("local")?;
        let numbers = taken
            .iter()
            .filter_map(|link| link.file_name()?.to_str()?.parse::<u64>().ok());
        let (mut number, token) = (numbers.max().unwrap_or(0) + 1, Uuid::new_v4().to_string());
        while self.claim(&format!("local/{number}"), &token)? != token {
            number += 1;
        }
        Ok(JobId {
            local: true,
            number,
            index: None,
        })
    }

    /// Notes that the run named by `key` is continued by job `id`. The old run itself is not touched.
    pub fn mark_resumed(&self, key: &str, id: JobId) -> Result<()> {
        self.claim(&resumed(key), &id.to_string()).map(drop)
    }

    pub fn resumed_as(&self, key: &str) -> Option<String> {
        files::claimed(&self.dir.join(resumed(key)))
    }

    /// Notes a submission whose run directories have no id in them, and so can be asked for twice.
    pub fn mark_fixed(&self, origin: &Origin) -> Result<()> {
        self.claim(
            &format!("fixed/{}", origin.submission),
            &paths::text(&origin.dir()),
        )
        .map(drop)
    }

    pub fn unmark_fixed(&self, origin: &Origin) {
        let _ = fs::remove_file(self.dir.join(format!("fixed/{}", origin.submission)));
    }

    /// The marked submissions that still exist.
    pub fn fixed(&self) -> Result<Vec<Origin>> {
        Ok(self
            .list("fixed")?
            .iter()
            .filter_map(|link| origin_at(link).ok()?)
            .collect())
    }

    /// Takes the claim `name` for `holder` unless it is held, and returns its holder either way.
    pub fn claim(&self, name: &str, holder: &str) -> Result<String> {
        let path = self.path(name);
        files::claim(&path, holder).or_else(|_| {
            fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
            files::claim(&path, holder)
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    fn list(&self, name: &str) -> Result<Vec<PathBuf>> {
        let entries = files::optional(fs::read_dir(self.dir.join(name)))?;
        entries
            .into_iter()
            .flatten()
            .map(|entry| Ok(entry?.path()))
            .collect()
    }
}

impl Entry {
    /// `None` once its run root has been deleted, or where that is not mounted.
    pub fn origin(&self) -> Result<Option<Origin>> {
        origin_at(&self.link)
    }
}

fn origin_at(link: &Path) -> Result<Option<Origin>> {
    let Some(dir) = files::optional(fs::read_link(link))? else {
        return Ok(None);
    };
    match Origin::read(&dir) {
        Err(_) if !dir.exists() => Ok(None),
        other => other.map(Some),
    }
}

/// Keys come from records, which anyone can write, so they stay inside the directory.
fn resumed(key: &str) -> String {
    format!("resumed/{}", key.replace('/', "_"))
}
