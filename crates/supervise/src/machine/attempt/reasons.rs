//! All the reasons to stop an attempt: which news feeds which, and what they ask for together.

use std::time::Duration;

use slurmline_core::history::{AttemptEnd, EndCause, Failure, ProgressMark};
use slurmline_slurm::srun::Notice;

use super::cancel::CancelWatch;
use super::crash::CrashWatch;
use super::last_save::LastSaveWatch;
use super::node_check::NodeCheck;
use super::ranks::Ranks;
use super::rehearsal::RehearsalWatch;
use super::stall::StallWatch;
use super::stop::StopRequest;
use super::teardown::TeardownWatch;
use super::time_limit::TimeLimitWatch;
use crate::clock::Time;
use crate::machine::config::RestartMode;
use crate::machine::context::Context;
use crate::machine::messages::StorageError;
use crate::protocol::Exit;

/// A retry may have had to wait until the step before it was cleared. srun can miss that moment.
/// After a minute or two it says that the nodes are busy, tries again, and gets its step at once.
const LAST_TRY_TIME: Duration = Duration::from_secs(5);

/// The watches of one attempt.
#[derive(Debug, Default)]
pub struct Reasons {
    pub crash: CrashWatch,
    pub teardown: TeardownWatch,
    pub cancel: CancelWatch,
    pub stall: StallWatch,
    pub node_check: NodeCheck,
    pub last_save: LastSaveWatch,
    pub rehearsal: Option<RehearsalWatch>,
    time_limit: TimeLimitWatch,
    /// By when the tasks have to start, after srun has said that their nodes are busy.
    step_deadline: Option<Time>,
    /// A reason to kill the trainers that needs no watching once it is found, with its explanation.
    fault: Option<(EndCause, String)>,
    /// Which rank first had to wait for the run directory, and why.
    delay: Option<String>,
}

/// Whether a piece of news was of a rank that has failed.
#[derive(Debug, PartialEq)]
#[must_use]
pub enum News {
    RankFailed,
    Other,
}

impl Reasons {
    /// `baseline` is the newest checkpoint at the attempt's start.
    pub fn new(context: &Context, baseline: Option<ProgressMark>) -> Self {
        Self {
            last_save: LastSaveWatch::new(baseline),
            rehearsal: RehearsalWatch::new(context),
            ..Self::default()
        }
    }

    /// Notes a fault, unless there is one already.
    pub fn set_fault(&mut self, cause: EndCause, detail: &str) {
        self.fault.get_or_insert((cause, detail.to_owned()));
    }

    /// Gives the allocation up if its tasks should have started by now.
    ///
    /// srun can wait for ever: after Slurm has processed an old report of a failed node, or after the
    /// controller was restarted just as the step was asked for.
    pub fn check_step(&mut self, context: &mut Context, ranks: &Ranks, has_srun_exited: bool) {
        if let Some(deadline) = self.step_deadline
            && ranks.none_started()
            && (has_srun_exited || context.is_due(deadline))
        {
            let detail = "Slurm would start no step on the job's nodes";
            self.set_fault(EndCause::NodeFailure, detail);
        }
    }

    /// Puts a crash or a stall down to nodes that have stopped answering.
    pub fn blame_nodes(&mut self, nodes: &str) {
        self.fault = Some((EndCause::NodeFailure, format!("no answer from {nodes}")));
    }

    /// Notes that the run directory keeps a trainer from starting. True for the first such rank.
    pub fn on_rank_delayed(&mut self, rank: u32, error: &str) -> bool {
        let is_first = self.delay.is_none();
        if is_first {
            self.delay = Some(format!("rank {rank} could not start at first: {error}"));
        }
        is_first
    }

    /// Takes a line of srun's.
    pub fn on_notice(
        &mut self,
        context: &Context,
        ranks: &mut Ranks,
        notice: Notice,
        line: String,
    ) -> News {
        match notice {
            Notice::Cause(cause) => self.teardown.on_named_cause(cause, line),
            Notice::NodeUnreachable => self.set_fault(EndCause::NodeFailure, &line),
            Notice::OutOfMemory => self.crash.on_out_of_memory(),
            Notice::NodesBusy if context.config.restart_mode != RestartMode::InPlace => {
                self.step_deadline
                    .get_or_insert(context.now() + LAST_TRY_TIME);
            }
            Notice::TaskEnded {
                host,
                rank,
                signal,
                exit_code,
            } => {
                if ranks.on_end(rank, false) {
                    let failure = Failure {
                        rank,
                        host: ranks.node_of(rank).map_or(host, str::to_owned),
                        exit_code,
                        signal,
                    };
                    self.crash.on_wrapper_died(failure, line);
                    return News::RankFailed;
                }
                self.crash.on_idle_wrapper_died(line);
            }
            Notice::StepSignalled => {
                self.crash.on_step_signalled();
                self.crash.add_clue(line);
            }
            Notice::NodesBusy | Notice::Other => self.crash.add_clue(line),
        }
        News::Other
    }

    /// Takes a wrapper's report that its trainer has ended.
    pub fn on_trainer_exit(&mut self, ranks: &mut Ranks, rank: u32, exit: Exit) -> News {
        if !ranks.on_end(rank, exit == Exit::Code(0)) {
            return News::Other;
        }
        let mut failure = Failure {
            rank,
            host: ranks.node_of(rank).unwrap_or_default().to_owned(),
            ..Failure::default()
        };
        let mut start_error = None;
        match exit {
            Exit::Code(0) | Exit::KilledByWrapper => return News::Other,
            Exit::Code(code) => failure.exit_code = Some(code),
            Exit::Signal(signal) => failure.signal = Some(signal),
            Exit::NotStarted { code, error } => {
                failure.exit_code = Some(code);
                start_error = Some(error);
            }
        }
        self.crash.on_trainer_failed(failure, start_error);
        News::RankFailed
    }

    /// What all reasons ask for together. `None` if there is no reason to stop.
    pub fn stop_request(&mut self, context: &mut Context, ranks: &Ranks) -> Option<StopRequest> {
        let fault = self
            .fault
            .as_ref()
            .map(|(cause, _)| StopRequest::kill(*cause));
        let fault = fault.or(self.node_check.stop_request());
        let teardown = self.teardown.stop_request(context);
        let got_term = self.teardown.got_term(context);
        let crash = self.crash.stop_request(context, got_term);
        // A crash is a crash also shortly before the limit, unless our warning may have caused it.
        let has_failed = fault.is_some() || self.crash.is_suspected();
        let mut time_limit = None;
        if !has_failed || ranks.were_told {
            time_limit = self.time_limit.stop_request(context, ranks.were_told);
        }
        let cancel = self.cancel.stop_request(context);
        let last_save = self.last_save.stop_request();
        let mut rehearsal = None;
        if !has_failed && let Some(watch) = &self.rehearsal {
            rehearsal = watch.stop_request();
        }
        [
            fault, crash, time_limit, last_save, rehearsal, teardown, cancel,
        ]
        .into_iter()
        .flatten()
        .reduce(StopRequest::combine)
    }

    /// Puts a crash or a stall down to the infrastructure, if that is what has failed.
    pub fn blame_infrastructure(&self, context: &Context, ranks: &Ranks, end: &mut AttemptEnd) {
        // Such a fault is the supervisor's own finding, as of a breach of `--require-resume`.
        if matches!(self.fault, Some((EndCause::Crashed, _))) {
            return;
        }
        let has_launched = |end: &AttemptEnd| end.end != EndCause::Crashed || end.failure.is_some();
        let can_launch = ranks.all_started() || context.ends.iter().any(has_launched);
        if let Some(error) = self.crash.storage_error() {
            end.end = EndCause::Infrastructure;
            let (StorageError::OfRunDir(words) | StorageError::InLog(words)) = error;
            end.detail = Some(words.clone());
            if let StorageError::OfRunDir(_) = error {
                // Which rank met it first says nothing of that rank's node.
                end.failure = None;
            }
        } else if end.end == EndCause::Crashed && self.crash.has_lost_own_process(can_launch) {
            end.end = EndCause::Infrastructure;
            end.detail = self.crash.detail().or(Some("srun has ended".to_owned()));
            if !ranks.all_started() && end.failure.is_none() {
                end.detail = end.detail.take().map(not_launched);
            }
        }
    }

    /// The history's entry for an attempt that has ended with `cause`, without its progress.
    pub fn explain(&self, cause: EndCause, ranks: &Ranks) -> AttemptEnd {
        let mut end = AttemptEnd::new(cause);
        let fault = self.fault.as_ref().map(|(_, detail)| detail.clone());
        let teardown = self.teardown.detail();
        match cause {
            EndCause::Finished => {}
            EndCause::Crashed => {
                end.failure = self.crash.failure();
                let mut crash = self.crash.detail();
                if end.failure.is_none() && !ranks.all_started() {
                    crash = crash.map(not_launched);
                }
                // With no rank that failed by itself, the crash came from a signal sent by hand.
                end.detail = if self.crash.is_suspected() {
                    fault.or(crash)
                } else {
                    fault.or(teardown).or(crash)
                };
            }
            EndCause::BadNode => {
                end.detail = self.node_check.detail();
                end.failed_checks = self.node_check.failures().to_vec();
            }
            EndCause::Stalled => {
                end.detail = fault;
                end.stalled_ranks = self.stall.ranks();
            }
            // A TERM is no news in a job that was cancelled.
            EndCause::Cancelled => end.detail = fault,
            EndCause::Timeout if self.last_save.stop_request().is_some() => {
                end.detail = Some("it was stopped right after the last save that fit".to_owned());
            }
            EndCause::Timeout => end.detail = fault.or(teardown).or(self.delay.clone()),
            _ => end.detail = fault.or(teardown),
        }
        end
    }
}

fn not_launched(why: String) -> String {
    format!("the tasks could not be launched: {why}")
}
