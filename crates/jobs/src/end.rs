//! Recording the end of a job that has no supervisor to do it.

use anyhow::Result;
use slurmline_core::history::{AttemptEnd, EndCause, Event, History, Outcome, State};
use slurmline_core::report::Reporter;
use slurmline_core::run::{DirOwner, Run};

use crate::label::Label;

/// The exit code of a job whose run directory a later job has taken over.
const SUPERSEDED_EXIT_CODE: u8 = 1;

/// Ends a run with `outcome`, unless it has ended already. Returns its exit code either way.
pub fn abandon(mut run: Run, outcome: Outcome, reporter: &dyn Reporter) -> Result<u8> {
    if run.create()? == DirOwner::LaterRun {
        return Ok(SUPERSEDED_EXIT_CODE);
    }
    let mut history = run.history()?;
    if let Some(outcome) = &history.outcome {
        return Ok(outcome.exit_code);
    }
    if let Some(attempt) = history.open_attempt() {
        let mut ending = AttemptEnd::new(attempt.stopping.unwrap_or(EndCause::Crashed));
        ending.detail = outcome.reason.clone();
        ending.is_late = true;
        record(&mut history, Event::End(ending), reporter);
    }
    announce(&run, &outcome, reporter);
    let exit_code = outcome.exit_code;
    record(&mut history, Event::Final(outcome), reporter);
    Ok(exit_code)
}

/// Adds to the history. A full disk must not keep the job from ending with its own exit code.
fn record(history: &mut History, event: Event, reporter: &dyn Reporter) {
    if let Err(failure) = history.append(event) {
        reporter.warn(&format!("{failure:#}"));
    }
}

fn announce(run: &Run, outcome: &Outcome, reporter: &dyn Reporter) {
    let id = Label::of(run);
    let state = outcome.state;
    match &outcome.reason {
        Some(reason) => reporter.note(&format!("slurmline: job {id} {state}: {reason}")),
        None => reporter.note(&format!("slurmline: job {id} {state}")),
    }
    if matches!(state, State::Failed | State::Timeout) {
        reporter.note(&format!(
            "slurmline: `slurm-status {}` says how to continue it",
            id.quoted()
        ));
    }
}
