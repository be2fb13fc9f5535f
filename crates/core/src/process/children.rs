//! Making sure that nothing outlives the process that started it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitOptions, WaitStatus};

use super::signals::signal_group;
use super::table::{Process, descendants};

/// A process that is stuck in a driver or on NFS does not die, so killing gives up after this.
const MAX_KILL_TIME: Duration = Duration::from_secs(5);

const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// The children that are no part of the work, and are never killed with it.
static SPARED: Mutex<Vec<u32>> = Mutex::new(Vec::new());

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

/// Runs `command` in a process group of its own, which is killed when it ends or after `limit`,
/// and by nothing else here. `None` if it ran out of time.
pub fn run_spared(command: &mut Command, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let mut child = {
        let mut spared = lock_spared();
        let child = command.process_group(0).spawn()?;
        spared.push(child.id());
        child
    };
    let deadline = Instant::now() + limit;
    let status = loop {
        match child.try_wait() {
            Ok(None) if Instant::now() < deadline => std::thread::sleep(KILL_INTERVAL),

            Ok(status) => break status,
            // Another thread's `reap` has collected it, and nothing shows that it failed.
            Err(_) => break Some(ExitStatus::default()),
        }
    };
    signal_group(child.id(), Signal::KILL);
    lock_spared().retain(|pid| *pid != child.id());
    Ok(status)
}

fn lock_spared() -> MutexGuard<'static, Vec<u32>> {
    SPARED.lock().unwrap_or_else(PoisonError::into_inner)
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
        let also_spared = lock_spared().clone();
        doomed.retain(|child| {
            !spared.contains(&child.process) && !also_spared.contains(&(child.process.pid as u32))
        });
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
