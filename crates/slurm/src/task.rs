//! A task's place in its job, from Slurm's variables and without asking the controller.

use std::net::TcpListener;

use anyhow::{Context, Result};
use slurmline_core::options;
use slurmline_core::paths::variable;
use slurmline_core::world::{FIRST_PORT, Task, World};

use crate::hostlist;

/// Where Linux's range of ephemeral ports starts unless a site moved it. All ranks must agree
/// without talking, so the node's own setting cannot be used.
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
/// Jobs with neighbouring ids share nodes, so each gets a block of ports, one for each step.
const PORTS_PER_JOB: u64 = 17;
/// A restart moves to another block, since the last allocation may still hold its port.
const PORT_SHIFT_PER_RESTART: u64 = 4001;
/// Processes outside Slurm start their search for a free port at one of this many places.
const PORT_SEARCH_STARTS: usize = 10_000;

/// The job's `--gpus-per-task`. Slurm 26.05 gives it only in a list such as `cpu=2,gres/gpu:a100=1`.
pub(crate) fn gpus_per_task() -> Option<u32> {
    match variable("SLURM_GPUS_PER_TASK") {
        Some(gpus) => options::gpu_count(&gpus),
        None => options::gpus_in_gres(&variable("SLURM_TRES_PER_TASK")?.replace('=', ":")),
    }
}

/// This process as srun numbered it.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its number among all tasks of the step.
    pub rank: u32,
    /// Its number among the tasks on its node.
    pub local_rank: u32,
    /// Slurm's name for its node.
    pub node: String,
}

impl Identity {
    /// The identity that Slurm's variables describe. `None` outside a job.
    pub fn from_environment() -> Option<Self> {
        Some(Self {
            rank: variable("SLURM_PROCID")?.parse().ok()?,
            local_rank: variable("SLURM_LOCALID")?.parse().ok()?,
            node: variable("SLURMD_NODENAME")?,
        })
    }
}

/// A set of variables, whose errors name the variable.
struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        (self.0)(name)
    }

    fn required_text(&self, name: &str) -> Result<String> {
        self.text(name)
            .with_context(|| format!("{name} is not set"))
    }

    fn number(&self, name: &str) -> Result<Option<u32>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        let number = text
            .parse()
            .with_context(|| format!("{name} is `{text}`, not a number"))?;
        Ok(Some(number))
    }

    fn required_number(&self, name: &str) -> Result<u32> {
        self.number(name)?
            .with_context(|| format!("{name} is not set"))
    }
}

/// The world that `variable` describes: a task's, a batch script's, or outside a job a world of
/// one. `per_node` is as in [`World::per_node`].
pub fn world(variable: impl Fn(&str) -> Option<String>, per_node: bool) -> Result<World> {
    let variables = Variables(&variable);
    let chosen_port = chosen_port(&variables)?;
    let Some(job) = variables.number("SLURM_JOB_ID")? else {
        return Ok(World::alone(
            chosen_port.unwrap_or_else(free_port),
            per_node,
        ));
    };
    // The batch script has a SLURM_PROCID too, so only the step tells whether this is a task.
    let step = variables
        .text("SLURM_STEP_ID")
        .and_then(|step| sruns_step(&step));
    let list_name = match step {
        Some(_) => "SLURM_STEP_NODELIST",
        None => "SLURM_JOB_NODELIST",
    };
    let hosts = hostlist::expand(&variables.required_text(list_name)?)?;
    let first_host = hosts
        .first()
        .with_context(|| format!("{list_name} is empty"))?;
    let restart = variables.number("SLURM_RESTART_COUNT")?.unwrap_or(0);
    let mut world = World {
        nodes: hosts.len() as u32,
        size: None,
        master_addr: first_host.clone(),
        master_port: chosen_port.unwrap_or(agreed_port(job, restart, step)),
        per_node,
        task: None,
    };
    if step.is_some()
        && variables
            .text("SLURM_DISTRIBUTION")
            .is_some_and(|it| it.starts_with("arbitrary"))
    {
        world.master_addr = host_of_rank_zero(&variables)?;
    }
    if step.is_some() {
        let counts = variables.required_text("SLURM_STEP_TASKS_PER_NODE")?;
        let tasks_per_node = hostlist::expand_counts(&counts)?;
        world.size = Some(total(&tasks_per_node));
        world.task = Some(task(&variables, &tasks_per_node)?);
    } else {
        let tasks_per_node = variables.number("SLURM_NTASKS_PER_NODE")?;
        let from_layout = tasks_per_node.map(|tasks| tasks.saturating_mul(world.nodes));
        world.size = variables.number("SLURM_NTASKS")?.or(from_layout);
    }
    Ok(world)
}

/// With `-m arbitrary`, that need not be the first of the step's hosts.
fn host_of_rank_zero(variables: &Variables) -> Result<String> {
    let list = variables
        .text("SLURM_ARBITRARY_NODELIST")
        .unwrap_or_default();
    let first = hostlist::expand(&list)
        .ok()
        .and_then(|hosts| hosts.into_iter().next());
    let Some(host) = first.or_else(|| variables.text("MASTER_ADDR")) else {
        slurmline_core::fail!(
            "with `-m arbitrary`, Slurm does not tell a task where rank 0 runs",
            hint = "set MASTER_ADDR to that host"
        );
    };
    Ok(host)
}

fn task(variables: &Variables, tasks_per_node: &[u32]) -> Result<Task> {
    let node_rank = variables.required_number("SLURM_NODEID")?;
    let local_rank = variables.required_number("SLURM_LOCALID")?;
    let local_size = *tasks_per_node
        .get(node_rank as usize)
        .context("SLURM_NODEID is beyond SLURM_STEP_TASKS_PER_NODE")?;
    let is_in_blocks = match variables.text("SLURM_DISTRIBUTION") {
        Some(distribution) => distribution.starts_with("block") || distribution.starts_with('*'),
        None => true,
    };
    // With a topology plugin, Slurm 26.05 may put task 0 on any host. Counting along the list keeps
    // rank 0 on the first, where the others look for it.
    let rank = if is_in_blocks {
        total(&tasks_per_node[..node_rank as usize]).saturating_add(local_rank)
    } else {
        variables.required_number("SLURM_PROCID")?
    };
    Ok(Task {
        rank,
        local_rank,
        node_rank,
        local_size,
    })
}

fn total(counts: &[u32]) -> u32 {
    counts.iter().copied().fold(0, u32::saturating_add)
}

/// The port that the user has set.
fn chosen_port(variables: &Variables) -> Result<Option<u16>> {
    let Some(text) = variables.text("MASTER_PORT") else {
        return Ok(None);
    };
    let port = text
        .parse()
        .with_context(|| format!("MASTER_PORT is `{text}`, not a port; unset it"))?;
    Ok(Some(port))
}

/// The port that every task of a step works out alike.
fn agreed_port(job: u32, restart: u32, step: Option<u32>) -> u16 {
    let block = u64::from(job) * PORTS_PER_JOB + u64::from(restart) * PORT_SHIFT_PER_RESTART;
    let within_block = step.map_or(0, |step| u64::from(step) + 1);
    let port_count = u64::from(FIRST_EPHEMERAL_PORT - FIRST_PORT);
    FIRST_PORT + ((block + within_block) % port_count) as u16
}

/// A port that nothing on this machine listens on now.
fn free_port() -> u16 {
    let start = std::process::id() as usize % PORT_SEARCH_STARTS;
    for port in (FIRST_PORT..FIRST_EPHEMERAL_PORT).skip(start) {
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
    FIRST_PORT
}

/// Whether this process runs in a step that srun has started.
pub fn is_inside_srun() -> bool {
    std::env::var("SLURM_STEP_ID").is_ok_and(|step| sruns_step(&step).is_some())
}

/// srun's steps count from 0. The batch script and the shell of salloc have negative numbers, which
/// some releases print as unsigned.
fn sruns_step(step: &str) -> Option<u32> {
    step.parse::<i32>().ok()?.try_into().ok()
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
            "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-9] SLURM_STEP_ID=0 \
             SLURM_STEP_NODELIST=n[3-5] MASTER_PORT=1234 \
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
