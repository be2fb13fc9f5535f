//! The living processes, as `/proc` shows them.

use std::collections::HashMap;
use std::time::Duration;

use procfs::process::Stat;
use rustix::process::Signal;
use rustix::time::{ClockId, clock_gettime};

use super::signals::signal_pid;
use crate::clock;

/// One process. Its start time tells it from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    /// Its process id.
    pub pid: i32,
    /// Clock ticks from boot to its start.
    pub started: u64,
}

/// A living process with all that live below it.
#[derive(Clone, Debug)]
pub struct ProcessTree {
    /// The topmost process.
    pub process: Process,
    /// The short name that the kernel keeps for it, which a program may change.
    pub name: String,
    /// Its state, as the letter that `ps` shows.
    pub state: char,
    /// How long it has lived.
    pub age: Duration,
    /// How much CPU time its own threads have used.
    pub cpu_time: Duration,
    /// Bit N - 1 is set if it has a handler for signal N.
    pub caught_signals: u64,
    /// Its children.
    pub children: Vec<ProcessTree>,
}

impl Process {
    /// The process that has `pid` now. `None` if there is none, or only a zombie.
    pub fn find(pid: i32) -> Option<Self> {
        let stat = procfs::process::Process::new(pid).ok()?.stat().ok()?;
        Self::living(&stat)
    }

    /// Whether it is still running.
    pub fn is_alive(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    /// Its command line. Empty if it has gone, or if the line is not UTF-8.
    pub fn command(self) -> Vec<String> {
        let process = procfs::process::Process::new(self.pid);
        process.and_then(|it| it.cmdline()).unwrap_or_default()
    }

    /// When it started, in seconds since the epoch.
    pub fn start_time(self) -> f64 {
        clock::now()
            - uptime()
                .saturating_sub(duration_of(self.started))
                .as_secs_f64()
    }

    /// Sends it `signal`, unless it has gone.
    pub fn signal(self, signal: Signal) {
        signal_pid(self.pid as u32, signal);
    }

    fn living(stat: &Stat) -> Option<Self> {
        // A process whose first thread has exited shows as a zombie while its other threads run.
        if matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1 {
            return None;
        }
        Some(Self {
            pid: stat.pid,
            started: stat.starttime,
        })
    }
}

/// This process's living children, adopted ones too, each with all that is below it.
pub fn descendants() -> Vec<ProcessTree> {
    let mut by_parent: HashMap<i32, Vec<ProcessTree>> = HashMap::new();
    let uptime = uptime();
    // A process that ends while we read is simply not listed.
    let processes = procfs::process::all_processes().into_iter().flatten();
    for stat in processes.flatten().flat_map(|process| process.stat()) {
        if let Some(process) = Process::living(&stat) {
            by_parent.entry(stat.ppid).or_default().push(ProcessTree {
                process,
                age: uptime.saturating_sub(duration_of(stat.starttime)),
                cpu_time: duration_of(stat.utime + stat.stime),
                name: stat.comm,
                state: stat.state,
                caught_signals: stat.sigcatch,
                children: Vec::new(),
            });
        }
    }
    take_children(&mut by_parent, std::process::id() as i32)
}

fn uptime() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

fn duration_of(clock_ticks: u64) -> Duration {
    Duration::from_millis(clock_ticks.saturating_mul(1000) / procfs::ticks_per_second())
}

fn take_children(by_parent: &mut HashMap<i32, Vec<ProcessTree>>, parent: i32) -> Vec<ProcessTree> {
    let mut children = by_parent.remove(&parent).unwrap_or_default();
    for child in &mut children {
        child.children = take_children(by_parent, child.process.pid);
    }
    children
}
