//! Counting what happened in a campaign.

use std::collections::BTreeMap;

use anyhow::Result;

use super::status::{End, State, Status};
use super::trainer::SAVE_EVERY;
use super::trial::Trial;
use crate::journal;

/// The counts of a campaign so far.
#[derive(Default)]
pub struct Tally {
    /// How often each kind of fault has hit, by its name.
    faults: BTreeMap<String, usize>,
    faults_during_recovery: usize,
    /// How many trials have begun.
    pub trials: usize,
    /// How many of them have not ended.
    pub running_trials: usize,
    resubmitting_trials: usize,
    trials_with_stale_caches: usize,
    resumed_trials: usize,
    /// How many jobs Slurm held, and in how many attempts it started no step.
    releases: usize,
    attempts_without_step: usize,
    /// How many resumes there were, by what had ended the job before.
    resumes: BTreeMap<&'static str, usize>,
    /// How many of the resumes came before any complete save.
    fresh_starts: usize,
    /// The steps that were trained again after a time limit, and after any other end.
    redone_at_limits: Redone,
    redone_otherwise: Redone,
    /// How many attempts had a `loaded`, and a `saves`, that was not null and so could be checked.
    pub known_loads: usize,
    pub known_saves: usize,
    /// How many trials have failed a check.
    pub failed_trials: usize,
}

/// The work that some attempts lost.
#[derive(Default)]
struct Redone {
    attempts: usize,
    steps: u64,
    /// How many of the attempts ended inside a save.
    cut_saves: usize,
}

impl Tally {
    /// Counts a trial that has ended.
    pub fn add(&mut self, trial: &Trial) -> Result<()> {
        self.running_trials -= 1;
        for fault in trial.faults() {
            *self.faults.entry(format!("{fault:?}")).or_default() += 1;
        }
        self.faults_during_recovery += trial.faults_during_recovery;
        self.resubmitting_trials += usize::from(trial.setting.resubmits);
        self.trials_with_stale_caches += usize::from(trial.setting.has_stale_caches);
        self.resumed_trials += usize::from(trial.resumes() > 0);
        for job in &trial.jobs[..trial.resumes()] {
            let cause = cause_of_resume(&trial.statuses[job], trial.retries);
            *self.resumes.entry(cause).or_default() += 1;
        }
        self.fresh_starts += trial.fresh_starts;
        self.releases += trial.releases;

        let evidence = trial.evidence()?;
        for (log, steps) in journal::steps_redone(&evidence.logs) {
            let redone = if evidence.ended_at_its_limit(log) {
                &mut self.redone_at_limits
            } else {
                &mut self.redone_otherwise
            };
            redone.attempts += 1;
            redone.steps += steps;
            redone.cut_saves += usize::from(log.open_save().is_some());
        }
        for attempt in trial.statuses.values().flat_map(|status| &status.attempts) {
            self.attempts_without_step += usize::from(attempt.got_no_step());
            self.known_loads += usize::from(attempt.loaded.is_some());
            self.known_saves += usize::from(attempt.saves.is_some());
        }
        Ok(())
    }

    /// How many faults have hit.
    pub fn total_faults(&self) -> usize {
        self.faults.values().sum()
    }

    /// The lines of the campaign's summary.
    pub fn report(&self, seed: u64) -> [String; 8] {
        [
            format!(
                "seed {seed}: {} faults ({} during a recovery), {} failed checks",
                self.total_faults(),
                self.faults_during_recovery,
                self.failed_trials
            ),
            format!("{:?}", self.faults),
            format!(
                "{} trainings: {} with --restart resubmit, {} with stale caches, {} resumed",
                self.trials,
                self.resubmitting_trials,
                self.trials_with_stale_caches,
                self.resumed_trials
            ),
            format!(
                "resumes: {:?}; {} came before any complete save",
                self.resumes, self.fresh_starts
            ),
            format!(
                "Slurm held {} jobs, and started no step in {} attempts",
                self.releases, self.attempts_without_step
            ),
            format!("time limits: {}", self.redone_at_limits.summary()),
            format!("other ends: {}", self.redone_otherwise.summary()),
            format!(
                "status gave `loaded` for {} attempts and `saves` for {}",
                self.known_loads, self.known_saves
            ),
        ]
    }
}

fn cause_of_resume(status: &Status, retries: usize) -> &'static str {
    let last_end = status.attempts.last().and_then(|attempt| attempt.end);
    if status.state == State::Cancelled {
        "after a cancel"
    } else if last_end == Some(End::Crashed) && status.crashes() > retries {
        "after a crash past --retries"
    } else {
        "after something else"
    }
}

impl Redone {
    fn summary(&self) -> String {
        format!(
            "{} steps redone after {} attempts, with a save every {SAVE_EVERY} steps; \
             {} ended inside a save",
            self.steps, self.attempts, self.cut_saves
        )
    }
}
