//! Making sure that nothing outlives the process that started it.

use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitOptions, WaitStatus};

use super::table::{Process, descendants};

/// A process that is stuck in a driver or on NFS does not die, so killing gives up after this.
const MAX_KILL_TIME: Duration = Duration::from_secs(5);

const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// What [`reap`] found.
#[derive(Debug, Default)]
pub struct Reaped {
    /// The pid and the status of each child that has ended.
    pub ended: Vec<(u32, WaitStatus)>,
    /// Whether any child is still there.
    pub has_children: bool,
}

/// Makes orphans below this process its children, so that none can slip away.
pub fn adopt_orphans() {
    // Every kernel that Rust supports has this.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Collects the children that have ended, without waiting for the others.
pub fn reap() -> Reaped {
    let mut reaped = Reaped::default();
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => reaped.ended.push((pid.as_raw_pid() as u32, status)),
            result => {
                reaped.has_children = result.is_ok();
                return reaped;
            }
        }
    }
}

/// Kills everything below this process, except the children in `spared` and what is below them.
///
/// It returns when they are dead, or after a few seconds, and leaves reaping them to the caller.
pub fn kill_descendants(spared: &[Process]) {
    let deadline = Instant::now() + MAX_KILL_TIME;
    while Instant::now() < deadline {
        let mut doomed = descendants();
        doomed.retain(|child| !spared.contains(&child.process));
        if doomed.is_empty() {
            return;
        }
        while let Some(tree) = doomed.pop() {
            tree.process.signal(Signal::KILL);
            doomed.extend(tree.children);
        }
        std::thread::sleep(KILL_INTERVAL);
    }
}

/// [`kill_descendants`], for a caller that has no use for their exit statuses.
pub fn kill_and_reap_descendants(spared: &[Process]) {
    if reap().has_children {
        kill_descendants(spared);
        reap();
    }
}
