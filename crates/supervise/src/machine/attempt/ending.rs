//! An attempt's entry in the history, from all that was seen of it.

use slurmline_core::history::{AttemptEnd, EndCause};

use super::phases::{Attempt, AttemptPhase};
use super::verdict::{Facts, verdict};
use crate::machine::context::Context;
use crate::machine::messages::{ScanReport, ScanRequest};
use crate::machine::policy::is_crash;

impl Attempt {
    /// The attempt's end, once the last evidence is in or has been waited for long enough.
    pub(super) fn conclude(&mut self, context: &mut Context) -> Option<AttemptEnd> {
        if !matches!(self.phase, AttemptPhase::Concluding(_)) {
            return None;
        }
        let has_all_sights = self.launcher_has_exited || self.observer.is_flushed(context);
        let is_reporting = (self.report_deadline).is_some_and(|time| !context.is_due(time));
        let request = self.reasons.stop_request(context, &self.ranks);
        let AttemptPhase::Concluding(concluding) = &mut self.phase else {
            return None;
        };
        let mut scan = None;
        // The nodes' last news says whether a save was cut.
        if has_all_sights {
            let request = ScanRequest {
                baseline: self.baseline.clone(),
                was_killed_while_writing: self.observer.was_stopped_in_save()
                    && !self.ranks.all_succeeded(),
            };
            let timed_scan = concluding.scan(context, request);
            if timed_scan.is_over(context) {
                scan = Some(timed_scan.outcome());
            }
        }
        let facts = Facts {
            cause: request.map(|request| request.cause),
            // Where Slurm signals whole process trees, its TERM has reached the trainers.
            were_told: self.ranks.were_told
                || self.reasons.teardown.got_term(context)
                || self.reasons.teardown.by_hand.was_answered()
                || context.allocation.is_being_taken(),
            all_succeeded: self.ranks.all_succeeded(),
            has_finished_file: context.has_finished_file,
            needs_finished_file: context.config.needs_finished_file,
            is_cancelled: context.cancel.is_some(),
        };
        let cause = verdict(facts);
        let is_blame_open = is_crash(cause) && self.reasons.crash.is_asking(context);
        if !concluding.is_scheduler_settled(context, cause)
            || self.reasons.teardown.is_asking(context)
            || is_blame_open
            || is_reporting
        {
            return None;
        }
        let scan = scan?;
        if let Err(problem) = &scan {
            context.log(format!(
                "cannot tell whether the attempt made progress: {problem}"
            ));
        }
        let scan = scan.ok();
        let mut end = self.reasons.explain(cause, &self.ranks);
        if is_crash(cause) && concluding.is_cut_off() {
            let why = end.explanation().unwrap_or(cause.to_string());
            end.end = EndCause::NodeFailure;
            end.failure = None;
            end.detail = Some(format!(
                "its first node could not reach Slurm after this: {why}"
            ));
        } else if is_crash(cause) {
            (self.reasons).blame_infrastructure(context, &self.ranks, &mut end);
        }
        if cause == EndCause::Timeout && facts.all_succeeded && !facts.were_told {
            end.detail = Some("it exited 0 without the file that --until names".to_owned());
        }
        *end.observed = self.observer.conclude(&context.clock, cause, scan.as_ref());
        if let Some(rehearsal) = &self.reasons.rehearsal {
            rehearsal.add_answer_time(&self.observer, &mut end.observed);
        }
        end.progress = scan.and_then(|scan| self.progress(context, &end, &scan));
        Some(end)
    }

    /// Whether the attempt has brought the training further. `None` if it shows nothing about that.
    fn progress(&self, context: &mut Context, end: &AttemptEnd, scan: &ScanReport) -> Option<bool> {
        // A trainer that has started over overwrites its checkpoint with a newer one that is no later.
        let is_numbered = scan.mark.as_ref().is_some_and(|it| it.number.is_some());
        if scan.progress && (is_numbered || end.observed.loaded != Some(false)) {
            return Some(true);
        }
        // A script that requeues itself knows of checkpoints that we were not told of.
        let is_script = context.config.trainer.script.is_some();
        if is_script && scan.mark.is_none() && context.allocation.is_being_taken() {
            return None;
        }
        if end.end != EndCause::Timeout {
            return Some(false);
        }
        // An attempt that lost its time to the cluster shows nothing about what a full one saves.
        let was_paused = context.clock.resumed_at() > self.launched_at;
        let lost_time = self.was_delayed || was_paused || !self.ranks.all_started();
        if lost_time || self.observer.will_have_more_time(context, &end.observed) {
            return None;
        }
        Some(false)
    }
}
