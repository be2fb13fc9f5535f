//! The JSON schema of a record, which `cargo xtask docs` writes to docs/record.schema.json.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};

use super::json::Record;
use crate::history::{EndCause, Exclusion, Failure, StalledRank, State};

/// The schema of a record as the programs print it.
pub fn schema() -> Schema {
    SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(tidy))
        .into_generator()
        .into_root_schema_for::<PrintedRecord>()
}

fn tidy(schema: &mut Schema) {
    // Rust's defaults, such as an empty `cwd`, are not what a missing key means.
    schema.remove("default");
    // The numeric formats that schemars adds, such as `uint32`, are not standard.
    schema.remove("format");
}

/// One job, as the programs print it. They also read looser forms, and keep unknown keys.
#[derive(JsonSchema)]
#[schemars(title = "A slurmline record")]
#[allow(dead_code, reason = "only its schema is used")]
struct PrintedRecord {
    #[serde(flatten)]
    record: Record,
    /// From slurm-status and slurm-wait: the job's state.
    state: Option<State>,
    /// From slurm-status and slurm-wait: what slurm-wait exits with, once the job has ended.
    exit_code: Option<u8>,
    /// From slurm-status and slurm-wait: the job's attempts, from first to last.
    #[serde(default)]
    attempts: Vec<PrintedAttempt>,
    /// From slurm-status and slurm-wait: why the job waits, or why it ended.
    reason: Option<String>,
    /// From slurm-status and slurm-wait: the nodes that the job has found to be bad, if any.
    #[serde(default)]
    excluded_nodes: Vec<Exclusion>,
    /// From slurm-status --min or --max: the run's last value. Null if it has none.
    metric: Option<f64>,
    /// From slurm-status --min or --max: the FILE:KEY that it was ranked by.
    metric_source: Option<String>,
}

/// One start of the job's command.
#[derive(JsonSchema)]
#[schemars(rename = "Attempt")]
#[allow(dead_code, reason = "only its schema is used")]
struct PrintedAttempt {
    /// Its number in the job.
    attempt: u32,
    /// Why it ended, if it has and that is known.
    end: Option<EndCause>,
    /// When it started, as in 2026-01-31T08:00:00Z.
    started: String,
    /// How long it ran, if its end was recorded.
    seconds: Option<f64>,
    /// Its nodes, as a Slurm host list.
    nodes: String,
    /// The checkpoint that it was offered.
    checkpoint: Option<String>,
    /// The rank whose failure ended it.
    failure: Option<Failure>,
    /// What else is known about its end, in words.
    detail: Option<String>,
    /// Whether it opened a checkpoint before its first save. Null if unknown, or none was offered.
    loaded: Option<bool>,
    /// How many saves it completed. Null if unknown.
    saves: Option<u32>,
    /// If it was interrupted, how long it ran after its last save. Null if unknown.
    lost_seconds: Option<f64>,
    /// If it stalled, what the ranks that had not ended were doing.
    #[serde(default)]
    stalled_ranks: Vec<StalledRank>,
}
