//! Keeping the job off some nodes from its next start on.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use slurmline_core::options::{Options, Restart};
use slurmline_core::{error, text};

use super::current::{Allocation, number};
use crate::columns::{self, SEPARATOR};
use crate::error::SlurmError;
use crate::{environment, hostlist, script};

/// How sbatch says that no set of nodes fits a job.
const NO_NODES_FIT: [&str; 3] = [
    "node configuration is not available",
    "Required node not available",
    "Node count specification invalid",
];

/// How the states of nodes start that take no job until an administrator acts.
const OUT_OF_SERVICE: [&str; 5] = ["down", "drain", "fail", "future", "inval"];

/// Whether a job can go on without some nodes.
#[derive(Clone, Debug, PartialEq)]
pub enum Avoidance {
    /// It can.
    Possible,
    /// It cannot, for this reason.
    Impossible(String),
    /// The controller did not answer.
    Unknown,
}

/// Where the controller lets the job run.
struct Placement {
    required: Vec<String>,
    excluded: BTreeSet<String>,
    partition: String,
}

impl Allocation {
    /// Whether the job, which has `options`, could start again on other nodes than `nodes`.
    pub fn can_avoid(&self, nodes: &[String], options: &Options) -> Avoidance {
        match self.obstacle(nodes, options) {
            Ok(None) => Avoidance::Possible,
            Ok(Some(why)) => Avoidance::Impossible(why),
            Err(failure) if failure.downcast_ref().is_some_and(SlurmError::may_pass) => {
                Avoidance::Unknown
            }
            Err(failure) => Avoidance::Impossible(error::one_line(&failure)),
        }
    }

    /// Adds `nodes` to those that the job stays off. Slurm allows that only once it is requeued.
    pub fn exclude(&self, nodes: &[String]) -> Result<()> {
        let mut excluded = self.placement()?.excluded;
        if nodes.iter().all(|node| excluded.contains(node)) {
            return Ok(());
        }
        excluded.extend(nodes.iter().cloned());
        let job = format!("JobId={}", self.id);
        let list = format!("ExcNodeList={}", joined(&excluded));
        self.client.run("scontrol", ["update", &job, &list])?;
        Ok(())
    }

    fn obstacle(&self, nodes: &[String], options: &Options) -> Result<Option<String>> {
        let mut placement = self.placement()?;
        let named = nodes.iter().filter(|it| placement.required.contains(it));
        let named: Vec<_> = named.map(String::as_str).collect();
        if !named.is_empty() {
            return Ok(Some(format!(
                "--nodelist names {}",
                text::short_list(named)
            )));
        }
        if options.restart == Restart::Requeue && self.ask("--Format=Requeue")?.trim() == "0" {
            let why = "it cannot be requeued; with --restart resubmit it could";
            return Ok(Some(why.to_owned()));
        }
        placement.excluded.extend(nodes.iter().cloned());
        // Once it runs, the controller shows only one of the partitions that the job may use.
        let partition = options.partition.as_ref().unwrap_or(&placement.partition);
        let usable = self.nodes_in_service(partition)?;
        let left = usable.difference(&placement.excluded).count();
        let needed = number("SLURM_JOB_NUM_NODES").unwrap_or(1);
        if left < needed || fits_nowhere(options, partition, &placement.excluded)? {
            return Ok(Some("too few other nodes fit it".to_owned()));
        }
        Ok(None)
    }

    fn placement(&self) -> Result<Placement> {
        let answer = self.ask(&format!("--format=%n{SEPARATOR}%x{SEPARATOR}%P"))?;
        let row = columns::rows(&answer).pop();
        let [required, excluded, partition] = row.context("squeue does not show the job")?;
        Ok(Placement {
            required: hosts(required)?,
            excluded: hosts(excluded)?.into_iter().collect(),
            partition: partition.to_owned(),
        })
    }

    fn ask(&self, format: &str) -> Result<String> {
        let job = format!("--jobs={}", self.id);
        let arguments = ["--noheader", "--all", "--states=all", &job, format];
        Ok(self.client.run("squeue", arguments)?)
    }

    fn nodes_in_service(&self, partition: &str) -> Result<BTreeSet<String>> {
        let partition = format!("--partition={partition}");
        let format = format!("--format=%N{SEPARATOR}%T");
        let arguments = ["--noheader", "--Node", &partition, &format];
        let answer = self.client.run("sinfo", arguments)?;
        let mut rows = columns::rows(&answer);
        rows.retain(|[_, state]| !OUT_OF_SERVICE.iter().any(|it| state.starts_with(it)));
        Ok(rows.iter().map(|[node, _]| node.to_string()).collect())
    }
}

/// Only Slurm can match features, GPUs and memory. It also refuses the test for reasons that say
/// nothing about nodes, such as a full queue, so counting them is still needed.
fn fits_nowhere(options: &Options, partition: &str, excluded: &BTreeSet<String>) -> Result<bool> {
    let mut command = Command::new("sbatch");
    environment::as_submitted(&mut command, options);
    command.args([
        "--test-only",
        "--wrap=true",
        &format!("--partition={partition}"),
    ]);
    // Slurm's test fails whenever a job names some of its nodes and excludes others.
    let unnamed = Options {
        nodelist: None,
        ..options.clone()
    };
    command.args(script::resources(&unnamed)?).current_dir("/");
    command.arg(format!("--exclude={}", joined(excluded)));
    let said = command.stdin(Stdio::null()).output()?.stderr;
    let said = String::from_utf8_lossy(&said);
    Ok(NO_NODES_FIT.iter().any(|words| said.contains(words)))
}

fn hosts(list: &str) -> Result<Vec<String>> {
    match list {
        "" | "(null)" => Ok(Vec::new()),
        list => hostlist::expand(list),
    }
}

fn joined(nodes: &BTreeSet<String>) -> String {
    Vec::from_iter(nodes.iter().map(String::as_str)).join(",")
}
