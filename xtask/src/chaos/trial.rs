//! A trial is one training with its faults: where it runs, and what has happened to it so far.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use super::evidence::{Evidence, Strike};
use super::fault::Fault;
use super::status::Status;
use super::trainer::Trainer;
use crate::journal::{self, AttemptLog};
use crate::{cluster, tools};

/// Each node has one of each of these resources. An urgent job that asks for one preempts the job
/// that holds it. The first workers get one each.
const TOKENS: [&str; 4] = ["red", "green", "blue", "black"];

/// The milliseconds of a step. Saves have to be more than a moment apart, or else each could be
/// excused from being copied.
const LOCAL_STEP_TIME: u64 = 75;
const CLUSTER_STEP_TIME: u64 = 150;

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
    /// What kind of trainer it has.
    pub trainer: Trainer,
    /// Whether its jobs are submitted with a time limit that they will reach.
    pub has_short_limit: bool,
    /// The line that submitted its first job.
    pub submit_line: String,
    /// The ids of the first job and of its resumes.
    pub jobs: Vec<String>,
    /// The status of each job that has ended, by its id.
    pub statuses: BTreeMap<String, Status>,
    /// How many of its jobs were told to start from zero.
    pub fresh_starts: usize,
    /// The faults that were tried, in order.
    pub strikes: Vec<Strike>,
    /// How many faults hit during the recovery from another.
    pub faults_during_recovery: usize,
    /// The jobs that must never run again.
    pub cancelled: Vec<CancelledJob>,
}

impl<'a> Trial<'a> {
    /// Makes the home of trial `number`. No two trials of one `worker` run at once.
    pub fn new(site: &'a Site, seed: u64, number: u64, worker: usize) -> Result<Self> {
        // Slurm remembers the jobs of an earlier campaign, and a trial knows its own by its home.
        let name = format!("campaign{}-trial{number}", std::process::id());
        let mut random = Rng::with_seed(seed << 32 | number);
        let step_time = match site {
            Site::Cluster => CLUSTER_STEP_TIME,
            Site::Local { .. } => LOCAL_STEP_TIME,
        };
        let trainer = Trainer::draw(&mut random, seed.wrapping_add(number), step_time);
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
            random,
            trainer,
            has_short_limit: false,
            submit_line: String::new(),
            jobs: Vec::new(),
            statuses: BTreeMap::new(),
            fresh_starts: 0,
            strikes: Vec::new(),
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

    /// The faults that have hit, in order.
    pub fn faults(&self) -> Vec<Fault> {
        let hits = self.strikes.iter().filter(|strike| strike.has_hit);
        hits.map(|strike| strike.fault).collect()
    }

    /// Its trainer's journal. slurmline does not look there, and no fault fills that disk.
    pub fn journal_path(&self) -> PathBuf {
        self.home.join("journal.jsonl")
    }

    /// What its trainer has written to the journal so far.
    pub fn journal(&self) -> Result<Vec<AttemptLog>> {
        journal::read(&self.journal_path())
    }

    /// All that is known of it now.
    pub fn evidence(&self) -> Result<Evidence<'_>> {
        Ok(Evidence {
            trainer: self.trainer,
            strikes: &self.strikes,
            logs: self.journal()?,
            statuses: &self.statuses,
        })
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
        match self.site {
            Site::Cluster => {
                let home = self.home.display();
                let mut bash = cluster::script(["run", "bash", "-euo", "pipefail", "-c"]);
                tools::read(bash.arg(format!("export HOME={home}; mkdir -p ~; cd; {lines}")))
            }
            Site::Local { path, .. } => tools::read_at_home(&self.home, path, lines),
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
