//! Running trials side by side until enough faults have hit.

use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use slurmline::output;
use slurmline_core::error;

use super::tally::Tally;
use super::trial::{Site, Trial};
use super::{checks, training};

/// How many trials run at once. The cluster has a small disk for each.
const CLUSTER_WORKERS: usize = 11;
const LOCAL_WORKERS: usize = 8;
/// How many faults a trial under way is counted on for. Most have more.
const EXPECTED_FAULTS_PER_TRIAL: usize = 2;

/// A campaign of faults.
pub struct Campaign {
    site: Site,
    seed: u64,
    wanted_faults: usize,
    tally: Mutex<Tally>,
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
        let workers = if undisturbed.on_cluster() {
            CLUSTER_WORKERS
        } else {
            LOCAL_WORKERS
        };
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for worker in 0..workers {
                threads.push(scope.spawn(move || self.work(worker, expected_weights)));
            }
            for thread in threads {
                thread.join().expect("a worker does not panic")?;
            }
            anyhow::Ok(())
        })?;

        let tally = self.tally();
        for line in tally.report(self.seed) {
            output::line(line)?;
        }
        ensure!(
            tally.failed_trials == 0,
            "the campaign failed; see the trainings above"
        );
        ensure!(
            tally.known_loads > 0 && tally.known_saves > 0,
            "status told of no load or of no save, so none was checked"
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
                "training {number}: {:?}, {:?}, {:?}, {} resumes: {verdict}",
                trial.trainer,
                trial.setting,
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
