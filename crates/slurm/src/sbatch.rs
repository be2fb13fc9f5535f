//! Queueing a script, so that one request never makes two jobs.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use slurmline_core::id::JobId;
use slurmline_core::options::Options;
use slurmline_core::report::Reporter;
use slurmline_core::submission::Submission;

use crate::client::Client;
use crate::environment::{self, Destination};
use crate::error::SlurmError;
use crate::script;

/// How often sbatch is called while it gives no answer and no job turns up.
const MAX_CALLS: u32 = 3;
/// The pause before each look for a job that sbatch may have made. A request that timed out may
/// still be waiting in the controller, so one look is not enough.
const SEARCH_PAUSES: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
];

/// A job that Slurm has taken.
#[derive(Debug)]
pub struct Accepted {
    /// The id of the job or array.
    pub id: JobId,
    /// The cluster that has it, if Slurm named one.
    pub cluster: Option<String>,
}

/// Why there is no id.
#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// The array has more elements than the site allows. No job was created.
    #[error("sbatch refuses the array")]
    ArrayTooLarge,
    /// No job was created. It holds what sbatch said.
    #[error("{0}")]
    Rejected(String),
    /// A job may exist, and Slurm would not say. It holds what sbatch said.
    #[error("{0}")]
    Uncertain(String),
}

/// What came of one call of sbatch that did not clearly fail.
enum Reply {
    Accepted(Accepted),
    /// sbatch was killed or got no answer.
    Interrupted(SlurmError),
    /// sbatch exited 0 and printed no id.
    NoId(SlurmError),
}

/// Queues the script of `submission`, which starts in `cwd` and writes to `log`.
pub fn submit(
    submission: &Submission,
    options: &Options,
    log: &Path,
    cwd: &Path,
    reporter: &dyn Reporter,
) -> Result<Accepted, SubmitError> {
    let mut command = Command::new("sbatch");
    environment::scrub(&mut command, Destination::Slurm);
    command.envs(environment::defaults(options));
    command.args(["--parsable", "--ignore-pbs"]);
    command.args(script::essential(options, log));
    command.arg("--chdir").arg(cwd).arg(submission.script());
    command.stdin(Stdio::null());

    let mut calls = 0;
    loop {
        calls += 1;
        let (error, may_call_again) = match call(&mut command, reporter)? {
            Reply::Accepted(accepted) => return Ok(accepted),
            Reply::Interrupted(error) => (error, calls < MAX_CALLS),
            Reply::NoId(error) => (error, false),
        };
        reporter.warn(&format!("{error}; looking for the job before trying again"));
        match search(submission) {
            Ok(Some(id)) => return Ok(Accepted { id, cluster: None }),
            Ok(None) if may_call_again => {}
            Ok(None) => return Err(SubmitError::Uncertain(error.to_string())),
            Err(later) => return Err(SubmitError::Uncertain(format!("{error}; then {later}"))),
        }
    }
}

fn call(command: &mut Command, reporter: &dyn Reporter) -> Result<Reply, SubmitError> {
    let output = command.output().map_err(|reason| {
        SubmitError::Rejected(SlurmError::not_started("sbatch", reason).to_string())
    })?;
    // A site's wrapper may print more than the id.
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success()
        && let Some((id, cluster)) = stdout.lines().rev().find_map(JobId::parse_printed)
    {
        // The site's plugins put their messages here.
        for line in String::from_utf8_lossy(&output.stderr).trim().lines() {
            reporter.note(line);
        }
        return Ok(Reply::Accepted(Accepted { id, cluster }));
    }
    match SlurmError::classify("sbatch", &output) {
        SlurmError::InvalidArray(_) => Err(SubmitError::ArrayTooLarge),
        error if output.status.success() => Ok(Reply::NoId(error)),
        error @ (SlurmError::Killed(_) | SlurmError::NoAnswer(_)) => Ok(Reply::Interrupted(error)),
        error => Err(SubmitError::Rejected(error.to_string())),
    }
}

/// The job that runs the script of `submission`, if there is one.
pub fn find(submission: &Submission) -> Result<Option<JobId>, SlurmError> {
    let jobs = Client::of(&submission.cluster).queue(&[])?;
    match jobs.iter().find(|job| job.runs_script_of(submission)) {
        Some(job) => Ok(Some(job.id.whole())),
        // A job that has started has recorded its id itself.
        None => Ok(submission.job_id()),
    }
}

/// Like [`find`], but it looks several times.
fn search(submission: &Submission) -> Result<Option<JobId>, SlurmError> {
    let mut result = Ok(None);
    for pause in SEARCH_PAUSES {
        std::thread::sleep(pause);
        result = find(submission);
        if matches!(result, Ok(Some(_))) {
            break;
        }
    }
    result
}

/// Asks the controller for the most elements that one array may have.
pub fn array_limit() -> Option<usize> {
    let settings = Client::default().settings().ok()?;
    let max_size = settings.number("MaxArraySize")?;
    let max_tasks = settings.number("max_array_tasks").unwrap_or(max_size);
    Some(max_size.min(max_tasks) as usize)
}
