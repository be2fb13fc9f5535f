//! The jobs of a call that `--once` keeps from being queued.

use std::collections::BTreeMap;

use slurmline_core::history::State;

use crate::job_ref::JobRef;

/// The jobs of a plan that need not be queued, by their positions.
#[derive(Default)]
pub struct Repeats {
    /// Those that are live or have finished, with the job that is, and its state.
    pub existing: BTreeMap<usize, (JobRef, State)>,
    /// Those that are the same as an earlier one of the plan, with its position.
    pub twins: BTreeMap<usize, usize>,
}

impl Repeats {
    /// Whether the job at `position` is one of them.
    pub fn contains(&self, position: usize) -> bool {
        self.existing.contains_key(&position) || self.twins.contains_key(&position)
    }
}
