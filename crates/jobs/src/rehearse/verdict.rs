//! What the history of a rehearsal proves, or why it proves nothing.

use std::path::Path;

use anyhow::{Error, Result};
use indicatif::HumanBytes;
use slurmline_core::history::{Attempt, EndCause};
use slurmline_core::job::Job;
use slurmline_core::run::Run;
use slurmline_core::units::TimeSpan;
use slurmline_core::{clock, error, text};

use super::changed_files::{self, ChangedFile};
use super::isolation;
use super::proof::Proof;
use crate::status::Status;
use crate::{logs, resume_hint};

const MAX_LISTED_FILES: usize = 5;

/// A rehearsal that has ended.
struct Ended<'a> {
    real: &'a Job,
    run: &'a Run,
    status: &'a Status,
    time: TimeSpan,
}

/// The proof that `real` resumes, from its rehearsal `run`, which had the limit `time`. The error
/// says what happened instead, and reads the run's files for that.
pub fn judge(real: &Job, run: &Run, status: &Status, time: TimeSpan) -> Result<Proof> {
    let ended = Ended {
        real,
        run,
        status,
        time,
    };
    let Some(last) = status.attempts.last() else {
        return Err(ended.cut_short());
    };
    let saving = status.attempts.iter().position(has_saved);
    let loading = saving.and_then(|position| status.attempts.get(position + 1));
    let cause = match status.end_of(last) {
        Some(
            EndCause::Crashed | EndCause::Stalled | EndCause::Infrastructure | EndCause::BadNode,
        ) => {
            return Err(ended.crashed(loading));
        }
        Some(cause @ (EndCause::Finished | EndCause::Requeued | EndCause::Timeout)) => cause,
        _ => return Err(ended.cut_short()),
    };
    let Some(saving) = saving.map(|position| &status.attempts[position]) else {
        return Err(ended.did_not_save(cause));
    };
    let Some(loading) = loading else {
        return Err(ended.did_not_start_again(cause));
    };
    let Some(checkpoint) = &loading.start.checkpoint else {
        return Err(ended.did_not_save(cause));
    };
    let checkpoint = checkpoint.strip_prefix(&run.dir).unwrap_or(checkpoint);
    if loading.observed.loaded != Some(true) {
        return Err(ended.did_not_load(checkpoint, loading, cause));
    }
    if cause != EndCause::Finished && !has_saved(loading) {
        return Err(ended.ended_after_load(cause));
    }
    let checkpoint = checkpoint.to_owned();
    Ok(Proof::new(checkpoint, saving, loading, real.options()))
}

/// Whether a save was seen during the attempt, or found after it.
pub fn has_saved(attempt: &Attempt) -> bool {
    attempt.ending().is_some_and(|ending| ending.has_saved())
}

impl Ended<'_> {
    fn cut_short(&self) -> Error {
        let mut message = format!("nothing is proved: the rehearsal's job {}", self.run.id);
        message += &format!(" ended early ({})", self.status.state);
        if let Some(reason) = &self.status.reason {
            message += &format!(": {reason}");
        }
        error::failure(
            message + &self.log_ends(),
            "remove the cause, and rehearse again",
        )
    }

    fn crashed(&self, loading: Option<&Attempt>) -> Error {
        let (when, hint) = match loading {
            None => (
                "before it was interrupted",
                "to debug it, run it with slurm-submit --backend debug",
            ),
            Some(attempt) if attempt.observed.loaded == Some(true) => (
                "after it opened its checkpoint",
                "the real job would crash in the same way at its first restart",
            ),
            Some(_) => (
                "when it was started again",
                "check that it takes the arguments of --resume-arg, and a used output directory",
            ),
        };
        let reason = self.status.reason.as_deref().unwrap_or("no cause is known");
        let message = format!("the trainer crashed {when}: {reason}");
        error::failure(message + &self.log_ends(), hint)
    }

    fn did_not_save(&self, cause: EndCause) -> Error {
        let mut message = match cause {
            EndCause::Finished => "nothing is proved: the trainer finished without a checkpoint",
            _ => "the trainer saved no checkpoint",
        }
        .to_owned();
        message += " in its run directory";
        let mut hints = Vec::new();
        if cause != EndCause::Finished {
            message += &format!(" within {}", clock::brief(self.time.0 as f64));
        }

        let since = self.status.attempts.first().map_or(0.0, |it| it.started);
        let mut places = isolation::named_paths(self.real);
        places.splice(0..0, isolation::working_dir(self.real));
        let outside = changed_files::find(&places, since);
        if !outside.is_empty() {
            message += "\nfiles that changed meanwhile, and are left as they are:";
            message += &list(&outside, None);
            hints.push("if it saved there, give it {run_dir} as its output directory".to_owned());
        }
        let inside = changed_files::find(std::slice::from_ref(&self.run.dir), since);
        if !inside.is_empty() {
            message += "\nin the run directory it wrote:";
            message += &list(&inside, Some(&self.run.dir));
            hints.push("if a checkpoint has an unusual name, give --checkpoint GLOB".to_owned());
        }
        if cause == EndCause::Finished {
            hints.push("if it was too short to save, make it train longer".to_owned());
        } else {
            hints.push(format!("if it saves rarely, give {}", self.more_time()));
        }
        if outside.is_empty() {
            message += &self.log_ends();
        }
        error::failure(message, hints.join("; "))
    }

    fn did_not_start_again(&self, cause: EndCause) -> Error {
        if cause != EndCause::Timeout {
            return self.cut_short();
        }
        error::failure(
            "the trainer saved, but no time was left to start it again",
            format!("give {}", self.more_time()),
        )
    }

    fn did_not_load(&self, checkpoint: &Path, loading: &Attempt, cause: EndCause) -> Error {
        let name = checkpoint.display();
        let flag = resume_hint::likely_fix(self.run, &self.run.dir.join(checkpoint));
        if loading.observed.loaded.is_none() && loading.observed.saves.is_none() {
            return error::failure(
                format!("nothing is proved: the nodes could not watch whether {name} was loaded"),
                "they may have no inotify watches left; try other nodes, or --backend local",
            );
        }
        if loading.observed.loaded == Some(false) || cause == EndCause::Finished {
            let message = format!("the trainer started again without loading {name}");
            return error::failure(message, flag);
        }
        error::failure(
            format!("the trainer had not loaded {name} when the rehearsal ended"),
            format!(
                "{flag}; if it only starts slowly, give {}",
                self.more_time()
            ),
        )
    }

    /// It has opened its checkpoint, and was not seen to go on from there.
    fn ended_after_load(&self, cause: EndCause) -> Error {
        let what = match cause {
            EndCause::Timeout => "the time ran out",
            _ => "it ended on its warning without a save",
        };
        let message = format!("nothing is proved: the trainer opened its checkpoint, and {what}");
        let hint = format!("if its log shows no error, give {}", self.more_time());
        error::failure(message + &self.log_ends(), hint)
    }

    fn more_time(&self) -> String {
        let longer = clock::brief(self.time.0 as f64 * 3.0);
        format!("a longer --rehearsal-time, such as {longer}")
    }

    /// Lines to add to a message. The logs themselves are about to be removed.
    fn log_ends(&self) -> String {
        let mut lines = String::new();
        for tail in logs::failure_tails(self.run, self.status) {
            let name = tail.path.file_name().unwrap_or_default();
            lines += &format!("\nend of {}:", name.display());
            for line in tail.lines {
                lines += &format!("\n  {line}");
            }
        }
        lines
    }
}

/// A line for each of the first few files, with paths that are relative to `base`.
fn list(files: &[ChangedFile], base: Option<&Path>) -> String {
    let mut lines = String::new();
    for file in files.iter().take(MAX_LISTED_FILES) {
        let relative = base.and_then(|base| file.path.strip_prefix(base).ok());
        let path = text::single_line(&relative.unwrap_or(&file.path).to_string_lossy());
        lines += &format!("\n  {path} ({})", HumanBytes(file.bytes));
    }
    if files.len() > MAX_LISTED_FILES {
        lines += &format!("\n  and {} more", files.len() - MAX_LISTED_FILES);
    }
    lines
}
