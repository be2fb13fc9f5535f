//! The pipe rules, and input as people write it.

use crate::sandbox;

#[test]
fn stdin_is_read_only_when_asked_for_or_when_there_is_nothing_else() {
    let s = sandbox();
    assert_eq!(s.ok("printf 'a\nb\n' | while read -r x; do slurm-submit -- true; slurm-snapshot >/dev/null; slurm-status >/dev/null; done"), "local-1\nlocal-2");
    assert_eq!(
        s.ok("echo '{\"command\":[\"true\"]}' | slurm-submit | slurm-wait"),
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
    let record = r#"{"command":["true","{a}"],"mine":{"x":1},"id":"9","state":"failed","run_dir":"/x","options":{"init":"~/bin/sh"}}"#;
    let queued = s.json(&format!(
        "echo '{record}' | slurm-sweep - a=1 | slurm-snapshot - | slurm-submit --wait --json"
    ));
    assert_eq!(
        (&queued["mine"]["x"], &queued["id"], queued.get("state")),
        (&1.into(), &"local-1".into(), None)
    );
    assert_eq!(
        queued["options"],
        serde_json::json!({"init": s.home().join("bin/sh")})
    );
    assert_eq!(
        s.ok("slurm-status last --get mine.x; slurm-status --json | slurm-submit --wait"),
        "1\nlocal-2"
    );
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
    let ways = [
        r"printf '\xef\xbb\xbf# mine\r\n\r\nSubmitted batch job local-1 \r\n'",
        "echo 'local-1;cluster'",
        "echo runs/local-1/",
        "echo last",
        "echo '[\"local-1\"]'",
        "echo '{\n\"id\": \"local-1\"\n}'",
        "echo local-1; slurm-status --json",
    ];
    for way in ways {
        assert_eq!(
            s.ok(&format!("{{ {way}; }} | slurm-wait")),
            "local-1",
            "{way}"
        );
    }
}

#[test]
fn lists_and_tables_fill_parameters() {
    let s = sandbox();
    s.write("configs.yaml", "- a.yaml\n- b.yaml\n")
        .write("rows.csv", "model.depth;+tag\n2;x,y\n");
    let params = s.ok(
        "slurm-sweep --table rows.csv --list config=configs.yaml config=c.yaml --get params -- t {params}",
    );
    let row = |config| format!(r#"{{"model.depth":"2","+tag":"x,y","config":"{config}.yaml"}}"#);
    assert_eq!(params, [row("c"), row("a"), row("b")].join("\n"));
}

#[test]
fn the_files_written_at_submit_do_not_grow_with_the_sweep() {
    let written = |jobs| {
        let s = sandbox();
        s.fake("sbatch", "echo 7");
        s.ok(&format!("slurm-sweep n=1..{jobs} -- true {{n}} | slurm-submit --run-dir out/{{n}} | wc -l | grep -x {jobs}; find . ~/.local | wc -l")).lines().last().unwrap().to_owned()
    };
    assert_eq!(written(3), written(900));
}

#[test]
fn the_table_fits_the_terminal_and_shows_this_project() {
    let s = sandbox();
    s.ok("slurm-submit --wait -J $(printf 'long%.0s' $(seq 50)) -- true; mkdir ~/other; cd ~/other; slurm-submit -J far --wait -- true");
    let table = s.ok("COLUMNS=70 slurm-status");
    assert!(
        table.lines().count() == 2
            && table.lines().all(|line| line.chars().count() <= 70)
            && table.contains("finished"),
        "{table}"
    );
    assert_eq!(
        s.ok("slurm-status --all --name 'f*' --get id; slurm-status --watch | wc -l"),
        "local-2\n2"
    );
}
