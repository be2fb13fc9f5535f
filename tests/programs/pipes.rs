//! The pipe rules, and input as people write it.

use serde_json::json;

use crate::sandbox;

#[test]
fn stdin_is_read_only_when_asked_for_or_when_there_is_nothing_else() {
    let s = sandbox();
    let one_job_per_line = r"
        printf 'a\nb\n' | while read -r line; do
            slurm-submit -- true
            slurm-snapshot > /dev/null
            slurm-status > /dev/null
        done";
    assert_eq!(s.ok(one_job_per_line), "local-1\nlocal-2");
    assert_eq!(
        s.ok(r#"echo '{"command":["true"]}' | slurm-submit | slurm-wait"#),
        "local-3"
    );
    assert_eq!(
        s.ok("slurm-submit --allow-empty; slurm-wait --allow-empty"),
        ""
    );
    s.says(
        "slurm-snapshot | slurm-submit - --wait -- true",
        0,
        "mind the `-`",
    );
}

#[test]
fn unknown_keys_survive_and_what_an_earlier_submit_added_does_not() {
    let s = sandbox();
    let record = json!({
        "command": ["true", "{a}"],
        "mine": {"x": 1},
        "id": "9",
        "state": "failed",
        "run_dir": "/x",
        "options": {"init": "~/bin/sh"},
    });
    let queued = s.json(&format!(
        "echo '{record}' | slurm-sweep - a=1 | slurm-snapshot - | slurm-submit --wait --json"
    ));
    assert_eq!(queued["mine"]["x"], 1);
    assert_eq!(queued["id"], "local-1");
    assert_eq!(queued.get("state"), None);
    assert_eq!(queued["options"], json!({"init": s.home().join("bin/sh")}));
    assert_eq!(s.status("last", "mine.x"), "1");
    assert_eq!(s.ok("slurm-status --json | slurm-submit --wait"), "local-2");
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let s = sandbox();
    assert_eq!(s.stderr("slurm-sweep a=1..20000 -- x {a} | head -1", 0), "");
    s.says(
        "slurm-sweep a=1 -- x {a} > /dev/full",
        1,
        "cannot write to stdout",
    );
}

#[test]
fn jobs_can_be_named_in_every_way_that_they_are_printed() {
    let s = sandbox();
    s.ok("slurm-submit --wait -- true");
    let printers = [
        r"printf '\xef\xbb\xbf# mine\r\n\r\nSubmitted batch job local-1 \r\n'",
        "echo 'local-1;cluster'",
        "echo runs/local-1/",
        "echo last",
        "echo '[\"local-1\"]'",
        "echo '{\n\"id\": \"local-1\"\n}'",
        "echo local-1; slurm-status --json",
    ];
    for printer in printers {
        let waited_for = s.ok(&format!("({printer}) | slurm-wait"));
        assert_eq!(waited_for, "local-1", "{printer}");
    }
}

#[test]
fn lists_and_tables_fill_parameters() {
    let s = sandbox();
    s.write("configs.yaml", "- a.yaml\n- b.yaml\n");
    s.write("rows.csv", "model.depth;+tag\n2;x,y\n");
    let params = s.ok(
        "slurm-sweep --table rows.csv --list config=configs.yaml config=c.yaml --get params \
         -- t {params}",
    );
    let expected = [
        r#"{"model.depth":"2","+tag":"x,y","config":"c.yaml"}"#,
        r#"{"model.depth":"2","+tag":"x,y","config":"a.yaml"}"#,
        r#"{"model.depth":"2","+tag":"x,y","config":"b.yaml"}"#,
    ];
    assert_eq!(params, expected.join("\n"));
}

/// How many files and directories there are once a sweep of this size has been submitted.
fn files_after_a_sweep_of(jobs: usize) -> usize {
    let s = sandbox();
    s.fake("sbatch", "echo 7");
    let ids = s.ok(&format!(
        "slurm-sweep n=1..{jobs} -- true {{n}} | slurm-submit --run-dir out/{{n}}"
    ));
    assert_eq!(ids.lines().count(), jobs);
    s.ok("find . ~/.local").lines().count()
}

#[test]
fn the_files_written_at_submit_do_not_grow_with_the_sweep() {
    assert_eq!(files_after_a_sweep_of(3), files_after_a_sweep_of(900));
}

#[test]
fn the_table_fits_the_terminal_and_shows_this_project() {
    let s = sandbox();
    let long_name = "long".repeat(50);
    s.ok(&format!("slurm-submit --wait -J {long_name} -- true"));
    s.ok("mkdir ~/other; cd ~/other; slurm-submit -J far --wait -- true");

    let table = s.ok("COLUMNS=70 slurm-status");
    assert_eq!(table.lines().count(), 2, "{table}");
    assert!(table.contains("finished"), "{table}");
    for line in table.lines() {
        assert!(line.chars().count() <= 70, "{table}");
    }
    assert_eq!(s.ok("slurm-status --all --name 'f*' --get id"), "local-2");
    assert_eq!(s.ok("slurm-status --watch | wc -l"), "2");
}
