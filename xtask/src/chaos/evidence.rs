//! The three accounts of a trial: the campaign's, the trainer's and slurmline's.

use std::collections::BTreeMap;

use super::fault::Fault;
use super::status::{Attempt, End, Status};
use super::trainer::Trainer;
use crate::journal::{AttemptLog, Entry, Event};

/// The seconds in which slurmline has to notice a save, and copy a file of a few hundred bytes.
pub const MOMENT: f64 = 1.0;

/// One try of a fault.
#[derive(Clone, Debug)]
pub struct Strike {
    /// What was done.
    pub fault: Fault,
    /// Whether it hit.
    pub has_hit: bool,
    /// The job that it was aimed at.
    pub job: String,
    /// The attempt that ran just before. The next one may have begun by the time that it came.
    pub attempt: usize,
    /// When it began, in seconds since the epoch.
    pub from: f64,
    /// When it was over.
    pub until: f64,
}

/// All that is known of a trial.
pub struct Evidence<'a> {
    /// What kind of trainer it has.
    pub trainer: Trainer,
    /// What the campaign did.
    pub strikes: &'a [Strike],
    /// What the trainer did.
    pub logs: Vec<AttemptLog>,
    /// What superseded attempts did, which is not in `logs`.
    pub late_entries: Vec<Entry>,
    /// What `slurm-status` said of each job once it had ended, by the job's id.
    pub statuses: &'a BTreeMap<String, Status>,
}

impl Evidence<'_> {
    /// What the trainers of an attempt wrote, if they came to run.
    pub fn log(&self, job: &str, attempt: usize) -> Option<&AttemptLog> {
        self.logs.iter().find(|log| log.is_of(job, attempt))
    }

    /// What `slurm-status` says of the attempt that wrote `log`.
    pub fn attempt(&self, log: &AttemptLog) -> Option<&Attempt> {
        self.statuses.get(&log.job)?.attempts.get(log.attempt)
    }

    /// The faults that have hit a job.
    pub fn faults_of(&self, job: &str) -> Vec<Fault> {
        let mut faults = Vec::new();
        for strike in self.strikes {
            if strike.has_hit && strike.job == job {
                faults.push(strike.fault);
            }
        }
        faults
    }

    /// Whether a fault of which `is_meant` is true may have hit the attempt that wrote `log`.
    pub fn was_struck(&self, log: &AttemptLog, is_meant: impl Fn(Fault) -> bool) -> bool {
        let (first, last) = log.span();
        // A trainer writes nothing to its journal during a save or a step.
        let silence = (self.trainer.save_time() + self.trainer.step_time) as f64 / 1000.0;
        self.strikes.iter().any(|strike| {
            let overlaps = strike.until >= first - MOMENT && strike.from <= last + silence + MOMENT;
            strike.has_hit && strike.job == log.job && is_meant(strike.fault) && overlaps
        })
    }

    /// Whether slurmline alone ended this attempt, for its time limit.
    pub fn ended_at_its_limit(&self, log: &AttemptLog) -> bool {
        let end = self.attempt(log).and_then(|attempt| attempt.end);
        let cuts_saves = |fault: Fault| fault.is_a_crash() || fault.breaks_the_disk();
        end == Some(End::Timeout) && !self.was_struck(log, cuts_saves)
    }

    /// Whether the disk was out of order at any time between these two.
    pub fn disk_was_broken(&self, from: f64, until: f64) -> bool {
        self.strikes.iter().any(|strike| {
            strike.fault.breaks_the_disk() && strike.until >= from && strike.from <= until
        })
    }

    /// The step at which the training went on after the attempt that wrote `log`.
    pub fn next_start(&self, log: &AttemptLog) -> Option<u64> {
        let mut later = self.logs.iter();
        later.find(|other| other.is_of(&log.job, log.attempt))?;
        let start = later.find_map(|other| other.last(Event::Start))?;
        Some(start.step)
    }
}
