//! The file that a rank's output goes to.

use std::io::Write;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use fs_err as fs;
use slurmline_core::run::ATTEMPT_HEADER;
use slurmline_core::store::RunDir;
use slurmline_core::{clock, files, text};
use slurmline_slurm::task::Identity;

use crate::plan::Plan;

/// A rank's log, during one attempt.
pub struct RankLog {
    dir: PathBuf,
    path: PathBuf,
    /// The line that opens the attempt, until it is written.
    header: Option<String>,
    /// The attempt is the first, and has no checkpoint. In an empty log, that needs no line.
    is_plain_start: bool,
    /// Its size when the trainer started.
    initial_size: Option<u64>,
}

impl RankLog {
    pub fn new(plan: &Plan, identity: &Identity) -> Self {
        let run_dir = RunDir::new(&plan.run_dir);
        Self {
            dir: run_dir.logs(),
            path: run_dir.rank_log(identity.rank),
            header: Some(format!(
                "{ATTEMPT_HEADER}{} at {} on {}: {}\n",
                plan.attempt,
                clock::stamp(clock::now()),
                identity.node,
                plan.description
            )),
            is_plain_start: plan.attempt == 0 && plan.checkpoint.is_none(),
            initial_size: None,
        }
    }

    /// Opens the log for the trainer.
    pub fn open_for_trainer(&mut self) -> Result<fs::File> {
        let log = self.open()?;
        self.initial_size = Some(log.metadata()?.len());
        Ok(log)
    }

    /// When the log last grew since the trainer's start, in seconds since the epoch.
    pub fn last_output(&self) -> Option<f64> {
        let metadata = fs::metadata(&self.path).ok()?;
        let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        (metadata.len() > self.initial_size?).then_some(modified.as_secs_f64())
    }

    /// Opens the log for appending. The first time, it writes the line that opens the attempt.
    fn open(&mut self) -> Result<fs::File> {
        let mut log = files::appender(&self.path).or_else(|_| {
            fs::create_dir_all(&self.dir)?;
            files::appender(&self.path)
        })?;
        if let Some(header) = &self.header
            && (!self.is_plain_start || log.metadata()?.len() > 0)
        {
            let line_break = self.line_break();
            log.write_all(format!("{line_break}{header}").as_bytes())?;
        }
        self.header = None;
        Ok(log)
    }

    /// Puts a message of ours where the trainer's own errors would be.
    pub fn note(&mut self, message: &str) -> Result<()> {
        let mut log = self.open()?;
        let line = format!(
            "{}[slurmline] {}\n",
            self.line_break(),
            text::single_line(message)
        );
        Ok(log.write_all(line.as_bytes())?)
    }

    /// What has to come before a line of ours. A progress bar leaves its own line open.
    fn line_break(&self) -> &'static str {
        if files::ends_mid_line(&self.path) {
            "\n"
        } else {
            ""
        }
    }
}
