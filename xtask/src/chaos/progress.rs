//! Checking that no saved work was lost, from the trainer's own journal.

use anyhow::{Result, bail, ensure};

use super::evidence::{Evidence, MOMENT};
use super::fault::Fault;
use super::trainer::{Listener, SAVE_EVERY};
use crate::journal::{self, AttemptLog, Entry, Event};

/// The most steps that a time limit may cost a trainer that can be warned and saves quickly. It is
/// not 0, because stopping just after a periodic save is as good as a warning.
const MAX_STEPS_LOST_WITH_WARNING: u64 = SAVE_EVERY / 4;

/// The seconds for which more files of a first save are awaited, and one more for the kill.
const FIRST_SAVE_WAIT: f64 = 6.0;

/// What the next attempt can resume from. Step 0 stands for no checkpoint.
#[derive(Default)]
pub struct Saves {
    /// The step of the last complete save.
    last: u64,
    /// The step of the last save that there was time and room to copy.
    copyable: u64,
    /// The step of a save that was begun after `last`. It may be complete, since the trainer may
    /// have been killed between its last write and its journal's line.
    open: Option<u64>,
    /// Someone else cut a save that had overwritten `last`.
    last_is_destroyed: bool,
}

impl Saves {
    /// Goes through the journal, and fails at the first attempt that did not start where it should.
    pub fn check_starts(evidence: &Evidence) -> Result<Self> {
        let mut saves = Self::default();
        for log in &evidence.logs {
            if let Some(refusal) = log.last(Event::Refused) {
                saves.check_refusal(evidence, log, refusal)?;
            } else if let Some(start) = log.last(Event::Start) {
                saves.check_start(log, start.step)?;
                saves.follow(evidence, log, start);
            }
        }
        Ok(saves)
    }

    /// Whether starting from step 0 would lose nothing that slurmline could have kept.
    pub fn may_start_over(&self) -> bool {
        self.earliest_start() == 0
    }

    /// The lowest step at which the next attempt may start.
    pub fn earliest_start(&self) -> u64 {
        if self.last_is_destroyed {
            self.copyable
        } else {
            self.last
        }
    }

    fn check_start(&self, log: &AttemptLog, step: u64) -> Result<()> {
        let is_allowed = (self.earliest_start()..=self.last).contains(&step);
        ensure!(
            is_allowed || self.open == Some(step),
            "attempt {} of job {} started at step {step}, but the last complete save is of step {}",
            log.attempt,
            log.job,
            self.last
        );
        Ok(())
    }

    fn check_refusal(&self, evidence: &Evidence, log: &AttemptLog, refusal: &Entry) -> Result<()> {
        if evidence.disk_was_broken(refusal.time - MOMENT, refusal.time) {
            return Ok(());
        }
        // Where the first save was cut between two files, nothing tells that more were to come.
        let has_several_files = evidence.trainer.layout.files() > 1;
        if self.may_start_over() && self.open.is_some() && has_several_files {
            return Ok(());
        }
        bail!(
            "attempt {} of job {} was offered no usable checkpoint, and the last complete save \
             is of step {}: {}",
            log.attempt,
            log.job,
            self.last,
            refusal.error.as_deref().unwrap_or_default()
        )
    }

    /// Takes in the saves of an attempt that began with `start`.
    fn follow(&mut self, evidence: &Evidence, log: &AttemptLog, start: &Entry) {
        self.last = start.step;
        self.copyable = self.copyable.min(start.step);
        let mut intact_since = start.time;
        for entry in &log.entries {
            if entry.event == Event::Saved {
                self.last = entry.step;
                intact_since = entry.time;
            } else if entry.time - intact_since >= MOMENT
                && !evidence.disk_was_broken(intact_since, entry.time)
            {
                self.copyable = self.last;
            }
        }
        self.open = log.open_save().map(|save| save.step);
        self.last_is_destroyed = self.open.is_some()
            && evidence.trainer.layout.overwrites()
            && !evidence.ended_at_its_limit(log);
    }
}

/// Checks that a trainer that can be warned lost next to nothing at each time limit.
pub fn check_warnings(evidence: &Evidence) -> Result<()> {
    let trainer = evidence.trainer;
    // A slow save may not fit between the last of several signals and the limit.
    if trainer.listener == Listener::Nothing || trainer.saves_slowly {
        return Ok(());
    }
    for (log, steps) in journal::steps_redone(&evidence.logs) {
        // TERM is not tried after a save that is taken for the last.
        if trainer.listener == Listener::Term && ended_soon_after_only_save(log) {
            continue;
        }
        ensure!(
            steps <= MAX_STEPS_LOST_WITH_WARNING || !evidence.ended_at_its_limit(log),
            "the time limit cost attempt {} of job {} {steps} steps, though it can be warned",
            log.attempt,
            log.job
        );
    }
    Ok(())
}

/// Checks that no attempt trained beside a later one, but in the seconds after its node thawed.
pub fn check_one_writer(evidence: &Evidence) -> Result<()> {
    for entry in &evidence.late_entries {
        let was_thawing = evidence.strikes.iter().any(|strike| {
            strike.fault == Fault::NodeFrozen && (strike.from..=strike.until).contains(&entry.time)
        });
        ensure!(
            was_thawing,
            "a superseded attempt went on: {:?} {} at {:.2}",
            entry.event,
            entry.step,
            entry.time
        );
    }
    Ok(())
}

fn ended_soon_after_only_save(log: &AttemptLog) -> bool {
    let (_, ended) = log.span();
    let saves: Vec<_> = log.all(Event::Saved).collect();
    matches!(saves[..], [save] if ended - save.time <= FIRST_SAVE_WAIT)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::super::evidence::Strike;
    use super::super::trainer::{Layout, Trainer};
    use super::*;
    use crate::journal::tests::journal_text;

    /// The second save is overwritten two seconds after its end.
    const CUT_LATE: &str =
        "0 start 0, 2 saving 20, 3 saved 20, 5 saving 40, 6 saved 40, 8 saving 60";
    /// The second save is overwritten at once.
    const CUT_AT_ONCE: &str =
        "0 start 0, 2 saving 20, 3 saved 20, 5 saving 40, 6 saved 40, 6.1 saving 41";

    /// Whether the starts pass, if the first attempt has this `end`.
    fn passes(layout: Layout, attempts: &str, end: &str, strikes: &[Strike]) -> bool {
        let status = json!({"state": "finished", "attempts": [{"end": end}]});
        let statuses = BTreeMap::from([("7".to_owned(), serde_json::from_value(status).unwrap())]);
        let evidence = Evidence {
            trainer: Trainer {
                layout,
                ..Trainer::draw(&mut fastrand::Rng::with_seed(1), 0, 100)
            },
            strikes,
            logs: journal::parse(&journal_text(attempts)).unwrap(),
            late_entries: Vec::new(),
            statuses: &statuses,
        };
        Saves::check_starts(&evidence).is_ok()
    }

    /// The steps at which the attempt after `first` may start.
    fn allowed_starts(layout: Layout, first: &str, end: &str, strikes: &[Strike]) -> Vec<u64> {
        let mut steps = vec![0, 20, 40, 60, 80];
        steps.retain(|step| passes(layout, &format!("{first} | 20 start {step}"), end, strikes));
        steps
    }

    #[test]
    fn a_cut_save_costs_no_earlier_one_that_could_be_copied() {
        for layout in [Layout::Numbered, Layout::InPlace] {
            assert_eq!(allowed_starts(layout, CUT_LATE, "crashed", &[]), [40, 60]);
        }
    }

    #[test]
    fn only_someone_elses_kill_in_an_overwriting_save_excuses_a_missing_copy() {
        let allowed = |layout, end| allowed_starts(layout, CUT_AT_ONCE, end, &[]);
        assert_eq!(allowed(Layout::InPlace, "crashed"), [20, 40]);
        assert_eq!(allowed(Layout::InPlace, "timeout"), [40]);
        assert_eq!(allowed(Layout::Renamed, "crashed"), [40]);
    }

    #[test]
    fn a_full_disk_excuses_the_copy_that_was_due_then() {
        let strikes = [Strike {
            fault: Fault::FullDisk,
            has_hit: true,
            job: "7".to_owned(),
            attempt: 0,
            from: 5.5,
            until: 7.0,
        }];
        let allowed = allowed_starts(Layout::InPlace, CUT_LATE, "crashed", &strikes);
        assert_eq!(allowed, [20, 40, 60]);
    }

    #[test]
    fn only_a_part_of_the_first_save_may_be_refused() {
        let refused_after = |layout, first: &str| {
            passes(layout, &format!("{first} | 20 refused 0"), "crashed", &[])
        };
        assert!(refused_after(Layout::Pair, "0 start 0, 2 saving 20"));
        assert!(!refused_after(Layout::InPlace, "0 start 0, 2 saving 20"));
        assert!(!refused_after(Layout::Pair, "0 start 0, 1 step 10"));
        assert!(!refused_after(Layout::Pair, CUT_LATE));
    }
}
