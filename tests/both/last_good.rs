//! The last good copy, and the checkpoint that an attempt did not load.

use super::disturbances::{FAULTY_DISK, with_faulty_disk};
use crate::sandbox;
use crate::sandbox::Sandbox;

/// What the trainers below are made of. They run in the run directory, and their checkpoints have
/// a format that cannot be checked.
const FUNCTIONS: &str = r#"
    cd $SLURMLINE_RUN_DIR
    save() { step=$1; shift; for file; do echo "weights of step $step" > $file; done; }
    copied() { until grep -rqs "step $1" slurmline/last-good/*/files; do sleep .05; done; }
    logged() { until grep -qs "$1" slurmline/logs/rank-0.log; do sleep .05; done; }
    if [[ $* == *resume* ]]; then
        for file in *.pt; do echo "$file: $(cat $file)"; done
        exit
    fi"#;

/// Is killed in the third save of its one file, which is slow.
const KILLED_IN_A_FILE: &str = "
    for step in 1 2; do save $step ckpt.pt; copied $step; done
    exec 3> ckpt.pt; echo weights >&3; sleep 1; kill -9 $$";

/// Saves once and crashes. Then it starts over, and waits for the report on that.
const NEVER_LOADS: &str = "
    if [ $SLURMLINE_ATTEMPT = 0 ]; then save 9 ckpt.pt; exit 3; fi
    [ $SLURMLINE_ATTEMPT != 1 ] || copied 9
    save $SLURMLINE_ATTEMPT ckpt.pt; copied $SLURMLINE_ATTEMPT; exit 3";

fn submit(s: &Sandbox, options: &str, trainer: &str) -> String {
    s.script("train", &format!("{FUNCTIONS}\n{trainer}"));
    s.ok(&format!("slurm-submit {options} -- ./train"))
}

#[track_caller]
fn assert_loaded(s: &Sandbox, job: &str, expected: &str) {
    let log = s.log(job);
    assert!(log.ends_with(expected), "{log}");
}

#[test]
fn a_retry_after_a_kill_in_the_third_save_resumes_from_the_second() {
    let s = sandbox();
    let id = submit(&s, "--retries 1 --resume-arg resume", KILLED_IN_A_FILE);
    s.ends(&id, "crashed finished: finished 0");
    assert_loaded(&s, &id, "ckpt.pt: weights of step 2");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "true");
    let original = format!("cat runs/{id}/.slurmline-torn/*/ckpt.pt");
    assert_eq!(s.ok(&original), "weights");
    assert!(s.log(&id).contains("from its last good copy"));
    assert!(!s.has(&format!("runs/{id}/slurmline/last-good")));
}

#[test]
fn every_way_to_resume_a_job_that_was_killed_in_a_save_finds_the_copy() {
    let s = sandbox();
    let id = submit(&s, "--resume-arg resume", KILLED_IN_A_FILE);
    s.ends(&id, "crashed: failed 137");
    let found = s.ok(&format!("cat $(slurm-checkpoint {id})"));
    assert_eq!(found, "weights of step 2");
    let status = s.ok(&format!("slurm-status {id}"));
    let next = format!("next: slurm-resume {id} | slurm-submit");
    assert!(status.ends_with(&next), "{status}");
    for way in [
        format!("slurm-resume {id} | slurm-submit"),
        format!("slurm-submit --resume-from runs/{id} -- ./train resume"),
        format!("slurm-resume {id} --force --in-place | slurm-submit"),
    ] {
        let new = s.ok(&way);
        s.ends(&new, "finished: finished 0");
        assert_loaded(&s, &new, "ckpt.pt: weights of step 2");
    }
}

#[test]
fn a_kill_between_the_files_of_a_save_resumes_from_the_save_before() {
    let s = sandbox();
    let trainer = "
        for step in 1 2; do save $step ckpt.pt optimizer.pt; copied $step; done
        save 3 ckpt.pt; kill -9 $$";
    let id = submit(&s, "--retries 1 --resume-arg resume", trainer);
    s.ends(&id, "crashed finished: finished 0");
    let expected = "ckpt.pt: weights of step 2\noptimizer.pt: weights of step 2";
    assert_loaded(&s, &id, expected);
}

#[test]
fn a_checkpoint_directory_that_jobs_share_is_restored_for_the_next_job() {
    let s = sandbox();
    let trainer = "
        [ -z $SLURMLINE_CHECKPOINT ] || exec cat $SLURMLINE_CHECKPOINT
        mkdir ~/shared; save 1 ~/shared/ckpt.pt; copied 1; : > ~/shared/ckpt.pt; kill -9 $$";
    let id = submit(&s, "--checkpoint-dir ~/shared", trainer);
    s.ends(&id, "crashed: failed 137");
    let new = s.ok(&format!("slurm-resume {id} | slurm-submit"));
    s.ends(&new, "finished: finished 0");
    assert_loaded(&s, &new, "weights of step 1");
    assert_eq!(s.read("../shared/ckpt.pt"), "weights of step 1\n");
}

#[test]
fn a_full_disk_only_skips_the_copy() {
    let s = with_faulty_disk();
    let trainer = "
        save 1 ckpt.pt; copied 1
        echo quota last-good > ~/fault; save 2 ckpt.pt
        until grep -qs 'skipped the last good copy' ../.slurmline/*/batch.log; do sleep .05; done
        rm ~/fault; exit 3";
    let id = submit(&s, FAULTY_DISK, trainer);
    s.ends(&id, "crashed: failed 3");
    let copies = format!("runs/{id}/slurmline/last-good");
    assert_eq!(s.ok(&format!("ls -A {copies} | wc -l")), "1");
    let copy = s.ok(&format!("cat {copies}/*/files/ckpt.pt"));
    assert_eq!(copy, "weights of step 1");
    let found = s.ok(&format!("cat $(slurm-checkpoint {id})"));
    assert_eq!(found, "weights of step 2");
}

#[test]
fn a_first_save_that_was_cut_is_moved_aside_and_no_copy_is_made_if_that_is_turned_off() {
    let s = sandbox();
    let trainer = "
        if [ $SLURMLINE_ATTEMPT = 0 ]; then exec 3> ckpt.pt; kill -9 $$; fi
        save 1 ckpt.pt
        until grep -qs '\"saves\":1' slurmline/history.jsonl; do sleep .05; done; exit 3";
    let id = submit(&s, "--retries 1 --keep-last-good=false", trainer);
    s.ends(&id, "crashed crashed: failed 3");
    s.ok(&format!("ls runs/{id}/.slurmline-torn/*/ckpt.pt"));
    assert!(!s.has(&format!("runs/{id}/slurmline/last-good")));
}

#[test]
fn the_first_checkpoint_that_was_not_loaded_is_reported_and_kept() {
    let s = sandbox();
    let id = submit(&s, "--retries 2", NEVER_LOADS);
    s.ends(&id, "crashed crashed crashed: failed 3");
    for attempt in [1, 2] {
        assert_eq!(
            s.status(&id, &format!("attempts.{attempt}.loaded")),
            "false"
        );
    }
    let kept = s.ok(&format!("cat runs/{id}/slurmline/not-loaded/*/ckpt.pt"));
    assert_eq!(kept, "weights of step 9");
    let flag = "try --resume-arg=--init_from=resume";
    s.ok(&format!("grep -q -e '{flag}' runs/.slurmline/*/batch.log"));
    let log = s.ok(&format!("slurm-logs {id} --attempt 2"));
    assert!(log.contains(flag), "{log}");

    let (_, command) = log.split_once("to continue from it: ").unwrap();
    let printed = s.ok(&format!("set +e; {command}"));
    let new = printed.lines().last().unwrap();
    s.ends(new, "finished: finished 0");
    assert_loaded(&s, new, "ckpt.pt: weights of step 9");
}

#[test]
fn a_numbered_checkpoint_that_was_not_loaded_outlasts_its_rotation_and_the_finish() {
    let s = sandbox();
    let trainer = "
        if [ $SLURMLINE_ATTEMPT = 0 ]; then save 9 step_9.pt; exit 3; fi
        rm step_9.pt; save 1 step_1.pt; logged 'is kept in'";
    let id = submit(&s, "--retries 1", trainer);
    s.ends(&id, "crashed finished: finished 0");
    let kept = s.ok(&format!("cat runs/{id}/slurmline/not-loaded/*/step_9.pt"));
    assert_eq!(kept, "weights of step 9");
}

#[test]
fn after_require_resume_has_failed_a_job_it_is_resumed_from_what_it_was_offered() {
    let s = sandbox();
    let trainer = NEVER_LOADS.replace("copied $SLURMLINE_ATTEMPT", "sleep 600");
    let id = submit(&s, "--retries 2 --require-resume", &trainer);
    s.ends(&id, "crashed crashed: failed 1");
    for options in ["", "--force --in-place"] {
        let new = s.ok(&format!(
            "slurm-resume {id} {options} --resume-arg resume | slurm-submit"
        ));
        s.ends(&new, "finished: finished 0");
        assert_loaded(&s, &new, "ckpt.pt: weights of step 9");
    }
}

#[test]
fn looking_at_a_job_does_not_count_as_its_load() {
    let s = sandbox();
    let trainer = "
        if [ $SLURMLINE_ATTEMPT = 0 ]; then save 9 ckpt.pt; exit 3; fi
        echo waiting; until [ -e ~/go ]; do sleep .05; done
        save 1 ckpt.pt; exit 3";
    let id = submit(&s, "--retries 1", trainer);
    s.until_logged(&id, "waiting");
    let status = s.ok(&format!("slurm-status; slurm-status {id}; touch ~/go"));
    assert!(status.contains(&format!("{id}/ckpt.pt (")), "{status}");
    s.ends(&id, "crashed crashed: failed 3");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "false");
}
