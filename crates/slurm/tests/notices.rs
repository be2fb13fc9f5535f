//! Which lines of srun's stderr count as Slurm's own, and what they tell.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slurmline_core::history::EndCause::{NodeFailure, Preempted, Requeued, Timeout};
use slurmline_slurm::srun::{Notice, notice};

/// How slurmstepd starts a line, in different releases and with different `LogTimeFormat`s.
const SLURMSTEPD_PREFIXES: &[&str] = &[
    "slurmstepd: ",
    "slurmstepd-n1: ",
    "[2026-01-31T08:00:00.123] ",
    "[Jan 31 08:00:00] ",
    "[2026-01-31T08:00:00.123] slurmstepd: ",
    "",
];

fn task_ended(rank: u32, signal: Option<i32>, exit_code: Option<i32>) -> Notice {
    Notice::TaskEnded {
        host: "n2".to_owned(),
        rank,
        signal,
        exit_code,
    }
}

/// srun's messages, without its name.
fn srun_messages() -> Vec<(&'static str, Notice)> {
    vec![
        ("error: Node failure on n[2-3]", Notice::Cause(NodeFailure)),
        (
            "error: n2: tasks 2-3,7: Killed",
            task_ended(2, Some(9), None),
        ),
        (
            "error: n2: task 1: Terminated",
            task_ended(1, Some(15), None),
        ),
        (
            "error: n2: task 0: Aborted (core dumped)",
            task_ended(0, Some(6), None),
        ),
        (
            "error: n2: task 0: Real-time signal 3",
            task_ended(0, None, None),
        ),
        (
            "error: n2: task 10: Exited with exit code 7",
            task_ended(10, None, Some(7)),
        ),
        ("error: n2: task 0: Out Of Memory", Notice::OutOfMemory),
        (
            "error: Unable to create step for job 72: Requested nodes are busy",
            Notice::NodesBusy,
        ),
        (
            "Job 72 step creation temporarily disabled, retrying (Requested nodes are busy)",
            Notice::NodesBusy,
        ),
        (
            "Job 72 step creation still disabled, retrying (Requested nodes are busy)",
            Notice::NodesBusy,
        ),
        (
            "error: Task launch for StepId=5.3 failed on node n7: Communication connection failure",
            Notice::NodeUnreachable,
        ),
        ("Job step aborted", Notice::StepSignalled),
        (
            "Job step aborted: Waiting up to 12 seconds for job step to finish.",
            Notice::StepSignalled,
        ),
        ("Terminating StepId=4.0", Notice::Other),
    ]
}

/// slurmstepd's messages, without its prefix.
fn slurmstepd_messages() -> Vec<(String, Notice)> {
    let causes = [
        ("", Notice::StepSignalled),
        (" DUE to SIGNAL Killed", Notice::StepSignalled),
        (" DUE TO TIME LIMIT", Notice::Cause(Timeout)),
        (" DUE TO PREEMPTION", Notice::Cause(Preempted)),
        (" DUE TO JOB REQUEUE", Notice::Cause(Requeued)),
        (
            " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS",
            Notice::Cause(NodeFailure),
        ),
        (" DUE TO TASK FAILURE", Notice::Other),
    ];
    let mut messages = Vec::new();
    for (cause, expected) in causes {
        for time in ["2026-01-31T08:00:00", "Tomorr 08:00"] {
            let message = format!("error: *** STEP 4.0 ON n1 CANCELLED AT {time}{cause} ***");
            messages.push((message, expected.clone()));
        }
    }
    for message in [
        "error: Detected 1 oom-kill event(s) in StepId=4.0. Some of your processes may have been",
        "error: Detected 2 oom_kill events in StepId=4.0. Some of the step tasks have been",
        "error: StepId=4.0 exceeded memory limit (9 > 8), being killed",
    ] {
        messages.push((message.to_owned(), Notice::OutOfMemory));
    }
    messages
}

fn real_lines() -> Vec<(String, Notice)> {
    let mut lines = Vec::new();
    for (message, expected) in srun_messages() {
        lines.push((format!("srun: {message}"), expected));
    }
    for (message, expected) in slurmstepd_messages() {
        for prefix in SLURMSTEPD_PREFIXES {
            lines.push((format!("{prefix}{message}"), expected.clone()));
        }
    }
    lines
}

#[test]
fn slurms_own_lines_are_read() {
    for (line, expected) in real_lines() {
        assert_eq!(notice(&line), expected, "{line}");
    }
}

#[test]
fn slurms_words_in_other_text_tell_nothing() {
    for line in [
        "report node failures to us",
        "staging /data/node_failure_logs: 1 GiB of 2 GiB, 9 MiB/s, 2m left",
        "CUDA out of memory",
        "saving due to time limit",
        "srun: error: cannot read /data/node_failure_logs",
        "slurmstepd: error: execve(): /runs/oom-kill/slurm-run: No such file or directory",
    ] {
        assert_eq!(notice(line), Notice::Other, "{line}");
    }
}

/// Any text around the words that Slurm uses.
const TEXT_WITH_SLURMS_WORDS: &str = "[ -~]{0,12}([Nn]ode[ _-]failure( on n1)?|DUE TO PREEMPTION|\
    due to time limit|Out Of Memory|oom[-_]kill|Requested nodes are busy|\
    Job step aborted)\\PC{0,12}";
/// Starts of lines that go on with a name or a path of the user's.
const QUOTING_LINES: &str = "warning: |\\[slurmline\\] |\\[rank 1\\] |[a-z]{1,8} |\
    srun: error: cannot read /|slurmstepd: error: execve\\(\\): /";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_users_text_never_becomes_a_notice(start in QUOTING_LINES, text in TEXT_WITH_SLURMS_WORDS) {
        prop_assert_eq!(notice(&text), Notice::Other);
        prop_assert_eq!(notice(&format!("{start}{text}")), Notice::Other);
    }

    #[test]
    fn a_quoted_line_of_slurms_is_no_notice(
        start in QUOTING_LINES,
        (line, _) in prop::sample::select(real_lines()),
    ) {
        prop_assert_eq!(notice(&format!("{start}{line}")), Notice::Other);
    }
}
