//! The types of the options that are not plain numbers or text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a job runs.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// On Slurm if sbatch is found, else on this machine.
    #[default]
    Auto,
    /// On a Slurm cluster.
    Slurm,
    /// On this machine, in the background.
    Local,
    /// On this machine, as one task in the foreground.
    Debug,
}

impl Backend {
    /// The value of `--backend` that chooses it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Slurm => "slurm",
            Self::Local => "local",
            Self::Debug => "debug",
        }
    }
}

/// How the ranks find each other, which is the form of `{dist_url}`.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Rendezvous {
    /// Through a port on rank 0's host.
    #[default]
    Tcp,
    /// Through a file in the run root.
    File,
}

/// The signal that warns a trainer that its time is nearly over.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum WarnSignal {
    /// USR1 or USR2, if the trainer has a handler for it.
    #[default]
    #[serde(rename = "auto")]
    Auto,
    /// SIGUSR1.
    Usr1,
    /// SIGUSR2.
    Usr2,
    /// SIGTERM.
    Term,
    /// No signal.
    #[serde(rename = "none")]
    Never,
    /// The signal with this number, which `--signal` names.
    #[serde(untagged)]
    Other(i32),
}

/// How a Slurm job gets a new time limit.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Restart {
    /// Slurm puts it back in the queue.
    #[default]
    Requeue,
    /// It submits a new job, which goes on in the same run directory.
    Resubmit,
}

/// Whether to give the rest of a time limit back once no more saves fit in it.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum StopAfterSave {
    /// Yes, if the trainer cannot be asked to save.
    #[default]
    Auto,
    /// No: the trainer runs until the deadline.
    Never,
}

/// `NAME=VALUE`.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(from = "String", into = "String")]
pub struct Pair {
    /// What comes before the first `=`.
    pub name: String,
    /// What comes after it.
    pub value: String,
}

impl From<String> for Pair {
    fn from(text: String) -> Self {
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
        }
    }
}

impl From<Pair> for String {
    fn from(pair: Pair) -> Self {
        format!("{}={}", pair.name, pair.value)
    }
}
