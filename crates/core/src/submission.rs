//! What one call of sbatch queued: one job, or one array of jobs.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::id::JobId;
use crate::options::{ArrayIndices, Backend};
use crate::store::{self, RunRoot, SubmissionDir};
use crate::version::Version;
use crate::{clock, files, fresh, paths};

/// The variables that name the active Python environment. The first that is set counts.
pub const ENVIRONMENT_VARIABLES: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

/// Where and when a job or an array was submitted.
///
/// It is the first line of the [manifest](crate::manifest), and the `origin` key of a record.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, PartialEq)]
#[schemars(description = "Where and when a job was submitted. Not for scripts.")]
pub struct Submission {
    /// The version of the format.
    pub version: Version,
    /// Unique, which job ids are not. A later submission has a greater one.
    #[serde(rename = "submission")]
    pub uuid: Uuid,
    /// Shared by the submissions of one `slurm-submit`.
    pub call: Uuid,
    /// The run root that holds its directory.
    pub root: PathBuf,
    /// Where it runs. Never `auto`.
    pub backend: Backend,
    /// The Slurm cluster, or the host of a local job. Empty if unknown.
    pub cluster: String,
    /// The cluster that it was submitted on, if it was sent to another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_from: Option<String>,
    /// When it was made, in seconds since the epoch.
    pub time: f64,
    /// The root of the project that it was submitted from.
    pub project: PathBuf,
    /// The virtual or conda environment that was active.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<PathBuf>,
    /// Whether its jobs are the elements of an array.
    pub array: bool,
    /// The indices of those elements, as in `--array`, unless they count from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indices: Option<String>,
    /// Made by `slurm-run` inside a script that plain sbatch queued.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hand_written: bool,
    /// Which element of a hand-written array this is: each makes its own submission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<u32>,
    /// Made by `slurm-rehearse`, which removes it again. It is never listed, and is never `last`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rehearsal: bool,
    /// The run directory of the job that `--after` names, if it names just one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_dir: Option<PathBuf>,
    /// A hash of the jobs that `--after` names, however they were named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_key: Option<String>,
    /// The options of its jobs that only their owner may read, by long flag.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub private: Vec<String>,
    /// The record that this belongs to lacks the `private` options.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

impl Submission {
    /// A submission of one job, made now. Nothing is written yet.
    pub fn new(backend: Backend, cluster: String, root: PathBuf, project: PathBuf) -> Self {
        let uuid = Uuid::now_v7();
        Self {
            version: Version,
            uuid,
            call: uuid,
            root,
            backend,
            cluster,
            sent_from: None,
            time: clock::now(),
            project,
            environment: active_environment(),
            array: false,
            indices: None,
            hand_written: false,
            element: None,
            rehearsal: false,
            after_dir: None,
            after_key: None,
            private: Vec::new(),
            withheld: false,
        }
    }

    /// Reads the submission whose directory is `dir`.
    pub fn read(dir: &Path) -> Result<Self> {
        let manifest = fresh::open_unchanging(&SubmissionDir::new(dir).manifest())?;
        let mut line = String::new();
        BufReader::new(manifest).read_line(&mut line)?;
        let mut submission: Self = serde_json::from_str(&line).with_context(|| unreadable(dir))?;
        // The root may have been moved, or be mounted elsewhere on this machine.
        if let Some(root) = RunRoot::of_submission(dir) {
            root.path().clone_into(&mut submission.root);
        }
        Ok(submission)
    }

    /// The options that its jobs have and the reader may not see, as `--env, --setup`.
    pub fn withheld_flags(&self) -> Option<String> {
        self.withheld
            .then(|| format!("--{}", self.private.join(", --")))
    }

    /// The index of each job in its manifest, if it is an array.
    pub fn element_indices(&self) -> impl Iterator<Item = u32> + use<> {
        let named = self
            .indices
            .as_ref()
            .and_then(|it| it.parse::<ArrayIndices>().ok());
        let counted = if named.is_some() { 0..0 } else { 0..u32::MAX };
        named.into_iter().flat_map(|it| it.indices).chain(counted)
    }

    /// The paths in its run root.
    pub fn run_root(&self) -> RunRoot<'_> {
        RunRoot::new(&self.root)
    }

    /// The paths in its own directory.
    pub fn files(&self) -> SubmissionDir {
        self.run_root().submission(self.uuid)
    }

    /// Its own directory.
    pub fn dir(&self) -> PathBuf {
        self.files().into_path()
    }

    /// Its batch script. Slurm shows this path, so it tells which submission a job belongs to.
    pub fn script(&self) -> PathBuf {
        self.files().script()
    }

    /// Records the id that the job got, and returns the one that was recorded first.
    ///
    /// The submitter and the job both do this, so that neither depends on the other. If Slurm made
    /// two jobs of one request, the second finds that out here.
    pub fn claim_job_id(&self, id: JobId) -> Result<JobId> {
        let first = files::claim(&self.files().job_id(), &id.whole().to_string())?;
        JobId::parse(&first).with_context(|| unreadable(&self.dir()))
    }

    /// The id of the job or array, once that has been recorded.
    pub fn job_id(&self) -> Option<JobId> {
        JobId::parse(&files::claimed(&self.files().job_id())?)
    }

    /// Corrects the stored cluster, when Slurm has sent the job to another than this machine's.
    pub fn set_cluster(&mut self, cluster: String) -> Result<()> {
        if cluster == self.cluster {
            return Ok(());
        }
        let expected = std::mem::replace(&mut self.cluster, cluster);
        self.sent_from.get_or_insert(expected);
        let path = self.files().manifest();
        let manifest = fs::read_to_string(&path)?;
        let end_of_first_line = manifest.find('\n').unwrap_or(0);
        let first_line = serde_json::to_string(self)?;
        files::replace(&path, first_line + &manifest[end_of_first_line..])
    }

    /// Removes a submission that got no job, and the directories that were made only for it.
    ///
    /// `existed` is the deepest directory on the way to it that was there before.
    pub fn withdraw(&self, existed: &Path) {
        let _ = files::remove(&self.dir());
        let store_dir = self.run_root().store();
        for dir in store_dir.ancestors().take_while(|dir| *dir != existed) {
            let mut our_entries = vec![dir.join(store::GITIGNORE)];
            if dir == store_dir {
                our_entries.push(self.run_root().programs());
            }
            if !remove_if_unused(dir, &our_entries) {
                return;
            }
        }
    }
}

/// Removes `dir` if it holds nothing but `our_entries`, and returns whether it is gone.
///
/// Another submit may be starting to use the directory. Only rmdir checks and removes in one step,
/// and it needs an empty directory. So our entries are moved out first, and moved back if it fails.
fn remove_if_unused(dir: &Path, our_entries: &[PathBuf]) -> bool {
    let mut moved = Vec::new();
    for entry in our_entries {
        let temporary = store::temporary_sibling(dir);
        let _ = fs::rename(entry, &temporary);
        moved.push((entry, temporary));
    }
    let is_gone = files::optional(fs::remove_dir(dir)).is_ok();
    for (entry, temporary) in moved {
        if !is_gone {
            let _ = fs::rename(&temporary, entry);
        }
        let _ = files::remove(&temporary);
    }
    is_gone
}

/// The virtual or conda environment of this process.
pub fn active_environment() -> Option<PathBuf> {
    let dir = ENVIRONMENT_VARIABLES.into_iter().find_map(paths::variable);
    dir.map(PathBuf::from)
}

/// The message for a damaged file in the submission directory `dir`.
pub(crate) fn unreadable(dir: &Path) -> String {
    format!("cannot read the submission in {}", dir.display())
}
