//! When a supervisor that died of a signal is replaced. The rule is the same on every back end.

use rustix::process::Signal;

/// The budget of attempts bounds the supervisors that get as far as one. This bounds the others.
const MAX_REPLACEMENTS: u32 = 20;

/// A supervisor dies of these only before it listens, and then they mean that the job is to end.
const REQUESTS_TO_END: [Signal; 4] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];

/// Whether to start another supervisor after this signal, when `earlier` were replaced before.
pub fn is_replaced(signal: i32, earlier: u32) -> bool {
    earlier < MAX_REPLACEMENTS && !REQUESTS_TO_END.iter().any(|it| it.as_raw() == signal)
}

/// The line for the batch log.
pub fn note(signal: i32) -> String {
    format!("the supervisor was killed by signal {signal}; starting another")
}
