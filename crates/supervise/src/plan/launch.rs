//! How a wrapper is started, and what it reads.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::data::Plan;
use crate::protocol::Order;

/// The first argument that makes `slurm-run` a wrapper.
pub const WRAPPER_FLAG: &str = "--task";

/// One line from the supervisor. The plan is the first.
#[derive(Debug, Deserialize, Serialize)]
pub enum ToWrapper {
    Plan(Box<Plan>),
    Order(Order),
    /// The supervisor has just seen that it is not superseded.
    Heartbeat,
    /// For rank 0's stdin, under `--here`. Empty at its end.
    Typed(Vec<u8>),
}

/// Who started a wrapper. Its arguments say so.
#[derive(Debug)]
pub enum WrapperMode {
    /// srun did, and its variables give the rank.
    Slurm,
    /// The supervisor did: on the local back end, or for a batch script.
    Local {
        rank: u32,
        local_rank: u32,
        node: String,
    },
    /// The debug back end did. The standard streams are the trainer's, so the supervisor is on the
    /// inherited socket with this number.
    Foreground { socket: i32 },
}

impl WrapperMode {
    /// The arguments of `slurm-run` that start a wrapper in this mode.
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![WRAPPER_FLAG.to_owned()];
        match self {
            Self::Slurm => {}
            Self::Local {
                rank,
                local_rank,
                node,
            } => arguments.extend([rank.to_string(), local_rank.to_string(), node.clone()]),
            Self::Foreground { socket } => arguments.push(socket.to_string()),
        }
        arguments
    }

    /// Reads the arguments after [`WRAPPER_FLAG`].
    pub fn parse(arguments: &[String]) -> Result<Self> {
        Ok(match arguments {
            [] => Self::Slurm,
            [socket] => Self::Foreground {
                socket: socket.parse()?,
            },
            [rank, local_rank, node] => Self::Local {
                rank: rank.parse()?,
                local_rank: local_rank.parse()?,
                node: node.clone(),
            },
            _ => bail!("{WRAPPER_FLAG} is for slurmline's own use"),
        })
    }
}
