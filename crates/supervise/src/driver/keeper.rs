//! The copies that are kept of checkpoints. The work is done in order, on one thread.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Result, anyhow};
use slurmline_checkpoint::{LastGood, Offered};
use slurmline_core::history::State;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{error, files, text};
use slurmline_jobs::not_loaded::{self, NotLoaded};

use super::batch_log::BatchLog;
use crate::inbox::{Mailer, spawn_thread};
use crate::machine::Input;

/// How long to wait for the thread when the job may have only seconds left.
const SHORT_WAIT: Duration = Duration::from_millis(1500);

/// How long to wait for work that the next step depends on. A disk that hangs must not stop it.
const LONG_WAIT: Duration = Duration::from_secs(30);

type Task = Box<dyn FnOnce(&mut Worker) + Send>;

/// The handle on that thread. If the system had no thread to give, nothing is kept.
pub struct Keeper {
    tasks: Sender<Task>,
    mailer: Mailer<Input>,
    /// A copy stops once this differs from what it was when the copy was asked for.
    stops: Arc<AtomicU64>,
}

/// An attempt that may yet turn out not to load its checkpoint.
pub struct Offer {
    pub attempt: u32,
    pub checkpoint: PathBuf,
    /// An error here costs only the copies.
    pub files: Result<Offered>,
}

struct Worker {
    run: Run,
    last_good: LastGood,
    log: BatchLog,
    offer: Option<Offer>,
    has_copied_offer: bool,
    /// A disk stays full for many saves, and that is said once.
    has_warned: bool,
}

impl Offer {
    fn files(&self) -> Result<&Offered> {
        let files = self.files.as_ref();
        files.map_err(|failure| anyhow!(error::one_line(failure)))
    }

    fn is_being_overwritten(&self) -> bool {
        self.files.as_ref().is_ok_and(Offered::is_being_overwritten)
    }
}

impl Keeper {
    pub fn start(run: Run, last_good: LastGood, log: BatchLog, mailer: Mailer<Input>) -> Self {
        let (tasks, queue) = mpsc::channel::<Task>();
        let mut worker = Worker {
            run,
            last_good,
            log,
            offer: None,
            has_copied_offer: false,
            has_warned: false,
        };
        spawn_thread(move || {
            for task in queue {
                task(&mut worker);
            }
        });
        Self {
            tasks,
            mailer,
            stops: Arc::default(),
        }
    }

    /// Makes the last good copy, and answers [`Input::Kept`].
    pub fn keep_copy(&self) {
        let stops = Arc::clone(&self.stops);
        let asked_at = stops.load(Ordering::SeqCst);
        self.answer_after(
            || Input::Kept,
            move |worker| worker.keep_copy(&|| stops.load(Ordering::SeqCst) != asked_at),
        );
    }

    /// Reports the attempt, keeps what it was offered, and answers [`Input::NotLoadedReported`].
    pub fn report_not_loaded(&self) {
        self.answer_after(|| Input::NotLoadedReported, Worker::report_not_loaded);
    }

    /// Ends the work for the previous attempt, whose reads would look like the next one's load.
    pub fn before_prepare(&self) {
        self.stop_and_do(LONG_WAIT, |worker| worker.offer = None);
    }

    /// Takes the open files of the attempt that is about to be launched.
    pub fn hold(&self, offer: Offer) {
        self.send(move |worker| {
            worker.offer = Some(offer);
            worker.has_copied_offer = false;
        });
    }

    /// Closes those files. While they are open, the trainer cannot free their room.
    pub fn on_loaded(&self) {
        self.send(|worker| worker.offer = None);
    }

    /// Notes which checkpoints the kill has cut, for this scan and for every later one.
    pub fn on_killed_while_writing(&self) {
        self.stop_and_do(SHORT_WAIT, |worker| {
            let noted = worker.last_good.note_killed_while_writing();
            worker.warn_if_failed("cannot compare the checkpoint with its copy", noted);
        });
    }

    /// Leaves the run directory as a job that has ended in `state` should. No trainer is running.
    pub fn on_job_ended(&self, state: State) {
        let wait = match state {
            State::Finished | State::Failed => LONG_WAIT,
            _ => SHORT_WAIT,
        };
        self.stop_and_do(wait, move |worker| {
            let result = worker.close(state);
            worker.warn_if_failed("cannot put the copies of the checkpoint in order", result);
        });
    }

    fn answer_after(&self, answer: fn() -> Input, work: impl FnOnce(&mut Worker) + Send + 'static) {
        let mailer = self.mailer.clone();
        let is_queued = self.send(move |worker| {
            work(worker);
            mailer.send(answer());
        });
        if !is_queued {
            self.mailer.send(answer());
        }
    }

    /// Stops any last good copy that is being made, and waits for `work` for at most `wait`.
    fn stop_and_do(&self, wait: Duration, work: impl FnOnce(&mut Worker) + Send + 'static) {
        self.stops.fetch_add(1, Ordering::SeqCst);
        let (done, answer) = mpsc::channel::<()>();
        self.send(move |worker| {
            work(worker);
            drop(done);
        });
        // Dropping the sender is the answer.
        let _ = answer.recv_timeout(wait);
    }

    fn send(&self, task: impl FnOnce(&mut Worker) + Send + 'static) -> bool {
        self.tasks.send(Box::new(task)).is_ok()
    }
}

impl Worker {
    fn keep_copy(&mut self, should_stop: &dyn Fn() -> bool) {
        if should_stop() {
            return;
        }
        let result = match &self.offer {
            Some(offer) if !self.has_copied_offer && !offer.is_being_overwritten() => {
                self.has_copied_offer = true;
                let files = offer.files();
                files.and_then(|files| self.last_good.keep_offered(files, should_stop))
            }
            _ => {
                self.offer = None;
                self.last_good.keep_latest(should_stop)
            }
        };
        if result.is_ok() {
            self.has_warned = false;
        } else if !self.has_warned && !should_stop() {
            self.has_warned = true;
            self.warn_if_failed("skipped the last good copy", result);
        }
    }

    fn report_not_loaded(&mut self) {
        let Some(offer) = self.offer.take() else {
            return;
        };
        let report = NotLoaded::new(&self.run, offer.attempt, offer.checkpoint.clone());
        self.tell(&report.lines());
        match self.keep_not_loaded(&offer) {
            Ok(dir) => {
                let state = if self.requires_resume() {
                    State::Failed
                } else {
                    State::Running
                };
                self.tell(&report.kept_in(&self.run, dir, state).lines());
            }
            Err(failure) => {
                let why = error::one_line(&failure);
                self.tell(&[format!("the earlier checkpoint cannot be kept: {why}")]);
            }
        }
    }

    /// Returns the directory in which the offered checkpoint, or an earlier attempt's, is kept.
    fn keep_not_loaded(&self, offer: &Offer) -> Result<PathBuf> {
        // A history that cannot be read costs only the room of a second copy.
        let history = self.run.history();
        let mut earlier = history.map(|it| it.attempts).unwrap_or_default();
        earlier.retain(|attempt| attempt.start.attempt < offer.attempt);
        if let Some(dir) = not_loaded::kept_for(&self.run, &earlier, offer.attempt) {
            return Ok(dir);
        }
        let dir = self.run.files().not_loaded(self.run.id, offer.attempt);
        self.last_good
            .keep_not_loaded(offer.files()?, &dir, self.requires_resume())?;
        Ok(dir)
    }

    fn close(&mut self, state: State) -> Result<()> {
        self.offer = None;
        if state == State::Finished {
            return self.last_good.remove();
        }
        self.last_good.put_back(&self.log)?;
        self.last_good.note_job_ended()
    }

    fn requires_resume(&self) -> bool {
        let options = self.run.options();
        options.is_ok_and(|options| options.require_resume)
    }

    /// Writes to the batch log, and to rank 0's, which is the one that users read.
    fn tell(&self, lines: &[String]) {
        let path = self.run.files().rank_log(0);
        let mut for_rank = String::new();
        if files::ends_mid_line(&path) {
            for_rank.push('\n');
        }
        for line in lines {
            let line = text::single_line(line);
            self.log.note(&line);
            for_rank += &format!("[slurmline] {line}\n");
        }
        let written = files::append(&path, &for_rank);
        self.warn_if_failed("cannot write to rank 0's log", written.map_err(Into::into));
    }

    fn warn_if_failed(&self, what: &str, result: Result<()>) {
        if let Err(failure) = result {
            let why = error::one_line(&failure);
            self.log.warn(&format!("{what}: {why}"));
        }
    }
}
