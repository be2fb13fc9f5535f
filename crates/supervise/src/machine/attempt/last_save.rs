//! Stopping at a save. A trainer that cannot be warned loses all that it does after its last save,
//! so that time is better given back.

use std::time::Duration;

use slurmline_checkpoint::Role;
use slurmline_core::history::{EndCause, ProgressMark};

use super::observer::Observer;
use super::stop::StopRequest;
use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::ScanRequest;
use crate::machine::timed_scan::TimedScan;
use crate::machine::{policy, save_pattern};
use crate::protocol::Order;

/// How long rank 0 gets to say whether its trainer can be warned.
const MAX_PROBE_WAIT: Duration = Duration::from_secs(1);

/// How long the stop waits for the scan that confirms the save.
const MAX_SCAN_WAIT: Duration = Duration::from_secs(5);

/// The save may be the training's last, so the trainer gets this share of an interval to exit.
const EXIT_WAIT_SHARE: u32 = 50;
const MAX_EXIT_WAIT: Duration = Duration::from_secs(30);

/// Decides whether to stop at the latest save, or to wait for the next.
#[derive(Debug, Default)]
pub struct LastSaveWatch {
    /// The newest checkpoint at the attempt's start.
    baseline: Option<ProgressMark>,
    probe: Option<Probe>,
    /// The check of the save that ended at this time.
    check: Option<(Time, TimedScan)>,
    decision: Decision,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Decision {
    #[default]
    TrainOn,
    /// The latest save may be the last, and some answers about it are awaited.
    Open,
    Stop,
}

/// The question whether the trainer can be warned.
#[derive(Debug)]
struct Probe {
    asked_at: Time,
    answer: Option<bool>,
}

impl LastSaveWatch {
    pub fn new(baseline: Option<ProgressMark>) -> Self {
        Self {
            baseline,
            ..Self::default()
        }
    }

    pub fn on_probe_answer(&mut self, can_be_warned: bool) {
        if let Some(probe) = &mut self.probe {
            probe.answer = Some(can_be_warned);
        }
    }

    /// TERM could start another save, so the trainer is killed.
    pub fn stop_request(&self) -> Option<StopRequest> {
        (self.decision == Decision::Stop).then_some(StopRequest::kill(EndCause::Timeout))
    }

    /// Decides to stop if the latest save is complete, and is the last that fits in the time limit.
    pub fn follow(&mut self, context: &mut Context, observer: &Observer) {
        if self.decision == Decision::Stop {
            return;
        }
        // By its first save a trainer has its handlers. To ask now takes no time from the last.
        if is_enabled(context, observer) && observer.saves.last().is_some() {
            self.can_be_warned(context, Time::default());
        }
        self.decision = match last_save_before_limit(context, observer) {
            Some(saved_at) => self.decide(context, observer, saved_at),
            None => Decision::TrainOn,
        };
    }

    /// Whether the trainer may be killed at any moment, so that no new save should be started.
    pub fn is_deciding(&self) -> bool {
        self.decision == Decision::Open
    }

    /// Whether a trainer that has to go by `deadline`, as is known since `since`, should be left
    /// alone until its next save.
    pub fn awaits_save(
        &mut self,
        context: &mut Context,
        observer: &Observer,
        since: Time,
        deadline: Time,
    ) -> bool {
        let saves = &observer.saves;
        let has_ever_saved = !saves.with_latest().pattern.files.is_empty();
        if !is_enabled(context, observer) || !has_ever_saved || saves.told_at.is_some() {
            return false;
        }
        let may_fit = match saves.next_save_fits(context, deadline, deadline) {
            Some(fits) => fits,
            // The second half is for a trainer that saves on TERM.
            None => {
                saves.last().is_none_or(|save| save.ended_at < since)
                    && !context.is_due(since + deadline.since(since) / 2)
            }
        };
        may_fit && self.can_be_warned(context, since) != Some(true)
    }

    /// The questions are asked all at once, since the trainer's work is lost while they are open.
    fn decide(&mut self, context: &mut Context, observer: &Observer, saved_at: Time) -> Decision {
        if observer.saves.told_at > Some(saved_at) {
            // The save that answers the warning may begin at any moment.
            return Decision::TrainOn;
        }
        let tally = observer.saves.with_latest();
        // A trainer that was warned, and has saved twice since, is not about to stop either.
        let mut trains_on = Some(true);
        if !tally.pattern.outlives_warning && tally.asked_count < 2 {
            if observer.saves.told_at.is_some() {
                return Decision::TrainOn;
            }
            trains_on = self.can_be_warned(context, Time::default()).map(|can| !can);
        }
        if trains_on == Some(false) {
            return Decision::TrainOn;
        }
        // The limit may have been extended.
        let is_limit_known = context.is_confirmed_due(saved_at);
        self.check.take_if(|(checked, _)| *checked != saved_at);
        let (_, scan) = self.check.get_or_insert_with(|| {
            let request = ScanRequest::since(self.baseline.clone());
            (saved_at, TimedScan::start(context, request, MAX_SCAN_WAIT))
        });
        if !scan.is_over(context) || !is_limit_known || trains_on.is_none() {
            return Decision::Open;
        }
        let is_checkpoint = match scan.report() {
            Some(report) => report.progress && !report.is_latest_cut,
            None => tally.last.is_some_and(|save| save.role == Role::Named),
        };
        let training_time = saved_at.since(observer.saves.started_at);
        let interval =
            save_pattern::interval(&tally.pattern).unwrap_or(training_time / tally.count.max(1));
        let exit_wait = (interval / EXIT_WAIT_SHARE).min(MAX_EXIT_WAIT);
        // After the final weights may come an evaluation, which no later attempt would repeat.
        if !is_checkpoint || context.has_finished_file {
            Decision::TrainOn
        } else if context.is_due(saved_at + exit_wait) {
            Decision::Stop
        } else {
            Decision::Open
        }
    }

    /// Whether the trainer could be warned at `since` or later. `None` while that is being asked.
    fn can_be_warned(&mut self, context: &mut Context, since: Time) -> Option<bool> {
        self.probe.take_if(|probe| probe.asked_at < since);
        let probe = self.probe.get_or_insert_with(|| {
            context.send(Order::Probe);
            Probe {
                asked_at: context.now(),
                answer: None,
            }
        });
        if probe.answer.is_none() && context.is_due(probe.asked_at + MAX_PROBE_WAIT) {
            return Some(true);
        }
        probe.answer
    }
}

/// A trainer that has started over may be short enough to finish that way, and is left to try.
fn is_enabled(context: &Context, observer: &Observer) -> bool {
    context.config.stops_after_save && observer.sees_all() && observer.loaded() != Some(false)
}

/// When the latest save ended, if it is complete and no other is to be expected before the limit.
fn last_save_before_limit(context: &mut Context, observer: &Observer) -> Option<Time> {
    // With no requeue to follow, the trainer's only chance is to finish in the time that is left.
    let will_restart = policy::allows_another_timeout(&context.ends, context.config.budget);
    let is_ending = observer.has_stopped() || context.cancel.is_some();
    if !is_enabled(context, observer) || !will_restart || is_ending {
        return None;
    }
    let limit = context.limit_times()?;
    let saves = &observer.saves;
    let save = saves.last()?;
    // Weights that are written once, and not called a checkpoint, are probably the final ones.
    if save.role != Role::Named && saves.without_latest().pattern.files.is_empty() {
        return None;
    }
    let saved_at = save.ended_at;
    let is_last = match saves.next_save_fits(context, limit.deadline, limit.save_deadline) {
        Some(fits) => !fits,
        None => saved_at >= limit.warn_at,
    };
    (is_last && !saves.is_under_way(context)).then_some(saved_at)
}
