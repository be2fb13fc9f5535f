//! What each stretch of a job's time went on.

use std::time::UNIX_EPOCH;

use slurmline_core::history::{Attempt, EndCause, State};
use slurmline_core::run::Run;

use crate::status::Status;

/// What a stretch of time went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// Waiting for nodes.
    Queued,
    /// Holding nodes until the trainer had loaded its checkpoint, or had started with none.
    Starting,
    /// Training that a checkpoint holds, or that finished.
    Kept,
    /// Training that has to be done again.
    Lost,
    /// Training since the last save of an attempt that still runs.
    Unsaved,
    /// Training of which it was not seen whether it was saved.
    Unknown,
    /// The time after the last sign of life of an attempt whose end nobody saw. It is not even
    /// known for how much of it the job had nodes.
    Unmeasured,
}

/// A stretch of time. Its ends are in seconds since the epoch.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// What it went on.
    pub kind: Use,
    /// When it began.
    pub start: f64,
    /// When it ended.
    pub end: f64,
    /// The position of the attempt that it belongs to or leads up to. That may not have started.
    pub attempt: usize,
    /// It is lost because a later attempt did not load it.
    pub was_not_resumed: bool,
}

/// The job's time from its submission to its last attempt's end, or to `now` if it is live.
pub fn of(run: &Run, status: &Status, now: f64) -> Vec<Span> {
    let mut timeline = Timeline {
        spans: Vec::new(),
        reached: run.submission.time,
        attempt: 0,
    };
    // With --require-resume, the checkpoint that was not loaded is put back.
    let keeps_what_was_offered = || run.options().is_ok_and(|it| it.require_resume);
    for attempt in &status.attempts {
        let has_started_over = match attempt.observed.loaded {
            Some(loaded) => !loaded && !keeps_what_was_offered(),
            None => {
                attempt.start.checkpoint.is_none()
                    && status.end_of(attempt) != Some(EndCause::BadNode)
            }
        };
        if has_started_over {
            lose_all(&mut timeline.spans);
        }
        timeline.add_start(attempt);
        timeline.add_training(attempt, status.state, now);
        timeline.attempt += 1;
    }
    if status.state.is_live() {
        timeline.extend(Use::Queued, now);
    } else if status.state == State::Cancelled
        && status.attempts.last().is_none_or(|it| it.ended.is_some())
    {
        timeline.extend(Use::Queued, cancel_time(run).unwrap_or(0.0));
    }
    timeline.spans
}

/// Takes what was kept in `spans` for lost, since the training has started over after them.
pub fn lose_all(spans: &mut [Span]) {
    for span in spans.iter_mut().filter(|span| span.kind == Use::Kept) {
        span.kind = Use::Lost;
        span.was_not_resumed = true;
    }
}

/// When `slurm-cancel` was used on the run, if it was.
fn cancel_time(run: &Run) -> Option<f64> {
    let dir = run.submission.files();
    let mark = [run.id.index, None]
        .into_iter()
        .find_map(|it| dir.cancel(it).symlink_metadata().ok())?;
    Some(
        mark.modified()
            .ok()?
            .duration_since(UNIX_EPOCH)
            .ok()?
            .as_secs_f64(),
    )
}

struct Timeline {
    spans: Vec<Span>,
    /// The end of the last span. Clocks differ between hosts, and no span goes back before it.
    reached: f64,
    attempt: usize,
}

impl Timeline {
    fn extend(&mut self, kind: Use, end: f64) {
        let end = end.max(self.reached);
        if end > self.reached || kind == Use::Unmeasured {
            self.spans.push(Span {
                kind,
                start: self.reached,
                end,
                attempt: self.attempt,
                was_not_resumed: false,
            });
            self.reached = end;
        }
    }

    fn add_start(&mut self, attempt: &Attempt) {
        // The first release did not record when the job got its nodes.
        let held_since = attempt.start.held_since.unwrap_or(attempt.started);
        self.extend(Use::Queued, held_since);
        self.extend(
            Use::Starting,
            attempt.started + attempt.observed.load_seconds.unwrap_or(0.0),
        );
    }

    fn add_training(&mut self, attempt: &Attempt, state: State, now: f64) {
        let (end, ending) = match &attempt.ended {
            Some((end, ending)) if !is_late(attempt) => (*end, ending),
            ended => {
                self.extend(Use::Kept, attempt.last_saved.unwrap_or(0.0));
                return match ended {
                    None if state == State::Running => self.extend(Use::Unsaved, now),
                    None if state == State::Pending => self.extend(Use::Unmeasured, now),
                    None => self.extend(Use::Unmeasured, 0.0),
                    Some((found_at, _)) => self.extend(Use::Unmeasured, *found_at),
                };
            }
        };
        match (attempt.observed.saves, attempt.observed.lost_seconds) {
            _ if ending.end == EndCause::Finished => self.extend(Use::Kept, end),
            (Some(1..), Some(lost)) => {
                self.extend(Use::Kept, end - lost);
                self.extend(Use::Lost, end);
            }
            (Some(0), _) => self.extend(Use::Lost, end),
            _ if ending.progress == Some(false) => self.extend(Use::Lost, end),
            _ => self.extend(Use::Unknown, end),
        }
    }
}

fn is_late(attempt: &Attempt) -> bool {
    // The first release has no such mark, and could see no node failure as it happened.
    let is_of_first_release = attempt.start.held_since.is_none();
    attempt
        .ending()
        .is_some_and(|it| it.is_late || (is_of_first_release && it.end == EndCause::NodeFailure))
}
