//! The objects inside a record that say which code a job runs and which job it continues.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A copy of a project's code, which later edits do not change.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq)]
#[serde(default)]
#[schemars(extend("required" = ["id", "path", "source"]))]
pub struct Snapshot {
    /// A hash of the contents.
    pub id: String,
    /// Where the copy is.
    pub path: PathBuf,
    /// The working tree that was copied.
    pub source: PathBuf,
    /// The state of the git repository, if `source` is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Git>,
    /// Inputs that were not copied, relative to `source`. The job reaches them through links.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<PathBuf>,
    /// The `--exclude` and `--include` patterns in force, as lines of an ignore file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    /// Keys that this release does not know.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// The state of a git repository when a snapshot was taken.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq)]
#[serde(default)]
pub struct Git {
    /// The commit that was checked out, if there was one.
    pub commit: Option<String>,
    /// The branch that was checked out, if there was one.
    pub branch: Option<String>,
    /// Whether there were changes that had not been committed.
    pub dirty: bool,
}

/// How a job continues an earlier one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq)]
#[serde(default)]
#[schemars(description = "What slurm-resume found, for slurm-submit. Not for scripts.")]
pub struct Resume {
    /// The old run directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
    /// The old run's newest complete checkpoint. If there was one, the job never starts from zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<PathBuf>,
    /// Globs for other files of the old run directory that are copied too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub carry: Vec<String>,
    /// The old run's run id, which the new job keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// What `{after.run_dir}` was in the old job. It counts unless the new job has `--after`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_dir: Option<PathBuf>,
    /// Names the old run uniquely, so that it is not resumed twice.
    pub key: String,
    /// The job's options hold all of the old job's settings, so config files add none.
    #[serde(rename = "settled")]
    pub ignores_config: bool,
    /// The job may be queued although the old run has been resumed before.
    pub forced: bool,
    /// The options that the old job had from a config file which not everyone may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub private: Vec<String>,
}
