//! What a run has stored that a scan of its directory needs.

use std::path::Path;

use anyhow::Result;

use crate::integrity::Checker;
use crate::ledger::{self, Ledger};
use crate::names::{Conventions, Rules, Selection};
use crate::scan::Context;

/// What was carried into a run, and what was found in its files before the running attempt.
#[derive(Default)]
pub struct Stored {
    pub ledger: Ledger,
    pub checker: Checker,
}

impl Stored {
    /// For a scan of `dir`. Its run is in `run_dir` if that is known, and else above `dir`.
    pub fn read(dir: &Path, run_dir: Option<&Path>) -> Result<Self> {
        let run_dir = match run_dir {
            Some(run_dir) => Some(run_dir),
            None => ledger::run_dir_around(dir)?,
        };
        Ok(Self {
            ledger: Ledger::read(run_dir.unwrap_or(dir))?,
            checker: run_dir
                .map(Checker::of_run)
                .transpose()?
                .unwrap_or_default(),
        })
    }

    /// The context of a scan that checks only the newest of each family.
    pub fn context<'a>(
        &'a self,
        conventions: &'a Conventions,
        selection: Selection<'a>,
    ) -> Context<'a> {
        Context {
            rules: Rules {
                conventions,
                selection,
            },
            checker: &self.checker,
            ledger: &self.ledger,
            is_exhaustive: false,
        }
    }
}
