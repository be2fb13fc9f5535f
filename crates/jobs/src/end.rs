//! Recording the end of a job.

use anyhow::Result;
use slurmline_core::history::{AttemptEnd, EndCause, Event, History, Outcome, State};
use slurmline_core::output;
use slurmline_core::run::{DirOwner, Run};

/// Ends a run that has no supervisor to do it, unless it has ended. Returns its exit code.
pub fn abandon(mut run: Run, outcome: Outcome) -> Result<u8> {
    if run.create()? == DirOwner::LaterRun {
        return Ok(1);
    }
    let mut history = run.history()?;
    if let Some(outcome) = &history.outcome {
        return Ok(outcome.exit_code);
    }
    if let Some(attempt) = history.open_attempt() {
        let end = attempt.stopping.unwrap_or(EndCause::Crashed);
        record(
            &mut history,
            Event::End(AttemptEnd {
                detail: outcome.reason.clone(),
                ..AttemptEnd::new(end)
            }),
        );
    }
    Ok(close(&run, &mut history, outcome))
}

/// Adds to the history. A full disk must not stop a supervisor from stopping or requeueing its job.
pub fn record(history: &mut History, event: Event) {
    if let Err(failure) = history.append(event) {
        output::warn(format!("{failure:#}"));
    }
}

pub fn close(run: &Run, history: &mut History, outcome: Outcome) -> u8 {
    let reason = outcome
        .reason
        .as_ref()
        .map_or(String::new(), |reason| format!(": {reason}"));
    output::note(format!(
        "slurmline: job {} {}{reason}",
        run.id, outcome.state
    ));
    if matches!(outcome.state, State::Failed | State::Timeout) {
        output::note(format!(
            "slurmline: to continue it: slurm-resume {} | slurm-submit",
            run.id
        ));
    }
    let exit_code = outcome.exit_code;
    record(history, Event::Final(outcome));
    exit_code
}
