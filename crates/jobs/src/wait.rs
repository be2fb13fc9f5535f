//! Waiting for jobs to end, and the exit code that says how they did.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_core::chain;
use slurmline_core::history::State;
use slurmline_core::report::Reporter;

use crate::job_ref::JobRef;
use crate::label::Label;
use crate::lookup;
use crate::status::{Status, Watch};

/// Run directories are polled, because inotify misses what other NFS clients write.
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE_AFTER_AN_END: Duration = Duration::from_secs(1);
/// A pause is this many times as long as the poll before it, so that many jobs do not keep a file
/// server busy.
const PAUSE_PER_POLL: u32 = 3;

/// The exit code of `timeout`.
const TIMED_OUT_CODE: u8 = 124;
/// What a shell reports after Ctrl-C.
const STOPPED_CODE: u8 = 130;

/// How long to wait. The default is until every job has ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitOptions {
    /// Give up after this long. The jobs are polled once even if it is zero.
    pub timeout: Option<Duration>,
    /// Stop when the first job ends.
    pub until_first_end: bool,
}

/// Is told what happens during a wait, and can stop it.
pub trait Observer {
    /// The jobs have been polled. All that the ones which ended have logged can be read now.
    fn on_poll(&mut self) -> Result<()>;

    /// A job has ended.
    fn on_end(&mut self, job: &JobRef, status: &Status) -> Result<()>;

    /// The wait goes on, and this many jobs are running.
    fn on_progress(&mut self, _running: usize) {}

    /// Whether to stop waiting for the jobs that are left.
    fn wants_to_stop(&self) -> bool;

    /// Passes the time until the next poll. It may return early.
    fn pause(&mut self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

/// How a wait ended.
#[derive(Clone, Debug)]
pub enum WaitEnd {
    /// The jobs that were waited for have ended.
    JobsEnded {
        /// The exit codes of those that did not finish.
        failure_codes: Vec<u8>,
    },
    /// The time was up, with these jobs still live.
    TimedOut(Vec<JobRef>),
    /// The observer stopped it, with these jobs still live.
    Stopped(Vec<JobRef>),
}

impl WaitEnd {
    /// What a program exits with after this wait. It is 0 only if every job finished.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::JobsEnded { failure_codes } => match failure_codes[..] {
                [] => 0,
                [only] => only.max(1),
                _ => 1,
            },
            Self::TimedOut(_) => TIMED_OUT_CODE,
            Self::Stopped(_) => STOPPED_CODE,
        }
    }
}

/// Waits for `jobs`, and never cancels them. It fails if one turns out not to exist.
///
/// `reporter` is warned of jobs that are held, since they would be waited for without end.
pub fn wait(
    jobs: Vec<JobRef>,
    options: &WaitOptions,
    observer: &mut dyn Observer,
    reporter: &dyn Reporter,
) -> Result<WaitEnd> {
    let started = Instant::now();
    let mut watch = Watch::new(jobs);
    let mut failure_codes = Vec::new();
    let mut known_held = HashSet::new();
    loop {
        let poll_started = Instant::now();
        let is_last = options.timeout.is_some_and(|it| started.elapsed() >= it);
        if is_last {
            watch.ask_at_next_poll();
        }
        let mut ended = watch.poll(reporter);
        observer.on_poll()?;
        if options.until_first_end {
            ended.truncate(1);
        }
        for (job, status) in &ended {
            lookup::check_exists(job, status)?;
            observer.on_end(job, status)?;
            if status.state != State::Finished {
                failure_codes.extend(status.exit_code);
            }
        }
        let has_new_end = !ended.is_empty();
        if watch.live().is_empty() || (options.until_first_end && has_new_end) {
            return Ok(WaitEnd::JobsEnded { failure_codes });
        }

        warn_of_newly_held(&watch, &mut known_held, reporter);
        observer.on_progress(count_running(&watch));
        if is_last {
            return Ok(WaitEnd::TimedOut(watch.live().to_vec()));
        }
        if observer.wants_to_stop() {
            return Ok(WaitEnd::Stopped(watch.live().to_vec()));
        }

        let max_pause = if has_new_end {
            MAX_PAUSE_AFTER_AN_END
        } else {
            MAX_PAUSE
        };
        observer.pause((poll_started.elapsed() * PAUSE_PER_POLL).clamp(MIN_PAUSE, max_pause));
    }
}

/// Warns once for each job or array.
fn warn_of_newly_held(watch: &Watch, known_held: &mut HashSet<Label>, reporter: &dyn Reporter) {
    for (job, status) in watch.statuses() {
        if status.held
            && let Some(id) = successor_label(job, status).or_else(|| job.whole_label())
            && known_held.insert(id.clone())
        {
            reporter.warn(&format!(
                "job {id} is held, and will not start before `{}`",
                id.release_command()
            ));
        }
    }
}

fn count_running(watch: &Watch) -> usize {
    watch
        .statuses()
        .filter(|(_, status)| status.state == State::Running)
        .count()
}

fn successor_label(job: &JobRef, status: &Status) -> Option<Label> {
    // This spares a look at the files of each job of a sweep that was submitted held.
    if status.attempts.is_empty() {
        return None;
    }
    let run = job.run()?;
    let latest = chain::latest(run);
    (latest != run.id).then(|| Label::in_submission(&run.submission, latest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exit_code_after(failure_codes: &[u8]) -> u8 {
        let failure_codes = failure_codes.to_vec();
        WaitEnd::JobsEnded { failure_codes }.exit_code()
    }

    #[test]
    fn the_exit_code_is_that_of_the_only_failure_and_never_a_false_zero() {
        assert_eq!(exit_code_after(&[]), 0);
        assert_eq!(exit_code_after(&[7]), 7);
        assert_eq!(exit_code_after(&[0]), 1);
        assert_eq!(exit_code_after(&[7, 7]), 1);
    }
}
