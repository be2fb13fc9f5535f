//! The living processes, as `/proc` shows them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use procfs::process::Stat;
use rustix::process::Signal;
use rustix::time::{ClockId, clock_gettime};

use super::signals::signal_pid;
use crate::clock;

/// Only a kernel that was built with `CONFIG_PROC_CHILDREN` has this.
const CHILDREN_FILE: &str = "/proc/thread-self/children";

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
        Self::living(&stat_of(pid)?)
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
    let own_pid = std::process::id() as i32;
    if Path::new(CHILDREN_FILE).exists() {
        let mut walk = Walk::new(listed_children);
        let mut trees = walk.below(own_pid);
        // The children of a process that ended during the walk have become ours.
        trees.extend(walk.below(own_pid));
        return trees;
    }
    let by_parent = all_by_parent();
    Walk::new(|pid| by_parent.get(&pid).cloned().unwrap_or_default()).below(own_pid)
}

/// The children that the kernel lists for each thread of a process.
fn listed_children(pid: i32) -> Vec<i32> {
    let threads = procfs::process::Process::new(pid).and_then(|it| it.tasks());
    let lists = threads
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|it| it.children());
    lists.flatten().map(|child| child as i32).collect()
}

/// The children of every process. When each of a node's ranks reads this, the cost grows with the
/// square of their number.
fn all_by_parent() -> HashMap<i32, Vec<i32>> {
    let mut by_parent: HashMap<i32, Vec<i32>> = HashMap::new();
    let processes = procfs::process::all_processes().into_iter().flatten();
    for stat in processes.flatten().flat_map(|process| process.stat()) {
        by_parent.entry(stat.ppid).or_default().push(stat.pid);
    }
    by_parent
}

/// A walk down from one process. One that ends meanwhile is simply not listed.
struct Walk<F> {
    children_of: F,
    seen: HashSet<i32>,
}

impl<F: Fn(i32) -> Vec<i32>> Walk<F> {
    fn new(children_of: F) -> Self {
        Self {
            children_of,
            seen: HashSet::new(),
        }
    }

    fn below(&mut self, parent: i32) -> Vec<ProcessTree> {
        let mut trees = Vec::new();
        for pid in (self.children_of)(parent) {
            if self.seen.insert(pid) {
                trees.extend(self.tree(pid));
            }
        }
        trees
    }

    fn tree(&mut self, pid: i32) -> Option<ProcessTree> {
        let stat = stat_of(pid)?;
        Some(ProcessTree {
            process: Process::living(&stat)?,
            age: uptime().saturating_sub(duration_of(stat.starttime)),
            cpu_time: duration_of(stat.utime + stat.stime),
            name: stat.comm,
            state: stat.state,
            caught_signals: stat.sigcatch,
            children: self.below(pid),
        })
    }
}

fn stat_of(pid: i32) -> Option<Stat> {
    procfs::process::Process::new(pid).ok()?.stat().ok()
}

fn uptime() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

fn duration_of(clock_ticks: u64) -> Duration {
    Duration::from_millis(clock_ticks.saturating_mul(1000) / procfs::ticks_per_second())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn both_ways_to_list_children_find_a_grandchild() {
        let mut shell = Command::new("bash");
        shell.args(["-c", "cat <&0 & echo $!; wait"]);
        let mut shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
        let grandchild: i32 = lines.next().unwrap().unwrap().parse().unwrap();

        let pid = shell.id() as i32;
        let tree = descendants().into_iter().find(|it| it.process.pid == pid);
        assert_eq!(tree.unwrap().children[0].process.pid, grandchild);
        assert_eq!(all_by_parent()[&pid], [grandchild]);
        shell.wait().unwrap();
    }
}
