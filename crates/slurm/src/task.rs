//! A task's place in its job, from Slurm's variables and with no call.

use anyhow::{Context, Result};
use slurmline_core::paths::variable;
use slurmline_core::world::{FIRST_PORT, Task, World};

use crate::hostlist;

/// Where Linux's ephemeral range starts unless a site moved it. All ranks must agree without
/// talking, so the node's own setting cannot be used.
const EPHEMERAL: u16 = 32_768;

/// This process as srun numbered it.
pub struct Identity {
    pub rank: u32,
    pub local_rank: u32,
    pub node: String,
}

impl Identity {
    pub fn from_environment() -> Option<Self> {
        let number = |name| variable(name)?.parse().ok();
        Some(Self {
            rank: number("SLURM_PROCID")?,
            local_rank: number("SLURM_LOCALID")?,
            node: variable("SLURMD_NODENAME")?,
        })
    }
}

/// The world that `variable` describes: a task's, a batch script's, or a world of one.
pub fn world(variable: impl Fn(&str) -> Option<String>, per_node: bool) -> Result<World> {
    let number = |name: &str| {
        let parse = |text: String| {
            text.parse::<u32>()
                .with_context(|| format!("{name} is `{text}`, not a number"))
        };
        variable(name).map(parse).transpose()
    };
    let set_port = |text: String| {
        text.parse()
            .with_context(|| format!("MASTER_PORT is `{text}`, not a port; unset it"))
    };
    let set_port = variable("MASTER_PORT").map(set_port).transpose()?;
    let Some(job) = number("SLURM_JOB_ID")? else {
        let unused = (FIRST_PORT..EPHEMERAL).skip(std::process::id() as usize % 10_000);
        let free = || {
            unused
                .into_iter()
                .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        };
        return Ok(World::alone(
            set_port.or_else(free).unwrap_or(FIRST_PORT),
            per_node,
        ));
    };
    // The batch step has a SLURM_PROCID too, and salloc's shell a step number beyond the real ones.
    let step = number("SLURM_STEP_ID")?.filter(|step| *step < 0xffff_fff0);
    let list = if step.is_some() {
        "SLURM_STEP_NODELIST"
    } else {
        "SLURM_JOB_NODELIST"
    };
    let hosts = hostlist::expand(&variable(list).with_context(|| format!("{list} is not set"))?)?;
    // Jobs with neighbouring ids share nodes, so each gets a block of ports, one for each step.
    let offset = u64::from(job) * 17
        + u64::from(number("SLURM_RESTART_COUNT")?.unwrap_or(0)) * 4001
        + step.map_or(0, |step| u64::from(step) + 1);
    let mut world = World {
        nodes: hosts.len() as u32,
        size: None,
        master_addr: hosts
            .first()
            .with_context(|| format!("{list} is empty"))?
            .clone(),
        master_port: set_port
            .unwrap_or(FIRST_PORT + (offset % u64::from(EPHEMERAL - FIRST_PORT)) as u16),
        per_node,
        task: None,
    };
    if step.is_none() {
        let from_layout =
            number("SLURM_NTASKS_PER_NODE")?.map(|tasks| tasks.saturating_mul(world.nodes));
        world.size = number("SLURM_NTASKS")?.or(from_layout);
        return Ok(world);
    }
    let required = |name| number(name)?.with_context(|| format!("{name} is not set"));
    let counts =
        variable("SLURM_STEP_TASKS_PER_NODE").context("SLURM_STEP_TASKS_PER_NODE is not set")?;
    let counts = hostlist::expand_counts(&counts)?;
    let (node_rank, local_rank) = (required("SLURM_NODEID")?, required("SLURM_LOCALID")?);
    let local_size = *counts
        .get(node_rank as usize)
        .context("SLURM_NODEID is beyond SLURM_STEP_TASKS_PER_NODE")?;
    // With a topology plugin, Slurm 26.05 may put task 0 on any host. Counting from the list keeps
    // rank 0 on the first, where the others look for it.
    let sum = |counts: &[u32]| {
        counts
            .iter()
            .fold(0u32, |sum, count| sum.saturating_add(*count))
    };
    let in_blocks = variable("SLURM_DISTRIBUTION")
        .is_none_or(|how| how.starts_with("block") || how.starts_with('*'));
    let rank = if in_blocks {
        sum(&counts[..node_rank as usize]).saturating_add(local_rank)
    } else {
        required("SLURM_PROCID")?
    };
    world.size = Some(sum(&counts));
    world.task = Some(Task {
        rank,
        local_rank,
        node_rank,
        local_size,
    });
    Ok(world)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn world_of(variables: &str) -> World {
        let find = |name: &str| {
            variables
                .split(' ')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        world(|name| find(name).map(String::from), false).unwrap()
    }

    #[test]
    fn the_batch_step_has_no_rank() {
        let world =
            world_of("SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-2] SLURM_PROCID=0 SLURM_NTASKS=4");
        let names: Vec<_> = world
            .variables()
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        assert_eq!(
            names,
            ["WORLD_SIZE", "NNODES", "MASTER_ADDR", "MASTER_PORT"]
        );
    }

    #[test]
    fn a_task_of_an_uneven_step_uses_the_steps_hosts_and_keeps_a_set_port() {
        let world = world_of(
            "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-9] SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[3-5] MASTER_PORT=1234 \
             SLURM_STEP_TASKS_PER_NODE=2(x2),1 SLURM_NODEID=2 SLURM_LOCALID=0 SLURM_PROCID=4",
        );
        assert_eq!(
            world.task,
            Some(Task {
                rank: 4,
                local_rank: 0,
                node_rank: 2,
                local_size: 1
            })
        );
        assert_eq!(
            (world.size, world.master_addr.as_str(), world.master_port),
            (Some(5), "n3", 1234)
        );
    }
}
