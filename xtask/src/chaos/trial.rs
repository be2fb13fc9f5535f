//! A trial is one training with its faults: where it runs, and what has happened to it so far.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use super::evidence::{Evidence, Strike};
use super::fault::Fault;
use super::setting::Setting;
use super::status::{End, Status};
use super::trainer::Trainer;
use crate::journal::{self, AttemptLog};
use crate::{cluster, tools};

/// The milliseconds of a step. Saves have to be more than a moment apart, or else each could be
/// excused from being copied.
const LOCAL_STEP_TIME: u64 = 75;
const CLUSTER_STEP_TIME: u64 = 150;

const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

/// What programs say while the controller is down, or a node is. Another trial may have done that.
const TEMPORARY_ERRORS: [&str; 5] = [
    "Unable to contact",
    "Connection reset",
    "Zero Bytes were",
    "Socket timed out",
    "currently not available",
];
const TRIES: u32 = 30;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(2);

/// Lists the id and the state of each job that Slurm has from this trial's home, the latest last.
const LIST_SLURMS_JOBS: &str = r#"
    squeue -h -t all -S i -o '%i %T %Z %o' |
        { grep " $HOME .*/.slurmline/" || true; } |
        cut -d' ' -f1,2"#;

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
    /// The same directory with no cache in between, where the campaign reads it.
    pub true_run_root: PathBuf,
    /// Where its nodes stage data.
    pub stage_dir: PathBuf,
    /// Its place on the cluster.
    pub setting: Setting,
    /// The `--retries` of its jobs.
    pub retries: usize,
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
    /// How often Slurm held one of its jobs, and the campaign released it.
    pub releases: usize,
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
            true_run_root: home.join("runs"),
            stage_dir: home.join("disk"),
            home,
            setting: Setting::default(),
            retries: random.usize(..3),
            random,
            trainer,
            has_short_limit: false,
            submit_line: String::new(),
            jobs: Vec::new(),
            statuses: BTreeMap::new(),
            fresh_starts: 0,
            releases: 0,
            strikes: Vec::new(),
            faults_during_recovery: 0,
            cancelled: Vec::new(),
        };
        if trial.on_cluster() {
            trial.setting = Setting::draw(&mut trial.random, worker);
            [trial.run_root, trial.true_run_root] = trial.setting.run_roots(&name, worker);
            trial.stage_dir = format!("/scratch/{name}").into();
        }
        slurmline_core::files::remove(&trial.true_run_root)?;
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

    /// Whether one of its nodes fails its check.
    pub fn has_a_bad_node(&self) -> bool {
        self.faults().contains(&Fault::BadNode)
    }

    /// The id and the state of each job that Slurm has of it, the latest last.
    pub fn slurm_jobs(&self) -> Result<Vec<(String, String)>> {
        let listed = self.shell_with_retries(LIST_SLURMS_JOBS)?;
        let jobs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(jobs
            .map(|(id, state)| (id.to_owned(), state.to_owned()))
            .collect())
    }

    /// Slurm's id for its latest job, which each resubmit changes.
    pub fn slurm_job(&self) -> Result<String> {
        let latest = self.slurm_jobs()?.pop();
        Ok(latest.map_or_else(|| self.job().to_owned(), |(id, _)| id))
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
        let mut logs = self.journal()?;
        let late_entries = journal::take_late_entries(&mut logs);
        Ok(Evidence {
            trainer: self.trainer,
            strikes: &self.strikes,
            logs,
            late_entries,
            statuses: &self.statuses,
        })
    }

    /// The run directory of its latest job.
    pub fn run_dir(&self) -> PathBuf {
        self.true_run_root.join(self.job())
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

    /// Waits until this attempt of the latest job has ended, and returns how.
    pub fn wait_for_end(&mut self, attempt: usize) -> Result<Option<End>> {
        self.wait_for("the attempt to end", |trial| {
            let status = trial.status(trial.job())?;
            Ok(status.ended_attempts() > attempt || !status.is_live())
        })?;
        let status = self.status(self.job())?;
        Ok(status.attempts.get(attempt).and_then(|attempt| attempt.end))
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
