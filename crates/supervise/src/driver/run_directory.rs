//! The effects that touch the run directory. Each can block, and each returns the machine's input.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::history::{EndCause, Event, ProgressMark};
use slurmline_core::run::{Cancel, Run};
use slurmline_core::store::WriterMark;
use slurmline_core::{error, files};
use slurmline_jobs::owner::Owner;

use super::batch_log::BatchLog;
use super::inspect;
use super::keeper::Keeper;
use super::prepare::{self, Preparer};
use crate::inbox::Mailer;
use crate::machine::{
    Input, InspectRequest, Preparation, PrepareRequest, ScanId, ScanReport, ScanRequest,
};
use crate::plan::Plan;
use crate::storage;
use crate::writer::Writer;

/// A run's directory, as its supervisor uses it. This is the history's one writer.
///
/// The methods take the restart count of the supervisor's allocation. They do nothing, and answer
/// [`Input::Superseded`], once a later allocation has taken the directory. That happens when a node
/// that was given up for dead comes back with its supervisor still running.
pub struct RunDirectory {
    run: Run,
    search: Search,
    owner: Owner,
    log: BatchLog,
    keeper: Keeper,
    writer: Writer,
    /// The plan of the attempt that was prepared last, until it is launched.
    plan: Mutex<Option<Plan>>,
}

impl RunDirectory {
    pub fn new(run: Run, owner: Owner, log: BatchLog, mailer: Mailer<Input>) -> Result<Self> {
        let search = Search::new(&run.dir, run.options()?)?;
        Ok(Self {
            keeper: Keeper::start(run.clone(), search.last_good(), log.clone(), mailer),
            writer: Writer::new(&run),
            search,
            run,
            owner,
            log,
            plan: Mutex::new(None),
        })
    }

    pub fn keeper(&self) -> &Keeper {
        &self.keeper
    }

    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    pub fn cancellation(&self) -> Option<Cancel> {
        self.run.cancellation()
    }

    pub fn take_plan(&self) -> Option<Plan> {
        self.replace_plan(None)
    }

    pub fn prepare(&self, restart: u32, request: PrepareRequest) -> Input {
        let result = match self.is_superseded(restart) {
            Ok(true) => return Input::Superseded,
            Ok(false) => self.try_prepare(restart, request),
            Err(failure) => Err(failure),
        };
        Input::Prepared(result.unwrap_or_else(|failure| {
            if storage::may_pass(&failure) {
                Preparation::StorageError(error::one_line(&failure))
            } else {
                Preparation::Failed(error::one_line(&failure))
            }
        }))
    }

    /// `tell` gets what is known before the slow part, which is news even if that never ends.
    pub fn scan(
        &self,
        restart: u32,
        id: ScanId,
        request: ScanRequest,
        tell: impl Fn(Input),
    ) -> Input {
        if matches!(self.is_superseded(restart), Ok(true)) {
            return Input::Superseded;
        }
        if let Some(how) = self.cancellation() {
            tell(Input::Cancel(how));
        }
        // After an error, the next attempt's preparation looks for the file again.
        if let Ok(Some(_)) = self.search.finished() {
            tell(Input::FinishedFile);
        }
        if request.was_killed_while_writing {
            self.keeper.on_killed_while_writing();
        }
        let report = self.try_scan(request.baseline.as_ref());
        Input::Scanned(id, report.map_err(|failure| error::one_line(&failure)))
    }

    pub fn inspect(&self, ranks: u32, request: InspectRequest) -> Input {
        Input::Inspected(inspect::inspect(self.run.files(), ranks, request))
    }

    pub fn record(&self, restart: u32, time: f64, event: Event) -> Input {
        let result = match self.is_superseded(restart) {
            Ok(true) => return Input::Superseded,
            Ok(false) => self.try_record(restart, time, event),
            Err(failure) => Err(failure),
        };
        Input::Recorded(result.map_err(|failure| error::one_line(&failure)))
    }

    /// Supersedes earlier allocations, and returns whether a later one has done so to this one.
    fn is_superseded(&self, restart: u32) -> Result<bool> {
        // A full disk can still be read. No attempt starts until its own mark is there.
        let _ = self.writer.raise_to(self.writer.mark(restart, 0));
        Ok(self.writer.is_superseded(restart)?)
    }

    fn try_record(&self, restart: u32, time: f64, event: Event) -> Result<()> {
        if matches!(event, Event::End(_) | Event::Final(_)) {
            // What stays is removed by the next job that uses a rendezvous file.
            let _ = self.remove_rendezvous();
        }
        let mut history = self.run.history()?;
        match (&event, history.attempts.last()) {
            (Event::Seen(seen), _) if seen.loaded == Some(true) => self.keeper.on_loaded(),
            (Event::End(_), Some(attempt)) => {
                // This ends the ranks that no order has reached. If it fails, the next mark does.
                let _ = self.writer.raise_to(WriterMark {
                    has_ended: true,
                    ..self.writer.mark(restart, attempt.start.attempt)
                });
            }
            (Event::Final(outcome), _) => self.keeper.on_job_ended(outcome.state),
            _ => {}
        }
        history.append_at(time, event)
    }

    fn try_prepare(&self, restart: u32, request: PrepareRequest) -> Result<Preparation> {
        if self.cancellation().is_some() {
            return Ok(Preparation::Cancelled);
        }
        if request.trust_finished_file
            && let Some(file) = self.search.finished()?
        {
            return Ok(Preparation::Finished(file));
        }
        let writer_mark = self.writer.mark(restart, request.attempt);
        self.writer.raise_to(writer_mark)?;
        self.writer.wait_for_superseded_trainers();
        if request.previous_end == Some(EndCause::Infrastructure) {
            inspect::probe(self.run.files())?;
        }
        let preparer = Preparer {
            writer_mark,
            run: &self.run,
            settings: self.run.settings()?,
            search: &self.search,
            owner: &self.owner,
            log: &self.log,
            keeper: &self.keeper,
        };
        let (ready, plan) = preparer.prepare(request)?;
        self.replace_plan(Some(plan));
        Ok(Preparation::Ready(ready))
    }

    fn try_scan(&self, baseline: Option<&ProgressMark>) -> Result<ScanReport> {
        let inventory = self.search.inventory()?;
        Ok(ScanReport {
            mark: inventory.mark(),
            progress: inventory.advanced_since(baseline),
            last_write: inventory.last_write(),
            is_latest_cut: inventory.latest_save_is_cut(),
        })
    }

    fn remove_rendezvous(&self) -> Result<()> {
        if let Some(dir) = prepare::rendezvous_dir(&self.run, self.run.options()?, &self.owner) {
            files::remove(&dir)?;
        }
        Ok(())
    }

    fn replace_plan(&self, plan: Option<Plan>) -> Option<Plan> {
        let mut slot = self.plan.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut slot, plan)
    }
}
