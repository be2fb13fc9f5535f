//! The local back end: a detached queue that stands in for Slurm until its jobs have ended.

pub mod gpus;

use std::collections::{HashMap, VecDeque};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use slurmline_core::history::{Outcome, State};
use slurmline_core::job::Shape;
use slurmline_core::record::Record;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{clock, error, files, output};
use slurmline_slurm::environment;

use crate::end::abandon;
use crate::owner::Owner;
use crate::status::{self, Job, Watch};
use slurmline_core::processes;

/// Tells a local job's script its id.
pub const JOB: &str = "SLURMLINE_LOCAL_JOB";
const POLL: Duration = Duration::from_millis(250);

/// The jobs of one submission that have not started.
struct Waiting {
    runs: VecDeque<Run>,
    shape: Shape,
    most: Option<u32>,
    after: Watch,
}

struct Started {
    run: Run,
    cpus: usize,
    gpus: Vec<String>,
}

struct Queue {
    waiting: Vec<Waiting>,
    started: HashMap<u32, Started>,
    free_gpus: Vec<String>,
    cpus: usize,
}

/// Makes the submission wait for `jobs` to finish.
pub fn set_after(origin: &Submission, jobs: &[Job]) -> Result<()> {
    let record = |job: &Job| match job {
        Job::Run(run) => run.to_record(),
        other => Record {
            id: Some(other.label()),
            ..Record::default()
        },
    };
    files::replace(
        &origin.dir().join("after.json"),
        serde_json::to_vec(&Vec::from_iter(jobs.iter().map(record)))?,
    )
}

/// Starts the queue for the submissions of one call. It does not depend on the caller.
pub fn start_queue(supervisor: &Path, origins: &[Submission]) -> Result<()> {
    let mut command = Command::new(supervisor);
    environment::scrub(&mut command, environment::Destination::ThisMachine);
    processes::detach(&mut command);
    command
        .arg("--queue")
        .args(origins.iter().map(Submission::dir))
        .current_dir("/");
    let queue = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let queue = queue.with_context(|| {
        format!(
            "cannot run {}; is its file system mounted noexec?",
            supervisor.display()
        )
    })?;
    origins
        .iter()
        .try_for_each(|origin| set_keeper(origin, queue.id()))
}

/// Names the process whose death would leave the submission's jobs lost.
pub fn set_keeper(origin: &Submission, pid: u32) -> Result<()> {
    files::claim(
        &origin.dir().join("keeper"),
        &Owner::process(pid).to_string(),
    )
    .map(drop)
}

pub(crate) fn keeper(origin: &Submission) -> Option<Owner> {
    Owner::parse(&files::claimed(&origin.dir().join("keeper"))?)
}

/// Runs the jobs of the submissions in `dirs`, as many at once as fit.
pub fn run_queue(dirs: &[PathBuf]) -> Result<()> {
    let (sender, signals) = mpsc::channel();
    processes::listen(move |signal| _ = sender.send(signal))?;
    processes::adopt_orphans();
    let waiting = dirs
        .iter()
        .map(|dir| Waiting::read(dir))
        .collect::<Result<Vec<_>>>()?;
    let wants_gpus = waiting
        .iter()
        .any(|waiting| waiting.shape.gpus_per_node > 0);
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let mut queue = Queue {
        waiting,
        started: HashMap::new(),
        free_gpus: if wants_gpus {
            gpus::visible()
        } else {
            Vec::new()
        },
        cpus,
    };
    loop {
        queue.collect();
        queue.start_what_fits();
        if queue.waiting.is_empty() && queue.started.is_empty() {
            processes::kill_descendants(&[], |_, _| {});
            return Ok(());
        }
        let patience = if queue.waiting.is_empty() {
            clock::duration(86_400.0)
        } else {
            POLL
        };
        if signals.recv_timeout(patience) == Ok(Signal::TERM) {
            let unstarted = queue.waiting.drain(..).flat_map(|waiting| waiting.runs);
            unstarted.for_each(|run| {
                end(
                    run,
                    Outcome::new(State::Cancelled, "the local queue was sent TERM".to_owned()),
                )
            });
            queue
                .started
                .keys()
                .for_each(|pid| processes::signal_pid(*pid, Signal::TERM));
        }
    }
}

impl Waiting {
    fn read(dir: &Path) -> Result<Self> {
        let origin = Submission::read(dir)?;
        set_keeper(&origin, std::process::id())?;
        let runs = slurmline_core::manifest::runs(
            &origin,
            origin.job_id().context("the submission has no id")?,
        )?;
        let options = runs
            .first()
            .context("the submission is empty")?
            .options()?
            .clone();
        let after: Vec<Record> = files::read_json(&dir.join("after.json"))?.unwrap_or_default();
        let after = Watch::new(after.into_iter().filter_map(Job::from_record).collect());
        Ok(Self {
            runs: runs.into(),
            shape: Shape::of(&options)?,
            most: options.max_parallel,
            after,
        })
    }

    /// Whether all that it waits for has finished. If one of those did not, its jobs are cancelled.
    fn is_released(&mut self) -> bool {
        let ended = self.after.poll();
        if let Some((job, status)) = ended
            .iter()
            .find(|(_, status)| status.state != State::Finished)
        {
            let reason = format!(
                "job {}, which it waited for, ended as {}",
                job.label(),
                status.state
            );
            self.runs
                .drain(..)
                .for_each(|run| end(run, Outcome::new(State::Cancelled, reason.clone())));
        }
        self.runs.pop_front_if(|run| run.cancellation().is_some());
        self.after.live().is_empty()
    }
}

impl Queue {
    fn collect(&mut self) {
        processes::reap(|pid, status| {
            if let Some(Started { run, gpus, .. }) = self.started.remove(&pid) {
                self.free_gpus.extend(gpus);
                let signal = status.terminating_signal();
                let how = signal.map_or("ended without a word".to_owned(), |signal| {
                    format!("was killed by signal {signal}")
                });
                let state = if run.cancellation().is_some() {
                    State::Cancelled
                } else {
                    State::Failed
                };
                let outcome = Outcome::new(
                    state,
                    format!("its supervisor {how}; see {}", run.batch_log().display()),
                );
                end(
                    run,
                    Outcome {
                        exit_code: signal.map_or(1, |signal| 128 | signal as u8),
                        ..outcome
                    },
                );
            }
        });
    }

    fn start_what_fits(&mut self) {
        for waiting in &mut self.waiting {
            let Shape {
                nodes,
                gpus_per_node,
                cpus_per_task,
                ..
            } = waiting.shape;
            let (cpus, gpus) = (
                (waiting.shape.tasks() as usize) * cpus_per_task.unwrap_or(1) as usize,
                (nodes * gpus_per_node) as usize,
            );
            while waiting.is_released() {
                let busy: usize = self.started.values().map(|started| started.cpus).sum();
                // GPU jobs are limited by their GPUs, which are worth more than a free core.
                let fits = waiting
                    .most
                    .map_or(gpus > 0 || busy + cpus <= self.cpus, |most| {
                        self.started.len() < most as usize
                    });
                let has_room = self.started.is_empty() || fits && self.free_gpus.len() >= gpus;
                let Some(run) = waiting.runs.pop_front_if(|_| has_room) else {
                    break;
                };
                let gpus: Vec<_> = self
                    .free_gpus
                    .drain(..gpus.min(self.free_gpus.len()))
                    .collect();
                match spawn(&run, &gpus) {
                    Ok(pid) => drop(self.started.insert(pid, Started { run, cpus, gpus })),
                    Err(failure) => {
                        self.free_gpus.extend(gpus);
                        end(run, Outcome::new(State::Failed, error::one_line(&failure)));
                    }
                }
            }
        }
        self.waiting.retain(|waiting| !waiting.runs.is_empty());
    }
}

fn spawn(run: &Run, gpus: &[String]) -> Result<u32> {
    let log: std::fs::File = files::appender(&run.batch_log())?.into();
    let mut command = Command::new(if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "bash"
    });
    command
        .arg(run.submission.script())
        .env(JOB, run.id.to_string())
        .process_group(0);
    command.envs((!gpus.is_empty()).then(|| (gpus::VARIABLE, gpus.join(","))));
    command
        .current_dir(slurmline_core::paths::existing(&run.job.spec.cwd))
        .stdout(log.try_clone()?)
        .stderr(log);
    Ok(command.spawn().context("cannot run bash")?.id())
}

fn end(run: Run, outcome: Outcome) {
    // Where even this cannot be written, the job shows as lost once the queue is gone.
    if let Err(failure) = abandon(run.clone(), outcome.clone()) {
        output::warn(format!("{failure:#}"));
        status::remember(&run, 0, &outcome);
    }
}
