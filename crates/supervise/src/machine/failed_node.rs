//! The wait for a node that has failed and come straight back.
//!
//! It is still ending the attempt that it failed in. Slurm's KILL for that attempt would hit the
//! next one, whose step has the same number.

use std::time::Duration;

use super::context::Context;

/// Slurm's default delay before a requeued job starts. A failed node is cleaned up by then.
const USUAL_REQUEUE_DELAY: Duration = Duration::from_secs(120);

/// How long after `KillWait` a node may still be killing the attempt that it failed in.
const NODE_CLEAN_UP_MARGIN: Duration = Duration::from_secs(6);

#[derive(Debug, Default)]
pub struct FailedNode {
    /// When a node failed under the last attempt, or may have, in seconds since the epoch.
    pub failed_at: Option<f64>,
    pub was_waited_for: bool,
}

impl FailedNode {
    /// Whether an attempt may start.
    pub fn is_clean(&mut self, context: &mut Context) -> bool {
        let Some(failed_at) = self.failed_at else {
            return true;
        };
        if context.clock.wall() > failed_at + USUAL_REQUEUE_DELAY.as_secs_f64() {
            return true;
        }
        let Some(kill_wait) = context.known_kill_wait() else {
            return false;
        };
        let clean_up_time = kill_wait + NODE_CLEAN_UP_MARGIN;
        let clean_at = context
            .clock
            .time_of(failed_at + clean_up_time.as_secs_f64());
        let is_clean = context.is_due(clean_at);
        self.was_waited_for |= !is_clean;
        is_clean
    }
}
