//! What has to be true of a training, whatever was done to it.

use anyhow::{Result, ensure};
use serde_json::Value;
use slurmline_core::run::Run;

use super::faults::Fault;
use super::trial::Trial;
use crate::cluster;

impl Trial<'_> {
    /// A job that ended short of the finish did so for a reason that is true.
    pub fn check_cause(&self, status: &Value) -> Result<()> {
        let struck = &self.struck[self.struck_earlier..];
        let reason = status["reason"].as_str().unwrap_or_default();
        // Faults that hit the whole cluster come from other trainings too, and can cut a first save short.
        let tore_its_first_save = reason.contains("only incomplete checkpoints");
        let is_true = match status["state"].as_str() {
            Some("cancelled") => struck.contains(&Fault::Cancel),
            Some("failed") => {
                !reason.is_empty()
                    && (tore_its_first_save || struck.iter().any(|fault| fault.may_fail_a_job()))
            }
            Some("timeout") => {
                reason.starts_with("no progress") && self.struck.contains(&Fault::TimeLimit)
            }
            _ => false,
        };
        ensure!(
            is_true,
            "job {} is {} ({reason}) after {struck:?}",
            self.job(),
            status["state"]
        );
        Ok(())
    }

    pub fn check_all(&mut self, reference: &[u8]) -> Result<()> {
        ensure!(
            self.weights()? == reference,
            "the final weights differ from an undisturbed training's"
        );
        self.until("its processes to end", |trial| {
            Ok(trial.processes("").is_empty())
        })?;
        for (job, attempts) in &self.cancelled {
            let status = self.status(job)?;
            ensure!(
                status["state"] == "cancelled"
                    && status["attempts"].as_array().map(Vec::len) == Some(*attempts),
                "cancelled job {job} came back"
            );
        }
        if self.on_cluster() {
            self.check_slurms_view()?;
        }
        for job in &self.jobs {
            let status = self.status(job)?;
            ensure!(
                (status["state"] == "finished") == (job == self.job()),
                "job {job} is {}",
                status["state"]
            );
            ensure!(
                Run::open(&self.root.join(job))?.is_some(),
                "job {job} has no record"
            );
            let history =
                std::fs::read_to_string(self.root.join(job).join("slurmline/history.jsonl"))
                    .unwrap_or_default();
            let is_whole = history
                .lines()
                .all(|line| serde_json::from_str::<Value>(line).is_ok());
            ensure!(
                is_whole || self.struck.contains(&Fault::FullDisk),
                "the history of job {job} has a torn line"
            );
        }
        self.check_sweep()
    }

    /// What a failed check leaves to go by. Also ends the training's jobs, whose disk the next one needs.
    pub fn evidence(&self) -> String {
        let (root, jobs) = (self.root.display(), self.jobs.join(" "));
        let show = format!(
            "for job in {jobs}; do slurm-status $job; done; tail -n 25 {root}/.slurmline/*/batch.log; slurm-cancel {jobs}"
        );
        self.shell(&format!("set +e; {{ {show}; }} 2>&1; true"))
            .unwrap_or_default()
    }

    /// Slurm has each job once, and calls only the finished one COMPLETED.
    fn check_slurms_view(&mut self) -> Result<()> {
        let list = "squeue -h -t all -o '%i %T %Z %o' | { grep \" $HOME .*script.sh\" || true; } | cut -d' ' -f1,2";
        self.until("Slurm to be done with it", |trial| {
            Ok(!["COMPLETING", "RUNNING", "PENDING"]
                .iter()
                .any(|state| trial.patiently(list).is_ok_and(|jobs| jobs.contains(state))))
        })?;
        for line in self.patiently(list)?.lines() {
            let (job, state) = line.split_once(' ').unwrap_or_default();
            ensure!(
                self.jobs.iter().any(|known| known == job),
                "job {job} is a double"
            );
            ensure!(
                state != "COMPLETED" || job == self.job(),
                "Slurm calls the unfinished job {job} COMPLETED"
            );
        }
        Ok(())
    }

    /// After one more job on every node, no staged copy or rendezvous file is left.
    fn check_sweep(&mut self) -> Result<()> {
        let partition = if self.on_cluster() { "-p whole" } else { "" };
        let job = self.patiently(&format!(
            "slurm-submit {partition} -N 3 {} -- true",
            self.common_options()
        ))?;
        self.shell(&format!("slurm-wait {job}"))?;
        let find = format!(
            "find {} -mindepth 2 2>/dev/null; true",
            self.stage_dir().display()
        );
        let staged = match self.on_cluster() {
            true => ["n1", "n2", "n3"]
                .iter()
                .map(|node| cluster::as_root(node, &find))
                .collect::<Result<String>>()?,
            false => self.shell(&format!("set +e; {find}"))?,
        };
        let rendezvous =
            self.shell(&format!("ls {}/.slurmline/rendezvous", self.root.display()))?;
        ensure!(
            staged.is_empty() && rendezvous.is_empty(),
            "left behind: {staged} {rendezvous}"
        );
        Ok(())
    }
}
