//! `--stall-timeout`: an attempt that writes no output and no checkpoint for too long.

use std::collections::BTreeMap;
use std::time::Duration;

use slurmline_core::clock::brief;
use slurmline_core::history::{self, ProcessState, StalledRank};

use super::ranks::Ranks;
use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::{ScanId, ScanRequest};
use crate::protocol::{Order, STORAGE_RETRY_TIME};

const MAX_INQUIRY_TIME: Duration = Duration::from_secs(3);

const SCAN_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Watches for a stall. The wrappers report output, and checkpoints are looked for only without it.
#[derive(Debug, Default)]
pub struct StallWatch {
    /// When the attempt was last seen to work. `None` until its trainers are started.
    active_at: Option<Time>,
    scan: Option<ScanId>,
    next_scan_at: Time,
    inquiry: Option<Inquiry>,
}

/// The ranks of a stalled attempt are asked what they are doing, before they are killed.
#[derive(Debug)]
struct Inquiry {
    /// What was missed.
    finding: String,
    deadline: Time,
    /// A rank is unresponsive until it answers.
    ranks: BTreeMap<u32, StalledRank>,
}

impl StallWatch {
    pub fn on_activity(&mut self, time: Time) {
        self.active_at = Some(time);
        self.scan = None;
    }

    pub fn on_described(&mut self, rank: u32, last_output: Option<f64>, state: ProcessState) {
        if let Some(rank) = self.inquiry.as_mut().and_then(|it| it.ranks.get_mut(&rank)) {
            rank.last_output = last_output;
            rank.state = state;
        }
    }

    /// What the ranks were doing when the attempt had stalled.
    pub fn ranks(&self) -> Vec<StalledRank> {
        let ranks = self.inquiry.iter().flat_map(|it| it.ranks.values());
        ranks.cloned().collect()
    }

    /// Says what was missed and who went quiet first, if the attempt has stalled.
    pub fn check(&mut self, context: &mut Context, ranks: &Ranks) -> Option<String> {
        if self.inquiry.is_none() {
            let finding = self.find_stall(context)?;
            self.inquiry = Some(Inquiry::begin(context, ranks, finding));
        }
        let inquiry = self.inquiry.as_ref()?;
        let is_awaited = |rank: &StalledRank| rank.state == ProcessState::Unresponsive;
        if inquiry.ranks.values().any(is_awaited) && !context.is_due(inquiry.deadline) {
            return None;
        }
        let finding = &inquiry.finding;
        Some(match history::first_quiet(&self.ranks()) {
            Some(StalledRank {
                rank, host, state, ..
            }) => {
                format!("{finding}; rank {rank} on {host} went quiet first, and is {state}")
            }
            None => finding.clone(),
        })
    }

    fn find_stall(&mut self, context: &mut Context) -> Option<String> {
        let timeout = context.config.stall_timeout?;
        // Output is noticed up to one check of the log late.
        let allowed = timeout
            + context
                .config
                .trainer
                .log_check_interval
                .unwrap_or_default();
        let stalls_at = self.active_at? + allowed;
        if !context.is_due(stalls_at) {
            return None;
        }
        let length = brief(timeout.as_secs_f64());
        // Checkpoints that cannot be read may be being written, but that doubt has to end too.
        if context.is_due(stalls_at + STORAGE_RETRY_TIME) {
            return Some(format!(
                "no output for more than {length}, and the checkpoints could not be read"
            ));
        }
        if self.scan.is_none() && context.is_due(self.next_scan_at) {
            self.scan = Some(context.start_scan(ScanRequest::default()));
        }
        let result = context.take_scan_result(self.scan?)?;
        self.scan = None;
        let Ok(report) = result else {
            self.next_scan_at = context.now() + SCAN_RETRY_PAUSE;
            return None;
        };
        if let Some(last_write) = report.last_write {
            let saved_at = context.clock.time_of(last_write).min(context.now());
            if !context.is_due(saved_at + allowed) {
                self.on_activity(saved_at);
                return None;
            }
        }
        Some(format!("no output and no checkpoint for {length}"))
    }
}

impl Inquiry {
    fn begin(context: &mut Context, ranks: &Ranks, finding: String) -> Self {
        context.send(Order::Describe);
        let unanswered = |(rank, host): (u32, &str)| {
            let entry = StalledRank {
                rank,
                host: host.to_owned(),
                last_output: None,
                state: ProcessState::Unresponsive,
            };
            (rank, entry)
        };
        Self {
            finding,
            deadline: context.deadline_within(MAX_INQUIRY_TIME),
            ranks: ranks.still_running().map(unanswered).collect(),
        }
    }
}
