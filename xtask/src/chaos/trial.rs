//! One training, from its submit through its faults and resumes to its final weights.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Arena;
use super::faults::Fault;
use crate::{cluster, tools};

/// The tokens that a training can be preempted over, one for each of the first workers.
const TOKENS: [&str; 4] = ["red", "green", "blue", "black"];

pub struct Trial<'a> {
    arena: &'a Arena,
    pub home: PathBuf,
    pub root: PathBuf,
    pub token: Option<&'static str>,
    pub random: fastrand::Rng,
    pub uses_third_node: bool,
    /// The first job and its resumes.
    pub jobs: Vec<String>,
    pub struck: Vec<Fault>,
    /// How many of `struck` the jobs before the latest had.
    pub struck_earlier: usize,
    pub during_recovery: usize,
    /// Each cancelled job with the attempts that it had then.
    pub cancelled: Vec<(String, usize)>,
}

impl<'a> Trial<'a> {
    pub fn new(arena: &'a Arena, number: u64, worker: usize, seed: u64) -> Result<Self> {
        let (home, on_cluster) = (
            arena.homes.join(format!("trial{number}")),
            arena.local_path.is_none(),
        );
        let mut random = fastrand::Rng::with_seed(seed << 32 | number);
        let trial = Self {
            arena,
            root: if on_cluster {
                format!("{}/disks/{worker}/runs", cluster::STATE).into()
            } else {
                home.join("runs")
            },
            home,
            token: TOKENS.get(worker).copied().filter(|_| on_cluster),
            uses_third_node: on_cluster && worker >= TOKENS.len() && random.bool(),
            random,
            jobs: Vec::new(),
            struck: Vec::new(),
            struck_earlier: 0,
            during_recovery: 0,
            cancelled: Vec::new(),
        };
        slurmline_core::files::remove(&trial.root)?;
        trial.shell("mkdir -p data; echo sample > data/one")?;
        Ok(trial)
    }

    pub fn on_cluster(&self) -> bool {
        self.arena.local_path.is_none()
    }

    /// Runs shell lines as the training's user, in its home.
    pub fn shell(&self, lines: &str) -> Result<String> {
        let lines = format!(
            "export HOME={}; mkdir -p ~; cd; {lines}",
            self.home.display()
        );
        match &self.arena.local_path {
            Some(path) => tools::read(tools::bash(&lines).env_clear().env("PATH", path)),
            None => tools::read(&mut cluster::script([
                "run", "bash", "-euo", "pipefail", "-c", &lines,
            ])),
        }
    }

    /// The final weights of a training that nothing disturbs.
    pub fn undisturbed(&mut self) -> Result<Vec<u8>> {
        let submit = self.submit_line("", 0);
        self.jobs
            .push(self.shell(&format!("{submit} | slurm-wait"))?);
        self.weights()
    }

    pub fn suffer(&mut self, reference: &[u8]) -> Result<()> {
        let faults: Vec<_> = (0..4).map(|_| Fault::draw(self)).collect();
        let limit = match self.on_cluster() {
            true => "-t 10 --warn 55s",
            false if faults.contains(&Fault::TimeLimit) => "-t 4s --warn 2s --max-timeouts 99",
            false => "",
        };
        let submit = self.submit_line(limit, if self.on_cluster() { 100 } else { 25 });
        let first = if faults.contains(&Fault::SubmitterKilled) {
            self.submit_and_die(&submit)?
        } else {
            None
        };
        self.jobs
            .push(first.map_or_else(|| self.patiently(&submit), Ok)?);
        for fault in faults
            .into_iter()
            .filter(|fault| *fault != Fault::SubmitterKilled)
        {
            let hurried = !self.struck.is_empty() && self.random.u8(..3) == 0;
            if !self.await_training(hurried)? {
                break;
            }
            if fault.strike(self)? {
                self.struck.push(fault);
                self.during_recovery += usize::from(hurried);
            }
        }
        self.until("the last job to finish", |trial| {
            Ok(trial.advance()?["state"] == "finished")
        })?;
        self.check_all(reference)
    }

    pub fn job(&self) -> &str {
        self.jobs.last().map_or("", String::as_str)
    }

    pub fn status(&self, job: &str) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.shell(&format!("slurm-status {job} --json"))?,
        )?)
    }

    pub fn run_dir(&self) -> PathBuf {
        self.root.join(self.job())
    }

    pub fn weights(&self) -> Result<Vec<u8>> {
        Ok(fs_err::read(
            self.run_dir().join("model_final.safetensors"),
        )?)
    }

    pub fn until(
        &mut self,
        what: &str,
        mut done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(300);
        while !done(self)? {
            ensure!(Instant::now() < deadline, "gave up waiting for {what}");
            std::thread::sleep(Duration::from_millis(if self.on_cluster() {
                400
            } else {
                100
            }));
        }
        Ok(())
    }

    /// Runs a line again while it fails for want of a controller, which another training may have stopped.
    pub fn patiently(&self, line: &str) -> Result<String> {
        for _ in 0..30 {
            match self.shell(line) {
                Err(error)
                    if ["Unable to contact", "is still", "currently not available"]
                        .iter()
                        .any(|words| error.to_string().contains(words)) =>
                {
                    std::thread::sleep(Duration::from_secs(2));
                }
                other => return other,
            }
        }
        bail!("`{line}` never got through")
    }

    pub fn stage_dir(&self) -> PathBuf {
        if self.on_cluster() {
            PathBuf::from("/scratch").join(self.home.file_name().unwrap_or_default())
        } else {
            self.home.join("disk")
        }
    }

    /// The options that the training's jobs and the job that sweeps up after them share.
    pub fn common_options(&self) -> String {
        let backend = if self.on_cluster() { "slurm" } else { "local" };
        format!(
            "--backend {backend} --run-dir {}/%j --rendezvous file --stage d=data --stage-dir {}",
            self.root.display(),
            self.stage_dir().display()
        )
    }

    fn submit_line(&mut self, limit: &str, step_time: u32) -> String {
        let place = self
            .token
            .map(|token| {
                format!(
                    "-p {} --gres {token}:1",
                    ["scavenge", "grace"][self.random.usize(..2)]
                )
            })
            .unwrap_or_default();
        let nodes = if self.uses_third_node {
            "-p whole -w n1,n3"
        } else {
            ""
        };
        let listens = ["--handler", "--stop-file {stop_file}", ""][self.random.usize(..3)];
        format!(
            "slurm-submit {} {place} {nodes} {limit} -N 2 --ntasks-per-node 2 --retries {} --resume-arg=--resume={{checkpoint}} \
             -- toy_trainer --out {{run_dir}} --steps 200 --save-every 10 --step-time {step_time} --save-time {} {listens}",
            self.common_options(),
            self.random.u8(..3),
            2 * step_time,
        )
    }

    /// Kills the submitter just before or just after its sbatch. Returns the job, if one came of it.
    fn submit_and_die(&mut self, submit: &str) -> Result<Option<String>> {
        let sbatch = if self.random.bool() {
            "/usr/bin/sbatch \"$@\" > ~/queued;"
        } else {
            ""
        };
        self.shell(&format!("mkdir fake; : > queued; printf '#!/bin/bash\n%s kill -9 $PPID' '{sbatch}' > fake/sbatch; chmod +x fake/sbatch"))?;
        ensure!(
            self.shell(&format!("PATH=~/fake:$PATH {submit}")).is_err(),
            "the submitter lived"
        );
        self.struck.push(Fault::SubmitterKilled);
        let Some(job) = Some(self.shell("cat queued")?).filter(|job| !job.is_empty()) else {
            return Ok(None);
        };
        self.until("the orphaned job to make itself known", |trial| {
            Ok(trial.root.join(&job).exists())
        })?;
        Ok(Some(job))
    }

    /// Waits until an attempt runs, and unless `hurried`, until it has trained a while. False if training is over.
    fn await_training(&mut self, hurried: bool) -> Result<bool> {
        let mut finished = false;
        self.until("an attempt", |trial| {
            let status = trial.advance()?;
            finished = status["state"] == "finished";
            let is_open = status["attempts"]
                .as_array()
                .and_then(|all| all.last())
                .is_some_and(|last| last["end"].is_null());
            Ok(finished
                || is_open
                    && !trial
                        .processes(if hurried {
                            "--submission"
                        } else {
                            "toy_trainer"
                        })
                        .is_empty())
        })?;
        let longest = if self.on_cluster() { 3000 } else { 800 };
        std::thread::sleep(Duration::from_millis(if hurried {
            0
        } else {
            self.random.u64(300..longest)
        }));
        Ok(!finished)
    }

    /// The latest job's status. If it has ended short of the finish, its cause is checked and it is resumed.
    fn advance(&mut self) -> Result<Value> {
        let status = self.status(self.job())?;
        if !matches!(
            status["state"].as_str(),
            Some("pending" | "running" | "finished")
        ) {
            self.check_cause(&status)?;
            let resume = format!("slurm-resume {} --fresh --submit", self.job());
            self.jobs
                .push(self.patiently(&resume).context("it cannot be resumed")?);
            self.struck_earlier = self.struck.len();
        }
        Ok(status)
    }
}
