//! What the accounting database knows of jobs, through sacct.
//!
//! It is written to late, may be switched off, and keeps older jobs that had the same id.

use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::options::{Key, Layer};
use slurmline_core::submission::Submission;

use crate::client::{Client, SEPARATOR, rows};
use crate::state::{self, JobState};

/// One run of a job: a requeued job has several, the newest last.
#[derive(Clone, Debug)]
pub struct Accounted {
    pub id: JobId,
    pub state: JobState,
    pub exit_status: u8,
    pub submitted: f64,
    pub name: String,
    pub work_dir: PathBuf,
    submit_line: String,
    /// Partition, account, QOS, limit, constraint and the requested TRES.
    request: [String; 6],
}

const FORMAT: &str = "--format=JobID,State,ExitCode,JobName,WorkDir,SubmitLine,Partition,Account,QOS,Timelimit,Constraints,ReqTRES,Submit";

impl Client {
    /// Every run of the jobs among `ids`; with no ids, of the user's jobs of the last day.
    /// Empty where accounting is switched off.
    pub fn accounting(&self, ids: &[JobId]) -> Result<Vec<Accounted>> {
        let (selection, delimiter) = (state::selection(ids), format!("--delimiter={SEPARATOR}"));
        let mut arguments = vec![
            "--noheader",
            "--parsable2",
            "--allocations",
            "--duplicates",
            FORMAT,
            &delimiter,
            &selection,
        ];
        if selection.starts_with("--user") {
            arguments.push(if ids.is_empty() {
                "--starttime=now-1days"
            } else {
                "--starttime=now-365days"
            });
        }
        match self.run("sacct", arguments) {
            Ok(answer) => Ok(parse(&answer)),
            Err(error) if error.to_string().contains("accounting storage is disabled") => {
                Ok(Vec::new())
            }
            Err(_) if which::which("sacct").is_err() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

impl Accounted {
    /// Whether this row is about `origin`'s job, and not another that had its id.
    pub fn is_of(&self, origin: &Submission) -> bool {
        if self.submit_line.contains(slurmline_core::store::STORE_DIR) {
            return self.names(origin);
        }
        // A site's wrapper, or a script written by hand: only the time can tell. A hand-written job
        // makes its submission when it starts, at any time after it was queued.
        let slack = if origin.hand_written {
            30.0 * 86_400.0
        } else {
            300.0
        };
        self.submitted >= origin.time - slack
    }

    /// When a job's end reaches the database before its start, the row is called `allocation` and holds
    /// only the state for a few seconds.
    pub fn is_stub(&self) -> bool {
        self.request[0].is_empty()
    }

    fn names(&self, origin: &Submission) -> bool {
        self.submit_line.contains(&origin.uuid.to_string())
    }

    /// The job's request, as our options.
    pub fn options(&self) -> Layer {
        let [partition, account, qos, limit, constraint, tres] = &self.request;
        let amount = |name: &str| {
            tres.split(',')
                .find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
        };
        let count = |name| amount(name).and_then(|count| count.parse::<u64>().ok());
        let nodes = count("node").unwrap_or(1).max(1);
        let typed = tres
            .split(',')
            .find_map(|item| item.strip_prefix("gres/gpu:")?.split_once('='));
        let gpus = count("gres/gpu")
            .map(|gpus| gpus.div_ceil(nodes))
            .filter(|gpus| *gpus > 0);
        let memory =
            amount("mem").and_then(|size| size.parse::<slurmline_core::units::Size>().ok());
        let wanted = [
            (Key::Partition, Some(partition.clone())),
            (Key::Account, Some(account.clone())),
            (Key::Qos, Some(qos.clone())),
            (Key::Time, Some(limit.clone())),
            (Key::Constraint, Some(constraint.clone())),
            (Key::Nodes, Some(nodes.to_string())),
            (
                Key::GpusPerNode,
                gpus.map(|gpus| {
                    typed.map_or(gpus.to_string(), |(kind, _)| format!("{kind}:{gpus}"))
                }),
            ),
            // The request is for the whole job, and does not say how many tasks shared it.
            (
                Key::CpusPerGpu,
                count("cpu")
                    .zip(gpus)
                    .map(|(cpus, gpus)| (cpus / nodes / gpus).max(1).to_string()),
            ),
            (
                Key::CpusPerTask,
                count("cpu")
                    .filter(|_| gpus.is_none())
                    .map(|cpus| (cpus / nodes).max(1).to_string()),
            ),
            (
                Key::Mem,
                memory.map(|total| slurmline_core::units::Size(total.0 / nodes).to_string()),
            ),
        ];
        let mut layer = Layer::default();
        for (key, value) in wanted {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                // A value that is no request, such as the limit `Partition_Limit`, is left unset.
                let _ = layer.set(key, &value, &self.work_dir);
            }
        }
        layer
    }
}

fn parse(answer: &str) -> Vec<Accounted> {
    let mut jobs = Vec::new();
    for [
        ids,
        state,
        exit,
        name,
        work_dir,
        submit_line,
        request @ ..,
        submitted,
    ] in rows::<13>(answer)
    {
        jobs.extend(state::ids(ids).into_iter().map(|id| Accounted {
            id,
            state: JobState::parse(state),
            exit_status: state::exit_status(exit),
            submitted: submitted.parse().unwrap_or(0.0),
            name: name.to_owned(),
            work_dir: work_dir.into(),
            submit_line: submit_line.to_owned(),
            request: request.map(String::from),
        }));
    }
    jobs.sort_by(|a, b| a.submitted.total_cmp(&b.submitted));
    jobs
}
