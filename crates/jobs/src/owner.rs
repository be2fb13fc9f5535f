//! Who owns something temporary, and whether that owner still lives.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use slurmline_core::id::JobId;
use slurmline_core::paths;
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::client::{self, Client};
use slurmline_tree::stage;

use slurmline_core::processes::Process;

/// Tells programs inside a job who owns what they stage.
pub const VARIABLE: &str = "SLURMLINE_OWNER";

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// One allocation of a Slurm job.
    Job {
        raw_id: u64,
        restart: u32,
        cluster: String,
    },
    /// The start time tells it from a later process with the same pid.
    Process {
        pid: i32,
        started: u64,
        host: String,
    },
}

impl Owner {
    pub fn job(allocation: &Allocation) -> Self {
        Self::Job {
            raw_id: allocation.raw_id,
            restart: allocation.restart,
            cluster: client::cluster_name().to_owned(),
        }
    }

    pub fn process(pid: u32) -> Self {
        let started = Process::read(pid as i32).map_or(0, |process| process.started);
        Self::Process {
            pid: pid as i32,
            started,
            host: paths::hostname(),
        }
    }

    /// The job that this process runs in, if any.
    pub fn current() -> Option<Self> {
        let named = paths::variable(VARIABLE).and_then(|name| Self::parse(&name));
        named.or_else(|| Allocation::from_environment().as_ref().map(Self::job))
    }

    pub fn parse(name: &str) -> Option<Self> {
        match name.splitn(4, '-').collect::<Vec<_>>()[..] {
            ["job", id, restart, cluster] => Some(Self::Job {
                raw_id: id.parse().ok()?,
                restart: restart.parse().ok()?,
                cluster: cluster.into(),
            }),
            ["pid", pid, started, host] => Some(Self::Process {
                pid: pid.parse().ok()?,
                started: started.parse().ok()?,
                host: host.into(),
            }),
            _ => None,
        }
    }

    /// Whether it is a process that is known to be gone. Of another host's nothing is known.
    pub fn is_dead_process(&self) -> bool {
        matches!(self, Self::Process { pid, started, host }
            if *host == paths::hostname() && Process::read(*pid).is_none_or(|process| process.started != *started))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job {
                raw_id,
                restart,
                cluster,
            } => write!(f, "job-{raw_id}-{restart}-{cluster}"),
            Self::Process { pid, started, host } => write!(f, "pid-{pid}-{started}-{host}"),
        }
    }
}

/// Removes the entries of `dir` that are named for owners known to be gone, as a SIGKILL leaves them.
pub fn sweep(dir: &Path, own: &str) {
    let names = std::fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let names = names
        .map(|name| slurmline_core::store::owner_of_stage_entry(&name).to_owned())
        .filter(|name| name != own);
    let owners: Vec<_> = names.filter_map(|name| Owner::parse(&name)).collect();
    let job_here = |owner: &Owner| match owner {
        Owner::Job {
            raw_id,
            restart,
            cluster,
        } if cluster == client::cluster_name() => Some((*raw_id, *restart)),
        _ => None,
    };
    let ids: Vec<_> = owners
        .iter()
        .filter_map(job_here)
        .map(|(number, _)| JobId {
            local: false,
            number,
            index: None,
        })
        .collect();
    // Asking by user finds array elements too, whose raw ids are all that is known here.
    let queue = if ids.is_empty() {
        None
    } else {
        Client::default().queue(&[]).ok()
    };
    let live: Option<HashSet<_>> = queue.map(|jobs| {
        jobs.iter()
            .filter(|job| job.state.meaning().is_live())
            .map(|job| (job.raw_id, job.restarts))
            .collect()
    });
    for owner in owners {
        if owner.is_dead_process()
            || job_here(&owner)
                .zip(live.as_ref())
                .is_some_and(|(job, live)| !live.contains(&job))
        {
            // Another sweeper may be at it, and what stays is swept again.
            let _ = stage::discard(&dir.join(owner.to_string()));
        }
    }
}
