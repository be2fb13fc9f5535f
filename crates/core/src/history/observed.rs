//! What the nodes saw of an attempt's loads and saves.

use serde::{Deserialize, Serialize};

/// What was seen of one attempt. `None` always means "unknown", and all times are in seconds.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Observed {
    /// Whether any node opened a checkpoint before the first save. Unknown if none was offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loaded: Option<bool>,
    /// The time from the trainer's start to that load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_seconds: Option<f64>,
    /// How many saves were completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saves: Option<u32>,
    /// For an attempt that was interrupted, the time that it ran after its last save.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_seconds: Option<f64>,
    /// How the trainer saves, as learnt from this attempt and those before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<SavePattern>,
    /// The warning after which a save began: a signal's name, such as `USR1`, or `stop_file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warned_by: Option<String>,
}

/// How a trainer saves. All times are in seconds.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct SavePattern {
    /// The latest times from the start of one unrequested save to the start of the next, oldest first.
    pub intervals: Vec<f64>,
    /// The latest times from the trainer's start to the end of its first unrequested save.
    pub first_saves: Vec<f64>,
    /// How long the latest saves took.
    pub durations: Vec<f64>,
    /// The latest times from a warning to the end of the save that answered it.
    pub answers: Vec<f64>,
    /// How many files the latest unrequested saves wrote, on all nodes together.
    pub files: Vec<u32>,
    /// The longest pauses between two files of the latest saves.
    pub pauses: Vec<f64>,
    /// The trainer was warned, and ran on until it was killed.
    pub outlives_warning: bool,
}
