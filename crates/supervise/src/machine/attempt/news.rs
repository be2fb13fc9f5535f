//! Where each piece of news from an attempt's wrappers and from srun goes.

use slurmline_slurm::srun::Notice;

use super::phases::{Attempt, AttemptPhase};
use super::reasons::News;
use super::stop::Urgency;
use crate::machine::context::Context;
use crate::machine::messages::{Findings, LaunchEvent};
use crate::protocol::{JobSignal, Report};

impl Attempt {
    pub fn on_event(&mut self, context: &mut Context, event: LaunchEvent) {
        match event {
            LaunchEvent::Report(rank, report) => self.on_report(context, rank, report),
            LaunchEvent::Notice(notice, line) => {
                let lost_rank = match notice {
                    Notice::TaskEnded { rank, .. } => Some(rank),
                    _ => None,
                };
                let news = (self.reasons).on_notice(context, &mut self.ranks, notice, line);
                if news == News::RankFailed {
                    self.suspect_crash(context);
                }
                if let Some(rank) = lost_rank {
                    self.observer.on_wrapper_gone(rank);
                }
            }
            LaunchEvent::SrunKilled(signal) => self.reasons.crash.on_srun_killed(signal),
            LaunchEvent::Exited => {
                self.launcher_has_exited = true;
                if !self.ranks.all_ended() {
                    self.suspect_crash(context);
                }
            }
        }
    }

    pub fn on_inspected(&mut self, findings: Findings) {
        self.reasons.crash.on_inspected(&self.ranks, findings);
    }

    pub fn on_not_loaded_reported(&mut self) {
        self.report_deadline = None;
    }

    fn on_report(&mut self, context: &mut Context, rank: u32, report: Report) {
        match report {
            Report::Hello(hello) => self.ranks.on_hello(rank, hello),
            Report::Checking => {
                if let Some(node) = self.ranks.node_of(rank) {
                    self.reasons.node_check.on_begin(node, context.now());
                }
            }
            Report::Checked(answer) => {
                if let Some(node) = self.ranks.node_of(rank) {
                    self.reasons.node_check.on_answer(node, answer);
                }
            }
            Report::Described { last_output, state } => {
                self.reasons.stall.on_described(rank, last_output, state);
            }
            Report::Signalled(JobSignal::Term) => {
                self.owes_acknowledgement = true;
                // After a wrapper's death, srun sends TERM to the others.
                if !self.reasons.crash.is_suspected() {
                    self.reasons.teardown.on_rank_term(context.now());
                }
            }
            // All ranks get the same warning, so one of them speaks for all.
            Report::Signalled(JobSignal::Warning) if rank == 0 => context.doubt_end_time(),
            Report::Signalled(_) | Report::Printed(_) => {}
            Report::PassedOn(signal) => self.reasons.teardown.on_passed_on(context, signal),
            Report::Told => {
                self.ranks.were_told = true;
                self.observer.saves.told_at.get_or_insert(context.now());
            }
            Report::Warned(how) => self.observer.on_warned(how),
            Report::CanBeWarned(answer) => {
                self.reasons.last_save.on_probe_answer(answer);
                if let Some(rehearsal) = &mut self.reasons.rehearsal {
                    rehearsal.on_probe_answer(context.now(), answer);
                }
            }
            Report::Delayed(error) => {
                if self.reasons.on_rank_delayed(rank, &error) {
                    context.log(format!(
                        "rank {rank} cannot start yet, and will try again: {error}"
                    ));
                }
                self.was_delayed = true;
            }
            Report::Active => self.reasons.stall.on_activity(context.now()),
            Report::Saw(sight) => {
                self.observer.on_sight(context, rank, sight);
                if let Some(save) = self.observer.saves.last() {
                    self.reasons.teardown.by_hand.on_save(context, save);
                }
            }
            Report::Exited(exit) => {
                let answers_signal = self.reasons.teardown.by_hand.on_trainer_exit(context);
                let news = self.reasons.on_trainer_exit(&mut self.ranks, rank, exit);
                if news == News::RankFailed && !answers_signal {
                    self.suspect_crash(context);
                }
            }
        }
    }

    /// A rank that fails after the order to stop was interrupted, and has not crashed.
    fn suspect_crash(&mut self, context: &Context) {
        let was_ordered_to_stop = match self.phase {
            AttemptPhase::Launching { .. } | AttemptPhase::Training => false,
            AttemptPhase::Saving { ordered } => ordered > Urgency::Warn || self.ranks.were_told,
            AttemptPhase::Killing { .. } | AttemptPhase::Concluding(_) => true,
        };
        if !was_ordered_to_stop {
            self.reasons.crash.suspect(context.now());
        }
        self.observer.on_stopped(context.now(), false);
    }
}
