//! The stored list of the jobs that a local submission waits for.

use anyhow::Result;
use slurmline_core::files;
use slurmline_core::record::Record;
use slurmline_core::submission::Submission;

use crate::job_ref::JobRef;

/// Makes the submission wait for `jobs` to finish.
pub fn write(submission: &Submission, jobs: &[JobRef]) -> Result<()> {
    let records: Vec<Record> = jobs.iter().map(record_of).collect();
    let path = submission.files().after();
    files::replace_private(&path, serde_json::to_vec(&records)?)
}

/// The jobs that the submission waits for.
pub fn read(submission: &Submission) -> Result<Vec<JobRef>> {
    let path = submission.files().after();
    let records: Vec<Record> = files::read_json(&path)?.unwrap_or_default();
    Ok(records
        .into_iter()
        .filter_map(JobRef::from_record)
        .collect())
}

fn record_of(job: &JobRef) -> Record {
    match job.run() {
        Some(run) => run.to_record(),
        None => Record {
            id: Some(job.label()),
            ..Record::default()
        },
    }
}
