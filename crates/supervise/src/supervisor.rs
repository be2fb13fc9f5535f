//! A job from its start in an allocation to its end or its requeue. This is the history's one writer.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use slurmline_core::history::{AttemptEnd, AttemptStart, EndCause, Event, History, Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::options::Backend;
use slurmline_core::run::{DirOwner, Run};
use slurmline_core::submission::Submission;
use slurmline_core::{clock, error, output, paths};
use slurmline_slurm::allocation::{Allocation, AllocationState};
use slurmline_slurm::srun;

use crate::policy::{close, record};

use crate::attempt::Attempt;
use crate::host::{Host, Restart};
use crate::launch::{Inbox, Tasks};
use crate::policy::{self, Budget, Next};
use crate::prepare::Job;
use crate::protocol::Order;
use crate::task;
use slurmline_core::processes::{self, Process, Table};
use slurmline_jobs::local;

/// Seconds that wrappers may take to remove staged data.
const CLEAN_UP: u64 = 300;

struct Supervisor<'a> {
    job: Job,
    host: Host,
    history: History,
    inbox: Inbox,
    wrapper: &'a Path,
    /// What `--setup` left running, which lives as long as the job.
    helpers: Vec<Process>,
    /// The job restarted within moments of a node failure.
    came_straight_back: bool,
}

/// The run that this process was started for by the script of the submission in `dir`.
/// `None` if another job already answers that request.
pub fn claim(dir: &Path) -> Result<Option<(Run, Host)>> {
    let origin = Submission::read(dir)?;
    let allocation = Allocation::from_environment().filter(|_| origin.backend == Backend::Slurm);
    let id = allocation
        .as_ref()
        .map(|allocation| allocation.id)
        .or_else(|| JobId::parse(&paths::variable(local::JOB_VARIABLE)?));
    let id = id.context(
        "this script runs only as the job that it was submitted as; to run it again, use slurm-resume",
    )?;
    let first = origin.claim_job_id(id)?;
    if first != id.whole() {
        output::note(format!(
            "slurmline: job {first} already runs this submission; use slurm-resume to continue it"
        ));
        return Ok(None);
    }
    let run = slurmline_core::manifest::runs(&origin, id)?
        .pop()
        .with_context(|| format!("job {id} is not in the manifest"))?;
    // The submitter does this too, unless it was killed first. Nodes may not be able to.
    let _ = Index::open().and_then(|index| index.add(&origin, id));
    let limit = run.options()?.time.and_then(|time| time.limit());
    Ok(Some((
        run,
        allocation.map_or_else(|| Host::local(limit), Host::Slurm),
    )))
}

/// Supervises `run`, with `wrapper` as each task's wrapper, and returns the job's exit code.
pub fn supervise(mut run: Run, host: Host, wrapper: &Path) -> Result<u8> {
    let inbox = Inbox::listen()?;
    if run.create()? == DirOwner::LaterRun {
        output::note(format!(
            "slurmline: a later job has taken over {}",
            run.dir.display()
        ));
        return Ok(1);
    }
    processes::adopt_orphans();
    let is_local = matches!(host, Host::Local { .. });
    let helpers = if is_local {
        Table::read().own().into_iter().cloned().collect()
    } else {
        Vec::new()
    };
    let mut supervisor = Supervisor {
        history: run.history()?,
        job: Job::new(run)?,
        host,
        inbox,
        wrapper,
        helpers,
        came_straight_back: false,
    };
    if let Some(outcome) = &supervisor.history.outcome {
        output::note(format!(
            "slurmline: job {} has already ended ({})",
            supervisor.job.run.id, outcome.state
        ));
        if outcome.state == State::Cancelled {
            supervisor.host.cancel();
        }
        return Ok(outcome.exit_code);
    }
    let outcome = supervisor
        .run()
        .unwrap_or_else(|failure| Some(Outcome::new(State::Failed, error::one_line(&failure))));
    if is_local {
        processes::kill_descendants(&[], |_, _| {});
    }
    // An unfinished job never exits 0: that would release the jobs that wait for it.
    let Some(outcome) = outcome else { return Ok(1) };
    let is_cancelled = outcome.state == State::Cancelled;
    let exit_code = close(&supervisor.job.run, &mut supervisor.history, outcome);
    if is_cancelled {
        supervisor.host.cancel();
    }
    Ok(exit_code)
}

impl Supervisor<'_> {
    /// The job's outcome; `None` if it goes on in another allocation.
    fn run(&mut self) -> Result<Option<Outcome>> {
        self.outwait_failed_node();
        self.close_open_attempt()?;
        loop {
            if let Next::Stop(outcome) = self.next() {
                return Ok(Some(outcome));
            }
            if self.job.run.cancellation().is_some() {
                return Ok(Some(Outcome::new(State::Cancelled, None)));
            }
            // After a crash the file does not count: the crash may have been in what follows it.
            let crashed = self.last_end() == Some(EndCause::Crashed);
            if let Some(file) = self.job.search.finished()?.filter(|_| !crashed) {
                return Ok(Some(Outcome::new(
                    State::Finished,
                    format!("{} is there", file.display()),
                )));
            }
            let Some((tasks, standing)) = self.attempt()? else {
                return Ok(None);
            };
            let next = match self.next() {
                Next::Retry
                    if matches!(
                        standing,
                        AllocationState::Ending { .. } | AllocationState::Grace { .. }
                    ) =>
                {
                    Next::Requeue
                }
                next => next,
            };
            if self.last_end() == Some(EndCause::NodeFailure) {
                // srun has to stay until a cut-off wrapper has gone, or that one's slurmstepd lingers and hits the next attempt.
                tasks.left_within(task::CUT_OFF + Duration::from_secs(1));
            }
            tasks.order(Order::Release {
                keep: next == Next::Retry,
            });
            let mut restart = None;
            if next == Next::Requeue && matches!(self.host, Host::Slurm(_)) {
                // Removing staged data may take long, and can go on while Slurm tears the job down.
                tasks.left_within(Duration::from_millis(300));
                restart = Some(self.host.restart(standing));
            }
            self.see_off(&tasks);
            match restart.or_else(|| (next == Next::Requeue).then(|| self.host.restart(standing))) {
                None | Some(Restart::Here) => {}
                Some(Restart::Queued) => return Ok(None),
                // Where it may not requeue, the controller shows a node failure as it shows a cancel.
                Some(Restart::Cancelled)
                    if self.last_end() == Some(EndCause::NodeFailure)
                        && matches!(standing, AllocationState::Ending { returns: false, .. }) =>
                {
                    return Ok(Some(Outcome::new(
                        State::Failed,
                        "a node failed, and Slurm did not requeue the job".to_owned(),
                    )));
                }
                Some(Restart::Cancelled) => return Ok(Some(Outcome::new(State::Cancelled, None))),
                Some(Restart::Refused(why)) => {
                    let timed_out = self.last_end() == Some(EndCause::Timeout);
                    return Ok(Some(Outcome::new(
                        if timed_out {
                            State::Timeout
                        } else {
                            State::Failed
                        },
                        why,
                    )));
                }
            }
        }
    }

    fn last_end(&self) -> Option<EndCause> {
        self.history.endings().last().map(|ending| ending.end)
    }

    fn next(&self) -> Next {
        let budget = Budget {
            max_timeouts: self.job.options.max_timeouts,
            retries: self.job.options.retries,
        };
        policy::after(&self.history.endings(), budget)
    }

    /// Runs one attempt and records its end. `None` if a later supervisor has taken the job over.
    fn attempt(&mut self) -> Result<Option<(Tasks, AllocationState)>> {
        let (job, owner) = (&self.job, self.host.owner());
        let prepared = job.prepare(&self.history, &owner)?;
        let (plan, mark) = (&prepared.plan, prepared.inventory.mark());
        output::note(format!(
            "slurmline: attempt {}: {}",
            plan.attempt, plan.occasion
        ));
        self.history.append(Event::Start(AttemptStart {
            attempt: plan.attempt,
            restart: self.host.restart_count(),
            nodes: paths::variable("SLURM_JOB_NODELIST").unwrap_or_else(paths::hostname),
            owner: owner.to_string(),
            checkpoint: plan.checkpoint.clone(),
            mark: mark.clone(),
        }))?;
        let tasks = match &self.host {
            Host::Slurm(allocation) => {
                let count = allocation
                    .tasks()
                    .filter(|_| job.run.submission.hand_written && !job.options.per_node);
                let count = count.filter(|_| {
                    !job.run
                        .job
                        .spec
                        .options
                        .is_set(slurmline_core::options::Key::NtasksPerNode)
                });
                let mut options: Vec<_> = job
                    .options
                    .srun
                    .iter()
                    .map(|option| plan.expand(option))
                    .collect();
                options.extend(
                    self.came_straight_back
                        .then(|| srun::FAIL_IF_BUSY.to_owned()),
                );
                Tasks::on_slurm(
                    self.wrapper,
                    &job.shape,
                    count.unwrap_or(job.shape.tasks()),
                    &options,
                    plan.attempt,
                    &self.inbox,
                )?
            }
            Host::Local { .. } => {
                Tasks::on_this_machine(self.wrapper, &job.shape, plan.attempt, &self.inbox)?
            }
        };
        let (mut ending, standing) =
            Attempt::new(job, plan, &mut self.host, &mut self.history, &tasks).watch(&self.inbox);
        // A node that was given up for dead can come back with its old supervisor still running.
        if job
            .run
            .history()
            .is_ok_and(|stored| stored.attempts.len() > self.history.attempts.len())
        {
            tasks.abort();
            return Ok(None);
        }
        ending.progress = job
            .search
            .inventory()
            .is_ok_and(|inventory| inventory.advanced_since(mark.as_ref()));
        let explanation = ending
            .explanation()
            .map_or(String::new(), |why| format!(": {why}"));
        output::note(format!(
            "slurmline: attempt {} ended: {}{explanation}",
            plan.attempt, ending.end
        ));
        record(&mut self.history, Event::End(ending));
        Ok(Some((tasks, standing)))
    }

    /// Waits for the released wrappers, and makes sure that nothing of the attempt is left.
    fn see_off(&self, tasks: &Tasks) {
        let node_is_dead = self.last_end() == Some(EndCause::NodeFailure);
        let stages = !self.job.options.stage.is_empty() || !self.job.options.unpack.is_empty();
        // For a dead node srun waits in vain, and a batch step that lingers gets the next attempt held.
        let patience = match (node_is_dead, stages) {
            (true, _) => 1,
            (false, true) => CLEAN_UP,
            (false, false) => 5,
        };
        tasks.left_within(Duration::from_secs(patience));
        tasks.abort();
        if matches!(self.host, Host::Local { .. }) {
            processes::kill_descendants(&self.helpers, |_, _| {});
        }
    }

    /// A node that comes straight back is still tearing the last attempt down, and Slurm's KILL for that
    /// one would hit this one, whose step has the same number. Slurm's usual delay of a requeue is longer.
    fn outwait_failed_node(&mut self) {
        let ended = self
            .history
            .attempts
            .last()
            .and_then(|attempt| attempt.ended.as_ref());
        if let Some((time, _)) = ended.filter(|(time, ending)| {
            ending.end == EndCause::NodeFailure && clock::now() < time + 120.0
        }) {
            let left = time + self.host.teardown_time() + 8.0 - clock::now();
            self.came_straight_back = left > 0.0;
            std::thread::sleep(clock::duration(left));
        }
    }

    /// Closes an attempt whose supervisor was killed, or died with its node.
    fn close_open_attempt(&mut self) -> Result<()> {
        let Some(attempt) = self.history.open_attempt() else {
            return Ok(());
        };
        let asked = || match &self.host {
            Host::Slurm(allocation) => {
                allocation.earlier_end(&self.job.run.submission, attempt.started)
            }
            Host::Local { .. } => None,
        };
        // The job has been requeued, so a rank that failed first was not the reason.
        let known = attempt
            .stopping
            .filter(|cause| !matches!(cause, EndCause::Crashed | EndCause::Stalled));
        let mut ending = AttemptEnd::because(
            known.or_else(asked).unwrap_or(EndCause::NodeFailure),
            "its supervisor did not live to record the end",
        );
        ending.progress = self
            .job
            .search
            .inventory()?
            .advanced_since(attempt.start.mark.as_ref());
        record(&mut self.history, Event::End(ending));
        Ok(())
    }
}
