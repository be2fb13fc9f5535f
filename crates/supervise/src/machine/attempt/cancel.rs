//! `slurm-cancel`, with and without `--save`.

use std::time::Duration;

use slurmline_checkpoint::Role;
use slurmline_core::history::EndCause;
use slurmline_core::run::Cancel;

use super::saves::{Save, Saves};
use super::stop::{MAX_SAVE_WAIT, StopRequest, Urgency};
use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::{ScanId, ScanReport, ScanRequest};
use crate::machine::timed_scan::TimedScan;

/// How long the warning waits for the scan that tells which checkpoint is the old one.
const MAX_BASELINE_WAIT: Duration = Duration::from_secs(3);

const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// A trainer that saves and trains on has saved all its files once they are this many seconds old.
const SETTLED_SECONDS: f64 = 5.0;

/// A cancel as a reason to stop an attempt.
#[derive(Debug, Default)]
pub enum CancelWatch {
    #[default]
    NotCancelled,
    FindingBaseline(TimedScan),
    AwaitingSave(AwaitedSave),
    /// TERM was ordered at this time.
    Terminating(Time),
}

/// The wait for the save that `slurm-cancel --save` asked for.
#[derive(Debug)]
pub struct AwaitedSave {
    since: Time,
    deadline: Time,
    /// The checkpoints before the warning. If they are unknown, only an exit shows the save.
    baseline: Option<ScanReport>,
    scan: Option<ScanId>,
    next_scan_at: Time,
}

impl CancelWatch {
    /// Acts on a new or a stronger cancel. This is not called once the trainers have ended.
    pub fn follow(&mut self, context: &mut Context, saves: &Saves) {
        match (context.cancel, &self) {
            (None, _) | (_, Self::Terminating(_)) => {}
            (Some(Cancel::Now), _) => *self = Self::Terminating(context.now()),
            (Some(Cancel::AfterSave), Self::NotCancelled) => {
                let scan = TimedScan::start(context, ScanRequest::default(), MAX_BASELINE_WAIT);
                *self = Self::FindingBaseline(scan);
            }
            (Some(Cancel::AfterSave), _) => {}
        }
        if let Self::FindingBaseline(scan) = self
            && scan.is_over(context)
        {
            *self = Self::AwaitingSave(AwaitedSave {
                since: context.now(),
                deadline: context.now() + context.warning_time(None),
                baseline: scan.report().cloned(),
                scan: None,
                next_scan_at: context.now() + SCAN_INTERVAL,
            });
        }
        if let Self::AwaitingSave(save) = self
            && (save.was_seen(context, saves) || save.is_complete(context))
        {
            *self = Self::Terminating(context.now());
        }
    }

    pub fn stop_request(&self, context: &mut Context) -> Option<StopRequest> {
        let (urgency, deadline) = match self {
            Self::NotCancelled => return None,
            Self::FindingBaseline(_) => (Urgency::NotYet, context.now() + MAX_BASELINE_WAIT),
            Self::AwaitingSave(save) => {
                let request = StopRequest::new(EndCause::Cancelled, Urgency::Warn, save.deadline);
                return Some(request.sparing_saves_until(save.deadline + MAX_SAVE_WAIT));
            }
            Self::Terminating(at) => (Urgency::Terminate, *at + context.teardown_time()),
        };
        Some(StopRequest::new(EndCause::Cancelled, urgency, deadline))
    }
}

impl AwaitedSave {
    /// Whether a trainer that could not be warned has completed a save of its own.
    fn was_seen(&self, context: &mut Context, saves: &Saves) -> bool {
        let is_new = |save: &Save| save.role == Role::Named && save.ended_at > self.since;
        saves.told_at.is_none() && saves.last().is_some_and(is_new) && !saves.is_under_way(context)
    }

    fn is_complete(&mut self, context: &mut Context) -> bool {
        let Some(baseline) = &self.baseline else {
            return false;
        };
        if self.scan.is_none() && context.is_due(self.next_scan_at) {
            self.scan = Some(context.start_scan(ScanRequest::since(baseline.mark.clone())));
        }
        let Some(result) = self.scan.and_then(|id| context.take_scan_result(id)) else {
            return false;
        };
        // A slow scan shows the files as they were when it began, not as they are now.
        let scan_began =
            context.clock.wall() - context.now().since(self.next_scan_at).as_secs_f64();
        self.scan = None;
        self.next_scan_at = context.now() + SCAN_INTERVAL;
        result.is_ok_and(|report| {
            let has_settled = |last_write| last_write + SETTLED_SECONDS < scan_began;
            report.progress && report.last_write.is_some_and(has_settled)
        })
    }
}
