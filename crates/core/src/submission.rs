//! What one call of sbatch queued: `ROOT/.slurmline/<uuid>/`, written before the job has an id.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::files;
use crate::id::JobId;
use crate::options::Backend;
use crate::record::{Record, Version};
use crate::run::Run;

pub use crate::store::STORE_DIR as STORE;

const MANIFEST: &str = "manifest.jsonl";

/// Where and when a job or array was submitted. It is the first line of the manifest, whose other
/// lines are the records of its jobs.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Origin {
    pub version: Version,
    /// Unique where job ids are not, and ordered by time.
    pub submission: Uuid,
    /// Shared by the submissions of one `slurm-submit`.
    pub call: Uuid,
    pub root: PathBuf,
    pub backend: Backend,
    /// The Slurm cluster, or the host of a local job. Empty if unknown.
    pub cluster: String,
    pub time: f64,
    pub project: PathBuf,
    /// The virtual or conda environment that was active.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<PathBuf>,
    pub array: bool,
    /// Made by `slurm-run` inside a script that plain sbatch queued.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hand_written: bool,
    /// Which element of a hand-written array this is: each makes its own submission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<u32>,
}

impl Origin {
    /// A submission of one job, made now.
    pub fn new(backend: Backend, cluster: String, root: PathBuf, project: PathBuf) -> Self {
        let (submission, time) = (Uuid::now_v7(), crate::clock::now());
        let (version, call) = (Version, submission);
        Self {
            version,
            submission,
            call,
            root,
            backend,
            cluster,
            time,
            project,
            environment: active_environment(),
            array: false,
            hand_written: false,
            element: None,
        }
    }

    /// Reads the first line of the manifest in `dir`.
    pub fn read(dir: &Path) -> Result<Self> {
        let mut line = String::new();
        BufReader::new(fs::File::open(dir.join(MANIFEST))?).read_line(&mut line)?;
        let mut origin: Self = serde_json::from_str(&line).with_context(|| damaged(dir))?;
        // The root may have been moved, or be mounted elsewhere on this machine.
        if let Some(root) = dir.ancestors().nth(2) {
            root.clone_into(&mut origin.root);
        }
        Ok(origin)
    }

    pub fn store(&self) -> PathBuf {
        self.root.join(STORE)
    }

    pub fn dir(&self) -> PathBuf {
        self.store().join(self.submission.to_string())
    }

    pub fn script(&self) -> PathBuf {
        self.dir().join("script.sh")
    }

    /// Where the batch step's own output goes. `element` may be Slurm's `%a`.
    pub fn batch_log(&self, element: Option<String>) -> PathBuf {
        self.dir()
            .join(element.map_or("batch.log".into(), |element| format!("batch-{element}.log")))
    }

    pub fn write(&self, records: &[&Record], script: &str) -> Result<()> {
        let mut manifest =
            serde_json::to_vec(self).context("a directory's name is not UTF-8; rename it")?;
        for record in records {
            manifest.push(b'\n');
            serde_json::to_writer(&mut manifest, record)?;
        }
        manifest.push(b'\n');
        files::create_ignored(&self.store())?;
        // No one learns the directory's name before it is complete.
        fs::create_dir_all(self.dir())?;
        fs::write(self.dir().join(MANIFEST), manifest)?;
        Ok(fs::write(self.script(), script)?)
    }

    /// Removes a submission that got no job, and the directories below `existed` that were made for it.
    pub fn withdraw(&self, existed: &Path) {
        let _ = files::remove(&self.dir());
        let store = self.store();
        for dir in store.ancestors().take_while(|dir| *dir != existed) {
            // Another submit may be moving in. Only rmdir can tell in one step, so ours is set aside for it.
            let ours = if dir == store {
                &[".gitignore", "bin"][..]
            } else {
                &[".gitignore"]
            };
            let aside: Vec<_> = ours
                .iter()
                .map(|name| (dir.join(name), files::sibling(dir)))
                .collect();
            aside
                .iter()
                .for_each(|(path, aside)| _ = fs::rename(path, aside));
            let in_use = files::optional(fs::remove_dir(dir)).is_err();
            for (path, aside) in aside {
                let _ = in_use.then(|| fs::rename(&aside, path));
                let _ = files::remove(&aside);
            }
            if in_use {
                return;
            }
        }
    }

    /// Corrects the cluster, when Slurm has sent the job to another than this machine's.
    pub fn move_to(&mut self, cluster: String) -> Result<()> {
        if cluster == self.cluster {
            return Ok(());
        }
        self.cluster = cluster;
        let path = self.dir().join(MANIFEST);
        let manifest = fs::read_to_string(&path)?;
        files::replace(
            &path,
            serde_json::to_string(self)? + &manifest[manifest.find('\n').unwrap_or(0)..],
        )
    }

    /// Records the id that the job got, and returns the one that was recorded first.
    ///
    /// The submitter and the job both do this, so that neither depends on the other, and so that a
    /// second job from the same request finds that it is one.
    pub fn claim_id(&self, id: JobId) -> Result<JobId> {
        let first = files::claim(&self.dir().join("job-id"), &id.whole().to_string())?;
        JobId::parse(&first).with_context(|| damaged(&self.dir()))
    }

    pub fn id(&self) -> Option<JobId> {
        JobId::parse(&files::claimed(&self.dir().join("job-id"))?)
    }

    /// The runs that `id` means: one, or all the elements of an array.
    pub fn runs(&self, id: JobId) -> Result<Vec<Run>> {
        if id.index.is_some() && !self.array && id.index != self.element {
            return Ok(Vec::new());
        }
        let lines = BufReader::new(fs::File::open(self.dir().join(MANIFEST))?)
            .lines()
            .skip(1);
        let (skipped, taken) = id
            .index
            .filter(|_| self.array)
            .map_or((0, usize::MAX), |index| (index as usize, 1));
        let run = |(index, line): (u32, std::io::Result<String>)| {
            let record = serde_json::from_str(&line?).with_context(|| damaged(&self.dir()))?;
            Ok(Run::locate(
                self.clone(),
                JobId {
                    index: self.array.then_some(index).or(self.element),
                    ..id
                },
                record,
            ))
        };
        (0..)
            .zip(lines)
            .skip(skipped)
            .take(taken)
            .map(run)
            .collect()
    }
}

/// The virtual or conda environment of this process.
pub fn active_environment() -> Option<PathBuf> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .find_map(crate::paths::variable)
        .map(PathBuf::from)
}

fn damaged(dir: &Path) -> String {
    format!("cannot read the submission in {}", dir.display())
}
