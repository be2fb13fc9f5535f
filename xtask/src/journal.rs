//! Reading the toy trainer's journal: what it really did, whatever slurmline says.
//!
//! `examples/toy_trainer/journal.rs` describes the file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

/// What a trainer has done.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// A rank is about to open a checkpoint.
    Loading,
    /// A rank cannot resume from it.
    Refused,
    /// Rank 0 has its weights, loaded or new.
    Start,
    /// A step is under way.
    Step,
    /// A save begins.
    Saving,
    /// That save is complete, on all ranks.
    Saved,
    /// Every step is trained.
    Done,
}

/// One line of the journal.
#[derive(Deserialize)]
pub struct Entry {
    /// When, in seconds since the epoch.
    pub time: f64,
    /// What happened.
    pub event: Event,
    /// At which step.
    pub step: u64,
    /// Why a checkpoint was refused.
    pub error: Option<String>,
    out: PathBuf,
    attempt: usize,
}

/// What the trainers of one attempt wrote. An attempt that ended before they ran has none.
pub struct AttemptLog {
    /// The name of its run directory, which is the job's id.
    pub job: String,
    /// Its number within the job, from 0.
    pub attempt: usize,
    /// At least one entry, the oldest first.
    pub entries: Vec<Entry>,
}

/// The attempts in the journal at `path`, in the order in which they began.
pub fn read(path: &Path) -> Result<Vec<AttemptLog>> {
    match fs_err::read_to_string(path) {
        Ok(text) => parse(&text),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}

/// The attempts in the text of a journal. A last line that is still being written is left out.
pub fn parse(text: &str) -> Result<Vec<AttemptLog>> {
    let mut logs: Vec<AttemptLog> = Vec::new();
    for line in text.split_inclusive('\n') {
        if !line.ends_with('\n') {
            break;
        }
        let entry: Entry =
            serde_json::from_str(line).with_context(|| format!("in the journal's line {line}"))?;
        let job = entry.out.file_name().unwrap_or_default().to_string_lossy();
        match logs.iter_mut().find(|log| log.is_of(&job, entry.attempt)) {
            Some(log) => log.entries.push(entry),
            None => logs.push(AttemptLog {
                job: job.into_owned(),
                attempt: entry.attempt,
                entries: vec![entry],
            }),
        }
    }
    Ok(logs)
}

/// Removes and returns what attempts wrote after a later one had begun.
pub fn take_late_entries(logs: &mut [AttemptLog]) -> Vec<Entry> {
    let mut late = Vec::new();
    for next in 1..logs.len() {
        let (superseded, _) = logs[next].span();
        late.extend(
            logs[next - 1]
                .entries
                .extract_if(1.., |it| it.time > superseded),
        );
    }
    late
}

/// Each attempt that another followed, with the steps that the other had to train again.
///
/// A step counts once it has begun.
pub fn steps_redone(logs: &[AttemptLog]) -> Vec<(&AttemptLog, u64)> {
    let mut redone = Vec::new();
    let mut earlier: Option<&AttemptLog> = None;
    for log in logs {
        let Some(start) = log.last(Event::Start) else {
            continue;
        };
        if let Some(earlier) = earlier {
            redone.push((earlier, earlier.highest_step().saturating_sub(start.step)));
        }
        earlier = Some(log);
    }
    redone
}

impl AttemptLog {
    /// Whether this is that attempt of that job.
    pub fn is_of(&self, job: &str, attempt: usize) -> bool {
        self.job == job && self.attempt == attempt
    }

    /// Its entries of one kind.
    pub fn all(&self, event: Event) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |it| it.event == event)
    }

    /// Its latest entry of one kind.
    pub fn last(&self, event: Event) -> Option<&Entry> {
        self.all(event).last()
    }

    /// Whether it has an entry of this kind.
    pub fn has(&self, event: Event) -> bool {
        self.last(event).is_some()
    }

    /// The beginning of the save that is under way, or in which the attempt ended.
    pub fn open_save(&self) -> Option<&Entry> {
        self.entries.last().filter(|it| it.event == Event::Saving)
    }

    /// The furthest that it came.
    pub fn highest_step(&self) -> u64 {
        self.entries.iter().map(|it| it.step).max().unwrap_or(0)
    }

    /// The times of its first entry and of its last.
    pub fn span(&self) -> (f64, f64) {
        let last = self.entries.len() - 1;
        (self.entries[0].time, self.entries[last].time)
    }

    /// Its events but for the single steps, with their seconds from its first.
    pub fn describe(&self) -> String {
        let (began, _) = self.span();
        let mut events = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let is_last = index + 1 == self.entries.len();
            if is_last || !matches!(entry.event, Event::Step | Event::Loading) {
                let seconds = entry.time - began;
                events.push(format!("{:?} {} +{seconds:.2}", entry.event, entry.step));
            }
        }
        let Self { job, attempt, .. } = self;
        format!(
            "{job} attempt {attempt} at {began:.2}: {}",
            events.join(", ")
        )
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// The journal of one job. `|` parts the attempts, and each entry is `SECOND EVENT STEP`.
    pub fn journal_text(attempts: &str) -> String {
        let mut text = String::new();
        for (attempt, entries) in attempts.split('|').enumerate() {
            for entry in entries.split(',') {
                let words: Vec<_> = entry.split_whitespace().collect();
                let line = json!({
                    "out": "runs/7",
                    "attempt": attempt,
                    "time": words[0].parse::<f64>().unwrap(),
                    "event": words[1],
                    "step": words[2].parse::<u64>().unwrap(),
                });
                text += &format!("{line}\n");
            }
        }
        text
    }

    #[test]
    fn redone_steps_reach_past_an_attempt_that_never_started() {
        let text = journal_text("0 start 0, 1 saved 20, 2 step 27 | 3 loading 0 | 4 start 20");
        let logs = parse(&text).unwrap();
        let redone = steps_redone(&logs);
        assert_eq!(redone.len(), 1);
        assert_eq!((redone[0].0.attempt, redone[0].1), (0, 7));
    }

    #[test]
    fn a_journal_cut_anywhere_gives_its_whole_lines() {
        let text = journal_text("0 start 0, 1 saving 20, 2 saved 20 | 4 start 20, 5 step 21");
        for length in 0..=text.len() {
            let logs = parse(&text[..length]).unwrap();
            let entries: usize = logs.iter().map(|log| log.entries.len()).sum();
            assert_eq!(entries, text[..length].matches('\n').count());
        }
    }
}
