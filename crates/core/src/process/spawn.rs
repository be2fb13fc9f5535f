//! Tying a new process to its parent, or cutting it loose.

use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::FdFlags;
use rustix::process::Signal;

/// Makes the command's process die with the thread that starts it.
#[expect(unsafe_code, reason = "std has no safe way to set this before exec")]
pub fn die_with_parent(command: &mut Command) {
    let before_exec = || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(())
    };
    // SAFETY: the closure makes one system call and touches no memory.
    unsafe { command.pre_exec(before_exec) };
}

/// Makes the command outlive its caller's terminal, and hold none of its caller's pipes open.
#[expect(unsafe_code, reason = "std has no safe way to do this before exec")]
pub fn detach(command: &mut Command) {
    let inherited = descriptors_above_stderr();
    let before_exec = move || {
        for number in &inherited {
            // SAFETY: a call on a descriptor that is closed by now just fails.
            let descriptor = unsafe { BorrowedFd::borrow_raw(*number) };
            let _ = rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC);
        }
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(before_exec) };
}

fn descriptors_above_stderr() -> Vec<i32> {
    let open = procfs::process::Process::myself().and_then(|myself| myself.fd());
    let numbers = open.into_iter().flatten().flatten().map(|info| info.fd);
    numbers.filter(|number| *number > 2).collect()
}
