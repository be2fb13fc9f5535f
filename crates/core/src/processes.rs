//! The processes below this one, as `/proc` shows them.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    parent: i32,
    /// Clock ticks from boot to its start.
    pub started: u64,
}

/// The living processes at one moment.
pub struct Table(Vec<Process>);

impl Process {
    /// `None` if it is gone or a zombie.
    pub fn read(pid: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name before this may hold spaces and brackets.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let is_zombie = matches!(fields[0], "Z" | "X") && fields.get(17) == Some(&"1");
        (!is_zombie).then_some(Self {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }

    pub fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    pub fn catches(&self, signal: Signal) -> bool {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let mask = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
    }

    /// The executable's path, then the arguments.
    pub fn command(&self) -> Vec<String> {
        let line = std::fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        line.split(|byte| *byte == 0)
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect()
    }

    pub fn signal(&self, signal: Signal) {
        signal_pid(self.pid as u32, signal);
    }
}

impl Table {
    pub fn read() -> Self {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        Self(
            entries
                .filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
                .collect(),
        )
    }

    /// This process's children, adopted ones too.
    pub fn own(&self) -> Vec<&Process> {
        self.0
            .iter()
            .filter(|child| child.parent == std::process::id() as i32)
            .collect()
    }

    pub fn children(&self, process: &Process) -> Vec<&Process> {
        self.0
            .iter()
            .filter(|child| child.parent == process.pid)
            .collect()
    }
}

pub fn signal_pid(pid: u32, signal: Signal) {
    // It may have ended by itself meanwhile, which is as good.
    let _ = Pid::from_raw(pid as i32).map(|pid| rustix::process::kill_process(pid, signal));
}

/// Makes orphans below this process its children, so that none can slip away.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Collects the children that have ended, and tells whether any is left.
pub fn reap(mut ended: impl FnMut(u32, WaitStatus)) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => ended(pid.as_raw_pid() as u32, status),
            other => return other.is_ok(),
        }
    }
}

/// Kills everything below this process but for the children in `spared` and theirs.
///
/// It gives up after a few seconds: a process stuck in a driver or on NFS does not die.
pub fn kill_descendants(spared: &[Process], mut ended: impl FnMut(u32, WaitStatus)) {
    let deadline = Instant::now() + Duration::from_secs(5);
    while reap(&mut ended) && Instant::now() < deadline {
        let table = Table::read();
        let mut doomed = table.own();
        doomed.retain(|child| !spared.contains(child));
        if doomed.is_empty() && !spared.is_empty() {
            return;
        }
        while let Some(process) = doomed.pop() {
            process.signal(Signal::KILL);
            doomed.extend(table.children(process));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Makes the command's process die with the thread that starts it.
#[expect(
    unsafe_code,
    reason = "std has no safe way to set this between fork and exec"
)]
pub fn die_with_parent(command: &mut Command) {
    // SAFETY: the closure makes one system call and touches no memory.
    unsafe {
        command.pre_exec(|| {
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        })
    };
}

/// Makes the command outlive its caller's terminal and hold none of its caller's pipes open.
#[expect(
    unsafe_code,
    reason = "std has no safe way to do this between fork and exec"
)]
pub fn detach(command: &mut Command) {
    let open = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open: Vec<i32> = open
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|fd| *fd > 2)
        .collect();
    // SAFETY: the closure only makes system calls, and one on a descriptor that is closed by now just fails.
    unsafe {
        command.pre_exec(move || {
            for fd in &open {
                let _ = rustix::io::fcntl_setfd(
                    std::os::fd::BorrowedFd::borrow_raw(*fd),
                    rustix::io::FdFlags::CLOEXEC,
                );
            }
            Ok(rustix::process::setsid().map(drop)?)
        })
    };
}

/// Calls `handle` on a thread of its own for each signal that a job may get.
///
/// Catching them also means that children start with their defaults, even if they came to us ignored.
pub fn listen(mut handle: impl FnMut(Signal) + Send + 'static) -> std::io::Result<()> {
    let wanted = [
        Signal::TERM,
        Signal::INT,
        Signal::HUP,
        Signal::QUIT,
        Signal::USR1,
        Signal::USR2,
        Signal::CHILD,
    ];
    let mut signals = signal_hook::iterator::Signals::new(wanted.map(Signal::as_raw))?;
    std::thread::Builder::new().spawn(move || {
        signals
            .forever()
            .filter_map(Signal::from_named_raw)
            .for_each(&mut handle)
    })?;
    Ok(())
}
