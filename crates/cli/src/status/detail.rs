//! One job in full: what happened in each attempt, why it died, and what to type next.

use slurmline_checkpoint::{Checkpoint, Search};
use slurmline_core::clock;
use slurmline_core::history::{Attempt, State};
use slurmline_core::output::single_line;
use slurmline_core::run::Run;
use slurmline_jobs::status::{JobRef, Status};

use crate::logs;

const TAIL: usize = 15;

pub fn whole(job: &JobRef, status: &Status) -> Vec<String> {
    let mut lines = vec![headline(job, status)];
    let Some(run) = job.run() else { return lines };
    lines.push(single_line(&format!(
        "  run directory: {}",
        run.dir.display()
    )));
    lines.extend(
        run.job
            .spec
            .resumed_from
            .iter()
            .map(|old| single_line(&format!("  resumed from: {old}"))),
    );
    lines.extend(
        run.job
            .spec
            .snapshot
            .iter()
            .map(|snapshot| single_line(&format!("  snapshot: {}", snapshot.id))),
    );
    lines.extend(
        status
            .attempts
            .iter()
            .map(|attempt| single_line(&describe(run, status, attempt))),
    );
    let newest = checkpoint(run).map(|chosen| {
        format!(
            "{} ({} ago)",
            chosen.path.display(),
            clock::brief(clock::now() - chosen.time())
        )
    });
    lines.push(single_line(&format!(
        "  checkpoint: {}",
        newest.as_deref().unwrap_or("none")
    )));
    if !status.state.is_live() && status.state != State::Finished {
        lines.extend(log_tail(run, status));
    }
    lines.push(next_step(run, status));
    lines
}

/// What `slurm-wait` says of a job that did not finish.
pub fn failure(job: &JobRef, status: &Status, with_log: bool) -> Vec<String> {
    let run = job.run().filter(|_| with_log);
    let tail = run
        .filter(|_| status.state != State::Cancelled)
        .map(|run| log_tail(run, status))
        .unwrap_or_default();
    [headline(job, status)]
        .into_iter()
        .chain(tail)
        .chain(run.map(|run| next_step(run, status)))
        .collect()
}

fn headline(job: &JobRef, status: &Status) -> String {
    let name = job
        .run()
        .map_or(String::new(), |run| format!(" ({})", run.name()));
    let code = status
        .exit_code
        .filter(|code| *code != 0)
        .map_or(String::new(), |code| format!(", exit code {code}"));
    let reason = status
        .reason
        .as_ref()
        .map_or(String::new(), |reason| format!(": {reason}"));
    single_line(&format!(
        "job {}{name}: {}{code}{reason}",
        job.label(),
        status.state
    ))
}

fn describe(run: &Run, status: &Status, attempt: &Attempt) -> String {
    let duration = status
        .duration_of(attempt)
        .map_or(String::new(), |seconds| {
            format!(" for {}", clock::brief(seconds))
        });
    let from = attempt
        .start
        .checkpoint
        .as_ref()
        .map(|path| path.strip_prefix(&run.dir).unwrap_or(path).display());
    let from = from.map_or("no checkpoint".to_owned(), |path| path.to_string());
    let cause = status
        .end_of(attempt)
        .map_or("running".to_owned(), |end| end.to_string());
    let why = attempt
        .ending()
        .and_then(|ending| ending.explanation())
        .map_or(String::new(), |why| format!(" ({why})"));
    let (number, nodes) = (attempt.start.attempt, &attempt.start.nodes);
    format!(
        "  attempt {number}: {cause}{why}; on {nodes} at {}{duration}, from {from}",
        clock::stamp(attempt.started)
    )
}

/// The end of the log of the rank that failed, else of rank 0; and of the batch step if no rank is to blame.
fn log_tail(run: &Run, status: &Status) -> Vec<String> {
    let failure = status
        .attempts
        .last()
        .and_then(|attempt| attempt.ending()?.failure.as_ref());
    let batch = (failure.is_none() && matches!(status.state, State::Failed | State::Lost))
        .then(|| run.batch_log());
    let mut lines = Vec::new();
    let rank = failure.map_or(0, |failure| failure.rank);
    let own = logs::section(run, rank, None).unwrap_or(logs::WHOLE);
    for (path, part) in [(run.files().rank_log(rank), own)]
        .into_iter()
        .chain(batch.map(|path| (path, logs::WHOLE)))
    {
        let tail = logs::tail(&path, part, TAIL);
        lines.extend(
            (!tail.is_empty()).then(|| single_line(&format!("  end of {}:", path.display()))),
        );
        lines.extend(tail.iter().map(|line| format!("    {line}")));
    }
    lines
}

fn next_step(run: &Run, status: &Status) -> String {
    let id = run.id;
    match status.state {
        _ if status.held => format!("next: scontrol release {id}"),
        State::Pending | State::Running => format!("next: slurm-logs -f {id}"),
        State::Finished => format!("next: slurm-logs {id}"),
        _ if checkpoint(run).is_some() => format!("next: slurm-resume {id} | slurm-submit"),
        _ => format!("next: slurm-resume {id} --fresh | slurm-submit"),
    }
}

/// The one that the run would resume from.
pub(super) fn checkpoint(run: &Run) -> Option<Checkpoint> {
    let inventory = Search::new(&run.dir, run.options().ok()?)
        .ok()?
        .inventory()
        .ok()?;
    inventory.chosen().cloned()
}
