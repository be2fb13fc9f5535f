//! How many tasks run on which of an allocation's nodes.

use anyhow::Result;
use slurmline_core::job::{self, Settings};
use slurmline_core::options::{self, Options};

use super::current::{Allocation, number};
use crate::hostlist;

/// The tasks of one step.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// How many nodes they are on.
    pub nodes: u32,
    /// How many there are.
    pub tasks: u32,
    /// Which node each is on.
    pub placement: Placement,
}

/// Where tasks go.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// Every node has the same number.
    Even,
    /// Where Slurm has given the job their CPUs.
    BySlurm,
    /// On these hosts, in the order of the ranks.
    OnHosts(Vec<String>),
}

impl Allocation {
    /// The layout for a job with `settings`. It asks the controller only where the number of tasks
    /// follows GPUs that Slurm was free to place.
    pub fn layout(&self, settings: &Settings) -> Result<Layout> {
        let (options, shape) = (&settings.options, &settings.shape);
        if shape.is_fixed {
            return Ok(Layout::even(shape.nodes, shape.tasks_per_node));
        }
        let mut nodes = number("SLURM_JOB_NUM_NODES").unwrap_or(shape.nodes);
        if let Some(count) = &options.nodes {
            nodes = nodes.min(count.max);
        }
        match (options.ntasks, options.ntasks_per_node) {
            _ if options.per_node => return Ok(Layout::even(nodes, 1)),
            (None, Some(on_each)) => return Ok(Layout::even(nodes, on_each)),
            (Some(tasks), Some(_)) => return Ok(Layout::by_slurm(nodes, tasks)),
            (_, None) => {}
        }
        let mut gpus = self.gpus_by_host()?;
        gpus.truncate(nodes as usize);
        let for_gpus = following_gpus(&gpus, options);
        Ok(match (options.ntasks, for_gpus) {
            (Some(tasks), Some(layout)) if tasks == layout.tasks => layout,
            (Some(tasks), _) => Layout::by_slurm(nodes, tasks),
            (None, Some(layout)) => layout,
            (None, None) => Layout::by_slurm(nodes, self.tasks().unwrap_or(nodes).max(nodes)),
        })
    }

    pub(super) fn gpus_by_host(&self) -> Result<Vec<(String, u32)>> {
        let id = self.id.to_string();
        gpus_in_details(
            &self
                .client
                .run("scontrol", ["--details", "show", "job", &id])?,
        )
    }
}

impl Layout {
    fn even(nodes: u32, on_each: u32) -> Self {
        Self {
            nodes,
            tasks: nodes * on_each,
            placement: Placement::Even,
        }
    }

    /// `tasks` on at most `nodes` nodes, wherever Slurm puts them.
    pub fn by_slurm(nodes: u32, tasks: u32) -> Self {
        Self {
            nodes: nodes.min(tasks),
            tasks,
            placement: Placement::BySlurm,
        }
    }
}

/// The tasks that go with each host's GPUs. `None` if there are none.
fn following_gpus(gpus: &[(String, u32)], options: &Options) -> Option<Layout> {
    // With `--here`, flags may ask for a part of the allocation.
    let on_each = options
        .gpus_per_node
        .as_deref()
        .and_then(options::gpu_count);
    let mut left = options
        .gpus
        .as_deref()
        .and_then(options::gpu_count)
        .unwrap_or(u32::MAX);
    let mut hosts = Vec::new();
    let mut counts = Vec::new();
    for (host, count) in gpus {
        let used = left.min(*count).min(on_each.unwrap_or(u32::MAX));
        left -= used;
        let tasks = job::tasks_for_gpus(options, used);
        hosts.extend(std::iter::repeat_n(host.clone(), tasks as usize));
        counts.extend((tasks > 0).then_some(tasks));
    }
    let first = *counts.first()?;
    let (nodes, tasks) = (counts.len() as u32, hosts.len() as u32);
    let is_even = counts.len() == gpus.len() && counts.iter().all(|count| *count == first);
    let placement = if options.ntasks_per_gpu.is_some() {
        // srun places these itself, and takes no other word on it.
        Placement::BySlurm
    } else if is_even {
        Placement::Even
    } else {
        Placement::OnHosts(hosts)
    };
    Some(Layout {
        nodes,
        tasks,
        placement,
    })
}

/// Reads lines such as `Nodes=n[1-2] CPU_IDs=0-3 Mem=4096 GRES=gpu:a100:2(IDX:0-1),red(CNT:1)`.
fn gpus_in_details(shown: &str) -> Result<Vec<(String, u32)>> {
    let mut gpus = Vec::new();
    for line in shown.lines().filter(|line| line.contains(" CPU_IDs=")) {
        let value = |key| {
            line.split_whitespace()
                .find_map(|word| word.strip_prefix(key))
        };
        let Some(hosts) = value("Nodes=") else {
            continue;
        };
        let mut count = 0;
        for item in value("GRES=").unwrap_or_default().split_inclusive(')') {
            let item = item.trim_start_matches(',').trim_end_matches(')');
            let (name, detail) = item.split_once('(').unwrap_or((item, ""));
            let counted = detail.strip_prefix("CNT:").map(|it| format!("{name}:{it}"));
            count += options::gpus_in_gres(counted.as_deref().unwrap_or(name)).unwrap_or(0);
        }
        gpus.extend(
            hostlist::expand(hosts)?
                .into_iter()
                .map(|host| (host, count)),
        );
    }
    Ok(gpus)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn each_gpu_gets_a_task_on_its_own_host(first in 1u32..9, last in 0u32..9, kind in "(:a100)?") {
            let shown = format!(
                "JobId=1 NumNodes=3\n   Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=red(CNT:1),gpu{kind}:{first}(IDX:0,2-3)\n   \
                 Nodes=n3 CPU_IDs=0-1 Mem=1 GRES=gpu{kind}(CNT:{last})\n"
            );
            let layout = following_gpus(&gpus_in_details(&shown).unwrap(), &Options::default()).unwrap();
            prop_assert_eq!(layout.tasks, 2 * first + last);
            match layout.placement {
                Placement::OnHosts(hosts) => {
                    prop_assert_eq!(hosts.iter().filter(|it| *it == "n3").count(), last as usize);
                }
                placement => prop_assert!(placement == Placement::Even && first == last),
            }
        }
    }
}
