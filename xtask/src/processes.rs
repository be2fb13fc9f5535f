//! Finding and killing the processes of one training, which are known by their `HOME`.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use procfs::process::Process;
use rustix::process::{Pid, Signal};

/// Which of a training's processes are meant.
#[derive(Clone, Copy)]
pub enum Role {
    /// All of them.
    Any,
    /// The toy trainers.
    Trainer,
    /// The tasks' wrappers.
    Wrapper,
    /// The supervisor.
    Supervisor,
}

/// The ids of the processes in this role whose home directory is `home`.
pub fn find(home: &Path, role: Role) -> Result<Vec<i32>> {
    let mut pids = Vec::new();
    // A process may end at any moment, and then it cannot be read and does not count.
    for process in procfs::process::all_processes()?.flatten() {
        if has_role(&process, role) && has_home(&process, home) {
            pids.push(process.pid);
        }
    }
    Ok(pids)
}

/// Sends SIGKILL, and returns whether the process was still there.
pub fn kill(pid: i32) -> bool {
    match Pid::from_raw(pid) {
        Some(pid) => rustix::process::kill_process(pid, Signal::KILL).is_ok(),
        None => false,
    }
}

fn has_role(process: &Process, role: Role) -> bool {
    let command = process.cmdline().unwrap_or_default();
    let Some(program) = command.first() else {
        return false;
    };
    let first_argument = command.get(1).map(String::as_str);
    match role {
        Role::Any => true,
        Role::Trainer => program.ends_with("toy_trainer"),
        Role::Wrapper => first_argument == Some("--task"),
        Role::Supervisor => first_argument == Some("--submission"),
    }
}

fn has_home(process: &Process, home: &Path) -> bool {
    let variables = process.environ().unwrap_or_default();
    variables.get(OsStr::new("HOME")).map(Path::new) == Some(home)
}
