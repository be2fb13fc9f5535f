//! The keys of a record, in the order in which they are written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parts::{Resume, Snapshot};
use crate::input::size;
use crate::options::Layer;
use crate::params::Params;
use crate::submission::Submission;
use crate::version::Version;

/// The keys that `slurm-status` adds. They are kept in [`Record::extra`].
pub const STATUS_KEYS: [&str; 5] = ["state", "exit_code", "attempts", "reason", "excluded_nodes"];

/// The key that ranking adds for a run's value.
pub const METRIC_KEY: &str = "metric";

/// The key that says where that value is from. Without it, a [`METRIC_KEY`] is the user's own.
pub const METRIC_SOURCE_KEY: &str = "metric_source";

/// A job at any stage, as JSON.
///
/// Deserializing is for records that we stored, and checks no option. For those that a person or
/// another tool may have written, use [`Record::read_all`].
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq)]
#[serde(default)]
#[schemars(description = "")]
pub struct Record {
    /// The version of the format.
    pub version: Version,
    /// The job's name. Until the job is submitted, it may hold sweep parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The program and its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The directory that the job starts in.
    pub cwd: PathBuf,
    /// Sweep parameters.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub params: Params,
    /// Only the options that were typed or piped.
    pub options: Layer,
    /// The copy of the code that the job runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// The id of the job that this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<String>,
    /// How it continues that job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
    /// Once submitted: the job's id. That of a job on another cluster ends in `;CLUSTER`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Once submitted: its run directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_dir: Option<PathBuf>,
    /// Once submitted: the id of the training, which a resumed job keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Once submitted: every option in force, with those of the config files.
    #[serde(skip_serializing_if = "Layer::is_empty")]
    pub settings: Layer,
    /// Once submitted: where and when.
    #[serde(rename = "origin", skip_serializing_if = "Option::is_none")]
    pub submission: Option<Submission>,
    /// Keys that are not ours, and the [`STATUS_KEYS`]. They pass through every stage of a pipe.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

impl Record {
    /// About how much memory it takes. Its origin has a fixed number of keys, and is left out.
    pub fn size(&self) -> usize {
        size::JOB
            + size::optional_texts(&[&self.name, &self.resumed_from, &self.id, &self.run_id])
            + size::arguments(&self.command)
            + size::path(&self.cwd)
            + self.run_dir.as_deref().map_or(0, size::path)
            + size::object(&self.params)
            + self.options.size()
            + self.settings.size()
            + size::part(&self.snapshot)
            + size::part(&self.resume)
            + size::object(&self.extra)
    }

    /// The record as one line of JSON, with no newline.
    pub fn to_line(&self) -> Result<String> {
        serde_json::to_string(self)
            .context("cannot write the record; rename any directory that is not UTF-8")
    }
}
