//! A task's place in a distributed job, as variables and as placeholders.
//!
//! "World" is PyTorch's word for all the ranks of a job.

use std::env;

use crate::route;

/// The variables that describe a world. A job never inherits them from whoever submitted it.
pub const VARIABLES: &[&str] = &[
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "NODE_RANK",
    "GROUP_RANK",
    "NNODES",
    "MASTER_ADDR",
    "MASTER_PORT",
];

/// Ports for the rendezvous start here and end below the kernel's ephemeral range.
pub const FIRST_PORT: u16 = 20_000;

const LOOPBACK_ADDRESS: &str = "127.0.0.1";
const LOOPBACK_INTERFACE: &str = "lo";

/// A distributed job, as one process in it sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    /// The number of nodes.
    pub nodes: u32,
    /// The number of tasks, where it is known.
    pub size: Option<u32>,
    /// The address of rank 0's node.
    pub master_addr: String,
    /// The port on which the ranks meet there.
    pub master_port: u16,
    /// Each task starts its own workers, as torchrun does. A rank of ours would mislead them.
    pub per_node: bool,
    /// `None` in a batch script, which is not a task.
    pub task: Option<Task>,
}

/// Which task of a [`World`] a process is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    /// Its number among all the tasks.
    pub rank: u32,
    /// Its number among the tasks of its node.
    pub local_rank: u32,
    /// The number of its node.
    pub node_rank: u32,
    /// How many tasks its node has.
    pub local_size: u32,
}

impl World {
    /// A world of one task, on this machine.
    pub fn alone(master_port: u16, per_node: bool) -> Self {
        Self {
            nodes: 1,
            size: Some(1),
            master_addr: LOOPBACK_ADDRESS.into(),
            master_port,
            per_node,
            task: Some(Task {
                rank: 0,
                local_rank: 0,
                node_rank: 0,
                local_size: 1,
            }),
        }
    }

    /// The world that [`Self::variables`] described to this process, if `variable` finds one.
    pub fn inherited(variable: impl Fn(&str) -> Option<String>, per_node: bool) -> Option<Self> {
        let number = |name| variable(name)?.parse::<u32>().ok();
        let nodes = number("NNODES")?;
        let node_rank = number("NODE_RANK")?;
        // With one task for each node, the variables about ranks are not set.
        let rank = number("RANK");
        Some(Self {
            nodes,
            size: Some(number("WORLD_SIZE").unwrap_or(nodes)),
            master_addr: variable("MASTER_ADDR")?,
            master_port: variable("MASTER_PORT")?.parse().ok()?,
            per_node: per_node || rank.is_none(),
            task: Some(Task {
                rank: rank.unwrap_or(node_rank),
                local_rank: number("LOCAL_RANK").unwrap_or(0),
                node_rank,
                local_size: number("LOCAL_WORLD_SIZE").unwrap_or(1),
            }),
        })
    }

    /// The variables that a task gets in addition, except those that its user has set.
    pub fn defaults(&self) -> Vec<(&'static str, String)> {
        let mut defaults = Vec::new();
        // Gloo would use the address that the host's name resolves to, which may be a loopback one.
        if env::var_os("GLOO_SOCKET_IFNAME").is_none()
            && let Some(interface) = self.interface()
        {
            defaults.push(("GLOO_SOCKET_IFNAME", interface));
        }
        // Python would hold its output back, since the log is not a terminal.
        if env::var_os("PYTHONUNBUFFERED").is_none() {
            defaults.push(("PYTHONUNBUFFERED", "1".into()));
        }
        defaults
    }

    /// Those of the [`VARIABLES`] that have a value in this world, with their values.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        for &name in VARIABLES {
            if let Some(value) = self.variable(name) {
                variables.push((name, value));
            }
        }
        variables
    }

    /// The value of the placeholder `name`, if that is about the world and is known.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        let value = match name {
            "rank" => self.task?.rank.to_string(),
            "local_rank" => self.task?.local_rank.to_string(),
            "node_rank" => self.task?.node_rank.to_string(),
            "world_size" => self.size?.to_string(),
            "nodes" => self.nodes.to_string(),
            "master_addr" => self.master_addr.clone(),
            "master_port" => self.master_port.to_string(),
            "dist_url" => format!("tcp://{}:{}", self.master_addr, self.master_port),
            _ => return None,
        };
        Some(value)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = match name {
            "RANK" | "LOCAL_RANK" | "WORLD_SIZE" | "LOCAL_WORLD_SIZE" if self.per_node => {
                return None;
            }
            "RANK" => self.task?.rank.to_string(),
            "LOCAL_RANK" => self.task?.local_rank.to_string(),
            "WORLD_SIZE" => self.size?.to_string(),
            "LOCAL_WORLD_SIZE" => self.task?.local_size.to_string(),
            "NODE_RANK" | "GROUP_RANK" => self.task?.node_rank.to_string(),
            "NNODES" => self.nodes.to_string(),
            "MASTER_ADDR" => self.master_addr.clone(),
            "MASTER_PORT" => self.master_port.to_string(),
            _ => return None,
        };
        Some(value)
    }

    /// The network interface through which this node reaches the others.
    fn interface(&self) -> Option<String> {
        if self.master_addr == LOOPBACK_ADDRESS {
            Some(LOOPBACK_INTERFACE.into())
        } else {
            route::default_interface()
        }
    }
}
