//! `--max-parallel` across the submissions of one call.
//!
//! Slurm limits parallel jobs only within one array. So each submission waits for earlier ones.

use std::collections::VecDeque;

use slurmline_core::id::JobId;

use super::batch::Batch;

/// The places that `--max-parallel` allows, each with the job or array that took it last.
pub struct Turns {
    /// The one that was taken longest ago comes first.
    places: VecDeque<JobId>,
    /// No more places are needed than there are jobs.
    jobs_in_call: usize,
}

impl Turns {
    /// All places are free.
    pub fn new(jobs_in_call: usize) -> Self {
        Self {
            places: VecDeque::new(),
            jobs_in_call,
        }
    }

    /// What has to end before `batch` may start. An array needs all the places, and a job one.
    pub fn before(&self, batch: &Batch) -> Vec<JobId> {
        if batch.submission.array {
            return self.places.iter().copied().collect();
        }
        match batch.first.job.options().max_parallel {
            Some(limit) if self.places.len() >= limit as usize => {
                Vec::from_iter(self.places.front().copied())
            }
            _ => Vec::new(),
        }
    }

    /// Gives places to `batch`, which got the id `id`.
    pub fn add(&mut self, batch: &Batch, id: JobId) {
        let Some(limit) = batch.first.job.options().max_parallel else {
            return;
        };
        let limit = self.jobs_in_call.min(limit as usize);
        let taken = if batch.submission.array { limit } else { 1 };
        self.places.extend(std::iter::repeat_n(id, taken));
        while self.places.len() > limit {
            self.places.pop_front();
        }
    }
}
