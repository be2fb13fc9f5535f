//! The names of jobs that are resumed: from sacct, else the controller, else the run's own record.

use std::time::Duration;

use slurmline_core::id::JobId;
use slurmline_core::report::Reporter;
use slurmline_slurm::accounting::Accounted;
use slurmline_slurm::client::Client;
use slurmline_slurm::queue::Queued;

use super::query::{is_accounted_as, is_queued_as};
use crate::job_ref::JobRef;
use crate::scheduler::interface::{Description, NameFallback};

/// The database silently cuts names to this many bytes.
const MAX_STORED_NAME: usize = 255;
/// The longest character in UTF-8. The database cuts between two characters.
const MAX_CHAR_BYTES: usize = 4;
/// How often sacct is asked again while a row that we need is a stub.
const STUB_RETRIES: u32 = 7;
const STUB_PAUSE: Duration = Duration::from_secs(1);

/// One description for each job. It takes one call of sacct, and one of squeue for the jobs of
/// which accounting's record may be out of date.
pub fn descriptions(
    client: &Client,
    jobs: &[&JobRef],
    reporter: &dyn Reporter,
) -> Vec<Description> {
    let named: Vec<&JobRef> = jobs
        .iter()
        .copied()
        .filter(|job| has_own_name(job))
        .collect();
    let accounting = accounting_rows(client, &named, reporter);
    let mut doubtful_ids = Vec::new();
    for job in named {
        if needs_controller(job, newest_row(job, &accounting)) {
            doubtful_ids.extend(job.id());
        }
    }
    let queue = if doubtful_ids.is_empty() {
        Vec::new()
    } else {
        // Without an answer, the name comes from one of the other sources.
        client.queue(&doubtful_ids).unwrap_or_default()
    };

    let mut descriptions = Vec::with_capacity(jobs.len());
    for job in jobs {
        if !has_own_name(job) {
            descriptions.push(Description::recorded(job));
            continue;
        }
        let queued = queue
            .iter()
            .find(|row| Some(row.id) == job.id() && is_queued_as(job, row));
        descriptions.push(description(job, newest_row(job, &accounting), queued));
    }
    descriptions
}

/// Slurm has one name for all the elements of an array, while each of our runs has its own.
fn has_own_name(job: &JobRef) -> bool {
    job.run().is_none_or(|run| !run.submission.array)
}

fn accounting_rows(client: &Client, jobs: &[&JobRef], reporter: &dyn Reporter) -> Vec<Accounted> {
    if jobs.is_empty() {
        return Vec::new();
    }
    let ids: Vec<JobId> = jobs.iter().filter_map(|job| job.id()).collect();
    let mut rows = ask_accounting(client, &ids, reporter);
    for _ in 0..STUB_RETRIES {
        // The resources of a job that we did not submit are nowhere else, so its row is worth
        // waiting for.
        if !rows
            .iter()
            .any(|row| row.is_stub() && has_foreign_job(jobs, row.id))
        {
            break;
        }
        std::thread::sleep(STUB_PAUSE);
        rows = ask_accounting(client, &ids, reporter);
    }
    rows.retain(|row| !row.is_stub());
    rows
}

fn ask_accounting(client: &Client, ids: &[JobId], reporter: &dyn Reporter) -> Vec<Accounted> {
    match client.accounting(ids) {
        Ok(rows) => rows,
        Err(error) => {
            reporter.warn(&format!("accounting did not answer: {error}"));
            Vec::new()
        }
    }
}

fn has_foreign_job(jobs: &[&JobRef], id: JobId) -> bool {
    jobs.iter()
        .any(|job| matches!(job, JobRef::Foreign(foreign, _) if *foreign == id))
}

fn newest_row<'a>(job: &JobRef, rows: &'a [Accounted]) -> Option<&'a Accounted> {
    rows.iter()
        .rfind(|row| Some(row.id) == job.id() && is_accounted_as(job, row))
}

fn needs_controller(job: &JobRef, accounted: Option<&Accounted>) -> bool {
    let Some(row) = accounted else {
        return true;
    };
    // For a job that is not ours, only the controller can show that the row is an older job's.
    job.run().is_none() || row.state.meaning().is_live() || may_be_altered(&row.name)
}

fn description(
    job: &JobRef,
    accounted: Option<&Accounted>,
    queued: Option<&Queued>,
) -> Description {
    let mut description = Description::recorded(job);
    if let Some(queued) = queued {
        description.name = Some(queued.name.clone());
        if !accounted.is_some_and(|row| is_stored_as(&queued.name, &row.name)) {
            description.name_fallback = Some(NameFallback::Controller);
        }
    } else if let Some(row) = accounted {
        // If the job was not renamed, its record has the name as the database could not keep it.
        if !job
            .run()
            .is_some_and(|run| is_stored_as(run.name(), &row.name))
        {
            description.name = Some(row.name.clone());
        }
    } else if description.name.is_some() {
        description.name_fallback = Some(NameFallback::OwnRecord);
    }
    if job.run().is_none() {
        let state = queued
            .map(|row| &row.state)
            .or(accounted.map(|row| &row.state));
        description.state = state.map(|state| state.meaning());
        description.options = accounted.map(Accounted::options);
    }
    description
}

/// Whether the database may have cut the name, or put a backtick in place of a double quote.
fn may_be_altered(stored: &str) -> bool {
    stored.contains('`') || stored.len() > MAX_STORED_NAME - MAX_CHAR_BYTES
}

/// Whether the database would keep `name` as `stored`.
fn is_stored_as(name: &str, stored: &str) -> bool {
    if name == stored {
        return true;
    }
    let replaced = name.replace('"', "`");
    let cut = &replaced[..replaced.floor_char_boundary(MAX_STORED_NAME)];
    may_be_altered(stored) && cut == stored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_recognised_as_the_database_alters_it() {
        assert!(is_stored_as("a \"b\"", "a `b`"));
        assert!(is_stored_as(&"é".repeat(200), &"é".repeat(127)));
        assert!(!is_stored_as("train-2", "train"));
    }
}
