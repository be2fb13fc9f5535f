//! Nodes that a test has to itself, so that it can break them.

use std::process::Command;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::sandbox::repository;

const MAX_CLEAN_UP_TIME: Duration = Duration::from_secs(120);

/// The spare nodes that no test has, or `None` before the first is taken.
static FREE: Mutex<Option<Vec<String>>> = Mutex::new(None);
static GIVEN_BACK: Condvar = Condvar::new();

/// Nodes in a partition of their own. Dropping this makes them healthy, and gives them back.
pub struct SpareNodes {
    /// In Slurm's order, so a job gets the first of them if it can.
    pub names: Vec<String>,
    /// The partition that has just these nodes.
    pub partition: String,
    /// The processes that the nodes had before the test: their daemons.
    daemons: Vec<String>,
}

impl SpareNodes {
    /// Waits until `count` nodes are free.
    pub fn take(count: usize) -> Self {
        let mut pool = FREE.lock().unwrap_or_else(PoisonError::into_inner);
        let names = loop {
            let free = pool.get_or_insert_with(all_spare_nodes);
            if free.len() >= count {
                free.sort();
                break Vec::from_iter(free.drain(..count));
            }
            pool = GIVEN_BACK
                .wait(pool)
                .unwrap_or_else(PoisonError::into_inner);
        };
        drop(pool);
        let partition = format!("only-{}", names.join("-"));
        let nodes = names.join(",");
        // An earlier test may have made it.
        as_admin(&format!(
            "scontrol show partition {partition} || \
             scontrol create partition={partition} nodes={nodes} maxtime=60 preemptmode=off"
        ));
        Self {
            daemons: processes_on(&names),
            names,
            partition,
        }
    }

    /// Takes the network link of the node at `index` down. It still reaches the file systems.
    pub fn cut_off(&self, index: usize) {
        cluster(&["cut-off", &self.names[index]]);
    }

    /// Brings that link back up.
    pub fn reconnect(&self, index: usize) {
        cluster(&["reconnect", &self.names[index]]);
    }

    /// Stops all processes of the node at `index`.
    pub fn freeze(&self, index: usize) {
        cluster(&["freeze", &self.names[index]]);
    }

    /// Lets them run again.
    pub fn thaw(&self, index: usize) {
        cluster(&["thaw", &self.names[index]]);
    }

    /// Tells Slurm that the node at `index` has failed, sooner than it would find out.
    pub fn set_down(&self, index: usize) {
        let node = &self.names[index];
        // Without the drain, an answer that was already on its way can put it back in service.
        as_admin(&format!(
            "scontrol update node={node} state=drain reason=test
             scontrol update node={node} state=down reason=test"
        ));
    }

    /// Waits until Slurm has cleared a node that has returned of all that its jobs left there.
    pub fn until_only_daemons_run_on(&self, index: usize) {
        let deadline = Instant::now() + MAX_CLEAN_UP_TIME;
        while !processes_on(&self.names[index..=index])
            .iter()
            .all(|pid| self.daemons.contains(pid))
        {
            assert!(Instant::now() < deadline, "processes stay on the node");
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Lets Slurm use that node again.
    pub fn resume(&self, index: usize) {
        let node = &self.names[index];
        // Slurm refuses this for a node that is in service.
        as_admin(&format!("scontrol update node={node} state=resume || true"));
    }
}

impl Drop for SpareNodes {
    fn drop(&mut self) {
        as_admin(&format!("scancel --partition={}", self.partition));
        for index in 0..self.names.len() {
            self.thaw(index);
            self.reconnect(index);
        }
        // Steps that Slurm has given up on would get in the way of the next test's job.
        let mut leftovers = processes_on(&self.names);
        leftovers.retain(|pid| !self.daemons.contains(pid));
        as_admin(&format!("kill -KILL {} || true", leftovers.join(" ")));
        for node in &self.names {
            as_admin(&format!(
                "until sinfo -hN -p spare -n {node} -o %T | grep -qxE 'idle-?|planned' || ((SECONDS > 90)); do
                     scontrol update node={node} state=resume; sleep 1
                 done"
            ));
        }
        let mut pool = FREE.lock().unwrap_or_else(PoisonError::into_inner);
        pool.get_or_insert_default().append(&mut self.names);
        GIVEN_BACK.notify_all();
    }
}

/// s1 to s9. `SPARE_NODES="s4 s5"` leaves the others to whoever else uses the cluster.
fn all_spare_nodes() -> Vec<String> {
    match std::env::var("SPARE_NODES") {
        Ok(names) => names.split_whitespace().map(str::to_owned).collect(),
        Err(_) => (1..=9).map(|number| format!("s{number}")).collect(),
    }
}

fn processes_on(nodes: &[String]) -> Vec<String> {
    let mut pids = Vec::new();
    for node in nodes {
        let namespace = format!("slurmline-{node}");
        let listed = Command::new("ip")
            .args(["netns", "pids", &namespace])
            .output();
        let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
        pids.extend(listed.lines().map(str::to_owned));
    }
    pids
}

fn as_admin(script: &str) {
    cluster(&["on", "login", "bash", "-c", script]);
}

fn cluster(arguments: &[&str]) {
    let mut command = Command::new(repository().join("xtask/cluster.sh"));
    let output = command.args(arguments).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{arguments:?}: {errors}");
}
