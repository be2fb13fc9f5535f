//! Attempts that began to save without having loaded the checkpoint that they were offered.

use std::path::{Path, PathBuf};

use slurmline_checkpoint::Search;
use slurmline_core::history::{Attempt, State};
use slurmline_core::run::Run;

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
        let kept = kept_for(run, &attempts[..position], start.attempt);
        Some(Self::new(run, start.attempt, offered, kept, state))
    }

    /// The report on one attempt. `kept` is the directory with the copy.
    pub fn new(
        run: &Run,
        attempt: u32,
        offered: PathBuf,
        kept: Option<PathBuf>,
        state: State,
    ) -> Self {
        Self {
            attempt,
            likely_fix: resume_hint::likely_fix(run, &offered),
            kept: kept.map(|dir| Kept {
                command: command_to_continue(run, &dir, &offered, state),
                dir,
            }),
            offered,
        }
    }

    /// The report in words, one fact on each line.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![
            format!(
                "attempt {} began to save without loading {}, so it probably started from zero",
                self.attempt,
                self.offered.display()
            ),
            format!("likely cause: {}", self.likely_fix),
        ];
        if let Some(Kept { dir, command }) = &self.kept {
            let dir = dir.display();
            lines.push(format!("the earlier checkpoint is kept in {dir}"));
            lines.push(format!("to continue from it: {command}"));
        }
        lines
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
        .find(|dir| dir.is_dir())
}

fn command_to_continue(run: &Run, kept: &Path, offered: &Path, state: State) -> String {
    let id = run.id;
    let mut command = String::new();
    if state.is_live() {
        command += &format!("slurm-cancel {id}; slurm-wait {id}; ");
    }
    command += &match shared_checkpoint_dir(run) {
        // Every job of the training uses this directory, so nothing is carried into it.
        Some(dir) => format!(
            "cp -a --backup=numbered {}/. {} && slurm-resume {id}",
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
    let dir = Search::new(&run.dir, run.options().ok()?).ok()?.dir;
    if is_inside(&dir, &run.dir) {
        None
    } else {
        Some(dir)
    }
}

fn is_inside(path: &Path, dir: &Path) -> bool {
    let below = path.strip_prefix(dir);
    below.is_ok_and(|below| !below.starts_with(".."))
}
