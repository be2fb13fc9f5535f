//! The three ways in which a supervisor is started.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use slurmline_core::error;
use slurmline_core::history::{Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::options::Backend;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{chain, manifest, paths};
use slurmline_jobs::resubmit::{self, SlurmJob, Start};
use slurmline_jobs::{end, local, submit};
use slurmline_slurm::allocation::{Allocation, AllocationState};
use slurmline_slurm::error::SlurmError;
use slurmline_slurm::script::Continuation;
use slurmline_tree::executable;

use crate::driver::{self, ForegroundHost, HereHost, Host, LocalHost, SlurmHost};
use crate::notify::{self, Notifier};
use crate::signals::Signals;
use crate::writer::Writer;
use crate::{hand_over, storage};

/// Supervises the job that the batch script of the submission in `dir` was started as, and returns
/// its exit code.
///
/// `setup_failed` is the status of a `--setup` line that has ended the script. The job is then only
/// recorded as failed.
pub fn run_submission(dir: &Path, setup_failed: Option<u8>, log: Arc<dyn Reporter>) -> Result<u8> {
    let signals = Signals::catch(Allocation::from_environment())?;
    let submission = storage::retry(&*log, || Submission::read(dir))?;
    let allocation = match submission.backend {
        Backend::Slurm => Allocation::from_environment(),
        _ => None,
    };
    let id = own_job_id(allocation.as_ref())?;
    let continuation = allocation.as_ref().and(Continuation::from_environment());
    let Some(run) = storage::retry(&*log, || claim(&submission, id, continuation, &*log))? else {
        return Ok(1);
    };
    let job = allocation.map(|allocation| SlurmJob {
        run: run.clone(),
        allocation,
        continuation,
    });
    let mut outcome = setup_failed.map(|status| failed_setup(&run, status));
    if let Some(job) = &job {
        match storage::retry(&*log, || resubmit::before_start(job, &*log))? {
            Start::Supervise => {}
            Start::Leave => return Ok(1),
            Start::End(end) => outcome = Some(end),
        }
    }
    if let Some(outcome) = outcome {
        if job.as_ref().is_some_and(may_go_on_elsewhere) {
            return Ok(outcome.exit_code);
        }
        return abandon(run, outcome, log);
    }
    if job.is_some() && run.options()?.script_supervises_itself() {
        let failure = hand_over::to_script(run.clone(), dir);
        let outcome = Outcome::new(State::Failed, error::one_line(&failure));
        return abandon(run, outcome, log);
    }
    let wrapper = std::env::current_exe()?;
    let host: Arc<dyn Host> = match job {
        Some(job) => Arc::new(slurm_host(job, &wrapper, &*log)?),
        None => Arc::new(storage::retry(&*log, || LocalHost::new(&run, &wrapper))?),
    };
    driver::supervise(run, host, signals, log)
}

/// Supervises a job whose sbatch script calls `slurm-run` itself, and returns its exit code.
pub fn supervise_hand_written(
    run: Run,
    allocation: Allocation,
    wrapper: &Path,
    log: Arc<dyn Reporter>,
) -> Result<u8> {
    let signals = Signals::catch(Some(allocation.clone()))?;
    let job = SlurmJob {
        run: run.clone(),
        allocation,
        continuation: Continuation::from_environment(),
    };
    let host = SlurmHost::new(job, wrapper)?;
    driver::supervise(run, Arc::new(host), signals, log)
}

/// The debug back end and `--here`: runs the job on the caller's terminal, with no time limit and no
/// restart.
/// Returns the job's exit code.
pub fn run_in_foreground(run: Run, wrapper: &Path, log: Arc<dyn Reporter>) -> Result<u8> {
    local::keeper::set(&run.submission, std::process::id())?;
    let options = run.options()?;
    let host: Arc<dyn Host> = if options.here && options.script.is_none() {
        // The nodes may not see the installed program.
        let copy = executable::place(wrapper, run.submission.run_root())?;
        Arc::new(HereHost::new(&submit::allocation_of_shell()?, &run, &copy)?)
    } else {
        Arc::new(ForegroundHost::new(wrapper))
    };
    driver::supervise(run, host, Signals::catch(None)?, log)
}

/// Ends a job that gets no supervisor, and returns its exit code.
fn abandon(run: Run, outcome: Outcome, log: Arc<dyn Reporter>) -> Result<u8> {
    let has_ended = run.history().is_ok_and(|it| it.outcome.is_some());
    let exit_code = end::abandon(run.clone(), outcome.clone(), &*log);
    if !has_ended && let Some(notifier) = Notifier::of(&run, log) {
        notifier.send_and_wait(notify::Event::Ended(outcome));
    }
    exit_code
}

/// The layout may need the controller, and one that is down must not end the job.
fn slurm_host(job: SlurmJob, wrapper: &Path, log: &dyn Reporter) -> Result<SlurmHost> {
    loop {
        match SlurmHost::new(job.clone(), wrapper) {
            Err(failure) if failure.downcast_ref().is_some_and(SlurmError::may_pass) => {
                log.note(&format!("slurmline: {failure}; trying again"));
                std::thread::sleep(Duration::from_secs(10));
            }
            result => return result,
        }
    }
}

fn own_job_id(allocation: Option<&Allocation>) -> Result<JobId> {
    if let Some(allocation) = allocation {
        return Ok(allocation.id);
    }
    let id = paths::variable(local::JOB_VARIABLE).and_then(|id| JobId::parse(&id));
    id.context(
        "this script runs only as the job that it was submitted as; \
         to run it again, use slurm-resume",
    )
}

/// The run that job `id` is to supervise. `None` if another job already runs the submission.
fn claim(
    submission: &Submission,
    mut id: JobId,
    continuation: Option<Continuation>,
    log: &dyn Reporter,
) -> Result<Option<Run>> {
    if let Some(continuation) = continuation {
        let successor = chain::claim_successor(submission, continuation.previous, id)?;
        if successor != id {
            log.note(&format!(
                "slurmline: job {successor} already continues this run"
            ));
            return Ok(None);
        }
        // The job before this one does this too, unless it was killed first.
        let _ = Index::open().and_then(|index| index.add_successor(submission, id));
        id = continuation.first;
    }
    let first = submission.claim_job_id(id)?;
    if first != id.whole() {
        log.note(&format!(
            "slurmline: job {first} already runs this submission; use slurm-resume to continue it"
        ));
        return Ok(None);
    }
    let run = manifest::runs(submission, id)?.pop();
    let run = run.with_context(|| format!("job {id} is not in the manifest"))?;
    // The submitter does this too, unless it was killed first. Nodes may not be able to.
    let _ = Index::open().and_then(|index| index.add(submission, id));
    Ok(Some(run))
}

/// Whether Slurm may have given this allocation up. A `--setup` line also fails on a node that is cut
/// off, and a final entry from there would end the job's next attempt.
fn may_go_on_elsewhere(job: &SlurmJob) -> bool {
    let is_superseded = Writer::new(&job.run).is_superseded(job.restart_count());
    is_superseded.unwrap_or(false)
        || matches!(
            job.allocation.state(),
            AllocationState::Unknown | AllocationState::Ending { returns: true, .. }
        )
}

fn failed_setup(run: &Run, status: u8) -> Outcome {
    let reason = format!(
        "a --setup line ended the job with status {status}; see {}",
        run.batch_log().display()
    );
    Outcome {
        exit_code: status.max(1),
        ..Outcome::new(State::Failed, reason)
    }
}
