//! Queueing a script, so that one request never makes two jobs.

use std::io::Write;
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
use crate::{destination, script};

/// How often sbatch is called while it gives no answer and no job turns up.
const MAX_CALLS: u32 = 3;
/// The pause before each look for a job that sbatch may have made. A request that timed out may
/// still be waiting in the controller, so one look is not enough.
const SEARCH_PAUSES: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
];

/// How sbatch's own message starts when it has no id to print.
const SUBMISSION_FAILED: &str = "Batch job submission failed";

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
    /// The queue has no room for this many more jobs of the user's. It holds what sbatch said.
    #[error("{0}")]
    QueueFull(String),
    /// No job was created.
    #[error("{0}")]
    Rejected(SlurmError),
    /// A job may exist, and Slurm would not say. It holds what sbatch said.
    #[error("{0}")]
    Uncertain(String),
}

/// What came of one call of sbatch that did not clearly fail.
enum Reply {
    Accepted(Accepted),
    /// sbatch was killed or got no answer.
    Interrupted(SlurmError),
    /// sbatch exited 0, and what it printed leaves a doubt about the id.
    Unclear {
        /// The lines that read as ids.
        candidates: Vec<Accepted>,
        /// A wrapper hid the status of an sbatch that says that it failed.
        says_failed: bool,
        error: SlurmError,
    },
}

/// Queues the script of `submission`, which is called `name`, starts in `cwd` and writes to `log`.
pub fn submit(
    submission: &Submission,
    name: &str,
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
    let clusters = destination::clusters(options);
    if !clusters.is_empty() {
        // A variable would outrank the user's choice in the script.
        command.arg(format!("--clusters={clusters}"));
    }
    command.arg("--chdir").arg(cwd).arg(submission.script());
    queue(command, submission, name, || find(submission), reporter)
}

/// Runs `command`, which is sbatch, until there is one job. `find` looks for that job.
pub(crate) fn queue(
    mut command: Command,
    submission: &Submission,
    name: &str,
    find: impl Fn() -> Result<Option<Accepted>, SlurmError>,
    reporter: &dyn Reporter,
) -> Result<Accepted, SubmitError> {
    command.stdin(Stdio::null());
    let mut calls = 0;
    loop {
        calls += 1;
        let (error, may_call_again) = match call(&mut command, reporter)? {
            Reply::Accepted(accepted) => return Ok(accepted),
            Reply::Interrupted(error) => (error, calls < MAX_CALLS),
            Reply::Unclear {
                mut candidates,
                says_failed,
                error,
            } => {
                if let Some(position) = confirmed(&candidates, submission, name) {
                    return Ok(candidates.swap_remove(position));
                }
                if says_failed && matches!(find(), Ok(None)) {
                    return Err(refusal(error));
                }
                if let [_] = candidates[..]
                    && !says_failed
                {
                    // The wrapper may have put the real id in a sentence of its own.
                    let found = find().ok().flatten();
                    return Ok(found.unwrap_or_else(|| candidates.remove(0)));
                }
                (error, false)
            }
        };
        reporter.warn(&format!("{error}; looking for the job before trying again"));
        match search(&find) {
            Ok(Some(accepted)) => return Ok(accepted),
            Ok(None) if may_call_again => {}
            Ok(None) => return Err(SubmitError::Uncertain(error.to_string())),
            Err(later) => return Err(SubmitError::Uncertain(format!("{error}; then {later}"))),
        }
    }
}

fn call(command: &mut Command, reporter: &dyn Reporter) -> Result<Reply, SubmitError> {
    let output = command
        .output()
        .map_err(|reason| SubmitError::Rejected(SlurmError::not_started("sbatch", reason)))?;
    let error = SlurmError::classify("sbatch", &output);
    if !output.status.success() {
        return match error {
            SlurmError::Killed(_) | SlurmError::NoAnswer(_) => Ok(Reply::Interrupted(error)),
            error => Err(refusal(error)),
        };
    }
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let mut candidates = printed_ids(&stdout);
    let says_failed = stderr.contains(SUBMISSION_FAILED);
    if !candidates.is_empty() && !says_failed {
        // The site's plugins put their messages here.
        for line in stderr.trim().lines() {
            reporter.note(line);
        }
        // A site's wrapper may print more than the id, and only Slurm can tell numbers apart.
        let has_digit = |line: &&str| line.contains(|c: char| c.is_ascii_digit());
        if stdout.lines().filter(has_digit).count() == 1 {
            return Ok(Reply::Accepted(candidates.remove(0)));
        }
    }
    Ok(Reply::Unclear {
        candidates,
        says_failed: says_failed && !matches!(error, SlurmError::NoAnswer(_)),
        error,
    })
}

fn refusal(error: SlurmError) -> SubmitError {
    match error {
        SlurmError::InvalidArray(_) => SubmitError::ArrayTooLarge,
        SlurmError::QueueFull(_) => SubmitError::QueueFull(error.to_string()),
        _ => SubmitError::Rejected(error),
    }
}

/// The lines of `stdout` that read as what sbatch prints.
fn printed_ids(stdout: &str) -> Vec<Accepted> {
    let mut ids = Vec::new();
    for (id, cluster) in stdout.lines().filter_map(JobId::parse_printed) {
        if !id.local && id.index.is_none() {
            ids.push(Accepted { id, cluster });
        }
    }
    ids
}

/// The position of the candidate that the controller shows as the job of `submission`.
fn confirmed(candidates: &[Accepted], submission: &Submission, name: &str) -> Option<usize> {
    let mut matches = Vec::new();
    for (position, Accepted { id, cluster }) in candidates.iter().enumerate() {
        let client = Client::of(cluster.as_deref().unwrap_or(&submission.cluster));
        // A candidate about which there is no answer is not confirmed.
        for job in client.queue(&[*id]).unwrap_or_default() {
            if job.id.whole() == *id && job.is_of(submission, name) {
                matches.push((job.runs_script_of(submission), *id, position));
            }
        }
    }
    // If a wrapper submits copies of scripts, an older job may match by its name too.
    let (_, _, position) = matches.into_iter().max()?;
    Some(position)
}

/// The job that runs the script of `submission`, if there is one.
pub fn find(submission: &Submission) -> Result<Option<Accepted>, SlurmError> {
    let is_undecided = destination::is_undecided(&submission.cluster);
    for cluster in submission.cluster.split(',') {
        let jobs = Client::of(cluster).queue(&[])?;
        if let Some(job) = jobs.iter().find(|job| job.runs_script_of(submission)) {
            return Ok(Some(Accepted {
                id: job.id.whole(),
                cluster: is_undecided.then(|| cluster.to_owned()),
            }));
        }
    }
    // A job that has started has recorded its id itself.
    Ok(submission.job_id().map(|id| Accepted { id, cluster: None }))
}

/// Calls `find` several times, until it finds a job.
pub(crate) fn search<T>(
    find: impl Fn() -> Result<Option<T>, SlurmError>,
) -> Result<Option<T>, SlurmError> {
    let mut result = Ok(None);
    for pause in SEARCH_PAUSES {
        std::thread::sleep(pause);
        result = find();
        if matches!(result, Ok(Some(_))) {
            break;
        }
    }
    result
}

/// What Slurm says of when `script` would start. It queues nothing, and fails if Slurm would refuse.
pub fn test_only(script: &str, options: &Options) -> anyhow::Result<String> {
    let mut command = Command::new("sbatch");
    environment::scrub(&mut command, Destination::Slurm);
    command.envs(environment::defaults(options));
    command.args(["--test-only", "--ignore-pbs"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|reason| SlurmError::not_started("sbatch", reason))?;
    if let Some(mut stdin) = child.stdin.take() {
        // An sbatch that has not read it all says why on its stderr.
        let _ = stdin.write_all(script.as_bytes());
    }
    let output = child.wait_with_output()?;
    anyhow::ensure!(
        output.status.success(),
        SlurmError::classify("sbatch", &output)
    );
    Ok(String::from_utf8_lossy(&output.stderr).trim().to_owned())
}

/// Asks the controller for the most elements that one array may have.
pub fn array_limit(client: &Client) -> Option<usize> {
    let settings = client.settings().ok()?;
    let max_size = settings.number("MaxArraySize")?;
    let max_tasks = settings.number("max_array_tasks").unwrap_or(max_size);
    Some(max_size.min(max_tasks) as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn every_line_that_can_be_the_id_is_a_candidate(id: u64, other: u64, noise in "[a-z ]*") {
            let stdout = format!("{noise}\n{id};b\nlocal-3\n4_1\nquota: 7\n {other}\n");
            let read: Vec<_> = printed_ids(&stdout)
                .into_iter()
                .map(|candidate| (candidate.id.number, candidate.cluster))
                .collect();
            prop_assert_eq!(read, [(id, Some("b".to_owned())), (other, None)]);
        }
    }
}
