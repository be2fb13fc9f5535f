//! Checking what slurmline says it saw of loads and saves against the trainer's own journal.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::evidence::{Evidence, MOMENT};
use super::fault::Fault;
use super::status::End;
use crate::journal::{AttemptLog, Event};

/// Checks `loaded` and `saves` of every attempt. Null is never wrong.
pub fn check(evidence: &Evidence) -> Result<()> {
    for (job, status) in evidence.statuses {
        for (number, attempt) in status.attempts.iter().enumerate() {
            let log = evidence.log(job, number);
            if let Some(loaded) = attempt.loaded {
                ensure!(
                    may_say_loaded(log, loaded),
                    "status says that attempt {number} of job {job} has loaded = {loaded}"
                );
            }
            if let Some(saves) = attempt.saves {
                let possible = log.map_or(0..=0, |log| possible_saves(evidence, log));
                ensure!(
                    possible.contains(&saves),
                    "status says that attempt {number} of job {job} has saves = {saves}, \
                     but the trainer completed {possible:?}"
                );
            }
        }
    }
    Ok(())
}

/// An attempt that was killed just as it began to load may have either answer.
fn may_say_loaded(log: Option<&AttemptLog>, loaded: bool) -> bool {
    let Some(log) = log else {
        return !loaded;
    };
    if loaded {
        log.has(Event::Loading)
    } else {
        !(log.has(Event::Loading) && log.has(Event::Start))
    }
}

/// The counts of an attempt's saves that would be true.
fn possible_saves(evidence: &Evidence, log: &AttemptLog) -> RangeInclusive<usize> {
    let completed = log.all(Event::Saved).count();
    let mut most = completed;
    // The final model follows the last save at once, as a part of it or as a save of its own.
    if log.has(Event::Done) {
        most += 1;
    }
    if let Some(open) = log.open_save() {
        // The next start shows whether it was complete.
        let may_be_complete = evidence
            .next_start(log)
            .is_none_or(|step| step == open.step);
        // Only a complete save shows how many files a save has.
        let may_look_complete = completed == 0 && evidence.trainer.layout.files() > 1;
        if may_be_complete || may_look_complete {
            most += 1;
        }
    }
    fewest_saves(evidence, log)..=most
}

/// The saves of an attempt that slurmline had the chance to see and to record.
fn fewest_saves(evidence: &Evidence, log: &AttemptLog) -> usize {
    let lost_its_writer = |fault: Fault| {
        fault.breaks_the_disk()
            || matches!(
                fault,
                Fault::SupervisorKilled | Fault::NodeFrozen | Fault::NodeCutOff
            )
    };
    let end = evidence.attempt(log).and_then(|attempt| attempt.end);
    if end.is_none() || evidence.was_struck(log, lost_its_writer) {
        return 0;
    }
    // A wrapper that is killed, by the campaign or by Slurm, may not have reported the latest save.
    let lost_its_watcher = matches!(
        end,
        Some(End::NodeFailure | End::Preempted | End::Cancelled)
    ) || evidence.was_struck(log, Fault::kills_our_process);
    let (_, last_entry) = log.span();
    let saves = log.all(Event::Saved);
    saves
        .filter(|save| !lost_its_watcher || save.time < last_entry - MOMENT)
        .count()
}
