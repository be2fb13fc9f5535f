//! How many nodes, tasks, GPUs and CPUs a job's options amount to.

use anyhow::Result;

use crate::options::{Options, gpus_in_gres};
use crate::units::digits;
use crate::usage_error;

/// More tasks than this can only be a typing mistake.
const MAX_TASKS: u64 = 1_000_000;

/// How many of everything a job has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The number of nodes.
    pub nodes: u32,
    /// The number of tasks on each node.
    pub tasks_per_node: u32,
    /// The number of GPUs on each node, whether `--gpus-per-node` or `--gres` asked for them.
    pub gpus_per_node: u32,
    /// The number of CPUs for each task. `None` leaves it to Slurm.
    pub cpus_per_task: Option<u32>,
}

impl Shape {
    /// The shape that `options` ask for. Fails if they contradict each other.
    pub fn of(options: &Options) -> Result<Self> {
        let nodes = options.nodes.unwrap_or(1);
        let gpus_per_node = gpus_per_node(options)?;
        let tasks_per_node = tasks_per_node(options, gpus_per_node)?;
        check_memory_and_cpus(options, gpus_per_node)?;
        if u64::from(nodes) * u64::from(tasks_per_node) > MAX_TASKS {
            usage_error!(
                "{nodes} nodes of {tasks_per_node} tasks are over a million tasks",
                hint = "check -N and the tasks per node"
            );
        }
        let cpus_per_task = match options.cpus_per_gpu {
            Some(cpus_per_gpu) => {
                let cpus_per_node = cpus_per_gpu.saturating_mul(gpus_per_node);
                Some(cpus_per_node.div_ceil(tasks_per_node))
            }
            None => options.cpus_per_task,
        };
        Ok(Self {
            nodes,
            tasks_per_node,
            gpus_per_node,
            cpus_per_task,
        })
    }

    /// The number of tasks on all nodes together.
    pub fn tasks(&self) -> u32 {
        self.nodes * self.tasks_per_node
    }
}

fn gpus_per_node(options: &Options) -> Result<u32> {
    let in_flag = options.gpus_per_node.as_deref().and_then(count_after_type);
    let in_gres = options.gres.as_deref().and_then(gpus_in_gres);
    if in_flag.is_some() && in_gres.is_some() {
        usage_error!(
            "GPUs are asked for by both --gpus-per-node and --gres",
            hint = "keep one; `--gres ''` unsets a --gres from a config file"
        );
    }
    Ok(in_flag.or(in_gres).unwrap_or(0))
}

/// The `N` of `[TYPE:]N`.
fn count_after_type(gpus: &str) -> Option<u32> {
    digits(gpus.rsplit(':').next()?)
}

fn tasks_per_node(options: &Options, gpus_per_node: u32) -> Result<u32> {
    match options.ntasks_per_node {
        Some(tasks) if options.per_node && tasks > 1 => usage_error!(
            "--per-node means one task per node, but --ntasks-per-node is {tasks}",
            hint = "keep one"
        ),
        Some(tasks) => Ok(tasks),
        None if options.per_node => Ok(1),
        None => Ok(gpus_per_node.max(1)),
    }
}

fn check_memory_and_cpus(options: &Options, gpus_per_node: u32) -> Result<()> {
    let memory_requests = [options.mem, options.mem_per_gpu, options.mem_per_cpu];
    if memory_requests.iter().flatten().count() > 1 {
        usage_error!(
            "--mem, --mem-per-gpu and --mem-per-cpu exclude one another",
            hint = "keep one"
        );
    }
    if gpus_per_node == 0 && (options.cpus_per_gpu.is_some() || options.mem_per_gpu.is_some()) {
        usage_error!(
            "--cpus-per-gpu and --mem-per-gpu need GPUs",
            hint = "add --gpus-per-node, or use -c and --mem"
        );
    }
    if options.cpus_per_task.is_some() && options.cpus_per_gpu.is_some() {
        usage_error!(
            "--cpus-per-task and --cpus-per-gpu exclude each other",
            hint = "keep one"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_in_gres_count_as_tasks() {
        let mut options = Options {
            gres: Some("gpu:a100:2,VRAM:12GB".into()),
            cpus_per_gpu: Some(5),
            ..Options::default()
        };
        let shape = Shape::of(&options).unwrap();
        assert_eq!((shape.tasks_per_node, shape.cpus_per_task), (2, Some(5)));

        options.per_node = true;
        assert_eq!(Shape::of(&options).unwrap().cpus_per_task, Some(10));
    }
}
