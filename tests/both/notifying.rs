//! `--notify`.

use serde_json::Value;

use crate::sandbox;
use crate::sandbox::{SAVE, UNTIL_GO};

const NOTE_EVENT: &str = "--notify 'echo $SLURMLINE_EVENT >> events'";

#[test]
fn each_event_is_told_once_and_in_order() {
    let s = sandbox();
    s.write("save", SAVE)
        .script("train", "./save $SLURMLINE_ATTEMPT; sleep 1; exit 3");
    s.ok(&format!("slurm-submit --retries 1 {NOTE_EVENT} -- ./train"));
    s.until("grep failed events");
    assert_eq!(
        s.read("events"),
        "started\nrestarted\nnot-resumed\nfailed\n"
    );
}

#[test]
fn a_cancel_and_a_failed_set_up_are_told() {
    let s = sandbox();
    let id = s.ok(&format!("slurm-submit {NOTE_EVENT} -- {UNTIL_GO}"));
    s.until("grep started events");
    s.ok(&format!("slurm-cancel {id}"));
    s.until("grep cancelled events");
    s.ok(&format!(
        "slurm-submit {NOTE_EVENT} --setup 'exit 4' -- true"
    ));
    s.until("grep failed events");
    assert_eq!(s.read("events"), "started\ncancelled\nfailed\n");
}

#[test]
fn job_data_comes_as_text_and_without_secrets() {
    let s = sandbox();
    let name = "$(touch hit); `touch hit`";
    let line = r#"sleep .5; cat > $SLURMLINE_EVENT.json; echo "{name} $SLURMLINE_JOB_NAME $SLURMLINE_JOB_ID" > $SLURMLINE_EVENT # secret"#;
    let id = s.ok(&format!(
        "slurm-submit -J '{name}' --env TOKEN=secret --notify '{line}' -- true"
    ));
    s.until("[ -s finished ]");
    assert_eq!(s.read("started"), format!("{{name}} {name} {id}\n"));
    assert!(!s.has("hit"));
    let record: Value = s.read("finished.json").parse().unwrap();
    assert_eq!([&record["name"], &record["state"]], [name, "finished"]);
    assert_eq!(s.ok("grep -l secret finished.json runs/*/slurmline/record.json runs/.slurmline/*/manifest.jsonl || true"), "");
}

#[test]
fn a_line_that_hangs_or_fails_changes_nothing() {
    let s = sandbox();
    let hangs = "sleep 1000";
    let id = s.ok(&format!("slurm-submit --notify '{hangs}' -- true"));
    let next = s.ok(&format!(
        "slurm-submit --after {id} --notify 'exit 9' -- true"
    ));
    s.ends(&id, "finished: finished 0");
    s.ends(&next, "finished: finished 0");
    s.until("grep -r 'notify failed at .started.: it was killed after 10 s' runs/.slurmline/*/batch.log");
    s.until("grep -r 'notify failed at .finished.: exit status: 9' runs/.slurmline/*/batch.log");
}
