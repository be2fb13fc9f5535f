//! The jobs that one argument or one line names.

use std::path::Path;

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::input::Budget;
use slurmline_core::report::Reporter;

use super::by_id::IdLookup;
use super::{directory, last};
use crate::job_ref::JobRef;

const BYTE_ORDER_MARK: char = '\u{feff}';
const ID_SEPARATORS: [char; 5] = [' ', '\n', '\r', '\t', ','];

/// The jobs that `word` names: `last`, an id as sbatch prints it, several ids, or a run directory.
pub(super) fn find(
    word: &str,
    ids: &mut IdLookup,
    budget: &mut Budget,
    reporter: &dyn Reporter,
) -> Result<Vec<JobRef>> {
    let word = word.trim_start_matches(BYTE_ORDER_MARK);
    if word.trim() == "last" {
        return counted(last::find()?, budget);
    }
    if let Some((id, cluster)) = JobId::parse_printed(word) {
        return counted(ids.find(id, cluster.as_deref(), reporter)?, budget);
    }
    // `slurm-wait "$(slurm-submit …)"` gives all the ids as one argument.
    if let Some(listed) = parse_id_list(word)
        && !Path::new(word).exists()
    {
        let mut jobs = Vec::new();
        for (id, cluster) in listed {
            jobs.extend(counted(
                ids.find(id, cluster.as_deref(), reporter)?,
                budget,
            )?);
        }
        return Ok(jobs);
    }
    counted(vec![directory::find(word)?], budget)
}

/// Adds `jobs` to `budget`, and passes them on.
pub(super) fn counted(jobs: Vec<JobRef>, budget: &mut Budget) -> Result<Vec<JobRef>> {
    for job in &jobs {
        budget.add_job(job.size())?;
    }
    Ok(jobs)
}

/// The ids in `text`, each with its cluster if it names one. `None` unless it holds only ids.
fn parse_id_list(text: &str) -> Option<Vec<(JobId, Option<String>)>> {
    let mut ids = Vec::new();
    for part in text.split(ID_SEPARATORS) {
        if !part.is_empty() {
            ids.push(JobId::parse_printed(part)?);
        }
    }
    if ids.is_empty() { None } else { Some(ids) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_whatever_separates_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut text = String::new();
            let mut expected = Vec::new();
            for _ in 0..random.usize(1..6) {
                let id = JobId {
                    local: random.bool(),
                    number: random.u64(1..100_000),
                    index: random.choice([None, Some(0), Some(17)]).unwrap(),
                };
                text += &id.to_string();
                for _ in 0..random.usize(1..3) {
                    text.push(random.choice(ID_SEPARATORS).unwrap());
                }
                expected.push((id, None));
            }
            assert_eq!(parse_id_list(&text), Some(expected), "{text:?}");
            assert_eq!(parse_id_list(&format!("{text}runs")), None, "{text:?}");
        }
    }

    #[test]
    fn separators_alone_are_no_list() {
        assert_eq!(parse_id_list(" ,\n"), None);
    }
}
