//! The effects that touch the run directory. Each can block, and each returns the machine's input.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::history::{Event, History, ProgressMark};
use slurmline_core::run::{Cancel, Run};
use slurmline_core::{error, files};
use slurmline_jobs::owner::Owner;

use super::batch_log::BatchLog;
use super::keeper::Keeper;
use super::mpi_abort;
use super::prepare::{self, Preparer};
use crate::inbox::Mailer;
use crate::machine::{Input, Preparation, PrepareRequest, ScanId, ScanReport, ScanRequest};
use crate::plan::Plan;
use crate::storage;

/// A run's directory, as its supervisor uses it. This is the history's one writer.
///
/// The methods take the restart count of the supervisor's allocation. They do nothing, and answer
/// [`Input::Superseded`], once a later allocation has started an attempt. That happens when a node
/// that was given up for dead comes back with its supervisor still running.
pub struct RunDirectory {
    run: Run,
    search: Search,
    owner: Owner,
    log: BatchLog,
    keeper: Keeper,
    /// The plan of the attempt that was prepared last, until it is launched.
    plan: Mutex<Option<Plan>>,
}

impl RunDirectory {
    pub fn new(run: Run, owner: Owner, log: BatchLog, mailer: Mailer<Input>) -> Result<Self> {
        let search = Search::new(&run.dir, run.options()?)?;
        Ok(Self {
            keeper: Keeper::start(run.clone(), search.last_good(), log.clone(), mailer),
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

    pub fn cancellation(&self) -> Option<Cancel> {
        self.run.cancellation()
    }

    pub fn take_plan(&self) -> Option<Plan> {
        self.replace_plan(None)
    }

    pub fn prepare(&self, restart: u32, request: PrepareRequest) -> Input {
        let result = match self.own_history(restart) {
            Ok(None) => return Input::Superseded,
            Ok(Some(_)) => self.try_prepare(request),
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
        if matches!(self.own_history(restart), Ok(None)) {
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

    pub fn find_mpi_abort(&self, ranks: u32) -> Input {
        Input::MpiAbort(mpi_abort::find(self.run.files(), ranks))
    }

    pub fn record(&self, restart: u32, time: f64, event: Event) -> Input {
        if matches!(event, Event::End(_) | Event::Final(_)) {
            // What stays is removed by the next job that uses a rendezvous file.
            let _ = self.remove_rendezvous();
        }
        let result = match self.own_history(restart) {
            Ok(None) => return Input::Superseded,
            Ok(Some(mut history)) => {
                match &event {
                    Event::Seen(seen) if seen.loaded == Some(true) => self.keeper.on_loaded(),
                    Event::Final(outcome) => self.keeper.on_job_ended(outcome.state),
                    _ => {}
                }
                history.append_at(time, event)
            }
            Err(failure) => Err(failure),
        };
        Input::Recorded(result.map_err(|failure| error::one_line(&failure)))
    }

    /// The history. `None` if an allocation after the `restart`-th has written to it.
    fn own_history(&self, restart: u32) -> Result<Option<History>> {
        let history = self.run.history()?;
        let last = history.attempts.last();
        if last.is_some_and(|attempt| attempt.start.restart > restart) {
            return Ok(None);
        }
        Ok(Some(history))
    }

    fn try_prepare(&self, request: PrepareRequest) -> Result<Preparation> {
        if self.cancellation().is_some() {
            return Ok(Preparation::Cancelled);
        }
        if request.trust_finished_file
            && let Some(file) = self.search.finished()?
        {
            return Ok(Preparation::Finished(file));
        }
        let preparer = Preparer {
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
