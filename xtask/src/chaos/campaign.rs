//! Running trials side by side until enough faults have hit, and counting what happened.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use slurmline::output;
use slurmline_core::error;

use super::trainer::SAVE_EVERY;
use super::trial::{Site, Trial};
use super::{checks, training};
use crate::journal;

/// How many trials run at once. The cluster has a small disk for each.
const WORKERS: usize = 8;
/// How many faults a trial under way is counted on for. Most have more.
const EXPECTED_FAULTS_PER_TRIAL: usize = 2;

/// A campaign of faults.
pub struct Campaign {
    site: Site,
    seed: u64,
    wanted_faults: usize,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// How often each kind of fault has hit, by its name.
    faults: BTreeMap<String, usize>,
    faults_during_recovery: usize,
    trials: usize,
    running_trials: usize,
    resumes: usize,
    /// How many of the resumes came before any complete save.
    fresh_starts: usize,
    /// The steps that were trained again after a time limit, and after any other end.
    redone_at_limits: Redone,
    redone_otherwise: Redone,
    /// How many attempts had a `loaded`, and a `saves`, that was not null and so could be checked.
    known_loads: usize,
    known_saves: usize,
    failed_trials: usize,
}

/// The work that some attempts lost.
#[derive(Default)]
struct Redone {
    attempts: usize,
    steps: u64,
    /// How many of the attempts ended inside a save.
    cut_saves: usize,
}

impl Campaign {
    /// A campaign that goes on until `wanted_faults` have hit.
    pub fn new(site: Site, seed: u64, wanted_faults: usize) -> Self {
        Self {
            site,
            seed,
            wanted_faults,
            tally: Mutex::default(),
        }
    }

    /// Runs it and prints its totals. It fails if a trial did, or if too few faults hit.
    pub fn run(&self) -> Result<()> {
        let mut undisturbed = Trial::new(&self.site, self.seed, 0, 0)?;
        let expected_weights = &training::without_faults(&mut undisturbed)?;
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for worker in 0..WORKERS {
                threads.push(scope.spawn(move || self.work(worker, expected_weights)));
            }
            for thread in threads {
                thread.join().expect("a worker does not panic")?;
            }
            anyhow::Ok(())
        })?;

        let tally = self.tally();
        output::line(format!("seed {}: {}", self.seed, tally.summary()))?;
        output::line(format!("{:?}", tally.faults))?;
        output::line(format!("time limits: {}", tally.redone_at_limits.summary()))?;
        output::line(format!("other ends: {}", tally.redone_otherwise.summary()))?;
        output::line(format!(
            "status gave `loaded` for {} attempts and `saves` for {}",
            tally.known_loads, tally.known_saves
        ))?;
        ensure!(
            tally.failed_trials == 0,
            "the campaign failed; see the trainings above"
        );
        ensure!(
            tally.total_faults() >= self.wanted_faults,
            "too many faults missed"
        );
        Ok(())
    }

    /// Runs one trial after another.
    fn work(&self, worker: usize, expected_weights: &[u8]) -> Result<()> {
        while let Some(number) = self.next_trial() {
            let mut trial = Trial::new(&self.site, self.seed, number, worker)?;
            let verdict = match training::with_faults(&mut trial, expected_weights) {
                Ok(()) => "ok".to_owned(),
                Err(failure) => {
                    self.tally().failed_trials += 1;
                    let evidence = checks::collect_evidence_and_cancel(&trial);
                    format!("FAILED: {}\n{evidence}", error::one_line(&failure))
                }
            };
            output::note(format!(
                "training {number}: {:?}, {:?}, {} resumes: {verdict}",
                trial.trainer,
                trial.faults(),
                trial.resumes()
            ));
            self.tally().add(&trial)?;
        }
        Ok(())
    }

    /// The number of the next trial, counting from 1; `None` once there have been enough.
    fn next_trial(&self) -> Option<u64> {
        let mut tally = self.tally();
        let expected = tally.total_faults() + EXPECTED_FAULTS_PER_TRIAL * tally.running_trials;
        // The limit on trials ends a campaign whose faults keep missing.
        if expected >= self.wanted_faults || tally.trials >= 2 * self.wanted_faults {
            return None;
        }
        tally.trials += 1;
        tally.running_trials += 1;
        Some(tally.trials as u64)
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("no holder of the lock panics")
    }
}

impl Tally {
    fn add(&mut self, trial: &Trial) -> Result<()> {
        self.running_trials -= 1;
        for fault in trial.faults() {
            *self.faults.entry(format!("{fault:?}")).or_default() += 1;
        }
        self.faults_during_recovery += trial.faults_during_recovery;
        self.resumes += trial.resumes();
        self.fresh_starts += trial.fresh_starts;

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
            self.known_loads += usize::from(attempt.loaded.is_some());
            self.known_saves += usize::from(attempt.saves.is_some());
        }
        Ok(())
    }

    fn total_faults(&self) -> usize {
        self.faults.values().sum()
    }

    fn summary(&self) -> String {
        format!(
            "{} faults ({} during a recovery) in {} trainings, \
             {} resumes ({} before any complete save), {} failed checks",
            self.total_faults(),
            self.faults_during_recovery,
            self.trials,
            self.resumes,
            self.fresh_starts,
            self.failed_trials
        )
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
