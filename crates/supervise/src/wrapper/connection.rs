//! Which task a wrapper is, and how it reaches its supervisor.

use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use rustix::io::FdFlags;
use slurmline_core::paths;
use slurmline_slurm::task::Identity;

use crate::plan::WrapperMode;

pub fn identity(mode: &WrapperMode) -> Result<Identity> {
    match mode {
        WrapperMode::Slurm => Identity::from_environment().context("a task is started by srun"),
        WrapperMode::Local {
            rank,
            local_rank,
            node,
        } => Ok(Identity {
            rank: *rank,
            local_rank: *local_rank,
            node: node.clone(),
        }),
        WrapperMode::Foreground { .. } => Ok(Identity {
            rank: 0,
            local_rank: 0,
            node: paths::hostname(),
        }),
    }
}

/// Where the orders come from, and where the reports go.
#[expect(
    unsafe_code,
    reason = "std has no safe way to take over an inherited descriptor"
)]
pub fn streams(mode: &WrapperMode) -> Result<(Box<dyn Read + Send>, Box<dyn Write>)> {
    let WrapperMode::Foreground { socket } = *mode else {
        return Ok((Box::new(io::stdin()), Box::new(io::stdout())));
    };
    ensure!(socket > 2, "{socket} is not the number of a socket");
    // SAFETY: the supervisor passed this descriptor on for us alone, and nothing else here uses it.
    let socket = unsafe { UnixStream::from_raw_fd(socket) };
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    Ok((Box::new(socket.try_clone()?), Box::new(socket)))
}
