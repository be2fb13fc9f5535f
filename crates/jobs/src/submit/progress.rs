//! What has become of each job of a call, and telling the caller as soon as it is known.

use std::path::PathBuf;

use slurmline_core::run::Run;

use super::repeats::Repeats;
use crate::job_ref::JobRef;
use crate::planned::PlannedJob;

/// Is told of jobs while they are queued, so that no id is lost if the call fails or is killed.
///
/// It cannot fail: nothing that happens to the caller's output may stop the jobs still to come.
pub trait Observer {
    /// A job or an array of `jobs` jobs has been queued. `first` became `first_run`.
    fn submission_queued(&mut self, first: &PlannedJob, first_run: &Run, jobs: usize);

    /// The next jobs, in the order of the plan. One that could not be queued is left out.
    fn jobs_submitted(&mut self, jobs: &[Submitted]);
}

/// A job of the plan, and what became of it.
pub struct Submitted<'a> {
    /// The job as it was planned.
    pub planned: &'a PlannedJob,
    /// Its run, or its directory if its training was finished already.
    pub job: &'a JobRef,
}

#[derive(Clone)]
enum Fate {
    NotQueued,
    /// The scheduler may have taken it without saying so.
    Uncertain,
    Known(JobRef),
    /// It is the same job as the one at this position.
    SameAs(usize),
}

/// The fate of each job of a plan. Jobs are named by their positions in it.
pub struct Progress<'a> {
    jobs: &'a [PlannedJob],
    fates: Vec<Fate>,
    observer: &'a mut dyn Observer,
    /// The observer has been told of the jobs before this position.
    told: usize,
}

impl<'a> Progress<'a> {
    /// No job has been queued, and `repeats` will not be.
    pub fn new(jobs: &'a [PlannedJob], repeats: Repeats, observer: &'a mut dyn Observer) -> Self {
        let mut fates = vec![Fate::NotQueued; jobs.len()];
        for (position, (job, _)) in repeats.existing {
            fates[position] = Fate::Known(job);
        }
        for (position, first) in repeats.twins {
            fates[position] = Fate::SameAs(first);
        }
        Self {
            jobs,
            fates,
            observer,
            told: 0,
        }
    }

    /// The job needs no queueing, since the training in `dir` is finished.
    pub fn set_finished(&mut self, position: usize, dir: PathBuf) {
        self.fates[position] = Fate::Known(JobRef::Done(dir));
    }

    /// The scheduler would not say whether it took these jobs.
    pub fn set_uncertain(&mut self, positions: &[usize]) {
        for &position in positions {
            self.fates[position] = Fate::Uncertain;
        }
    }

    /// These jobs became the runs of one submission.
    pub fn set_queued(&mut self, positions: &[usize], runs: Vec<Run>) {
        let first = &self.jobs[positions[0]];
        self.observer.submission_queued(first, &runs[0], runs.len());
        for (&position, run) in positions.iter().zip(runs) {
            self.fates[position] = Fate::Known(run.into());
        }
        // The jobs of two arrays may alternate, and then the first array's wait for the second's.
        let mut end = self.told;
        while end < self.fates.len() && self.job_at(end).is_some() {
            end += 1;
        }
        self.tell_up_to(end);
    }

    /// Tells the observer of the remaining jobs, since no more will be queued.
    pub fn tell_the_rest(&mut self) {
        self.tell_up_to(self.fates.len());
    }

    /// What the job at `position` has become, if that is known yet.
    pub fn job_at(&self, position: usize) -> Option<&JobRef> {
        match &self.fates[position] {
            Fate::Known(job) => Some(job),
            Fate::SameAs(first) => self.job_at(*first),
            Fate::NotQueued | Fate::Uncertain => None,
        }
    }

    /// The first job that has a run, from this call or, with `--once`, an earlier one.
    pub fn first_run(&self) -> Option<&Run> {
        (0..self.fates.len()).find_map(|position| self.job_at(position)?.run())
    }

    /// The jobs that are certainly not queued, and should have been.
    pub fn not_queued(&self) -> Vec<&'a PlannedJob> {
        let mut jobs = Vec::new();
        for (planned, fate) in self.jobs.iter().zip(&self.fates) {
            if matches!(fate, Fate::NotQueued) {
                jobs.push(planned);
            }
        }
        jobs
    }

    /// The jobs that were queued or finished, in order.
    pub fn into_jobs(self) -> Vec<JobRef> {
        let mut jobs = Vec::with_capacity(self.fates.len());
        for fate in self.fates {
            if let Fate::Known(job) = fate {
                jobs.push(job);
            }
        }
        jobs
    }

    fn tell_up_to(&mut self, end: usize) {
        let mut submitted = Vec::new();
        for position in self.told..end {
            let fate = match &self.fates[position] {
                Fate::SameAs(first) => &self.fates[*first],
                own => own,
            };
            if let Fate::Known(job) = fate {
                let planned = &self.jobs[position];
                submitted.push(Submitted { planned, job });
            }
        }
        self.told = end;
        self.observer.jobs_submitted(&submitted);
    }
}
