//! `--notify`: running the user's line of bash at each event of a job.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::fs::MemfdFlags;
use slurmline_core::audience::Audience;
use slurmline_core::history::Outcome;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{private, process};
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::{records, status};

use crate::inbox::spawn_thread;

/// The line is killed after this.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// An event waits this long for the one before it, so that they usually arrive in order.
const MAX_TURN_WAIT: Duration = Duration::from_secs(2);
/// The longest that an event takes, if the file system answers.
pub const MAX_TIME: Duration = TIME_LIMIT.saturating_add(MAX_TURN_WAIT);
/// The line may hold a token, so it is in a variable, which `ps` does not show to other users.
/// Slurm's signals are for the job.
const RUN_LINE: &str = r#"trap '' TERM USR1 USR2; eval "$SLURMLINE_NOTIFY""#;

/// What a job's user is told of.
#[derive(Clone, Debug)]
pub enum Event {
    Started,
    Restarted,
    NotResumed,
    Ended(Outcome),
}

/// Runs the line for each event, on other threads.
pub struct Notifier {
    run: Arc<Run>,
    line: String,
    log: Arc<dyn Reporter>,
    /// It is disconnected once all events so far have been dealt with.
    earlier: Option<Receiver<()>>,
}

impl Notifier {
    /// `None` if the job has no `--notify`.
    pub fn of(run: &Run, log: Arc<dyn Reporter>) -> Option<Self> {
        Some(Self {
            line: run.options().ok()?.notify.clone()?,
            run: Arc::new(run.clone()),
            log,
            earlier: None,
        })
    }

    /// Returns at once. `done` is called when this event and all before it have been dealt with.
    pub fn send(&mut self, event: Event, done: impl FnOnce() + Send + 'static) {
        let (busy, next) = mpsc::channel();
        let earlier = self.earlier.replace(next);
        let (run, line, log) = (self.run.clone(), self.line.clone(), self.log.clone());
        spawn_thread(move || {
            let earlier = earlier
                .filter(|it| it.recv_timeout(MAX_TURN_WAIT) == Err(RecvTimeoutError::Timeout));
            if let Err(failure) = run_line(&line, &run, &event) {
                log.warn(&format!(
                    "--notify failed at `{}`: {failure:#}",
                    event.name()
                ));
            }
            if let Some(earlier) = earlier {
                let _ = earlier.recv();
            }
            done();
            drop(busy);
        });
    }

    /// Like [`send`](Self::send), and waits for at most [`MAX_TIME`].
    pub fn send_and_wait(mut self, event: Event) {
        self.send(event, || {});
        let _ = self.earlier.map(|it| it.recv_timeout(MAX_TIME));
    }
}

impl Event {
    fn name(&self) -> String {
        match self {
            Self::Started => "started".to_owned(),
            Self::Restarted => "restarted".to_owned(),
            Self::NotResumed => "not-resumed".to_owned(),
            Self::Ended(outcome) => outcome.state.to_string(),
        }
    }
}

fn run_line(line: &str, run: &Run, event: &Event) -> Result<()> {
    let job = JobRef::from(run.clone());
    let outcome = match event {
        Event::Ended(outcome) => Some(outcome.clone()),
        _ => None,
    };
    let status = status::as_recorded(&job, outcome);
    let mut record = records::record_with_status(&job, &status);
    // It is on its way to a mail or a chat.
    private::withhold(&mut record);
    // Unlike a pipe, a file does not have to be read.
    let mut stdin = File::from(rustix::fs::memfd_create("record", MemfdFlags::CLOEXEC)?);
    writeln!(stdin, "{}", record.to_line()?)?;
    stdin.rewind()?;

    // Bash quotes the line in its errors. A job in the foreground has no such log.
    let _ = Audience::Owner.restrict(&run.batch_log());
    let mut command = Command::new("bash");
    command
        .args(["-c", RUN_LINE, "--notify"])
        .env("SLURMLINE_NOTIFY", line)
        .env("SLURMLINE_EVENT", event.name())
        .env("SLURMLINE_JOB_ID", job.label())
        .env("SLURMLINE_JOB_NAME", run.name())
        .env("SLURMLINE_RUN_DIR", &run.dir)
        .env(
            "SLURMLINE_REASON",
            status.reason.unwrap_or_default().replace('\0', ""),
        )
        .stdin(stdin)
        .stdout(std::io::stderr());
    if run.job.spec.cwd.is_dir() {
        command.current_dir(&run.job.spec.cwd);
    }
    match process::run_spared(&mut command, TIME_LIMIT)? {
        Some(status) if status.success() => Ok(()),
        Some(status) => bail!("{status}"),
        None => bail!("it was killed after {} s", TIME_LIMIT.as_secs()),
    }
}
