//! The state of jobs: from a final history entry, else squeue, else sacct, else lost.
//!
//! However many jobs there are, a cluster is asked at most twice, and never about runs known to have ended.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Once;

use rayon::prelude::*;
use slurmline_core::history::{Attempt, EndCause, Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::options::Backend;
use slurmline_core::record::Record;
use slurmline_core::run::Run;
use slurmline_core::{clock, error, files, output, paths};
use slurmline_slurm::client::Client;
use slurmline_slurm::queue::Queued;

use crate::local;
use crate::owner::Owner;

/// The longest time between two questions to Slurm while jobs are watched.
const SLOWEST: f64 = 30.0;

/// Whatever an id or a directory can name.
#[derive(Clone, Debug)]
pub enum Job {
    Run(Box<Run>),
    /// A Slurm job that we did not submit, on the cluster with this name.
    Foreign(JobId, String),
    /// A directory whose training was finished already, so that no job was queued.
    Done(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Status {
    pub state: State,
    pub exit_code: Option<u8>,
    /// Slurm's reason while pending; why it ended once it has.
    pub reason: Option<String>,
    pub held: bool,
    pub attempts: Vec<Attempt>,
}

/// Jobs that are followed until they end.
pub struct Watch {
    live: Vec<(Job, Option<Status>)>,
    next_question: f64,
    interval: f64,
}

impl Job {
    /// The job of a record that has been submitted.
    pub fn from_record(record: Record) -> Option<Self> {
        if record.submission.is_some() {
            return Some(Self::Run(Box::new(Run::from_record(record)?)));
        }
        Some(Self::Foreign(JobId::parse(&record.id?)?, String::new()))
    }

    /// What `slurm-submit` printed for it.
    pub fn label(&self) -> String {
        match self {
            Self::Run(run) => run.id.to_string(),
            Self::Foreign(id, _) => id.to_string(),
            Self::Done(dir) => paths::text(dir),
        }
    }

    pub fn run(&self) -> Option<&Run> {
        match self {
            Self::Run(run) => Some(run),
            _ => None,
        }
    }

    /// Its id and cluster, if it is Slurm's.
    pub fn on_slurm(&self) -> Option<(JobId, &str)> {
        match self {
            Self::Run(run) if run.submission.backend == Backend::Slurm => {
                Some((run.id, &run.submission.cluster))
            }
            Self::Foreign(id, cluster) => Some((*id, cluster)),
            _ => None,
        }
    }

    /// Whether the controller's `job` is this one, and not another with its id.
    pub fn is(&self, job: &Queued) -> bool {
        self.run()
            .is_none_or(|run| job.is_of(&run.submission, run.name()))
    }
}

impl Status {
    fn live(attempts: Vec<Attempt>) -> Self {
        let is_running = attempts
            .last()
            .is_some_and(|attempt| attempt.ended.is_none());
        let state = if is_running {
            State::Running
        } else {
            State::Pending
        };
        Self {
            state,
            exit_code: None,
            reason: None,
            held: false,
            attempts,
        }
    }

    fn end(&mut self, outcome: Outcome) {
        (self.state, self.exit_code, self.reason) =
            (outcome.state, Some(outcome.exit_code), outcome.reason);
    }

    /// Seconds that an attempt ran or has been running; `None` if no one recorded its end.
    pub fn duration_of(&self, attempt: &Attempt) -> Option<f64> {
        let open_end = (self.state == State::Running).then(clock::now);
        Some(attempt.ended.as_ref().map(|(time, _)| *time).or(open_end)? - attempt.started)
    }

    /// How an attempt ended, also if its supervisor did not live to say.
    pub fn end_of(&self, attempt: &Attempt) -> Option<EndCause> {
        let by_state = match self.state {
            State::Running => return attempt.ending().map(|ending| ending.end),
            State::Pending => EndCause::Requeued,
            State::Finished => EndCause::Finished,
            State::Timeout => EndCause::Timeout,
            State::Cancelled => EndCause::Cancelled,
            State::Failed | State::Lost => EndCause::Crashed,
        };
        attempt
            .ending()
            .map(|ending| ending.end)
            .or(attempt.stopping)
            .or(Some(by_state))
    }
}

/// The status of each job.
pub fn of(jobs: &[Job]) -> Vec<Status> {
    let mut statuses: Vec<_> = if jobs.len() < 32 {
        jobs.iter().map(on_disk).collect()
    } else {
        jobs.par_iter().map(on_disk).collect()
    };
    let mut clusters = HashMap::<_, Vec<_>>::new();
    for (job, status) in jobs
        .iter()
        .zip(&mut statuses)
        .filter(|(_, status)| status.state.is_live())
    {
        if let Some((id, cluster)) = job.on_slurm() {
            let cluster = if cluster.is_empty() {
                slurmline_slurm::client::cluster_name()
            } else {
                cluster
            };
            clusters.entry(cluster).or_default().push((id, job, status));
        }
    }
    clusters
        .into_iter()
        .for_each(|(cluster, jobs)| ask(&Client::of(cluster), jobs));
    statuses
}

/// Keeps an end that is in no history, so that Slurm is not asked again, and cannot forget it.
pub(crate) fn remember(run: &Run, attempts: usize, outcome: &Outcome) {
    // Someone else's run, or a full disk: then Slurm is asked again next time.
    let _ = files::replace(
        &run.submission.files().ended(run.id.index),
        serde_json::json!([attempts, outcome]).to_string(),
    );
}

/// All that can be known without Slurm.
fn on_disk(job: &Job) -> Status {
    let mut status = Status::live(Vec::new());
    let run = match job {
        Job::Run(run) => run,
        Job::Foreign(..) => return status,
        Job::Done(_) => {
            status.end(Outcome::new(
                State::Finished,
                "it was finished before it was submitted".to_owned(),
            ));
            return status;
        }
    };
    // Seen to be dead before the history is read, it cannot have written more since.
    let keeper_is_gone = run.submission.backend != Backend::Slurm
        && local::keeper(&run.submission)
            .map_or(clock::now() > run.submission.time + 60.0, |keeper| {
                keeper.is_dead_process()
            });
    let history = match run.history() {
        Ok(history) => history,
        Err(failure) => {
            return Status {
                reason: Some(error::one_line(&failure)),
                ..status
            };
        }
    };
    status = Status::live(history.attempts);
    let last = status.attempts.last();
    let remembered = || {
        let (attempts, outcome) =
            files::read_json::<(usize, Outcome)>(&run.submission.files().ended(run.id.index))
                .ok()??;
        (attempts == status.attempts.len()).then_some(outcome)
    };
    // With the mark there, no attempt can start.
    let never_starts = || {
        (last.is_none() && run.cancellation().is_some())
            .then(|| Outcome::new(State::Cancelled, None))
    };
    let is_supervised = || {
        last.and_then(|attempt| Owner::parse(&attempt.start.owner))
            .is_some_and(|owner| !owner.is_dead_process())
    };
    let lost = || {
        (keeper_is_gone && !is_supervised())
            .then(|| Outcome::new(State::Lost, "its processes are gone".to_owned()))
    };
    if let Some(outcome) = history
        .outcome
        .or_else(remembered)
        .or_else(never_starts)
        .or_else(lost)
    {
        status.end(outcome);
    } else if run.submission.backend != Backend::Slurm && last.is_some() {
        status.state = State::Running;
    }
    status
}

fn ask(client: &Client, mut jobs: Vec<(JobId, &Job, &mut Status)>) {
    let ids = |jobs: &[(JobId, &Job, &mut Status)]| Vec::from_iter(jobs.iter().map(|(id, ..)| *id));
    let mut queued = HashMap::<_, Vec<_>>::new();
    match client.queue(&ids(&jobs)) {
        // The id of a foreign array stands for all of its elements.
        Ok(answer) => answer.iter().for_each(|job| {
            [Some(job.id), job.id.index.map(|_| job.id.whole())]
                .into_iter()
                .flatten()
                .for_each(|id| queued.entry(id).or_default().push(job.clone()))
        }),
        Err(failure) => {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| output::warn(format!("states may be out of date: {failure}")));
            return jobs
                .into_iter()
                .for_each(|(.., status)| status.reason = Some("Slurm does not answer".into()));
        }
    }
    jobs.retain_mut(|(id, job, status)| {
        let rows = queued
            .get(id)
            .into_iter()
            .flatten()
            .filter(|row| job.is(row));
        let Some(row) = rows.min_by_key(|row| {
            (
                !row.state.meaning().is_live(),
                row.state.meaning() == State::Finished,
            )
        }) else {
            return true;
        };
        match row.state.outcome(row.exit_status) {
            Some(outcome) if row.reason.is_dependency() => {
                settle(
                    job,
                    status,
                    Outcome {
                        reason: Some("a job that it waited for did not finish".into()),
                        ..outcome
                    },
                );
            }
            Some(outcome) => settle(job, status, outcome),
            None => {
                (status.state, status.held) = (row.state.meaning(), row.is_held());
                let is_usual = ["RUNNING", "PENDING", "COMPLETING"]
                    .iter()
                    .any(|name| row.state.name() == *name);
                let reason = if is_usual {
                    row.reason.to_string()
                } else {
                    row.state.to_string()
                };
                status.reason = (reason != "None" && (status.state == State::Pending || !is_usual))
                    .then_some(reason);
            }
        }
        false
    });
    if jobs.is_empty() {
        return;
    }
    let answer = client.accounting(&ids(&jobs)).unwrap_or_default();
    let mut accounted = HashMap::<_, Vec<_>>::new();
    answer
        .iter()
        .for_each(|row| accounted.entry(row.id).or_default().push(row));
    for (id, job, status) in jobs {
        let last_of = |id| {
            accounted
                .get(id)?
                .iter()
                .rfind(|row| job.run().is_none_or(|run| row.is_of(&run.submission)))
        };
        let elements = || {
            accounted
                .keys()
                .filter(|element| job.run().is_none() && element.whole() == id)
                .filter_map(last_of)
        };
        let row = last_of(&id)
            .or_else(|| elements().min_by_key(|row| row.state.meaning() == State::Finished));
        let vanished = || {
            Outcome::new(
                State::Lost,
                "Slurm no longer knows it, and it left no word".to_owned(),
            )
        };
        settle(
            job,
            status,
            row.and_then(|row| row.state.outcome(row.exit_status))
                .unwrap_or_else(vanished),
        );
    }
}

/// Takes Slurm's word that a job is over, unless its own has been written meanwhile.
fn settle(job: &Job, status: &mut Status, mut outcome: Outcome) {
    *status = on_disk(job);
    if !status.state.is_live() {
        return;
    }
    if status
        .attempts
        .last()
        .and_then(Attempt::ending)
        .is_some_and(|ending| ending.end == EndCause::Finished)
    {
        outcome = Outcome::new(State::Finished, None);
    }
    if let Some(run) = job.run().filter(|_| outcome.state != State::Lost) {
        remember(run, status.attempts.len(), &outcome);
    }
    status.end(outcome);
}

impl Watch {
    pub fn new(jobs: Vec<Job>) -> Self {
        Self {
            live: jobs.into_iter().map(|job| (job, None)).collect(),
            next_question: 0.0,
            interval: 1.0,
        }
    }

    /// Takes out the jobs that have ended. It reads their directories at every call, and asks Slurm
    /// ever more rarely.
    pub fn poll(&mut self) -> Vec<(Job, Status)> {
        let asks = clock::now() >= self.next_question;
        let fresh = if asks {
            let statuses = of(&Vec::from_iter(
                self.live.iter().map(|(job, _)| job.clone()),
            ));
            (self.next_question, self.interval) = (
                clock::now() + self.interval,
                (self.interval * 2.0).min(SLOWEST),
            );
            statuses
        } else {
            self.live.iter().map(|(job, _)| on_disk(job)).collect()
        };
        for ((_, known), fresh) in self.live.iter_mut().zip(fresh) {
            if asks
                || fresh.state != State::Pending
                || known
                    .as_ref()
                    .is_none_or(|known| !fresh.attempts.is_empty() && known.state == State::Running)
            {
                *known = Some(fresh);
            }
        }
        let ended = self.live.extract_if(.., |(_, status)| {
            status
                .as_ref()
                .is_some_and(|status| !status.state.is_live())
        });
        ended
            .filter_map(|(job, status)| Some((job, status?)))
            .collect()
    }

    /// The jobs that have not ended, with what is known of them.
    pub fn live(&self) -> &[(Job, Option<Status>)] {
        &self.live
    }
}
