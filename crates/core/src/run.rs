//! A submitted job and its run directory.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;

use crate::history::History;
use crate::id::JobId;
use crate::options::Options;
use crate::record::Record;
use crate::submission::Origin;
use crate::{files, paths, placeholder};

pub use crate::store::META_DIR;

#[derive(Clone, Debug)]
pub struct Run {
    pub origin: Origin,
    pub id: JobId,
    pub dir: PathBuf,
    pub record: Record,
}

impl Run {
    /// Finds where a job of a manifest has, or will have, its directory.
    pub fn locate(origin: Origin, id: JobId, record: Record) -> Self {
        let mut run = Self::expected(origin, id, record);
        if !is_fixed(&run.record) {
            // Ids repeat, on other clusters and after a wrap, so the directory may be another run's.
            let tail = run.origin.submission.as_u128() as u32;
            let own = PathBuf::from(format!("{}-{tail:08x}", run.dir.display()));
            if !run.owns_dir()
                && (run.dir.symlink_metadata().is_ok() && !run.owns_dir() || own.exists())
            {
                run.dir = own;
            }
        }
        run
    }

    /// The run as it is if no other has taken its directory; touches no file.
    pub fn expected(origin: Origin, id: JobId, record: Record) -> Self {
        Self {
            dir: directory(&record, &id.to_string()),
            origin,
            id,
            record,
        }
    }

    /// The run whose directory `dir` is, wherever it has been moved.
    pub fn open(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(META_DIR).join("record.json");
        let Some(mut record) = files::read_json::<Record>(&path)? else {
            return Ok(None);
        };
        let id = record.id.take().and_then(|id| JobId::parse(&id));
        let (id, origin) = id
            .zip(record.origin.take())
            .with_context(|| format!("{} is damaged", path.display()))?;
        Ok(Some(Self {
            origin,
            id,
            dir: dir.to_owned(),
            record,
        }))
    }

    /// Makes the run directory, or takes over a fixed one. False if a later job has it.
    pub fn create(&mut self) -> Result<bool> {
        if !is_fixed(&self.record) {
            // The submitter and the job both do this, and the slower one finds it done.
            if !self.owns_dir() {
                fs::create_dir_all(self.dir.parent().unwrap_or(&self.dir))?;
                let made = files::replace_with(&self.dir, |dir| self.fill(&dir.join(META_DIR)));
                return if made.is_ok() || self.owns_dir() {
                    Ok(true)
                } else {
                    made.map(|()| true)
                };
            }
        } else if let Some(previous) = Self::open(&self.dir)? {
            self.record.run_id.clone_from(&previous.record.run_id);
            if previous.origin.submission != self.origin.submission {
                if previous.origin.submission > self.origin.submission {
                    return Ok(false);
                }
                self.fill(&self.ours())?;
            }
        } else {
            self.fill(&self.ours())?;
        }
        Ok(true)
    }

    /// The record with all that submitting added.
    pub fn full_record(&self) -> Record {
        let (id, run_dir) = (Some(self.id.to_string()), Some(self.dir.clone()));
        Record {
            id,
            run_dir,
            origin: Some(self.origin.clone()),
            ..self.record.clone()
        }
    }

    pub fn name(&self) -> &str {
        self.record.name.as_deref().unwrap_or_default()
    }

    /// Names this run among all of the user's.
    pub fn key(&self) -> String {
        format!("{}.{}", self.origin.submission, self.id)
    }

    pub fn options(&self) -> Result<Options> {
        self.record
            .settings
            .parse()
            .with_context(|| format!("the record of job {} is damaged", self.id))
    }

    pub fn ours(&self) -> PathBuf {
        self.dir.join(META_DIR)
    }

    pub fn log(&self, rank: u32) -> PathBuf {
        log(&self.dir, rank)
    }

    pub fn batch_log(&self) -> PathBuf {
        self.origin
            .batch_log(self.id.index.map(|index| index.to_string()))
    }

    pub fn history(&self) -> Result<History> {
        History::read(
            &self.ours().join("history.jsonl"),
            self.origin.submission,
            self.id,
        )
    }

    /// A file about this job that exists whether or not its directory does.
    pub fn marker(&self, name: &str) -> PathBuf {
        self.origin.dir().join(
            self.id
                .index
                .map_or(name.to_owned(), |index| format!("{name}-{index}")),
        )
    }

    /// Whether `slurm-cancel` has been here, and how it wants the job to stop.
    pub fn cancellation(&self) -> Option<Cancel> {
        let whole = || {
            self.id
                .index
                .and_then(|_| files::claimed(&self.origin.dir().join("cancel")))
        };
        let marks = [files::claimed(&self.marker("cancel")), whole()];
        marks
            .iter()
            .flatten()
            .map(|mark| {
                if mark == "save" {
                    Cancel::AfterSave
                } else {
                    Cancel::Now
                }
            })
            .max()
    }

    /// Leaves the mark that keeps a job from ever starting again; on its `whole` array if asked.
    pub fn mark_cancelled(&self, how: Cancel, whole: bool) -> Result<()> {
        let path = if whole {
            self.origin.dir().join("cancel")
        } else {
            self.marker("cancel")
        };
        let mark = if how == Cancel::AfterSave {
            "save"
        } else {
            "now"
        };
        files::replace_with(&path, |temporary| {
            Ok(fs::os::unix::fs::symlink(mark, temporary)?)
        })
    }

    fn owns_dir(&self) -> bool {
        matches!(Self::open(&self.dir), Ok(Some(owner)) if owner.origin.submission == self.origin.submission)
    }

    fn fill(&self, ours: &Path) -> Result<()> {
        fs::create_dir_all(ours.join("logs"))?;
        files::replace(&ours.join("script.sh"), fs::read(self.origin.script())?)?;
        files::replace(
            &ours.join("record.json"),
            self.full_record().to_line()? + "\n",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cancel {
    AfterSave,
    Now,
}

/// How the line starts that opens an attempt in each rank's log; its number follows.
pub const ATTEMPT_HEADER: &str = "[slurmline] attempt ";

pub fn log(run_dir: &Path, rank: u32) -> PathBuf {
    run_dir.join(format!("{META_DIR}/logs/rank-{rank}.log"))
}

/// The directory of a submitted record that has the id `id`.
pub fn directory(record: &Record, id: &str) -> PathBuf {
    let value = |name: &str| match name {
        "job_id" => Some(id.to_owned()),
        "name" => record.name.clone(),
        "run_id" => record.run_id.clone(),
        _ => record.param(name),
    };
    let literal = |text: &str, expanded: &mut String| {
        *expanded += &text
            .split("%%")
            .map(|part| part.replace("%j", id))
            .collect::<Vec<_>>()
            .join("%");
    };
    placeholder::expand_with(
        record.settings.text("run-dir").unwrap_or_default(),
        value,
        literal,
    )
    .into()
}

/// Whether the record's directory is the same whatever id it gets, which means "continue here".
pub fn is_fixed(record: &Record) -> bool {
    !has_id(record.settings.text("run-dir").unwrap_or_default())
}

pub fn has_id(pattern: &str) -> bool {
    pattern.split("%%").any(|part| part.contains("%j"))
        || placeholder::names(pattern).any(|name| name == "job_id")
}

/// The pattern that means exactly `dir`.
pub fn literal(dir: &Path) -> String {
    placeholder::escape(&paths::text(dir)).replace("%j", "%%j")
}

/// The run root of a pattern: what comes before its first varying part.
pub fn root(pattern: &str) -> PathBuf {
    let varies = |part: &str| has_id(part) || placeholder::names(part).next().is_some();
    let steady: Vec<_> = pattern
        .split('/')
        .take_while(|part| !varies(part))
        .collect();
    let dir =
        PathBuf::from(placeholder::expand(&steady.join("/"), |_| None).replace("%%", "%") + "/");
    let dir: PathBuf = dir.components().collect();
    match dir.parent() {
        Some(parent) if !varies(pattern) && paths::writable(parent) => parent.to_owned(),
        _ => dir,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_expands_once() {
        let mut record = Record::default();
        record.params.insert("lr".into(), "%j{name}".into());
        let pattern = format!("{}/{{lr}}/job_%j", literal(Path::new("/a%j/{rank}")));
        record.settings.insert("run-dir", pattern.clone());
        assert_eq!(
            directory(&record, "4_2"),
            Path::new("/a%j/{rank}/%j{name}/job_4_2")
        );
        assert_eq!(root(&pattern), Path::new("/a%j/{rank}"));
        assert!(!has_id(&literal(Path::new("/a%j"))));
    }
}
