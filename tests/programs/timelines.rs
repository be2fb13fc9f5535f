//! Timelines and usage, from histories whose times are known.

use serde_json::{Value, json};

use crate::sandbox;
use crate::sandbox::Sandbox;

/// An ended job with 2 GPUs and 4 CPUs, submitted `age` hours ago. Its history is `events`, each at
/// so many hours after that.
fn job_with_history(s: &Sandbox, name: &str, age: f64, events: &[(f64, Value)]) -> String {
    let record = s.json(&format!(
        "slurm-submit -J {name} --no-check --gpus-per-node 2 -c 2 --wait --json -- true"
    ));
    let id = record["id"].as_str().unwrap();
    let uuid = record["origin"]["submission"].as_str().unwrap();
    let time =
        |hours: f64| record["origin"]["time"].as_f64().unwrap().round() + (hours - age) * 3600.0;
    s.ok(&format!(
        r#"sed -i 's/"time":[0-9.]*/"time":{}/' runs/.slurmline/{uuid}/manifest.jsonl runs/{id}/slurmline/record.json"#,
        time(0.0)
    ));
    let last = (
        events.last().unwrap().0,
        json!({"event": "final", "state": "failed", "exit_code": 1}),
    );
    let mut history = String::new();
    for (hours, event) in events.iter().chain([&last]) {
        let mut entry = event.clone();
        entry["time"] = time(*hours).into();
        entry["job"] = id.into();
        entry["submission"] = uuid.into();
        if let Some(held) = event["held_since"].as_f64() {
            entry["held_since"] = time(held).into();
        }
        history += &format!("{entry}\n");
    }
    s.write(&format!("runs/{id}/slurmline/history.jsonl"), history);
    id.to_owned()
}

fn start(held_since: f64) -> Value {
    json!({"event": "start", "held_since": held_since, "checkpoint": "ckpt.pt"})
}

/// Queued for 1 h, starting for 1, kept 5, lost 1; queued 1, starting 1, kept 2.
fn preempted_once(loaded: bool) -> Vec<(f64, Value)> {
    vec![
        (2.0, start(1.0)),
        (
            8.0,
            json!({"event": "end", "end": "preempted", "saves": 3, "lost_seconds": 3600}),
        ),
        (9.5, start(9.0)),
        (
            12.0,
            json!({"event": "end", "end": "finished", "loaded": loaded, "load_seconds": 1800}),
        ),
    ]
}

fn usage(s: &Sandbox, flags: &str) -> String {
    s.ok(&format!("slurm-status --usage {flags} | tr -s ' '"))
}

#[test]
fn the_timeline_and_the_sums_show_each_stretch() {
    let s = sandbox();
    let id = job_with_history(&s, "a_resumed_from_7", 12.0, &preempted_once(true));
    let status = s.ok(&format!("slurm-status {id}"));
    let expected = "
  timeline: [.....-----#########################xxxxx.....-----##########] 12h
            . queued 2h   - starting 2h   # kept 7h   x lost 1h\n";
    assert!(status.contains(expected), "{status}");

    let tables = usage(&s, "");
    let expected = "\
GPU HOURS ATTEMPTS QUEUED STARTING KEPT LOST UNSAVED UNKNOWN SHARE KEPT
total 2 4.0 4.0 14.0 2.0 0 0 70.0%
by name:
 a 2 4.0 4.0 14.0 2.0 0 0 70.0%
by cause:
 preempted 1 2.0 2.0 10.0 2.0 0 0 71.4%
 finished 1 2.0 2.0 4.0 0 0 0 66.7%

CPU HOURS ATTEMPTS QUEUED STARTING KEPT LOST UNSAVED UNKNOWN SHARE KEPT
total 2 8.0 8.0 28.0 4.0 0 0 70.0%";
    assert!(tables.starts_with(expected), "{tables}");
}

#[test]
fn since_cuts_a_job_at_that_time_and_leaves_out_older_ones() {
    let s = sandbox();
    job_with_history(&s, "old", 100.0, &preempted_once(true));
    job_with_history(&s, "new", 12.0, &preempted_once(true));
    assert!(usage(&s, "--since 6h").contains("\ntotal 2 2.0 2.0 6.0 2.0 "));
    assert_eq!(s.ok("slurm-status --since 1d --get name"), "new");
    assert_eq!(
        s.ok("slurm-status --since 2020-01-31 --get name"),
        "old\nnew"
    );
    s.says("slurm-status --since lately", 2, "or a date");
}

#[test]
fn work_that_the_next_attempt_did_not_load_is_lost() {
    let s = sandbox();
    job_with_history(&s, "a", 12.0, &preempted_once(false));
    let usage = s.json("slurm-status --usage --json");
    assert_eq!(usage["by_cause"]["not-resumed"]["gpu_hours"]["lost"], 10.0);
    assert_eq!(usage["total"]["gpu_hours"]["kept"], 4.0);
}

#[test]
fn what_was_not_seen_is_unknown_and_not_zero() {
    let s = sandbox();
    let unwatched = [
        (0.0, json!({"event": "start"})),
        (
            3.0,
            json!({"event": "end", "end": "timeout", "progress": true}),
        ),
    ];
    job_with_history(&s, "unwatched", 12.0, &unwatched);
    let found_dead = [
        (0.0, start(0.0)),
        (1.0, json!({"event": "seen", "saves": 1})),
        (
            9.0,
            json!({"event": "end", "end": "node-failure", "is_late": true}),
        ),
    ];
    job_with_history(&s, "dead", 12.0, &found_dead);

    let tables = usage(&s, "");
    assert!(
        tables.contains(" unwatched 1 0 0 unknown unknown 0 6.0 unknown\n"),
        "{tables}"
    );
    assert!(
        tables.contains(" dead 1 0 0 2.0 unknown 0 0+? unknown\n"),
        "{tables}"
    );
    let sums = s.json("slurm-status --usage --json");
    assert_eq!(
        sums["by_name"]["unwatched"]["gpu_hours"]["lost"],
        Value::Null
    );
    assert_eq!(sums["total"]["unmeasured_attempts"], 1);
}
