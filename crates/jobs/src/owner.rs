//! Who owns something temporary, and whether that owner still lives.

use std::fmt;
use std::path::Path;

use slurmline_core::process::Process;
use slurmline_core::{paths, store};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::client::{self, Client};
use slurmline_slurm::queue::Queued;
use slurmline_tree::stage;

/// The variable that tells programs inside a job who owns what they stage.
pub const VARIABLE: &str = "SLURMLINE_OWNER";

/// An owner. Its [`Display`](fmt::Display) form is stored, in file names, claims and histories.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// One allocation of a Slurm job.
    Job {
        /// The job's own number. An element's is not its array's.
        raw_id: u64,
        /// How often the job was requeued before this allocation.
        restart: u32,
        /// The name of its cluster.
        cluster: String,
    },
    /// A process outside Slurm.
    Process {
        /// Its id.
        pid: i32,
        /// Clock ticks from boot to its start, which tell it from a later process with its id.
        started: u64,
        /// The machine that it runs on.
        host: String,
    },
}

impl Owner {
    /// The allocation as an owner.
    pub fn job(allocation: &Allocation) -> Self {
        Self::Job {
            raw_id: allocation.raw_id,
            restart: allocation.restart,
            cluster: client::cluster_name().to_owned(),
        }
    }

    /// The process of this machine that has the id `pid` now.
    pub fn process(pid: u32) -> Self {
        let pid = pid as i32;
        Self::Process {
            pid,
            // A process that has ended already gets a time that none can have.
            started: start_time(pid).unwrap_or(0),
            host: paths::hostname(),
        }
    }

    /// The job that this process runs in, if any.
    pub fn current() -> Option<Self> {
        if let Some(owner) = paths::variable(VARIABLE).as_deref().and_then(Self::parse) {
            return Some(owner);
        }
        Some(Self::job(&Allocation::from_environment()?))
    }

    /// Reads an owner's stored form.
    pub fn parse(name: &str) -> Option<Self> {
        // The last part may have hyphens of its own.
        let parts: Vec<&str> = name.splitn(4, '-').collect();
        match parts[..] {
            ["job", raw_id, restart, cluster] => Some(Self::Job {
                raw_id: raw_id.parse().ok()?,
                restart: restart.parse().ok()?,
                cluster: cluster.to_owned(),
            }),
            ["pid", pid, started, host] => Some(Self::Process {
                pid: pid.parse().ok()?,
                started: started.parse().ok()?,
                host: host.to_owned(),
            }),
            _ => None,
        }
    }

    /// Whether it is a process that is known to be gone. Nothing is known of another host's.
    pub fn is_dead_process(&self) -> bool {
        match self {
            Self::Process { pid, started, host } => {
                *host == paths::hostname() && start_time(*pid) != Some(*started)
            }
            Self::Job { .. } => false,
        }
    }

    fn is_job_of_this_cluster(&self) -> bool {
        matches!(self, Self::Job { cluster, .. } if cluster == client::cluster_name())
    }

    /// Whether it is the allocation that the controller's `job` has now.
    fn is_live_as(&self, job: &Queued) -> bool {
        let Self::Job {
            raw_id, restart, ..
        } = self
        else {
            return false;
        };
        job.raw_id == *raw_id && job.restarts == *restart && job.state.meaning().is_live()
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

fn start_time(pid: i32) -> Option<u64> {
    Some(Process::find(pid)?.started)
}

/// Removes the entries of `dir` that are named after owners known to be gone, as a SIGKILL leaves
/// them. `own` is the caller's own name, about which Slurm need not be asked.
pub fn remove_stale(dir: &Path, own: &str) {
    let mut stale = Vec::new();
    let mut allocations = Vec::new();
    for owner in other_owners(dir, own) {
        if owner.is_dead_process() {
            stale.push(owner);
        } else if owner.is_job_of_this_cluster() {
            allocations.push(owner);
        }
    }
    // Asking by user finds array elements too, of which only the raw ids are known here.
    if !allocations.is_empty()
        && let Ok(jobs) = Client::default().queue(&[])
    {
        allocations.retain(|owner| !jobs.iter().any(|job| owner.is_live_as(job)));
        stale.extend(allocations);
    }
    for owner in stale {
        // Another process may be removing it too. What stays is removed next time.
        let _ = stage::discard(&dir.join(owner.to_string()));
    }
}

fn other_owners(dir: &Path, own: &str) -> Vec<Owner> {
    let Ok(entries) = std::fs::read_dir(dir) else {
        return Vec::new();
    };
    let mut owners = Vec::new();
    for entry in entries.flatten() {
        let file_name = entry.file_name();
        let name = store::owner_of_stage_entry(file_name.to_str().unwrap_or_default());
        if name != own {
            owners.extend(Owner::parse(name));
        }
    }
    owners
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_the_entries_of_dead_processes_of_this_host_are_removed() {
        let dir = tempfile::tempdir().unwrap();
        let pid = std::process::id();
        let earlier_with_this_pid = format!("pid-{pid}-0-{}", paths::hostname());
        let kept = [
            Owner::process(pid).to_string(),
            format!("pid-{pid}-0-another-host"),
            "job-7-0-another-cluster".to_owned(),
            "notes".to_owned(),
        ];
        for name in kept.iter().chain([&earlier_with_this_pid]) {
            std::fs::create_dir(dir.path().join(name)).unwrap();
        }
        remove_stale(dir.path(), "");
        assert!(!dir.path().join(earlier_with_this_pid).exists());
        for name in kept {
            assert!(dir.path().join(&name).exists(), "{name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_stored_owner_is_read_back(name in "(job|pid)-[1-9][0-9]{0,8}-[0-9]-[a-z0-9.-]{0,12}") {
            prop_assert_eq!(Owner::parse(&name).unwrap().to_string(), name);
        }
    }
}
