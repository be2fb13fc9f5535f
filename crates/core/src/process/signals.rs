//! Sending and receiving signals.

use std::io;

use rustix::process::{Pid, Signal};

/// The signals that Slurm, a terminal or a user may send to a job, and the one for a child's end.
const SIGNALS: [Signal; 7] = [
    Signal::TERM,
    Signal::INT,
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::CHILD,
];

/// A signal's name as Slurm spells it, such as `USR1`.
pub fn signal_name(signal: Signal) -> String {
    match signal_hook::low_level::signal_name(signal.as_raw()) {
        Some(name) => name.trim_start_matches("SIG").to_owned(),
        None => format!("signal {}", signal.as_raw()),
    }
}

/// Sends `signal` to the process `pid`.
pub fn signal_pid(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        // It may have ended by itself meanwhile, which is as good.
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// Sends `signal` to the process group that `leader` leads.
pub fn signal_group(leader: u32, signal: Signal) {
    if let Some(group) = Pid::from_raw(leader as i32) {
        // The group may be empty by now, which is as good.
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

/// Calls `handle` on a thread of its own for each signal that a job may get, and for SIGCHLD.
///
/// Catching them also means that children start with their defaults, even for signals that were
/// ignored when this process started.
pub fn listen_for_signals(handle: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
    listen_for_more_signals(&[], handle)
}

/// [`listen_for_signals`], for `more` as well.
pub fn listen_for_more_signals(
    more: &[Signal],
    mut handle: impl FnMut(Signal) + Send + 'static,
) -> io::Result<()> {
    let numbers = SIGNALS.iter().chain(more).map(|signal| signal.as_raw());
    let mut signals = signal_hook::iterator::Signals::new(numbers)?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever().filter_map(Signal::from_named_raw) {
            handle(signal);
        }
    })?;
    Ok(())
}
