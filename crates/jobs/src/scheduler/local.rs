//! The scheduler of the local and debug back ends. The queue that it starts is in [`crate::local`].

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use slurmline_core::history::State;
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::job::Shape;
use slurmline_core::options::Options;
use slurmline_core::report::Reporter;
use slurmline_core::submission::Submission;
use slurmline_core::{fail, paths, process, text, usage_error};
use slurmline_slurm::environment::{self, Destination};
use slurmline_slurm::script;

use super::interface::{
    Answer, Description, Properties, Question, Request, Scheduler, SubmitError,
};
use crate::job_ref::JobRef;
use crate::local::{after, gpus, keeper};
use crate::owner::Owner;

/// The jobs that run on one host without Slurm.
pub struct Local {
    host: String,
    mode: Mode,
}

/// Who starts a local job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A detached queue: the local back end.
    Queue,
    /// The submitter: the debug back end.
    Foreground,
}

impl Local {
    pub fn new(host: String, mode: Mode) -> Self {
        Self { host, mode }
    }
}

impl Scheduler for Local {
    fn properties(&self) -> Properties {
        Properties {
            runs_on_other_nodes: false,
            runs_in_foreground: self.mode == Mode::Foreground,
            queries_are_costly: false,
            cancels_without_mark: false,
        }
    }

    fn cluster(&self) -> &str {
        &self.host
    }

    fn is_here(&self) -> bool {
        self.host == paths::hostname()
    }

    fn check_options(&self, options: &Options, _run_root: &Path) -> Result<()> {
        if options.hold || options.dependency.is_some() {
            usage_error!(
                "--hold and --dependency need Slurm",
                hint = "--after works on every back end"
            );
        }
        Ok(())
    }

    fn check_resources(&self, shape: &Shape) -> Result<()> {
        let needed = match self.mode {
            Mode::Queue => gpus::needed_by(shape),
            // Only one task runs.
            Mode::Foreground => gpus::needed_by(shape).min(1),
        };
        if needed == 0 {
            return Ok(());
        }
        let visible = gpus::visible().len();
        if visible < needed {
            let needed = text::count(needed, "GPU");
            fail!(
                "the job needs {needed}, and this machine shows {visible}",
                hint = "ask for fewer, or run on CPUs with --gpus-per-node 0 --ntasks-per-node N"
            );
        }
        Ok(())
    }

    fn ignored_variables(&self) -> Vec<String> {
        Vec::new()
    }

    fn can_wait_for(&self, _other: &JobRef) -> bool {
        self.mode == Mode::Queue
    }

    fn script(&self, submission: &Submission, request: &Request) -> Result<String> {
        let body = script::body(
            &request.options.setup,
            request.supervisor,
            &submission.dir(),
        )?;
        Ok(format!("#!/bin/bash\n{body}"))
    }

    fn submit(
        &self,
        submission: &mut Submission,
        request: &Request,
        _reporter: &dyn Reporter,
    ) -> Result<JobId, SubmitError> {
        if !request.after.live.is_empty() {
            after::write(submission, &request.after.live)?;
        }
        Ok(Index::open()?.next_local_id()?)
    }

    fn start(&self, supervisor: &Path, submissions: &[Submission]) -> Result<()> {
        if self.mode == Mode::Foreground || submissions.is_empty() {
            return Ok(());
        }
        let queue = spawn_queue(supervisor, submissions)?;
        for submission in submissions {
            keeper::set(submission, queue)?;
        }
        Ok(())
    }

    fn array_limit(&self) -> Option<usize> {
        None
    }

    fn find(&self, _submission: &Submission) -> Result<Option<JobId>> {
        // Nothing is started before its id is recorded.
        Ok(None)
    }

    fn query(&self, questions: &[Question]) -> Result<Vec<Answer>> {
        let mut gone_by_submission = HashMap::new();
        let mut answers = Vec::with_capacity(questions.len());
        for question in questions {
            let keeper_is_gone = match question.job.run() {
                Some(run) => *gone_by_submission
                    .entry(run.submission.uuid)
                    .or_insert_with(|| keeper::is_gone(&run.submission)),
                None => true,
            };
            if keeper_is_gone && !may_be_supervised(question) {
                answers.push(Answer::Gone("its processes are gone"));
                continue;
            }
            // A local job does not go back to a queue between two attempts.
            let state = match question.last_attempt {
                Some(_) => State::Running,
                None => State::Pending,
            };
            answers.push(Answer::Live {
                state,
                reason: None,
                held: false,
            });
        }
        Ok(answers)
    }

    fn describe(&self, jobs: &[&JobRef], _reporter: &dyn Reporter) -> Vec<Description> {
        jobs.iter().copied().map(Description::recorded).collect()
    }

    fn cancel(&self, _ids: &[JobId]) -> Result<()> {
        // The queue and the supervisors watch for the cancel mark. Unlike a signal, that also works
        // from another host.
        Ok(())
    }
}

/// Starts a queue that does not depend on this process, and returns its pid.
fn spawn_queue(supervisor: &Path, submissions: &[Submission]) -> Result<u32> {
    let mut command = Command::new(supervisor);
    environment::scrub(&mut command, Destination::ThisMachine);
    process::detach(&mut command);
    command.arg("--queue");
    for submission in submissions {
        command.arg(submission.dir());
    }
    command.current_dir("/");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let queue = command.spawn().with_context(|| {
        let program = supervisor.display();
        format!("cannot run {program}; is its file system mounted noexec?")
    })?;
    Ok(queue.id())
}

/// Whether the supervisor of the job's last attempt may be alive. It can outlive its queue.
fn may_be_supervised(question: &Question) -> bool {
    let Some(attempt) = question.last_attempt else {
        return !question.history_is_readable;
    };
    Owner::parse(&attempt.start.owner).is_some_and(|owner| !owner.is_dead_process())
}
