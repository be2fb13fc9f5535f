//! Recognising an array among single jobs.

use std::collections::{HashMap, HashSet};

use slurmline_core::manifest;
use slurmline_core::run::Run;
use uuid::Uuid;

use crate::job_ref::JobRef;

/// The submissions that are arrays with all of their elements among `jobs`, so that the array's id
/// can stand for them. No job may be in `jobs` twice.
pub fn complete_arrays(jobs: &[JobRef]) -> HashSet<Uuid> {
    let mut elements_by_array: HashMap<Uuid, Vec<&Run>> = HashMap::new();
    for run in jobs.iter().filter_map(JobRef::run) {
        if run.submission.array {
            let elements = elements_by_array.entry(run.submission.uuid).or_default();
            elements.push(run);
        }
    }

    let mut complete = HashSet::new();
    for (uuid, elements) in elements_by_array {
        let first = elements[0];
        if let Ok(all) = manifest::runs(&first.submission, first.id.whole())
            && all.len() == elements.len()
        {
            complete.insert(uuid);
        }
    }
    complete
}
