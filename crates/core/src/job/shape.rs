//! How many nodes, tasks, GPUs and CPUs a job's options amount to.

use anyhow::Result;

use crate::options::{Options, gpu_count, gpus_in_gres};
use crate::usage_error;

/// More tasks than this can only be a typing mistake.
const MAX_TASKS: u32 = 1_000_000;

/// sbatch's other ways to ask for tasks or GPUs. What they come to shows only in the allocation.
const PASSED_ON_SHAPES: [&str; 6] = [
    "gpus-per-socket",
    "nodefile",
    "ntasks-per-core",
    "ntasks-per-socket",
    "ntasks-per-tres",
    "tres-per-task",
];

/// How many of everything a job has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// Every node has the numbers below. Otherwise Slurm decides how many nodes there are, or
    /// what each gets, and the numbers are those of the fewest nodes.
    pub is_fixed: bool,
    /// The number of nodes.
    pub nodes: u32,
    /// The number of tasks on each node.
    pub tasks_per_node: u32,
    /// The number of GPUs on each node, whichever option asked for them.
    pub gpus_per_node: u32,
    /// The number of CPUs for each task. `None` leaves it to Slurm.
    pub cpus_per_task: Option<u32>,
    /// The number of GPUs on all nodes together.
    pub gpus: u32,
    tasks: u32,
}

impl Shape {
    /// The shape that `options` ask for. Fails if they contradict each other.
    pub fn of(options: &Options) -> Result<Self> {
        let on_each_node = gpus_per_node(options)?;
        let in_all = options.gpus.as_deref().and_then(gpu_count);
        let for_each_task = options.gpus_per_task.as_deref().and_then(gpu_count);
        let nodes = fewest_nodes(options, in_all, on_each_node);
        let gpus = in_all.unwrap_or(on_each_node.saturating_mul(nodes));
        let tasks = task_count(options, nodes, gpus)?;
        let gpus = match (gpus, for_each_task, options.ntasks_per_gpu) {
            (0, Some(each), _) => each.saturating_mul(tasks),
            (0, None, Some(tasks_per_gpu)) => tasks.div_ceil(tasks_per_gpu),
            _ => gpus,
        };
        let (tasks_per_node, gpus_per_node) = (tasks.div_ceil(nodes), gpus.div_ceil(nodes));
        check_memory_and_cpus(options, gpus_per_node)?;
        let cpus_per_task = match options.cpus_per_gpu {
            Some(each) => Some(each.saturating_mul(gpus_per_node).div_ceil(tasks_per_node)),
            None => options.cpus_per_task,
        };
        Ok(Self {
            is_fixed: is_fixed(options),
            nodes,
            tasks_per_node,
            gpus_per_node,
            cpus_per_task,
            gpus,
            tasks,
        })
    }

    /// The number of tasks on all nodes together.
    pub fn tasks(&self) -> u32 {
        self.tasks
    }
}

/// How many tasks go with `gpus` GPUs, where no number of tasks is given.
pub fn tasks_for_gpus(options: &Options, gpus: u32) -> u32 {
    let for_each_task = options.gpus_per_task.as_deref().and_then(gpu_count);
    gpus.saturating_mul(options.ntasks_per_gpu.unwrap_or(1)) / for_each_task.unwrap_or(1).max(1)
}

fn is_fixed(options: &Options) -> bool {
    let knows_nodes = match (&options.nodes, &options.nodelist) {
        (Some(count), _) => count.min == count.max,
        (None, list) => !list.as_ref().is_some_and(|it| it.contains([',', '[', '/'])),
    };
    let has_totals = options.ntasks.is_some() || options.gpus.is_some();
    let ties_gpus_to_tasks = options.gpus_per_task.is_some() || options.ntasks_per_gpu.is_some();
    let leaves_it_to_slurm = options.omits_task_count
        || options.script.is_some()
        || options.here
        || PASSED_ON_SHAPES.iter().any(|name| options.passes(name));
    knows_nodes && !has_totals && !ties_gpus_to_tasks && !leaves_it_to_slurm
}

fn fewest_nodes(options: &Options, gpus: Option<u32>, gpus_per_node: u32) -> u32 {
    match (
        &options.nodes,
        options.ntasks.zip(options.ntasks_per_node),
        gpus,
    ) {
        (Some(count), _, _) => count.min,
        (None, Some((tasks, on_each)), _) => tasks.div_ceil(on_each),
        (None, None, Some(gpus @ 1..)) if gpus_per_node > 0 => gpus.div_ceil(gpus_per_node),
        (None, None, _) => 1,
    }
}

fn gpus_per_node(options: &Options) -> Result<u32> {
    let in_flag = options.gpus_per_node.as_deref().and_then(gpu_count);
    let in_gres = options.gres.as_deref().and_then(gpus_in_gres);
    if in_flag.is_some() && in_gres.is_some() && options.script.is_none() {
        usage_error!(
            "GPUs are asked for by both --gpus-per-node and --gres",
            hint = "keep one; `--gres ''` unsets a --gres from a config file"
        );
    }
    Ok(in_flag.or(in_gres).unwrap_or(0))
}

fn task_count(options: &Options, nodes: u32, gpus: u32) -> Result<u32> {
    // As under sbatch, a script has a task for each GPU only if it says so.
    let follows_gpus = options.script.is_none()
        || options.ntasks_per_gpu.is_some()
        || options.gpus_per_task.is_some();
    let tasks = match (options.ntasks, options.ntasks_per_node) {
        (_, Some(tasks)) if options.per_node && tasks > 1 => usage_error!(
            "--per-node means one task per node, but --ntasks-per-node is {tasks}",
            hint = "keep one"
        ),
        (Some(tasks), _) if options.per_node && options.nodes.is_some() && tasks > nodes => {
            usage_error!(
                "--per-node means one task per node, but --ntasks is {tasks}",
                hint = "keep one"
            )
        }
        (Some(tasks), _) => tasks,
        (None, Some(on_each)) => on_each.saturating_mul(nodes),
        (None, None) if options.per_node || !follows_gpus => nodes,
        (None, None) => tasks_for_gpus(options, gpus).max(nodes),
    };
    if tasks > MAX_TASKS {
        usage_error!(
            "{nodes} nodes of {} tasks are over a million tasks",
            tasks / nodes,
            hint = "check -N and the tasks per node"
        );
    }
    Ok(tasks)
}

fn check_memory_and_cpus(options: &Options, gpus_per_node: u32) -> Result<()> {
    let memory_requests = [options.mem, options.mem_per_gpu, options.mem_per_cpu];
    if memory_requests.iter().flatten().count() > 1 {
        usage_error!(
            "--mem, --mem-per-gpu and --mem-per-cpu exclude one another",
            hint = "keep one"
        );
    }
    let has_no_gpus = gpus_per_node == 0 && is_fixed(options);
    if has_no_gpus && (options.cpus_per_gpu.is_some() || options.mem_per_gpu.is_some()) {
        usage_error!(
            "--cpus-per-gpu and --mem-per-gpu need GPUs",
            hint = "add --gpus-per-node, or use -c and --mem"
        );
    }
    if options.cpus_per_task.is_some() && options.cpus_per_gpu.is_some() && options.script.is_none()
    {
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
