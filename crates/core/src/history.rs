//! A run's append-only history: the truth about an ended job, with or without accounting.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::id::JobId;
use crate::{clock, files};

/// One job's entries. A fixed run directory also holds those of the jobs before it.
#[derive(Clone, Debug)]
pub struct History {
    path: PathBuf,
    submission: Uuid,
    job: String,
    pub attempts: Vec<Attempt>,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub started: f64,
    pub start: AttemptStart,
    /// Why it was told to stop, written before the stop so that a kill cannot lose it.
    pub stopping: Option<EndCause>,
    pub ended: Option<(f64, AttemptEnd)>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Start(AttemptStart),
    Stopping { cause: EndCause },
    End(AttemptEnd),
    Final(Outcome),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AttemptStart {
    pub attempt: u32,
    /// How often the job had been requeued; retries in one allocation share it.
    pub restart: u32,
    pub nodes: String,
    /// Who supervised it: a Slurm allocation or a local process.
    pub owner: String,
    pub checkpoint: Option<PathBuf>,
    pub mark: Option<ProgressMark>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct AttemptEnd {
    pub end: EndCause,
    /// Whether the attempt left a later checkpoint than it started from.
    #[serde(default)]
    pub progress: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// Enough of a checkpoint to tell later whether training got further.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct ProgressMark {
    pub family: String,
    pub number: Option<u64>,
    pub modified: i64,
}

/// The first rank that failed.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Failure {
    pub rank: u32,
    pub host: String,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Outcome {
    pub state: State,
    pub exit_code: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum EndCause {
    Finished,
    Timeout,
    Preempted,
    NodeFailure,
    Requeued,
    Crashed,
    Stalled,
    Cancelled,
}

#[derive(
    Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Running,
    Finished,
    Failed,
    Timeout,
    Cancelled,
    Lost,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    time: f64,
    job: String,
    submission: Uuid,
    #[serde(flatten)]
    event: Event,
}

impl History {
    /// Lines that do not parse are passed over: a kill or a full disk can tear one.
    pub fn read(path: &Path, submission: Uuid, job: JobId) -> Result<Self> {
        let bytes = files::optional(fs_err::read(path))?.unwrap_or_default();
        let mut history = Self {
            path: path.to_owned(),
            submission,
            job: job.to_string(),
            attempts: Vec::new(),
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
        // The launch does not wait for the disk: a start that is lost with its node costs only its line.
        let is_durable = !matches!(event, Event::Start(_));
        let entry = Entry {
            time: clock::now(),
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
        if is_durable {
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

    pub fn endings(&self) -> Vec<&AttemptEnd> {
        self.attempts.iter().filter_map(Attempt::ending).collect()
    }

    fn apply(&mut self, entry: Entry) {
        match (entry.event, self.attempts.last_mut()) {
            (Event::Start(start), _) => {
                self.attempts.push(Attempt {
                    started: entry.time,
                    start,
                    stopping: None,
                    ended: None,
                });
            }
            (Event::Stopping { cause }, Some(attempt)) => attempt.stopping = Some(cause),
            (Event::End(ending), Some(attempt)) => attempt.ended = Some((entry.time, ending)),
            (Event::Final(outcome), _) => self.outcome = Some(outcome),
            (_, None) => {}
        }
    }
}

impl Attempt {
    pub fn ending(&self) -> Option<&AttemptEnd> {
        self.ended.as_ref().map(|(_, ending)| ending)
    }
}

impl AttemptEnd {
    pub fn new(end: EndCause) -> Self {
        Self {
            end,
            progress: false,
            failure: None,
            detail: None,
        }
    }

    pub fn because(end: EndCause, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..Self::new(end)
        }
    }

    /// What is known beyond [`Self::end`], in words.
    pub fn explanation(&self) -> Option<String> {
        let parts: Vec<_> = self
            .failure
            .iter()
            .map(Failure::to_string)
            .chain(self.detail.clone())
            .collect();
        (!parts.is_empty()).then(|| parts.join(": "))
    }
}

impl Failure {
    pub fn exit_status(&self) -> u8 {
        let status = self.signal.map(|signal| 128 + signal).or(self.exit_code);
        status
            .and_then(|status| u8::try_from(status).ok())
            .filter(|status| *status != 0)
            .unwrap_or(1)
    }
}

impl Outcome {
    /// With the exit code that goes with `state` when no rank's applies.
    pub fn new(state: State, reason: impl Into<Option<String>>) -> Self {
        let exit_code = match state {
            State::Finished => 0,
            State::Timeout => 124,
            _ => 1,
        };
        Self {
            state,
            exit_code,
            reason: reason.into(),
        }
    }
}

impl State {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} on {} ", self.rank, self.host)?;
        match (self.signal, self.exit_code) {
            (Some(9), _) => f.write_str("was killed by signal 9, as happens when memory runs out"),
            (Some(signal), _) => write!(f, "was killed by signal {signal}"),
            (_, Some(code)) => write!(f, "exited with code {code}"),
            _ => f.write_str("vanished"),
        }
    }
}

impl fmt::Display for EndCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_costs_only_itself_and_other_jobs_lines_are_not_ours() {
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
