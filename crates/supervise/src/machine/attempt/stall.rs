//! `--stall-timeout`: an attempt that writes no output and no checkpoint for too long.

use std::time::Duration;

use slurmline_core::clock::brief;

use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::messages::{ScanId, ScanRequest};
use crate::protocol::STORAGE_RETRY_TIME;

const SCAN_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Watches for a stall. The wrappers report output, and checkpoints are looked for only without it.
#[derive(Debug, Default)]
pub struct StallWatch {
    /// When the attempt was last seen to work. `None` until its trainers are started.
    active_at: Option<Time>,
    scan: Option<ScanId>,
    next_scan_at: Time,
}

impl StallWatch {
    pub fn on_activity(&mut self, time: Time) {
        self.active_at = Some(time);
        self.scan = None;
    }

    /// Says what was missed, if the attempt has stalled.
    pub fn check(&mut self, context: &mut Context) -> Option<String> {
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
