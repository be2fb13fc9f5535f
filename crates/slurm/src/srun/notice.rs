//! What srun and slurmstepd say on srun's stderr.
//!
//! Prologs, plugins and our own wrappers write there too, and their text may hold any words. So a
//! line counts only if it has the shape of one of Slurm's own from its first character on. The
//! shapes are those of releases 22.05 to 26.05.

use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_core::units::digits;

/// What a line of srun's stderr tells.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// Slurm is ending the step, for this reason.
    Cause(EndCause),
    /// A process of the step was killed for using too much memory.
    OutOfMemory,
    /// The controller has no room for the step in the job's own allocation. srun says so after a
    /// minute or two, or after seconds with [`FAIL_IF_BUSY`](crate::srun::FAIL_IF_BUSY).
    NodesBusy,
    /// A node of the job cannot be reached. The controller may take minutes to find that out.
    NodeUnreachable,
    /// A task that srun started was killed, or exited with an error.
    TaskEnded {
        /// Its node.
        host: String,
        /// Its number in the step. If the line is about several tasks, the lowest.
        rank: u32,
        /// The signal that killed it, if srun named one that we know.
        signal: Option<i32>,
        /// Its exit code, if it exited by itself.
        exit_code: Option<i32>,
    },
    /// The step was ended on purpose, as by `MPI_Abort` or `scancel --signal=KILL`.
    ///
    /// Slurm prints the same lines when it ends the whole job, and older releases do when srun ends
    /// the step after a task has failed. Only the controller can tell whether the job runs on.
    StepSignalled,
    /// Anything else, and all text that is not Slurm's.
    Other,
}

/// How strsignal(3) describes the signals that can end a process.
const SIGNAL_DESCRIPTIONS: &[(&str, Signal)] = &[
    ("Hangup", Signal::HUP),
    ("Interrupt", Signal::INT),
    ("Quit", Signal::QUIT),
    ("Illegal instruction", Signal::ILL),
    ("Trace/breakpoint trap", Signal::TRAP),
    ("Aborted", Signal::ABORT),
    ("Bus error", Signal::BUS),
    ("Floating point exception", Signal::FPE),
    ("Killed", Signal::KILL),
    ("User defined signal 1", Signal::USR1),
    ("Segmentation fault", Signal::SEGV),
    ("User defined signal 2", Signal::USR2),
    ("Broken pipe", Signal::PIPE),
    ("Alarm clock", Signal::ALARM),
    ("Terminated", Signal::TERM),
    ("CPU time limit exceeded", Signal::XCPU),
    ("File size limit exceeded", Signal::XFSZ),
    ("Virtual timer expired", Signal::VTALARM),
    ("Profiling timer expired", Signal::PROF),
    ("I/O possible", Signal::IO),
    ("Power failure", Signal::POWER),
    ("Bad system call", Signal::SYS),
];

/// Reads one line of srun's stderr.
pub fn notice(line: &str) -> Notice {
    let line = without_timestamp(line.trim_end());
    let notice = match line.strip_prefix("srun: ") {
        Some(message) => from_srun(message),
        None => from_slurmstepd(line),
    };
    notice.unwrap_or(Notice::Other)
}

/// Newer releases start slurmstepd's lines with a time in brackets, in a format that the site sets.
fn without_timestamp(line: &str) -> &str {
    let Some((inside, rest)) = line
        .strip_prefix('[')
        .and_then(|line| line.split_once("] "))
    else {
        return line;
    };
    // Every format has the time of day, or is a number of clock ticks.
    let has_clock_time = inside.split(':').skip(1).any(starts_with_digit);
    if has_clock_time || digits::<u64>(inside).is_some() {
        rest
    } else {
        line
    }
}

fn from_srun(message: &str) -> Option<Notice> {
    if let Some(error) = message.strip_prefix("error: ") {
        return node_failure(error)
            .or_else(|| step_refused(error))
            .or_else(|| launch_failed(error))
            .or_else(|| task_ended(error));
    }
    if message == "Job step aborted" || message.starts_with("Job step aborted: Waiting up to ") {
        return Some(Notice::StepSignalled);
    }
    step_delayed(message)
}

/// `Node failure on n[1-2]`
fn node_failure(error: &str) -> Option<Notice> {
    let hosts = error.strip_prefix("Node failure on ")?;
    is_hostlist(hosts).then_some(Notice::Cause(EndCause::NodeFailure))
}

/// `Unable to create step for job 72: Requested nodes are busy`
fn step_refused(error: &str) -> Option<Notice> {
    let rest = error.strip_prefix("Unable to create step for job ")?;
    let (_job, reason) = rest.split_once(": ")?;
    (reason == "Requested nodes are busy").then_some(Notice::NodesBusy)
}

/// `Task launch for StepId=5.3 failed on node n7: Communication connection failure`
fn launch_failed(error: &str) -> Option<Notice> {
    let rest = error.strip_prefix("Task launch for ")?;
    let is_unreachable = rest.ends_with("Communication connection failure")
        || rest.ends_with("Socket timed out on send/recv operation");
    is_unreachable.then_some(Notice::NodeUnreachable)
}

/// `Job 72 step creation temporarily disabled, retrying (Requested nodes are busy)`
fn step_delayed(message: &str) -> Option<Notice> {
    let (_job, rest) = message.strip_prefix("Job ")?.split_once(' ')?;
    let (_how_long, rest) = rest.strip_prefix("step creation ")?.split_once(' ')?;
    (rest == "disabled, retrying (Requested nodes are busy)").then_some(Notice::NodesBusy)
}

/// `n2: task 3: Exited with exit code 7`, or `n2: tasks 2-3,5: Aborted (core dumped)`
fn task_ended(error: &str) -> Option<Notice> {
    let (host, rest) = error.split_once(": ")?;
    let (tasks, ending) = rest.split_once(": ")?;
    let (noun, ranks) = tasks.split_once(' ')?;
    if !is_hostlist(host) || !matches!(noun, "task" | "tasks") {
        return None;
    }
    let rank = digits(ranks.split(['-', ',']).next()?)?;
    if ending == "Out Of Memory" {
        return Some(Notice::OutOfMemory);
    }
    Some(Notice::TaskEnded {
        host: host.to_owned(),
        rank,
        signal: signal_described_as(ending.trim_end_matches(" (core dumped)")),
        exit_code: ending
            .strip_prefix("Exited with exit code ")
            .and_then(digits),
    })
}

fn signal_described_as(text: &str) -> Option<i32> {
    let (_, signal) = SIGNAL_DESCRIPTIONS
        .iter()
        .find(|(description, _)| *description == text)?;
    Some(signal.as_raw())
}

fn from_slurmstepd(line: &str) -> Option<Notice> {
    let error = without_program_name(line).strip_prefix("error: ")?;
    step_cancelled(error)
        .or_else(|| killed_by_kernel(error))
        .or_else(|| killed_by_memory_poll(error))
}

/// Older releases start a line with `slurmstepd: `, or in some builds with `slurmstepd-NODE: `.
fn without_program_name(line: &str) -> &str {
    match line.split_once(": ") {
        Some(("slurmstepd", rest)) => rest,
        Some((name, rest)) if name.strip_prefix("slurmstepd-").is_some_and(is_hostlist) => rest,
        _ => line,
    }
}

/// `*** STEP 4.0 ON n1 CANCELLED AT 2026-01-31T08:00:00 DUE TO TIME LIMIT ***`
fn step_cancelled(error: &str) -> Option<Notice> {
    let inside = error.strip_prefix("*** STEP ")?.strip_suffix(" ***")?;
    let (_step, rest) = inside.split_once(' ')?;
    let (_host, rest) = rest.strip_prefix("ON ")?.split_once(' ')?;
    // The time may hold spaces, since `SLURM_TIME_FORMAT` sets its format.
    let Some((_time, cause)) = rest.strip_prefix("CANCELLED AT ")?.split_once(" DUE ") else {
        return Some(Notice::StepSignalled);
    };
    match cause {
        "TO TIME LIMIT" => Some(Notice::Cause(EndCause::Timeout)),
        "TO PREEMPTION" => Some(Notice::Cause(EndCause::Preempted)),
        "TO JOB REQUEUE" => Some(Notice::Cause(EndCause::Requeued)),
        _ if cause.starts_with("TO NODE FAILURE") => Some(Notice::Cause(EndCause::NodeFailure)),
        // Slurm writes this one with a lower-case "to".
        _ if cause.to_uppercase().starts_with("TO SIGNAL ") => Some(Notice::StepSignalled),
        _ => None,
    }
}

/// `Detected 1 oom-kill event(s) in StepId=4.0. ...`; later releases write `oom_kill event`.
fn killed_by_kernel(error: &str) -> Option<Notice> {
    let (count, rest) = error.strip_prefix("Detected ")?.split_once(' ')?;
    let is_oom_kill = rest.starts_with("oom-kill event") || rest.starts_with("oom_kill event");
    (starts_with_digit(count) && is_oom_kill).then_some(Notice::OutOfMemory)
}

/// `StepId=4.0 exceeded memory limit (9 > 8), being killed`, where Slurm measures memory itself.
fn killed_by_memory_poll(error: &str) -> Option<Notice> {
    let (_step, rest) = error.strip_prefix("StepId=")?.split_once(' ')?;
    rest.starts_with("exceeded memory limit (")
        .then_some(Notice::OutOfMemory)
}

fn is_hostlist(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.,[]".contains(c))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}
