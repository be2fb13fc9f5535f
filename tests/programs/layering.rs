//! Every program layers options in the same way.

use serde_json::json;

use crate::sandbox;

#[test]
fn a_setup_line_that_a_lower_layer_has_too_runs_again() {
    let s = sandbox();
    s.write("slurmline.toml", r#"setup = ["unset M", "export M=a"]"#);
    s.ok("slurm-submit --wait --setup 'unset M' -- sh -c 'echo M=${M-unset}'");
    assert_eq!(s.ok("slurm-logs last"), "M=unset");
}

#[test]
fn setup_lines_do_not_multiply_when_a_job_is_resumed_or_submitted_again() {
    let s = sandbox();
    s.write(
        "slurmline.toml",
        "setup = [': a', ': b']\n[profile.big]\nsetup = [': a']",
    );
    let submit = "slurm-submit --profile big --setup ': c' --wait --json";
    let expected = json!([": a", ": b", ": a", ": c"]);
    let first = s.json(&format!("{submit} -- true"));
    assert_eq!(first["settings"]["setup"], expected);

    let resume = "slurm-resume --force --fresh";
    for stage in ["cat", resume, resume] {
        let next = s.json(&format!("slurm-status last --json | {stage} | {submit}"));
        assert_eq!(next["settings"]["setup"], expected, "after {stage}");
    }
}

#[test]
fn in_slurm_snapshot_a_profile_beats_the_piped_record() {
    let s = sandbox();
    s.write("slurmline.toml", "[profile.big]\nrun-dir = '../big/%j'");
    s.write(
        "record",
        r#"{"command":["true"],"options":{"run-dir":"../small/%j"}}"#,
    );
    let path = s.ok("slurm-snapshot - --profile big --get snapshot.path < record");
    assert!(path.contains("/big/.slurmline/snapshots/"), "{path}");
}
