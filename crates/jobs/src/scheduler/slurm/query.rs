//! The state of Slurm jobs: from one call of squeue, and one of sacct for those that it lacks.

use std::cell::LazyCell;
use std::collections::HashMap;

use slurmline_core::history::State;
use slurmline_core::id::JobId;
use slurmline_core::ownership;
use slurmline_slurm::accounting::Accounted;
use slurmline_slurm::client::Client;
use slurmline_slurm::error::SlurmError;
use slurmline_slurm::queue::Queued;
use slurmline_slurm::state::{JobState, Reason};

use crate::job_ref::JobRef;
use crate::scheduler::interface::Answer;

const FORGOTTEN: &str = "Slurm has no record of this job, and it did not record how it ended";
const NO_ACCOUNTING: &str = "it is not in the queue, and accounting did not answer";
const NOT_SHOWN: &str = "you have no job with this id, and this cluster hides other users' jobs";

/// Slurm's rows by job id. An element of an array is also listed under the array's id, which may be
/// all that the user has given of a job that we did not submit.
struct RowsById<'a, Row>(HashMap<JobId, Vec<&'a Row>>);

impl<'a, Row> RowsById<'a, Row> {
    fn new(rows: &'a [Row], id_of: fn(&Row) -> JobId) -> Self {
        let mut by_id: HashMap<JobId, Vec<&Row>> = HashMap::new();
        for row in rows {
            let id = id_of(row);
            by_id.entry(id).or_default().push(row);
            if id.index.is_some() {
                by_id.entry(id.whole()).or_default().push(row);
            }
        }
        Self(by_id)
    }

    /// The rows that have the id of `job`. Ids repeat, so some may be about another job.
    fn with_id_of(&self, job: &JobRef) -> &[&'a Row] {
        match job.id().and_then(|id| self.0.get(&id)) {
            Some(rows) => rows,
            None => &[],
        }
    }
}

/// One answer for each job. It fails if the controller does not answer.
pub fn answers(client: &Client, jobs: &[&JobRef]) -> Result<Vec<Answer>, SlurmError> {
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<JobId> = jobs.iter().filter_map(|job| job.id()).collect();
    let rows = client.queue(&ids)?;
    let queued = RowsById::new(&rows, |row| row.id);
    let mut answers = Vec::with_capacity(jobs.len());
    let mut forgotten_ids = Vec::new();
    for job in jobs {
        let answer = from_controller(job, queued.with_id_of(job));
        if answer.is_none() {
            forgotten_ids.extend(job.id());
        }
        answers.push(answer);
    }

    let accounting = if forgotten_ids.is_empty() {
        Ok(Vec::new())
    } else {
        client.accounting(&forgotten_ids)
    };
    let accounted = RowsById::new(accounting.as_deref().unwrap_or_default(), |row| row.id);
    let hides_others_jobs = LazyCell::new(|| client.hides_others_jobs());
    let mut complete = Vec::with_capacity(jobs.len());
    for (job, answer) in jobs.iter().zip(answers) {
        if let Some(answer) = answer {
            complete.push(answer);
            continue;
        }
        let row = accounted_row(job, accounted.with_id_of(job));
        // After any other end, a job that we cannot see may have been requeued.
        let is_certainly_over = row.is_some_and(|row| {
            matches!(
                row.state,
                JobState::Completed | JobState::Cancelled | JobState::Failed
            )
        });
        let is_someone_elses = || job.run().is_some_and(ownership::is_someone_elses);
        if !is_certainly_over && is_someone_elses() && !matches!(*hides_others_jobs, Ok(false)) {
            complete.push(Answer::Hidden);
            continue;
        }
        // A row that says "running" is out of date, since the controller does not have the job.
        let outcome = row.and_then(|row| row.state.outcome(row.exit_status));
        complete.push(match (outcome, &accounting) {
            (Some(outcome), _) => Answer::Ended(outcome),
            (None, Err(failure)) => Answer::Unexplained(format!("{NO_ACCOUNTING}: {failure}")),
            (None, Ok(_)) if job.run().is_none() && matches!(*hides_others_jobs, Ok(true)) => {
                Answer::Unexplained(NOT_SHOWN.to_owned())
            }
            (None, Ok(_)) => Answer::Gone(FORGOTTEN),
        });
    }
    Ok(complete)
}

/// Whether the controller's row is about `job`, and not another job that has its id.
pub fn is_queued_as(job: &JobRef, row: &Queued) -> bool {
    job.run()
        .is_none_or(|run| row.is_of(&run.submission, run.name()))
}

/// Whether accounting's row is about `job`, and not another job that had its id.
pub fn is_accounted_as(job: &JobRef, row: &Accounted) -> bool {
    job.run()
        .is_none_or(|run| row.id == run.id && row.is_of(&run.submission))
}

fn from_controller(job: &JobRef, rows: &[&Queued]) -> Option<Answer> {
    let row = rows
        .iter()
        .filter(|row| is_queued_as(job, row))
        .min_by_key(|row| Precedence::of(&row.state))?;
    let Some(mut outcome) = row.state.outcome(row.exit_status) else {
        return Some(Answer::Live {
            state: row.state.meaning(),
            reason: live_reason(row),
            held: row.is_held(),
        });
    };
    // Slurm keeps the reason of a job that was cancelled while it waited.
    let was_cancelled_by_user = || job.run().is_some_and(|run| run.cancellation().is_some());
    if row.reason.is_dependency() && !was_cancelled_by_user() {
        outcome.reason = Some("a job that it waited for did not finish".to_owned());
    }
    Some(Answer::Ended(outcome))
}

/// Why the job waits, or Slurm's name for its state if that is an unusual one.
fn live_reason(row: &Queued) -> Option<String> {
    match row.state {
        JobState::Running | JobState::Completing => None,
        JobState::Pending if row.reason == Reason::None => None,
        JobState::Pending => Some(row.reason.to_string()),
        _ => Some(row.state.to_string()),
    }
}

/// The row of accounting that speaks for `job`.
fn accounted_row<'a>(job: &JobRef, rows: &[&'a Accounted]) -> Option<&'a Accounted> {
    // A requeued job has a row for each allocation, and the newest comes last.
    let mut newest: HashMap<JobId, &Accounted> = HashMap::new();
    for row in rows {
        if is_accounted_as(job, row) {
            newest.insert(row.id, row);
        }
    }
    let own_row = job.id().and_then(|id| newest.get(&id));
    let row = own_row.or_else(|| newest.values().min_by_key(|row| Precedence::of(&row.state)));
    row.copied()
}

/// Which element speaks for an array. It is live if any is, and finished only if all are.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Live,
    Unfinished,
    Finished,
}

impl Precedence {
    fn of(state: &JobState) -> Self {
        match state.meaning() {
            State::Pending | State::Running => Self::Live,
            State::Finished => Self::Finished,
            _ => Self::Unfinished,
        }
    }
}
