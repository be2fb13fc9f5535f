//! Where on the cluster a trial runs, which decides the faults that it can have.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use fastrand::Rng;

use super::fault::Fault;
use crate::cluster::{self, STATE};
use crate::tools;

/// Each node has one of each of these resources. An urgent job that asks for one preempts the job
/// that holds it. The first workers get one each.
const TOKENS: [&str; 4] = ["red", "green", "blue", "black"];
/// The next workers get three nodes each, of which a job needs two.
const OWN_NODES: [[&str; 3]; 3] = [["s1", "s2", "s3"], ["s4", "s5", "s6"], ["s7", "s8", "s9"]];
const SHARED_NODES: [&str; 3] = ["n1", "n2", "n3"];

/// A node fails this check once the campaign has made a file with its name.
const NODE_CHECK: &str = "--node-check 'test ! -e ~/bad-$SLURMD_NODENAME'";

/// How many times as likely as another fault one is that only some trials can have.
const WEIGHT_OF_RARE_FAULTS: usize = 4;

/// A trial's place on the cluster. The default is that of the local back end.
#[derive(Debug, Default)]
pub struct Setting {
    /// The resource that its jobs hold, if they can be preempted.
    pub token: Option<&'static str>,
    /// Whether its jobs run on n3, the shared node that can be set down.
    pub uses_third_node: bool,
    /// The nodes that no other trial uses meanwhile.
    pub own_nodes: Option<[&'static str; 3]>,
    /// Whether its jobs restart with `--restart resubmit`.
    pub resubmits: bool,
    /// Whether each host has a cache of 30 s for its run root.
    pub has_stale_caches: bool,
}

impl Setting {
    /// Draws the setting of a trial of this worker.
    pub fn draw(random: &mut Rng, worker: usize) -> Self {
        let token = TOKENS.get(worker).copied();
        let later_worker = worker.checked_sub(TOKENS.len());
        let own_nodes = later_worker.and_then(|it| OWN_NODES.get(it).copied());
        Self {
            token,
            uses_third_node: random.bool() && token.is_none() && own_nodes.is_none(),
            own_nodes,
            resubmits: random.u8(..3) == 0,
            has_stale_caches: random.u8(..4) == 0,
        }
    }

    /// The run root as jobs see it, and the same directory with no cache in between.
    pub fn run_roots(&self, trial: &str, worker: usize) -> [PathBuf; 2] {
        if self.has_stale_caches {
            ["stale", "behind-stale"].map(|dir| format!("{STATE}/{dir}/{trial}/runs").into())
        } else {
            let root = PathBuf::from(format!("{STATE}/disks/{worker}/runs"));
            [root.clone(), root]
        }
    }

    /// The faults that only the cluster has, each as often as it should be drawn.
    pub fn faults(&self) -> Vec<Fault> {
        let mut rare = Vec::new();
        if self.token.is_some() {
            rare.push(Fault::Preemption);
        }
        if self.uses_third_node {
            rare.push(Fault::NodeDown);
        }
        if self.own_nodes.is_some() {
            rare.extend([Fault::NodeCutOff, Fault::NodeFrozen, Fault::BadNode]);
        }
        let mut faults = [&Fault::ON_CLUSTER[..], &rare.repeat(WEIGHT_OF_RARE_FAULTS)].concat();
        // That file system is the machine's own disk.
        if !self.has_stale_caches {
            faults.push(Fault::FullDisk);
        }
        faults
    }

    /// The options that put a job there.
    pub fn options(&self, random: &mut Rng) -> String {
        let mut options = vec!["--setup 'export LD_PRELOAD=~/../faulty_disk.so'".to_owned()];
        if let Some(token) = self.token {
            let partition = ["scavenge", "grace"][random.usize(..2)];
            options.push(format!("-p {partition} --gres {token}:1"));
        }
        if self.uses_third_node {
            options.push("-p whole -w n1,n3".to_owned());
        }
        if self.own_nodes.is_some() {
            options.push(format!("-p {} {NODE_CHECK}", self.partition()));
        }
        if self.resubmits {
            options.push("--restart resubmit".to_owned());
        }
        options.join(" ")
    }

    /// The nodes that its jobs may have used.
    pub fn nodes(&self) -> [&'static str; 3] {
        self.own_nodes.unwrap_or(SHARED_NODES)
    }

    /// The partition that has just those nodes.
    pub fn partition(&self) -> String {
        self.own_nodes
            .map_or("whole".to_owned(), |[first, ..]| format!("from-{first}"))
    }
}

/// Builds the library with which trials' jobs can meet a faulty file system.
pub fn prepare_cluster() -> Result<()> {
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]);
    compiler.arg(cluster::home().join("faulty_disk.so"));
    tools::run(compiler.arg(tools::repository().join("tests/faulty_disk.c")))
}
