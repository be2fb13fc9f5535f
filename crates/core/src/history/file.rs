//! Reading a history, and adding to it.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::event::{AttemptEnd, AttemptStart, EndCause, Event, Exclusion, Outcome};
use super::observed::Observed;
use crate::id::JobId;
use crate::{clock, files, fresh};

/// One job's entries. A fixed run directory also holds those of the jobs before it.
#[derive(Clone, Debug)]
pub struct History {
    path: PathBuf,
    submission: Uuid,
    job: String,
    /// The attempts so far, oldest first.
    pub attempts: Vec<Attempt>,
    /// The nodes that the job has found to be bad, in that order.
    pub exclusions: Vec<Exclusion>,
    /// How the job ended, once it has.
    pub outcome: Option<Outcome>,
}

/// One start of the trainer, and what became of it.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// When it started, in seconds since the epoch.
    pub started: f64,
    /// Where and from what it started.
    pub start: AttemptStart,
    /// The latest that was recorded of its loads and saves, while it ran or at its end.
    pub observed: Observed,
    /// When a new save was last recorded while it ran, in seconds since the epoch.
    pub last_saved: Option<f64>,
    /// Why it was told to stop, written before the stop so that a kill cannot lose it.
    pub stopping: Option<EndCause>,
    /// When it ended, in seconds since the epoch, and how.
    pub ended: Option<(f64, AttemptEnd)>,
}

/// One line of the file.
#[derive(Deserialize, Serialize)]
struct Entry {
    time: f64,
    job: String,
    submission: Uuid,
    #[serde(flatten)]
    event: Event,
}

impl History {
    /// Reads the entries of one job. A file that does not exist is an empty history.
    ///
    /// Lines that do not parse are skipped: a kill or a full disk can leave one incomplete.
    pub fn read(path: &Path, submission: Uuid, job: JobId) -> Result<Self> {
        let bytes = files::optional(fresh::read(path))?.unwrap_or_default();
        let mut history = Self {
            path: path.to_owned(),
            submission,
            job: job.to_string(),
            attempts: Vec::new(),
            exclusions: Vec::new(),
            outcome: None,
        };
        for line in bytes.split(|byte| *byte == b'\n') {
            if let Ok(entry) = serde_json::from_slice::<Entry>(line)
                && entry.submission == submission
                && entry.job == history.job
            {
                history.apply(entry);
            }
        }
        Ok(history)
    }

    /// Adds an event. It is remembered even when it cannot be written.
    pub fn append(&mut self, event: Event) -> Result<()> {
        self.append_at(clock::now(), event)
    }

    /// As [`Self::append`], for an event that happened at `time`, in seconds since the epoch.
    pub fn append_at(&mut self, time: f64, event: Event) -> Result<()> {
        // A launch does not wait for the disk. If its node fails, only that one line is lost.
        let needs_sync = !matches!(event, Event::Start(_));
        let entry = Entry {
            time,
            job: self.job.clone(),
            submission: self.submission,
            event,
        };
        let mut line = serde_json::to_string(&entry)? + "\n";
        self.apply(entry);
        if files::ends_mid_line(&self.path) {
            line.insert(0, '\n');
        }
        let mut file = files::appender(&self.path)?;
        file.write_all(line.as_bytes())?;
        if needs_sync {
            file.sync_data()?;
        }
        Ok(())
    }

    /// The last attempt, if it has not ended.
    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts
            .last()
            .filter(|attempt| attempt.ended.is_none())
    }

    /// How each attempt that has ended did so, oldest first.
    pub fn endings(&self) -> Vec<&AttemptEnd> {
        self.attempts.iter().filter_map(Attempt::ending).collect()
    }

    fn apply(&mut self, entry: Entry) {
        match (entry.event, self.attempts.last_mut()) {
            (Event::Start(start), _) => {
                self.attempts.push(Attempt {
                    started: entry.time,
                    start,
                    observed: Observed::default(),
                    last_saved: None,
                    stopping: None,
                    ended: None,
                });
            }
            (Event::Stopping { cause }, Some(attempt)) => attempt.stopping = Some(cause),
            (Event::Seen(observed), Some(attempt)) => {
                if observed.saves > attempt.observed.saves.max(Some(0)) {
                    attempt.last_saved = Some(entry.time);
                }
                attempt.observed = *observed;
            }
            (Event::End(ending), Some(attempt)) => {
                attempt.observed.clone_from(&ending.observed);
                attempt.ended = Some((entry.time, ending));
            }
            (Event::Excluded(exclusion), _) => self.exclusions.push(exclusion),
            (Event::Readmitted { node }, _) => self.exclusions.retain(|it| it.node != node),
            (Event::Final(outcome), _) => self.outcome = Some(outcome),
            (_, None) => {}
        }
    }
}

impl Attempt {
    /// How it ended, once it has.
    pub fn ending(&self) -> Option<&AttemptEnd> {
        self.ended.as_ref().map(|(_, ending)| ending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::event::State;

    #[test]
    fn incomplete_lines_and_the_lines_of_other_jobs_are_skipped() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("history.jsonl");
        let (ours, id) = (Uuid::now_v7(), JobId::parse("7").unwrap());
        let read = |submission| History::read(&path, submission, id).unwrap();
        read(Uuid::now_v7())
            .append(Event::Final(Outcome::new(State::Finished, None)))
            .unwrap();
        read(ours)
            .append(Event::Start(AttemptStart::default()))
            .unwrap();
        files::append(&path, "{\"time\":1,\"ev").unwrap();
        read(ours)
            .append(Event::End(AttemptEnd::new(EndCause::NodeFailure)))
            .unwrap();
        assert_eq!(
            read(ours).endings(),
            [&AttemptEnd::new(EndCause::NodeFailure)]
        );
        assert_eq!(read(ours).outcome, None);
    }
}
