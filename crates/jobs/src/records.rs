//! The records that are printed for jobs which have been submitted.

use serde_json::{Value, json};
use slurmline_core::clock;
use slurmline_core::history::Attempt;
use slurmline_core::record::{Record, STATUS_KEYS};

use crate::job_ref::JobRef;
use crate::status::Status;

/// A job's record. A job that is no run of ours has only its id and what `described` says.
pub fn record_of(job: &JobRef, described: Option<&Record>) -> Record {
    let run_dir = match job {
        JobRef::Run(run) => {
            return Record {
                id: Some(job.label()),
                ..run.to_record()
            };
        }
        JobRef::Foreign(..) => None,
        JobRef::Done(dir) => Some(dir.clone()),
    };
    Record {
        id: Some(job.label()),
        run_dir,
        ..described.cloned().unwrap_or_default()
    }
}

/// A job's record, followed by the [`STATUS_KEYS`].
pub fn record_with_status(job: &JobRef, status: &Status) -> Record {
    let mut attempts = Vec::with_capacity(status.attempts.len());
    for attempt in &status.attempts {
        attempts.push(describe_attempt(attempt, status));
    }
    let mut values = vec![
        json!(status.state),
        json!(status.exit_code),
        Value::Array(attempts),
        json!(status.reason),
    ];
    if !status.exclusions.is_empty() {
        values.push(json!(status.exclusions));
    }
    let mut record = record_of(job, None);
    for (key, value) in STATUS_KEYS.into_iter().zip(values) {
        record.extra.insert(key.to_owned(), value);
    }
    record
}

fn describe_attempt(attempt: &Attempt, status: &Status) -> Value {
    let ending = attempt.ending();
    let mut described = json!({
        "attempt": attempt.start.attempt,
        "end": status.end_of(attempt),
        "started": clock::stamp(attempt.started),
        "seconds": recorded_seconds(attempt),
        "nodes": attempt.start.nodes,
        "checkpoint": attempt.start.checkpoint,
        "failure": ending.and_then(|ending| ending.failure.as_ref()),
        "detail": ending.and_then(|ending| ending.detail.as_ref()),
        "loaded": attempt.observed.loaded,
        "saves": attempt.observed.saves,
        "lost_seconds": attempt.observed.lost_seconds.map(to_the_millisecond),
    });
    if let Some(ending) = ending.filter(|ending| !ending.stalled_ranks.is_empty()) {
        described["stalled_ranks"] = json!(ending.stalled_ranks);
    }
    described
}

/// How long the attempt ran, to the millisecond. `None` unless its end was recorded.
fn recorded_seconds(attempt: &Attempt) -> Option<f64> {
    let (end_time, _) = attempt.ended.as_ref()?;
    Some(to_the_millisecond(end_time - attempt.started))
}

fn to_the_millisecond(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}
