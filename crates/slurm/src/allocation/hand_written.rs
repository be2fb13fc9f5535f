//! What can be learned about a job that the user has made with sbatch or salloc.

use std::path::Path;

use slurmline_core::options::{Key, Layer};
use slurmline_core::paths::variable;
use slurmline_core::{text, usage_error};

use super::current::{Allocation, number};
use super::state::AllocationState;
use crate::error::SlurmError;
use crate::task;

/// The options that say how many tasks and GPUs there are.
const SHAPE: [Key; 9] = [
    Key::Nodes,
    Key::Ntasks,
    Key::NtasksPerNode,
    Key::NtasksPerGpu,
    Key::Gres,
    Key::Gpus,
    Key::GpusPerNode,
    Key::GpusPerTask,
    Key::CpusPerGpu,
];

impl Allocation {
    /// What the script asked for, as our options, so that the job can be resumed.
    pub fn options(&self) -> Layer {
        let gpus = variable("SLURM_GPUS_PER_NODE").or_else(|| variable("SLURM_GPUS_ON_NODE"));
        let memory = match megabytes("SLURM_MEM_PER_NODE") {
            Some(per_node) => (Key::Mem, Some(per_node)),
            None => (Key::MemPerCpu, megabytes("SLURM_MEM_PER_CPU")),
        };
        let wanted = [
            (Key::Partition, variable("SLURM_JOB_PARTITION")),
            (Key::Account, variable("SLURM_JOB_ACCOUNT")),
            (Key::Qos, variable("SLURM_JOB_QOS")),
            (Key::NtasksPerNode, Some(self.tasks_per_node())),
            (Key::Nodes, variable("SLURM_JOB_NUM_NODES")),
            (Key::CpusPerTask, variable("SLURM_CPUS_PER_TASK")),
            (Key::GpusPerNode, gpus),
            memory,
            (Key::Time, self.time_limit()),
        ];
        let mut layer = Layer::default();
        for (key, value) in wanted {
            if let Some(value) = value {
                // A site may give a value in a form that our option does not take. It stays unset.
                let _ = layer.set(key, &value, Path::new("/"));
            }
        }
        layer
    }

    /// Makes the shape in `layer` that of the allocation, for `--here`. The flags come on top.
    pub fn impose_shape(&self, layer: &mut Layer, flags: &Layer) -> anyhow::Result<()> {
        let held = variable("SLURM_JOB_NUM_NODES").and_then(|it| it.parse().ok());
        if let Some((wanted, held)) = flags.parse()?.nodes.zip(held)
            && wanted.min > held
        {
            usage_error!(
                "the allocation has {}, which is too few for --nodes {wanted}",
                text::count(held as usize, "node"),
                hint = "ask for fewer, or leave --here out to queue the job"
            );
        }
        for key in SHAPE {
            layer.unset(key);
        }
        let mut wanted = vec![
            (Key::Nodes, "SLURM_JOB_NUM_NODES"),
            (Key::CpusPerTask, "SLURM_CPUS_PER_TASK"),
            // A resume is queued, and needs these.
            (Key::Partition, "SLURM_JOB_PARTITION"),
            (Key::Account, "SLURM_JOB_ACCOUNT"),
        ];
        // The shell of `srun --pty` is one task, which says nothing about the ranks.
        if !task::is_inside_srun()
            && !SHAPE
                .iter()
                .chain(&[Key::PerNode])
                .any(|key| flags.is_set(*key))
        {
            wanted.push((Key::Ntasks, "SLURM_NTASKS"));
            if let Some(gpus) = task::gpus_per_task() {
                layer.set(Key::GpusPerTask, &gpus.to_string(), Path::new("/"))?;
            }
        }
        for (key, name) in wanted {
            // A value in a form that our option does not take stays unset.
            let _ = layer.set(key, &variable(name).unwrap_or_default(), Path::new("/"));
        }
        let gpus: Vec<u32> = self
            .gpus_by_host()?
            .into_iter()
            .map(|(_, count)| count)
            .collect();
        match gpus.iter().min().zip(gpus.iter().max()) {
            None | Some((_, 0)) => Ok(()),
            Some((fewest, most)) if fewest == most => {
                layer.set(Key::GpusPerNode, &most.to_string(), Path::new("/"))
            }
            Some(_) => layer.set(
                Key::Gpus,
                &gpus.iter().sum::<u32>().to_string(),
                Path::new("/"),
            ),
        }
    }

    /// The batch script as Slurm holds it.
    pub fn script(&self) -> Result<String, SlurmError> {
        let id = self.id.to_string();
        self.client
            .run("scontrol", ["write", "batch_script", &id, "-"])
    }

    /// The `#SBATCH` lines that `script` needs and lacks, each with a comment that says why.
    pub fn missing_directives(&self, script: &str) -> Result<Vec<&'static str>, SlurmError> {
        let job = self
            .client
            .run("scontrol", ["show", "job", &self.id.to_string()])?;
        let mut missing = Vec::new();
        if !job.split_whitespace().any(|word| word == "Requeue=1") {
            missing.push("#SBATCH --requeue            # or it cannot restart");
        }
        if !variable("SLURM_OPEN_MODE").is_some_and(|mode| mode.starts_with('a')) {
            missing.push("#SBATCH --open-mode=append   # or each restart wipes this file");
        }
        if !script.lines().any(asks_for_a_warning) {
            missing.push("#SBATCH --signal=B:USR1@120  # or a shortened time limit goes unnoticed");
        }
        Ok(missing)
    }

    fn tasks_per_node(&self) -> String {
        if let Some(tasks) = variable("SLURM_NTASKS_PER_NODE") {
            return tasks;
        }
        let nodes: u32 = number("SLURM_JOB_NUM_NODES").unwrap_or(0);
        match self.tasks() {
            Some(tasks) if nodes > 0 => tasks.div_ceil(nodes).to_string(),
            _ => "1".to_owned(),
        }
    }

    fn time_limit(&self) -> Option<String> {
        match self.state() {
            AllocationState::Running { limit, .. } => Some(format!("{}s", limit?)),
            _ => None,
        }
    }
}

/// The size in a variable, to which Slurm adds no unit.
fn megabytes(name: &str) -> Option<String> {
    Some(variable(name)? + "M")
}

/// Whether the line asks Slurm to signal the script itself before the time limit.
fn asks_for_a_warning(line: &str) -> bool {
    line.starts_with("#SBATCH") && line.contains("--signal") && line.contains("B:")
}
