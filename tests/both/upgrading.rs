//! The released programs and today's work side by side, on the same jobs and files.

use std::fs;
use std::path::Path;

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox, UNTIL_GO};

/// Where `cargo xtask test` builds the released programs, under the target directory.
const RELEASED_PROGRAMS: &str = "released-f0f2ea7/bin";

/// Saves when it is warned. It finishes once the file `go` exists, or when it has a checkpoint.
const TRAINER: &str = r#"
    trap './save 1; echo saved; exit' USR1
    echo "ready with ${SLURMLINE_CHECKPOINT##*/}"
    until [ -e go ] || [ -n "$SLURMLINE_CHECKPOINT" ]; do sleep .1; done
    echo done"#;

/// A sandbox that also has the released programs, in `~/released`.
pub fn with_released_programs() -> Sandbox {
    let s = sandbox();
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(RELEASED_PROGRAMS);
    let programs = fs::read_dir(built).expect("the release is not built; run `cargo xtask test`");
    for program in programs {
        let program = program.unwrap();
        let copy = format!("../released/{}", program.file_name().display());
        s.write(&copy, fs::read(program.path()).unwrap());
    }
    s.write("save", SAVE).script("train", TRAINER);
    s
}

/// Runs shell lines with the released programs, and returns their stdout.
#[track_caller]
fn released(s: &Sandbox, script: &str) -> String {
    s.ok(&format!("PATH=~/released:$PATH; {script}"))
}

/// Removes the released programs, as installing today's does.
fn upgrade(s: &Sandbox) {
    s.ok("rm -r ~/released");
}

#[test]
fn a_job_that_the_release_queued_starts_after_an_upgrade_and_is_followed() {
    let s = with_released_programs();
    let gate = released(
        &s,
        "slurm-submit -- bash -c 'until [ -e open ]; do sleep .1; done'",
    );
    let id = released(&s, &format!("slurm-submit --after {gate} -N 2 -- ./train"));
    upgrade(&s);
    assert_eq!(s.ok("slurm-status last --get id"), id);
    assert_eq!(s.status(&id, "state"), "pending");

    let dependent = s.ok(&format!(
        "slurm-submit --after {id} -- slurm-status {id} --get state"
    ));
    s.write("open", "");
    s.until_logged(&id, "ready");
    assert_eq!(s.status(&id, "state"), "running");
    assert_eq!(s.status(&dependent, "state"), "pending");

    let followed = s.ok(&format!("touch go; slurm-logs --follow {id}"));
    assert_eq!(followed, "ready with \ndone");
    s.ends(&id, "finished: finished 0");
    s.ends(&dependent, "finished: finished 0");
    assert_eq!(s.log(&dependent), "finished");
}

#[test]
fn the_releases_running_and_waiting_jobs_are_cancelled_after_an_upgrade() {
    let s = with_released_programs();
    let ids = released(
        &s,
        "slurm-sweep n=1,2 -- ./train {n} | slurm-submit --max-parallel 1",
    );
    let (running, waiting) = ids.split_once('\n').unwrap();
    upgrade(&s);
    s.until_logged(running, "ready");

    assert_eq!(s.ok(&format!("slurm-cancel {waiting}")), waiting);
    assert_eq!(s.ok(&format!("slurm-cancel {running}")), running);
    s.ends(running, "cancelled: cancelled 1");
    s.ends(waiting, ": cancelled 1");
    assert!(!s.log(running).contains("saved"));
}

#[test]
fn the_releases_job_saves_for_todays_cancel_and_todays_resume_continues_it() {
    let s = with_released_programs();
    let id = released(&s, "slurm-submit -- ./train");
    upgrade(&s);
    s.until_logged(&id, "ready");
    s.ok(&format!("slurm-cancel --save {id}"));
    s.ends(&id, "cancelled: cancelled 1");

    let resumed = s.ok(&format!("slurm-resume {id} | slurm-submit --wait"));
    assert!(s.log(&resumed).ends_with("ready with step_1.ckpt\ndone"));
}

#[test]
fn a_fixed_directory_has_one_live_job_whichever_programs_submitted_it() {
    let s = with_released_programs();
    let old = released(&s, &format!("slurm-submit --run-dir old -- {UNTIL_GO}"));
    let new = s.ok(&format!("slurm-submit --run-dir new -- {UNTIL_GO}"));
    s.says(
        "slurm-submit --run-dir old -- true",
        1,
        &format!("job {old}"),
    );
    s.says(
        "~/released/slurm-submit --run-dir new -- true",
        1,
        &format!("belongs to job {new}"),
    );
}

#[test]
fn the_release_follows_cancels_and_resumes_todays_job() {
    let s = with_released_programs();
    let id = s.ok("slurm-submit -- ./train");
    s.until_logged(&id, "ready");
    assert_eq!(released(&s, "slurm-status last --get state"), "running");
    released(&s, &format!("slurm-cancel --save {id}"));
    s.ends(&id, "cancelled: cancelled 1");

    let status = format!("slurm-status {id} --json");
    let mut record = s.json(&status);
    let attempt = record["attempts"][0].as_object_mut().unwrap();
    for later_key in ["loaded", "saves", "lost_seconds"] {
        attempt.shift_remove(later_key).unwrap();
    }
    assert_eq!(released(&s, &status), record.to_string());
    let log = released(&s, "slurm-resume last | slurm-submit --wait | slurm-logs");
    assert!(log.ends_with("ready with step_1.ckpt\ndone"), "{log}");
}

#[test]
fn the_release_and_todays_programs_share_one_store_of_snapshots() {
    let s = with_released_programs();
    let snapshot = "slurm-snapshot --get snapshot.path";
    let first = released(&s, snapshot);
    assert_eq!(s.ok(snapshot), first);

    s.write("added", "");
    let second = s.ok(snapshot);
    assert_ne!(second, first);
    assert_eq!(released(&s, snapshot), second);
}
