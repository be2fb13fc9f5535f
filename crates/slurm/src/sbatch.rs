//! Queueing a script: never two jobs for one request.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use slurmline_core::id::JobId;
use slurmline_core::options::Options;
use slurmline_core::output;
use slurmline_core::submission::Submission;

use crate::client::Client;
use crate::{environment, script};

/// Why there is no id.
#[derive(Debug)]
pub enum Refusal {
    /// The array has more elements than the site allows.
    ArrayTooLarge,
    /// No job was created.
    Rejected(String),
    /// A job may exist, and Slurm would not say.
    Unknown(String),
}

/// After these, the controller may have taken the job.
const AMBIGUOUS: &[&str] = &[
    "timed out",
    "send failure",
    "receive failure",
    "shutdown failure",
    "Zero Bytes",
];
const TRIES: u32 = 3;

/// Queues the script of `origin`, which starts in `cwd`. Returns the id, and the cluster if Slurm names it.
pub fn submit(
    origin: &Submission,
    options: &Options,
    log: &Path,
    cwd: &Path,
) -> Result<(JobId, Option<String>), Refusal> {
    let mut said = String::new();
    for _ in 0..TRIES {
        let mut command = Command::new("sbatch");
        environment::scrub(&mut command, true);
        command.envs(environment::defaults(options));
        command
            .args(["--parsable", "--ignore-pbs"])
            .args(script::protected(options, log))
            .arg("--chdir")
            .arg(cwd)
            .arg(origin.script());
        let output = command.stdin(Stdio::null()).output();
        let output =
            output.map_err(|error| Refusal::Rejected(format!("cannot run sbatch: {error}")))?;
        let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        // A site's wrapper may print more than the id.
        let printed = String::from_utf8_lossy(&output.stdout)
            .lines()
            .rev()
            .find_map(JobId::parse_printed);
        if let Some(queued) = printed.filter(|_| output.status.success()) {
            stderr.lines().for_each(output::note);
            return Ok(queued);
        }
        if stderr.contains("Invalid job array specification") {
            return Err(Refusal::ArrayTooLarge);
        }
        said = format!("sbatch failed ({}): {stderr}", output.status);
        let was_refused = output
            .status
            .code()
            .is_some_and(|code| (1..128).contains(&code) || code == 255);
        if was_refused && !AMBIGUOUS.iter().any(|phrase| stderr.contains(phrase)) {
            return Err(Refusal::Rejected(said));
        }
        output::warn(format!("{said}; looking for the job before trying again"));
        match search(origin) {
            Ok(Some(id)) => return Ok((id, None)),
            Ok(None) if output.status.success() => break,
            Ok(None) => {}
            Err(error) => return Err(Refusal::Unknown(format!("{said}; then {error:#}"))),
        }
    }
    Err(Refusal::Unknown(said))
}

/// The job that runs `origin`'s script, if Slurm has one.
pub fn find(origin: &Submission) -> anyhow::Result<Option<JobId>> {
    let token = origin.uuid.to_string();
    let queued = Client::of(&origin.cluster)
        .queue(&[])?
        .into_iter()
        .find(|job| job.script.contains(&token));
    Ok(queued.map(|job| job.id.whole()).or_else(|| origin.job_id()))
}

/// A request that timed out may still be waiting in the controller, so one look is not enough.
fn search(origin: &Submission) -> anyhow::Result<Option<JobId>> {
    let mut last = Ok(None);
    for pause in [0.2, 1.0, 3.0] {
        std::thread::sleep(Duration::from_secs_f64(pause));
        last = find(origin);
        if matches!(last, Ok(Some(_))) {
            break;
        }
    }
    last
}

/// The most elements that one array may have.
pub fn array_limit() -> Option<usize> {
    let client = Client::default();
    let size = client.setting("MaxArraySize")?;
    Some(
        client
            .setting("max_array_tasks")
            .map_or(size, |tasks| tasks.min(size)) as usize,
    )
}
