//! Attempts that began to save without having loaded the checkpoint that they were offered.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::fresh;
use slurmline_core::history::{Attempt, State};
use slurmline_core::ownership;
use slurmline_core::run::Run;

use crate::label::Label;
use crate::{resume_hint, shell};

/// What to tell the user about the latest such attempt of a job.
#[derive(Clone, Debug)]
pub struct NotLoaded {
    /// The attempt's number.
    pub attempt: u32,
    /// The checkpoint that it was offered.
    pub offered: PathBuf,
    /// What to try.
    pub likely_fix: String,
    /// The copy of what the trainer had saved before it started over, if there is one.
    pub kept: Option<Kept>,
}

/// A copy of a checkpoint that was not loaded.
#[derive(Clone, Debug)]
pub struct Kept {
    /// The directory that holds it.
    pub dir: PathBuf,
    /// The line of shell that continues the training from it.
    pub command: String,
}

impl NotLoaded {
    /// The report on the latest of `attempts` that did not load, for a job that is in `state`.
    pub fn find(run: &Run, attempts: &[Attempt], state: State) -> Option<Self> {
        let position = attempts
            .iter()
            .rposition(|attempt| attempt.observed.loaded == Some(false))?;
        let start = &attempts[position].start;
        let offered = start.checkpoint.clone()?;
        let mut report = Self::new(run, start.attempt, offered);
        if let Some(dir) = kept_for(run, &attempts[..position], start.attempt) {
            report.kept = Some(report.kept_in(run, dir, state));
        }
        Some(report)
    }

    /// The report on one attempt, with no copy yet.
    pub fn new(run: &Run, attempt: u32, offered: PathBuf) -> Self {
        Self {
            attempt,
            likely_fix: resume_hint::likely_fix(run, &offered),
            kept: None,
            offered,
        }
    }

    /// Describes the copy in `dir`, for a job that is in `state`.
    pub fn kept_in(&self, run: &Run, dir: PathBuf, state: State) -> Kept {
        Kept {
            command: command_to_continue(run, &dir, &self.offered, state),
            dir,
        }
    }

    /// The report in words, one fact on each line.
    pub fn lines(&self) -> Vec<String> {
        // In a rank's log, a line that starts with "attempt" opens a new attempt.
        let mut lines = vec![
            format!(
                "the trainer began to save without loading {}, so attempt {} probably started \
                 from zero",
                self.offered.display(),
                self.attempt
            ),
            format!("likely cause: {}", self.likely_fix),
        ];
        lines.extend(self.kept.iter().flat_map(Kept::lines));
        lines
    }
}

impl Kept {
    /// Where it is and how to use it, one fact on each line.
    pub fn lines(&self) -> Vec<String> {
        vec![
            format!("the earlier checkpoint is kept in {}", self.dir.display()),
            format!("to continue from it: {}", self.command),
        ]
    }
}

/// The directory that keeps a checkpoint for the attempt `number`, which follows `earlier`.
///
/// When several attempts in a row start over, only what the first was offered is kept.
pub fn kept_for(run: &Run, earlier: &[Attempt], number: u32) -> Option<PathBuf> {
    let mut numbers = vec![number];
    for attempt in earlier.iter().rev() {
        match (attempt.observed.loaded, attempt.observed.saves) {
            (Some(false), _) => numbers.push(attempt.start.attempt),
            // It changed nothing.
            (None, Some(0)) => {}
            _ => break,
        }
    }
    let dirs = numbers.into_iter().rev();
    dirs.map(|number| run.files().not_loaded(run.id, number))
        .find(|dir| fresh::is_dir(dir))
}

/// The directory to resume `run` from, if `--require-resume` has stopped it and its supervisor did
/// not live to put the earlier checkpoint back.
pub(crate) fn still_to_put_back(run: &Run) -> Result<Option<PathBuf>> {
    // What is kept is closed to teammates, so it is looked at only where it can matter.
    if ownership::is_someone_elses(run) && !run.options()?.require_resume {
        return Ok(None);
    }
    match slurmline_checkpoint::pending_put_back(&run.dir)? {
        // The next job puts it back into a directory that it shares.
        Some(dir) if shared_checkpoint_dir(run).is_none() => Ok(Some(dir)),
        _ => Ok(None),
    }
}

fn command_to_continue(run: &Run, kept: &Path, offered: &Path, state: State) -> String {
    let id = Label::of(run).quoted();
    let mut command = String::new();
    if state.is_live() {
        command += &format!("slurm-cancel {id}; slurm-wait {id}; ");
    }
    command += &match shared_checkpoint_dir(run) {
        // Every job of the training uses this directory, so nothing is carried into it.
        Some(dir) => format!(
            "cp -a --backup=numbered {}/* {} && slurm-resume {id}",
            shell::quoted(kept),
            shell::quoted(&dir)
        ),
        None => format!("slurm-resume {id} --from {}", shell::quoted(kept)),
    };
    if state == State::Finished {
        command += " --force";
    }
    if let Some(flag) = resume_hint::missing_flag(run, offered) {
        command += &format!(" {flag}");
    }
    command + " | slurm-submit"
}

/// The job's `--checkpoint-dir`, if that is outside its run directory.
fn shared_checkpoint_dir(run: &Run) -> Option<PathBuf> {
    let search = Search::new(&run.dir, run.options().ok()?).ok()?;
    if search.last_good().is_outside_run_dir() {
        Some(search.dir)
    } else {
        None
    }
}
