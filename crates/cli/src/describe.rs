//! One job in words: what happened in each attempt, why it failed, and what to type next.

use slurmline_checkpoint::Checkpoint;
use slurmline_core::clock;
use slurmline_core::history::{Attempt, Exclusion, State};
use slurmline_core::run::Run;
use slurmline_core::text::{count, single_line};
use slurmline_jobs::details::Details;
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::logs::LogTail;
use slurmline_jobs::status::Status;

use crate::timeline;

/// One line with the job's state, and the reason for it.
pub fn headline(job: &JobRef, status: &Status) -> String {
    let mut line = format!("job {}", job.label());
    if let Some(run) = job.run() {
        line += &format!(" ({})", run.name());
    }
    line += &format!(": {}", status.state);
    if let Some(code @ 1..) = status.exit_code {
        line += &format!(", exit code {code}");
    }
    if let Some(reason) = &status.reason {
        line += &format!(": {reason}");
    }
    single_line(&line)
}

/// The lines with all that is known of the job.
pub fn in_full(job: &JobRef, status: &Status) -> Vec<String> {
    let mut lines = vec![headline(job, status)];
    let Some(run) = job.run() else {
        return lines;
    };
    let details = Details::read(run, status);
    lines.push(indented(&format!("run directory: {}", run.dir.display())));
    if let Some(old_job) = &run.job.spec.resumed_from {
        lines.push(indented(&format!("resumed from: {old_job}")));
    }
    if let Some(snapshot) = &run.job.spec.snapshot {
        lines.push(indented(&format!("snapshot: {}", snapshot.id)));
    }
    if let Some(flags) = run.submission.withheld_flags() {
        lines.push(indented(&format!("only its owner may read: {flags}")));
    }
    for attempt in &status.attempts {
        lines.push(indented(&attempt_line(run, status, attempt)));
    }
    let spans = slurmline_jobs::timeline::of(run, status, clock::now());
    lines.extend(
        timeline::lines(&spans)
            .iter()
            .flatten()
            .map(|line| indented(line)),
    );
    for Exclusion { node, reason } in &status.exclusions {
        lines.push(indented(&format!("excluded {node}: {reason}")));
    }
    lines.push(indented(&checkpoint_line(details.checkpoint.as_ref())));
    lines.extend(warning_lines(&details));
    lines.extend(log_lines(&details.log_tails));
    lines.push(format!("next: {}", details.next_step));
    lines
}

/// The lines that say why a job did not finish, and what to do about it.
pub fn failure(job: &JobRef, status: &Status) -> Vec<String> {
    let mut lines = vec![headline(job, status)];
    let Some(run) = job.run() else {
        return lines;
    };
    let details = Details::read(run, status);
    lines.extend(warning_lines(&details));
    // The reason for a cancellation is not in the log.
    if status.state != State::Cancelled {
        lines.extend(log_lines(&details.log_tails));
    }
    lines.push(format!("next: {}", details.next_step));
    lines
}

fn attempt_line(run: &Run, status: &Status, attempt: &Attempt) -> String {
    let start = &attempt.start;
    let mut line = match status.end_of(attempt) {
        Some(cause) => format!("attempt {}: {cause}", start.attempt),
        None => format!("attempt {}: running", start.attempt),
    };
    if let Some(explanation) = attempt.ending().and_then(|ending| ending.explanation()) {
        line += &format!(" ({explanation})");
    }
    line += &format!("; on {} at {}", start.nodes, clock::stamp(attempt.started));
    if let Some(seconds) = status.duration_of(attempt) {
        line += &format!(" for {}", clock::brief(seconds));
    }
    line += &format!(", {}", origin(run, attempt));
    let mut seen = Vec::new();
    if let Some(saves) = attempt.observed.saves {
        seen.push(count(saves as usize, "save"));
    }
    if let Some(seconds) = attempt.observed.lost_seconds {
        seen.push(format!("{} lost", clock::brief(seconds)));
    }
    if !seen.is_empty() {
        line += &format!("; {}", seen.join(", "));
    }
    line
}

/// What the attempt started from. Only a load that was seen counts as a resume.
fn origin(run: &Run, attempt: &Attempt) -> String {
    let Some(path) = &attempt.start.checkpoint else {
        return "from no checkpoint".to_owned();
    };
    let path = path.strip_prefix(&run.dir).unwrap_or(path).display();
    match attempt.observed.loaded {
        Some(true) => format!("resumed from {path}"),
        Some(false) => format!("offered {path} but did not load it"),
        None => format!("offered {path}"),
    }
}

/// What a job that has finished may still have done wrong, such as to start from zero.
pub fn doubts(job: &JobRef, status: &Status) -> Vec<String> {
    let has_started_over = status
        .attempts
        .iter()
        .any(|it| it.observed.loaded == Some(false));
    match job.run() {
        Some(run) if has_started_over => warning_lines(&Details::read(run, status)),
        _ => Vec::new(),
    }
}

fn warning_lines(details: &Details) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(not_loaded) = &details.not_loaded {
        lines.extend(as_warning(&not_loaded.lines()));
    }
    if let Some(unmatched) = &details.unmatched_finished {
        lines.extend(as_warning(&[
            format!(
                "the trainer exited 0, but no file matches --finished {}",
                unmatched.glob
            ),
            format!("to run it until one does: {}", unmatched.command),
        ]));
    }
    lines
}

fn as_warning(facts: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for fact in facts {
        let start = if lines.is_empty() { "warning: " } else { "  " };
        lines.push(indented(&format!("{start}{fact}")));
    }
    lines
}

fn checkpoint_line(checkpoint: Option<&Checkpoint>) -> String {
    let Some(checkpoint) = checkpoint else {
        return "checkpoint: none".to_owned();
    };
    let age = clock::brief(clock::now() - checkpoint.time());
    format!("checkpoint: {} ({age} ago)", checkpoint.path.display())
}

fn log_lines(tails: &[LogTail]) -> Vec<String> {
    let mut lines = Vec::new();
    for tail in tails {
        lines.push(indented(&format!("end of {}:", tail.path.display())));
        for line in &tail.lines {
            lines.push(format!("    {line}"));
        }
    }
    lines
}

/// A line below the headline. Names and paths may hold newlines, which are escaped.
fn indented(text: &str) -> String {
    format!("  {}", single_line(text))
}
