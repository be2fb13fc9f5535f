//! A trial is one training with its faults: where it runs, and what has happened to it so far.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use super::fault::Fault;
use super::status::Status;
use crate::{cluster, tools};

/// Each node has one of each of these resources. An urgent job that asks for one preempts the job
/// that holds it. The first workers get one each.
const TOKENS: [&str; 4] = ["red", "green", "blue", "black"];

const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

/// What programs say while the controller is down, or a node is. Another trial may have done that.
const TEMPORARY_ERRORS: [&str; 3] = ["Unable to contact", "is still", "currently not available"];
const TRIES: u32 = 30;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(2);

/// Where trials run.
pub enum Site {
    /// On the test cluster.
    Cluster,
    /// On the local back end.
    Local {
        /// The directory in which each trial gets a home.
        homes: PathBuf,
        /// A `PATH` with our programs.
        path: OsString,
    },
}

/// A job that a fault cancelled.
pub struct CancelledJob {
    /// Its id.
    pub id: String,
    /// How many attempts it had when it ended.
    pub attempts: usize,
}

/// One training, from its submit through its faults and resumes to its final weights.
pub struct Trial<'a> {
    site: &'a Site,
    /// The `HOME` of all its processes, and of no others.
    pub home: PathBuf,
    /// The directory of its run directories.
    pub run_root: PathBuf,
    /// Where its nodes stage data.
    pub stage_dir: PathBuf,
    /// The resource that its jobs hold, if they can be preempted.
    pub token: Option<&'static str>,
    /// Whether its jobs run on n3, the node that can be set down.
    pub uses_third_node: bool,
    /// Decides its options and faults.
    pub random: Rng,
    /// The ids of the first job and of its resumes.
    pub jobs: Vec<String>,
    /// The faults that have hit, in order.
    pub faults: Vec<Fault>,
    /// How many of `faults` hit the jobs before the latest.
    pub faults_of_earlier_jobs: usize,
    /// How many of `faults` hit during the recovery from another.
    pub faults_during_recovery: usize,
    /// The jobs that must never run again.
    pub cancelled: Vec<CancelledJob>,
}

impl<'a> Trial<'a> {
    /// Makes the home of trial `number`. No two trials of one `worker` run at once.
    pub fn new(site: &'a Site, seed: u64, number: u64, worker: usize) -> Result<Self> {
        let name = format!("trial{number}");
        let home = match site {
            Site::Cluster => cluster::home().join(&name),
            Site::Local { homes, .. } => homes.join(&name),
        };
        let mut trial = Self {
            site,
            run_root: home.join("runs"),
            stage_dir: home.join("disk"),
            home,
            token: None,
            uses_third_node: false,
            random: Rng::with_seed(seed << 32 | number),
            jobs: Vec::new(),
            faults: Vec::new(),
            faults_of_earlier_jobs: 0,
            faults_during_recovery: 0,
            cancelled: Vec::new(),
        };
        if trial.on_cluster() {
            trial.run_root = format!("{}/disks/{worker}/runs", cluster::STATE).into();
            trial.stage_dir = format!("/scratch/{name}").into();
            trial.token = TOKENS.get(worker).copied();
            if trial.token.is_none() {
                trial.uses_third_node = trial.random.bool();
            }
        }
        slurmline_core::files::remove(&trial.run_root)?;
        trial.shell("mkdir -p data; echo sample > data/one")?;
        Ok(trial)
    }

    /// Whether it runs on Slurm.
    pub fn on_cluster(&self) -> bool {
        matches!(self.site, Site::Cluster)
    }

    /// The id of its latest job; empty before the first.
    pub fn job(&self) -> &str {
        self.jobs.last().map_or("", String::as_str)
    }

    /// How often it has been resumed.
    pub fn resumes(&self) -> usize {
        self.jobs.len().saturating_sub(1)
    }

    /// The run directory of its latest job.
    pub fn run_dir(&self) -> PathBuf {
        self.run_root.join(self.job())
    }

    /// The model that its latest job finished with.
    pub fn final_weights(&self) -> Result<Vec<u8>> {
        Ok(fs_err::read(
            self.run_dir().join("model_final.safetensors"),
        )?)
    }

    /// The options that its training shares with the job that cleans up after it.
    pub fn common_options(&self) -> String {
        let backend = if self.on_cluster() { "slurm" } else { "local" };
        let run_root = self.run_root.display();
        let stage_dir = self.stage_dir.display();
        format!(
            "--backend {backend} --run-dir {run_root}/%j --rendezvous file \
             --stage d=data --stage-dir {stage_dir}"
        )
    }

    /// Runs shell lines as its user, in its home, and returns their stdout.
    pub fn shell(&self, lines: &str) -> Result<String> {
        let lines = format!(
            "export HOME={}; mkdir -p ~; cd; {lines}",
            self.home.display()
        );
        match self.site {
            Site::Cluster => {
                let mut bash = cluster::script(["run", "bash", "-euo", "pipefail", "-c"]);
                tools::read(bash.arg(lines))
            }
            Site::Local { path, .. } => {
                tools::read(tools::bash(&lines).env_clear().env("PATH", path))
            }
        }
    }

    /// As [`Self::shell`], but tries again while the cluster is out of order.
    pub fn shell_with_retries(&self, line: &str) -> Result<String> {
        for _ in 0..TRIES {
            match self.shell(line) {
                Err(error) if is_temporary(&error) => std::thread::sleep(PAUSE_BETWEEN_TRIES),
                result => return result,
            }
        }
        bail!("`{line}` failed {TRIES} times")
    }

    /// What `slurm-status` says of a job.
    pub fn status(&self, job: &str) -> Result<Status> {
        let record = self.shell(&format!("slurm-status {job} --json"))?;
        Ok(serde_json::from_str(&record)?)
    }

    /// Waits until `is_done` says so. `what` names the event for the error after five minutes.
    pub fn wait_for(
        &mut self,
        what: &str,
        mut is_done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        let pause = Duration::from_millis(if self.on_cluster() { 400 } else { 100 });
        while !is_done(self)? {
            ensure!(Instant::now() < deadline, "gave up waiting for {what}");
            std::thread::sleep(pause);
        }
        Ok(())
    }
}

/// A program's stderr is all that there is to go by: its exit code is 1 for any failure.
fn is_temporary(error: &anyhow::Error) -> bool {
    let message = error.to_string();
    TEMPORARY_ERRORS.iter().any(|words| message.contains(words))
}
