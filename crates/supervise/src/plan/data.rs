//! The plan of an attempt, as it travels to the wrappers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use slurmline_checkpoint::WatchList;
use slurmline_core::options::Pair;
use slurmline_core::store::WriterMark;
use slurmline_core::{paths, placeholder};
use slurmline_tree::stage::{Scratch, Source};

use super::as_sbatch::Outputs;

/// All that is the same for every rank of an attempt. Its texts may still hold placeholders.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Plan {
    pub command: Vec<String>,
    /// The `--default-arg`s that the command lacks, and with a checkpoint the `--resume-arg`s.
    pub added_args: Vec<String>,
    pub env: Vec<Pair>,
    pub cwd: String,
    /// The `--setup` lines. Only a job in the foreground, which has no batch script, runs them here.
    pub setup: Vec<String>,
    pub node_check: Option<String>,
    /// The placeholders that are the same for all ranks, sweep parameters too.
    pub values: BTreeMap<String, String>,
    /// `k=v` for each sweep parameter.
    pub params: Vec<String>,
    pub run_dir: PathBuf,
    /// Where the job starts in the copy of its code, if it has one.
    pub code_dir: Option<PathBuf>,
    pub attempt: u32,
    /// Any later mark in the run directory ends this attempt.
    pub writer_mark: WriterMark,
    pub checkpoint: Option<PathBuf>,
    pub watch_list: WatchList,
    /// Why this attempt starts and from which checkpoint, for the logs.
    pub description: String,
    pub per_node: bool,
    /// The command is a batch script. It is no rank, and starts its own steps.
    pub is_script: bool,
    /// The allocation decides how many nodes and GPUs there are.
    pub has_open_shape: bool,
    /// Slurm may show each task only its own GPUs.
    pub binds_gpus: bool,
    pub cpus_per_task: Option<u32>,
    /// Variables that take no placeholders.
    pub variables: Vec<(String, String)>,
    pub outputs: Outputs,
    /// With `--here`, what rank 0 is connected to.
    pub console: Option<Console>,
    /// What the copy of the code links to.
    pub linked_dirs: Vec<PathBuf>,
    /// The entries of `PYTHONPATH` that `python_path` was made from.
    pub inherited_python_path: String,
    /// `PYTHONPATH` for a job that runs a copy of its code.
    pub python_path: Option<String>,
    pub uses_stop_file: bool,
    /// The data to stage, by the NAME of `{stage.NAME}`.
    pub stages: Vec<(String, Source)>,
    pub stage_dir: Option<String>,
    /// Names the directory on each node that holds the staged data.
    pub owner: String,
}

/// What the caller of `--here` has on its stdin.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq)]
pub enum Console {
    Terminal,
    Pipe,
}

impl Plan {
    /// Expands `text` with what is known before the tasks start.
    pub fn expand(&self, text: &str) -> String {
        placeholder::expand(text, |name| self.values.get(name).cloned())
    }

    /// The job's directory on this node's own disk.
    pub fn scratch(&self) -> Scratch {
        // Where a variable is not set, the node's usual directory serves.
        let dir = self.stage_dir.as_deref().and_then(paths::expand_variables);
        let dir = dir.map(|dir| PathBuf::from(self.expand(&dir)));
        Scratch::new(dir.as_deref(), &self.owner)
    }
}
