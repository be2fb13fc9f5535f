//! Putting a job's status together from its files and its scheduler's answer.

use std::path::PathBuf;
use std::sync::Once;

use rayon::prelude::*;
use slurmline_core::history::{Attempt, EndCause, Outcome, State};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{error, files, ownership};

use super::summary::Status;
use crate::job_ref::JobRef;
use crate::scheduler::{self, Answer, Group, Question, Scheduler};

/// For fewer jobs than this, starting threads takes longer than reading the files.
const MIN_JOBS_FOR_THREADS: usize = 32;

/// The reason of a job of which only its own files tell.
const HIDDEN: &str = "as it last recorded; Slurm shows it only to its owner";

/// What a job's own files say.
pub(super) struct Recorded {
    pub status: Status,
    /// False if its history cannot be read. The status then has that as its reason.
    is_readable: bool,
}

impl Recorded {
    /// What the files of a live job say if they have not changed since it had this status.
    pub fn unchanged(known: &Status) -> Self {
        let mut status = Status::live(known.attempts.clone());
        status.exclusions.clone_from(&known.exclusions);
        Self {
            status,
            is_readable: true,
        }
    }
}

/// The status of each job, in order.
pub fn of(jobs: &[JobRef], reporter: &dyn Reporter) -> Vec<Status> {
    let mut recorded: Vec<Recorded> = if jobs.len() < MIN_JOBS_FOR_THREADS {
        jobs.iter().map(from_files).collect()
    } else {
        jobs.par_iter().map(from_files).collect()
    };
    for group in group_live(jobs.iter().zip(&mut recorded)) {
        ask(&*group.scheduler, group.items, reporter);
    }
    recorded
        .into_iter()
        .map(|recorded| recorded.status)
        .collect()
}

/// The status that a job's own files give. `outcome` is its end, which they may not have yet.
pub fn as_recorded(job: &JobRef, outcome: Option<Outcome>) -> Status {
    let mut status = from_files(job).status;
    if let Some(outcome) = outcome {
        status.end(outcome);
    }
    status
}

/// A job that may still be live, and what its scheduler's answer is added to.
pub(super) struct Open<'a> {
    job: &'a JobRef,
    recorded: &'a mut Recorded,
}

/// The jobs whose files do not say that they have ended, by scheduler.
pub(super) fn group_live<'a>(
    jobs: impl Iterator<Item = (&'a JobRef, &'a mut Recorded)>,
) -> Vec<Group<Open<'a>>> {
    let live = jobs.filter(|(_, recorded)| recorded.status.state.is_live());
    scheduler::group(live.map(|(job, recorded)| (job, Open { job, recorded })))
}

/// All that can be known without the scheduler.
pub(super) fn from_files(job: &JobRef) -> Recorded {
    let mut status = Status::live(Vec::new());
    let mut is_readable = true;
    match job {
        JobRef::Run(run) => match run.history() {
            Ok(history) => {
                status = Status::live(history.attempts);
                status.exclusions = history.exclusions;
                let outcome = history
                    .outcome
                    .or_else(|| end_outside_history(run, &status));
                if let Some(outcome) = outcome {
                    status.end(outcome);
                }
            }
            Err(failure) => {
                status.reason = Some(error::one_line(&failure));
                is_readable = false;
            }
        },
        JobRef::Foreign(..) => {}
        JobRef::Done(_) => {
            let reason = "it was finished before it was submitted".to_owned();
            status.end(Outcome::new(State::Finished, reason));
        }
    }
    Recorded {
        status,
        is_readable,
    }
}

/// The end of a run whose history has no final entry, if another file of ours tells it.
fn end_outside_history(run: &Run, status: &Status) -> Option<Outcome> {
    // If there are more attempts than there were then, the job has been requeued since.
    if let Ok(Some((attempts, outcome))) = files::read_json::<(usize, Outcome)>(&ended_file(run))
        && attempts == status.attempts.len()
    {
        return Some(outcome);
    }
    // With the cancel mark there, no attempt can start.
    if status.attempts.is_empty() && run.cancellation().is_some() {
        return Some(Outcome::new(State::Cancelled, None));
    }
    None
}

/// Keeps an end that is in no history, so that the scheduler is not asked again and cannot forget
/// it. `attempts` is the number of attempts that the run has had.
pub(crate) fn remember(run: &Run, attempts: usize, outcome: &Outcome) {
    if ownership::is_someone_elses(run) {
        return;
    }
    let contents = serde_json::json!([attempts, outcome]).to_string();
    // This fails on a full disk. The scheduler is then asked again.
    let _ = files::replace(&ended_file(run), contents);
}

/// Whether the run counts as ended, by its history or by what was [`remember`]ed.
pub(crate) fn was_reported_ended(run: &Run) -> bool {
    !from_files(&run.clone().into()).status.state.is_live()
}

fn ended_file(run: &Run) -> PathBuf {
    run.submission.files().ended(run.id.index)
}

/// Adds the scheduler's answers to the jobs' statuses.
pub(super) fn ask(scheduler: &dyn Scheduler, jobs: Vec<Open>, reporter: &dyn Reporter) {
    let mut questions = Vec::with_capacity(jobs.len());
    for Open { job, recorded } in &jobs {
        questions.push(Question {
            job,
            last_attempt: recorded.status.attempts.last(),
            history_is_readable: recorded.is_readable,
        });
    }
    match scheduler.query(&questions) {
        Ok(answers) => {
            for (open, answer) in jobs.into_iter().zip(answers) {
                apply(open, answer, reporter);
            }
        }
        Err(failure) => {
            // A program that follows jobs would otherwise repeat this for as long as it lasts.
            static WARNING: Once = Once::new();
            WARNING.call_once(|| reporter.warn(&format!("states may be out of date: {failure:#}")));
            for open in jobs {
                open.recorded.status.reason = Some("Slurm does not answer".to_owned());
            }
        }
    }
}

fn apply(mut open: Open, answer: Answer, reporter: &dyn Reporter) {
    match answer {
        Answer::Live {
            state,
            reason,
            held,
        } => {
            let status = &mut open.recorded.status;
            status.state = state;
            status.held = held;
            status.is_confirmed = true;
            if reason.is_some() {
                status.reason = reason;
            }
        }
        Answer::Ended(outcome) => settle(&mut open, outcome),
        Answer::Gone(reason) => settle(&mut open, Outcome::new(State::Lost, reason.to_owned())),
        Answer::Unexplained(reason) => {
            settle(&mut open, Outcome::new(State::Lost, reason.clone()));
            let status = &mut open.recorded.status;
            status.is_unexplained = status.state == State::Lost;
            // A table shows no reason for a job that has ended.
            if status.is_unexplained && open.job.run().is_some() {
                static WARNING: Once = Once::new();
                let label = open.job.label();
                WARNING
                    .call_once(|| reporter.warn(&format!("job {label} counts as lost: {reason}")));
            }
        }
        Answer::Hidden => {
            open.recorded.status.is_hidden = true;
            let reason = &mut open.recorded.status.reason;
            reason.get_or_insert_with(|| HIDDEN.to_owned());
        }
    }
}

/// Takes the scheduler's word that a job is over, unless its own files now say otherwise.
fn settle(Open { job, recorded }: &mut Open, mut outcome: Outcome) {
    let attempts_when_asked = recorded.status.attempts.len();
    // The job may have recorded its end since its files were read.
    **recorded = from_files(job);
    let status = &mut recorded.status;
    if !status.state.is_live() {
        return;
    }
    let is_lost = outcome.state == State::Lost;
    // The answer did not take a new attempt into account, and its supervisor may well be alive.
    if is_lost && status.attempts.len() > attempts_when_asked {
        return;
    }
    if is_lost && !recorded.is_readable {
        // The history may say how the job ended, so the user needs to know what is wrong with it.
        outcome.reason = status.reason.take();
    }
    let last_ending = status.attempts.last().and_then(Attempt::ending);
    if last_ending.is_some_and(|ending| ending.end == EndCause::Finished) {
        // The supervisor was killed between the end of the training and its final entry.
        outcome = Outcome::new(State::Finished, None);
    }
    // Accounting may yet hear of a lost job.
    if outcome.state != State::Lost
        && let Some(run) = job.run()
    {
        remember(run, status.attempts.len(), &outcome);
    }
    status.end(outcome);
}
