//! A scan of the checkpoints that is waited for only so long.

use std::time::Duration;

use super::context::Context;
use super::messages::{ScanId, ScanReport, ScanRequest};
use crate::clock::Time;

/// One scan, with its deadline and its result.
#[derive(Debug)]
pub struct TimedScan {
    id: ScanId,
    give_up_at: Time,
    result: Option<Result<ScanReport, String>>,
}

impl TimedScan {
    pub fn start(context: &mut Context, request: ScanRequest, longest: Duration) -> Self {
        Self {
            id: context.start_scan(request),
            give_up_at: context.deadline_within(longest),
            result: None,
        }
    }

    /// Whether the scan has answered, or has been waited for long enough.
    pub fn is_over(&mut self, context: &mut Context) -> bool {
        if self.result.is_none() {
            self.result = context.take_scan_result(self.id);
        }
        self.result.is_some() || context.is_due(self.give_up_at)
    }

    /// What the scan found. `None` means "unknown", never "nothing".
    pub fn report(&self) -> Option<&ScanReport> {
        self.result.as_ref()?.as_ref().ok()
    }

    /// What the scan found, or why there is no report.
    pub fn outcome(&self) -> Result<ScanReport, String> {
        let too_slow = || Err("looking for checkpoints takes too long".to_owned());
        self.result.clone().unwrap_or_else(too_slow)
    }
}
