//! What users stored with a released version opens in every later one. The fixtures never change.
//!
//! tests/fixtures/format-1/README.md says what the fixtures are.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::sandbox;
use crate::sandbox::{Sandbox, UNTIL_GO, repository};

/// The home directory in which the release made the fixtures.
const ORIGINAL_HOME: &str = "/tmp/format-1";

/// The text of a fixture, as it would be had the release made it in this sandbox.
fn fixture(s: &Sandbox, name: &str) -> String {
    let path = repository().join("tests/fixtures/format-1").join(name);
    let text = fs_err::read_to_string(path).unwrap();
    text.replace(ORIGINAL_HOME, s.home().to_str().unwrap())
}

/// A sandbox whose home is the one that the release left.
fn released_home() -> Sandbox {
    let s = sandbox();
    for line in fixture(&s, "files.txt").lines() {
        let fields: Vec<&str> = line.split('\t').collect();
        match fields[..] {
            [name, "d", _, _] => fs::create_dir_all(s.home().join(name)).unwrap(),
            [name, "l", _, _, target] => symlink(target, s.home().join(name)).unwrap(),
            [name, "f", mode, modified] => {
                let stored = format!("home/{}", name.replace(".gitignore", "_gitignore"));
                let path = s.home().join(name);
                fs::write(&path, fixture(&s, &stored)).unwrap();
                restore_metadata(&path, mode, modified);
            }
            _ => panic!("files.txt has a line of an unknown form: {line}"),
        }
    }
    s
}

/// `mode` is in octal, and `modified` in seconds since the epoch with nine or more decimals.
fn restore_metadata(path: &Path, mode: &str, modified: &str) {
    let (seconds, decimals) = modified.split_once('.').unwrap();
    let since_epoch = Duration::new(seconds.parse().unwrap(), decimals[..9].parse().unwrap());
    let mode = u32::from_str_radix(mode, 8).unwrap();
    let file = File::open(path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + since_epoch)
        .unwrap();
    file.set_permissions(Permissions::from_mode(mode)).unwrap();
}

/// Runs each command of a stored transcript, and expects the stdout that the release gave.
#[track_caller]
fn replay(s: &Sandbox, name: &str) {
    let transcript = fixture(s, &format!("printed/{name}.txt"));
    for entry in transcript.strip_prefix("$ ").unwrap().split("\n$ ") {
        let (command, printed) = entry.split_once('\n').unwrap_or((entry, ""));
        let printed = printed.trim_end_matches('\n');
        assert_eq!(without_nulls(&s.ok(command)), printed, "{command}");
    }
}

/// `records` without the keys that the release did not have. Each attempt must have them, as null.
#[track_caller]
fn without_nulls(records: &str) -> String {
    let nulls = r#","loaded":null,"saves":null,"lost_seconds":null"#;
    let attempts = records.matches(r#"{"attempt":"#).count();
    assert_eq!(records.matches(nulls).count(), attempts, "{records}");
    records.replace(nulls, "")
}

/// The id of the stored job with this name.
fn id_of(s: &Sandbox, name: &str) -> String {
    let records = s.ok("slurm-status --json");
    for line in records.lines() {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        if record["name"] == name {
            return record["id"].as_str().unwrap().to_owned();
        }
    }
    panic!("no job is called {name}:\n{records}");
}

#[test]
fn status_prints_what_the_release_printed() {
    replay(&released_home(), "status");
}

#[test]
fn logs_print_what_the_release_printed() {
    replay(&released_home(), "logs");
}

#[test]
fn the_same_checkpoints_are_chosen_as_by_the_release() {
    replay(&released_home(), "checkpoint");
}

#[test]
fn resume_prints_the_records_that_the_release_printed() {
    replay(&released_home(), "resume");
}

#[test]
fn a_config_file_gives_the_settings_that_it_gave_the_release() {
    replay(&released_home(), "config");
}

#[test]
fn a_tree_gets_the_snapshot_id_that_the_release_gave_it() {
    let s = released_home();
    replay(&s, "snapshot");
    s.ok("echo old > pkg/version");
    assert_eq!(
        s.ok("slurm-snapshot --get snapshot.id"),
        s.status(&id_of(&s, "snapshotted"), "snapshot.id")
    );
}

#[test]
fn slurm_is_asked_for_what_the_release_asked_for() {
    let s = released_home();
    s.fake("sbatch", "exit 1");
    replay(&s, "directives");
}

#[test]
fn a_run_directory_names_its_job_with_and_without_the_index() {
    let s = released_home();
    // The directory `fixed` stands for its finished training, and no longer for a job.
    let dirs = s.ok("slurm-status --get run_dir | grep -v '/fixed$'");
    let dirs: Vec<&str> = dirs.lines().collect();
    assert_eq!(dirs.len(), 13);

    let mut records = Vec::new();
    for dir in &dirs {
        let id = dir.rsplit('/').next().unwrap();
        let record = s.ok(&format!("slurm-status {id} --json"));
        assert_eq!(s.ok(&format!("slurm-status {dir} --json")), record);
        records.push(record);
    }
    s.ok("rm -r ~/.local");
    for (dir, record) in dirs.iter().zip(records) {
        assert_eq!(s.ok(&format!("cd /; slurm-status {dir} --json")), record);
    }
}

#[test]
fn every_kind_of_unfinished_run_is_resumed_from_its_checkpoint() {
    let s = released_home();
    let cases = [
        (
            "local-failed",
            "new code, images, from step_2.ckpt: fail --resume",
        ),
        ("local-fail", "new code, images, from step_2.ckpt: fail"),
        ("slurm-fail", "new code, images, from step_2.ckpt: fail"),
        ("hand-written", "new code, images, from step_2.ckpt: fail"),
        ("cancelled", "new code, images, from step_2.ckpt: wait"),
        ("snapshotted", "old code, images, from step_2.ckpt: fail"),
    ];
    for (name, last_line) in cases {
        let old = id_of(&s, name);
        let new = s.ok(&format!(
            "slurm-resume {old} | slurm-submit --backend local --wait"
        ));
        assert_eq!(s.output(&new), last_line, "{name}");
        assert_eq!(s.status(&new, "name"), format!("{name}_resumed_from_{old}"));
        assert_eq!(s.status(&new, "run_id"), s.status(&old, "run_id"));
    }
}

#[test]
fn the_releases_index_still_prevents_a_second_resume_and_a_repeated_id() {
    let s = released_home();
    let failed = id_of(&s, "failed");
    let successor = id_of(&s, &format!("failed_resumed_from_{failed}"));
    s.says(
        &format!("slurm-resume {failed}"),
        1,
        &format!("resumed as job {successor}"),
    );
    assert_eq!(s.ok("slurm-submit --wait -- true"), "local-5");
}

#[test]
fn saved_records_of_jobs_to_submit_are_accepted() {
    let s = released_home();
    let cases = [
        ("snapshot", "old code, images, from nothing: fail"),
        ("resume", "old code, images, from step_2.ckpt: fail"),
        ("submit", "new code, images, from nothing: fail"),
        ("status", "old code, images, from nothing: fail"),
        (
            "sweep",
            "new code, images, from nothing: finish\nnew code, images, from nothing: fail",
        ),
    ];
    for (name, last_lines) in cases {
        let logs = s.ok(&format!(
            "slurm-submit --backend local < ~/records/{name}.jsonl > ~/ids
             slurm-wait < ~/ids > /dev/null || true
             for id in $(cat ~/ids); do slurm-logs $id | grep -vF '[slurmline]' | tail -n 1; done"
        ));
        assert_eq!(logs, last_lines, "{name}");
    }
}

#[test]
fn saved_records_of_submitted_jobs_name_those_jobs() {
    let s = released_home();
    let failed = s.ok("slurm-status - --get id < ~/records/submit.jsonl");
    assert_eq!(failed, id_of(&s, "failed"));
    assert_eq!(
        without_nulls(&s.ok("slurm-status - --json < ~/records/status.jsonl")),
        s.read("../records/status.jsonl").trim_end()
    );
    s.stderr("slurm-wait < ~/records/status.jsonl", 3);
}

#[test]
fn a_run_directory_from_another_machine_is_read_and_resumed() {
    let s = sandbox();
    s.copy("tests/fixtures/format-1/run", "old");
    s.ends("old", "timeout crashed: failed 3");
    assert_eq!(
        s.ok("slurm-logs old --attempt 1 -n 1"),
        "lr 1e-3 from step_1.ckpt"
    );
    assert_eq!(s.status("old", "attempts.1.failure.rank"), "0");

    // The directory that it was submitted from, and its run root, are not on this machine.
    let mut record = s.json("slurm-resume old --run-dir new/%j");
    assert_eq!(record["cwd"], ORIGINAL_HOME);
    record["cwd"] = s.project().to_str().into();
    s.write("record", record.to_string());
    let id = s.ok("slurm-submit --wait < record");
    assert_eq!(s.ok("slurm-logs last -n 1"), "lr 1e-3 from step_2.ckpt");
    assert_eq!(s.status(&id, "name"), "fixture_resumed_from_local-1");
}

#[test]
fn replacing_the_programs_does_not_touch_a_queued_job() {
    let s = sandbox();
    s.ok("mkdir ~/release; cp -L ~/bin/slurm-submit ~/bin/slurm-run ~/release");
    let gate = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let id = s.ok(&format!("~/release/slurm-submit --after {gate} -- true"));
    s.ok("echo broken > ~/release/slurm-run; touch go");
    s.ends(&id, "finished: finished 0");
}
