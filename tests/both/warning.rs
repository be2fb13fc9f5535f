//! Who gets the warning, and what becomes of a signal that a user sends.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox};

/// The warning falls due at once, and the deadline is too far away to end an attempt.
const EARLY_WARNING: &str = "-t 10m --warn 599s --max-timeouts 0";

/// Writes `./train`, which runs `prologue` and then trains until the file `go` is there.
fn with_trainer(prologue: &str) -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).script(
        "train",
        &format!(
            "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
             {prologue}
             echo $$ > trainer; echo $PPID > wrapper; echo ready
             until [ -e go ]; do sleep .1; done"
        ),
    );
    s
}

/// Sends the job's tasks a signal, as a user would.
fn send(s: &Sandbox, job: &str, signal: &str) {
    if s.on_cluster {
        s.ok(&format!("scancel -s {signal} {job}"));
    } else {
        s.ok(&format!("kill -s {signal} $(cat wrapper)"));
    }
}

/// The signals that the log says were sent, each with its process, as in `USR1 to pid 71`.
fn signals_sent(s: &Sandbox, job: &str) -> Vec<String> {
    let log = s.log(job);
    let notes = log
        .lines()
        .flat_map(|it| it.strip_prefix("[slurmline] sent "));
    let starts = notes.map(|note| note.split(" (").next().unwrap());
    starts.map(String::from).collect()
}

fn to_trainer(s: &Sandbox, signal: &str) -> String {
    format!("{signal} to pid {}", s.read("trainer").trim())
}

#[test]
fn the_handler_for_usr2_is_tried_when_that_for_usr1_does_not_save() {
    let s = with_trainer("trap 'echo stack dump' USR1 USR2; trap './save 1; exit' USR2");
    let id = s.ok(&format!("slurm-submit {EARLY_WARNING} -- ./train"));
    s.ends(&id, "timeout: timeout 124");
    s.ok(&format!("test -e runs/{id}/step_1.ckpt"));
    assert_eq!(
        signals_sent(&s, &id),
        [to_trainer(&s, "USR1"), to_trainer(&s, "USR2")]
    );
}

#[test]
fn a_trainer_whose_only_handler_is_for_term_saves_before_the_deadline() {
    let s = with_trainer("trap './save 1; exit' TERM");
    let limit = if s.on_cluster {
        "-t 1 --warn 55s"
    } else {
        "-t 20s --warn 19s"
    };
    let id = s.ok(&format!("slurm-submit {limit} --max-timeouts 0 -- ./train"));
    s.ends(&id, "timeout: timeout 124");
    s.ok(&format!("test -e runs/{id}/step_1.ckpt"));
    assert_eq!(signals_sent(&s, &id), [to_trainer(&s, "TERM")]);
    assert_eq!(s.log(&id).matches("cannot ask for a save").count(), 1);
}

#[test]
fn a_helper_that_catches_the_warning_is_left_alone_and_the_job_finishes() {
    let s = with_trainer("(exec -a rsync bash ./helper) &");
    s.script(
        "helper",
        "trap 'echo helper was signalled' USR1 USR2 TERM
         echo helper runs
         until [ -e go ]; do sleep .1; done",
    );
    let id = s.ok(&format!("slurm-submit {EARLY_WARNING} -- ./train"));
    s.until_logged(&id, "helper runs");
    s.until_logged(&id, "cannot ask for a save");
    // The answer to this shows that the wrapper has looked at the helper.
    send(&s, &id, "URG");
    s.until_logged(&id, "URG, which was not passed on");
    s.write("go", "");
    s.ends(&id, "finished: finished 0");
    assert!(!s.log(&id).contains("signalled"));
}

#[test]
fn a_command_with_a_stop_file_gets_no_signal() {
    let s = sandbox();
    s.script(
        "train",
        "trap 'echo signalled' USR1 USR2 TERM
         until [ -e $1 ]; do sleep .1; done
         sleep 1; echo stopped",
    );
    let id = s.ok(&format!(
        "slurm-submit {EARLY_WARNING} -- ./train {{stop_file}}"
    ));
    s.ends(&id, "timeout: timeout 124");
    assert_eq!(s.output(&id), "stopped");
    assert!(s.log(&id).contains("created the stop file"));
}

#[test]
fn a_trainer_that_saves_on_a_users_signal_trains_on() {
    let signals = ["USR1", "USR2", "TERM", "HUP", "ALRM"];
    let s = with_trainer(&format!(
        "for signal in {}; do trap \"./save 1; echo got $signal\" $signal; done",
        signals.join(" ")
    ));
    let id = s.ok("slurm-submit --finished DONE -- ./train");
    s.until_logged(&id, "ready");
    for signal in signals {
        send(&s, &id, signal);
        s.until_logged(&id, &format!("got {signal}"));
    }
    assert_eq!(s.output(&id).matches("got ").count(), signals.len());
    s.ok(&format!("touch runs/{id}/DONE go"));
    s.ends(&id, "finished: finished 0");
}

#[test]
fn a_trainer_that_exits_on_a_users_signal_has_not_finished() {
    let cases = [
        ("USR2", 0, "requeued finished: finished 0"),
        ("USR1", 3, "requeued finished: finished 0"),
        ("TERM", 0, "crashed: failed 1"),
    ];
    for (signal, code, expected) in cases {
        let s = with_trainer(&format!("trap './save 1; exit {code}' {signal}"));
        let id = s.ok("slurm-submit -- ./train");
        s.until_logged(&id, "ready");
        send(&s, &id, signal);
        s.ends(&id, expected);
        let detail = s.status(&id, "attempts.0.detail");
        assert!(detail.contains(&format!("was sent {signal}")), "{detail}");
    }
}

#[test]
fn a_users_signal_to_end_reaches_a_trainer_with_no_handler() {
    let s = sandbox();
    let id = s.ok("slurm-submit -- bash -c 'echo $PPID > wrapper; echo ready; exec sleep 600'");
    s.until_logged(&id, "ready");
    send(&s, &id, "HUP");
    s.ends(&id, "crashed: failed 129");
}
