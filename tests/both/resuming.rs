//! `slurm-resume`, and `--resume-from`.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox};

/// Fails after saving, until it is given a checkpoint.
fn failed_job(s: &Sandbox, options: &str) -> String {
    s.write("save", SAVE).write("train", "#!/bin/bash\necho args \"$@\"\n[[ $* == *step_* ]] || { ./save 1 2; echo -n step_2.ckpt > $SLURMLINE_RUN_DIR/last_checkpoint; echo c > $SLURMLINE_RUN_DIR/config.yaml; exit 3; }");
    let id = s.ok(&format!(
        "slurm-submit {options} --resume-arg {{checkpoint}} -- ./train --lr 1 {{run_id}}"
    ));
    s.ends(&id, "crashed: failed 3");
    id
}

#[test]
fn a_resumed_job_continues_in_a_copy_and_leaves_the_old_run_alone() {
    let s = sandbox();
    let old = failed_job(&s, "-J 'a|b c' -t 10");
    let listing = format!("find runs/{old} -printf '%p %T@ %n\n' | sort");
    let before = s.ok(&listing);
    s.write("slurmline.toml", "env = { ADDED_SINCE = 1 }");
    let new = s.json(&format!(
        "slurm-resume {old} --replace=--lr=2 --carry '*.yaml' | slurm-submit -t 20 --wait --json"
    ));
    let id = new["id"].as_str().unwrap();
    assert_eq!(new["name"], format!("a|b c_resumed_from_{old}"));
    assert_eq!(
        (&new["settings"]["time"], &new["settings"]["env"]),
        (&"20".into(), &serde_json::Value::Null)
    );
    let run_id = s.ok(&format!("slurm-status {old} --get run_id"));
    assert_eq!(
        s.ok(&format!("slurm-logs {id} -n 1")),
        format!(
            "args --lr 2 {run_id} {}/step_2.ckpt",
            new["run_dir"].as_str().unwrap()
        )
    );
    assert_eq!(
        s.ok(&format!("ls runs/{id}")),
        "config.yaml\nlast_checkpoint\nslurmline\nstep_2.ckpt"
    );
    assert_eq!(s.ok(&listing), before);

    s.says(
        &format!("slurm-resume {old}"),
        1,
        &format!("already been resumed as job {id}"),
    );
    s.says(&format!("slurm-resume {id}"), 1, "has finished");
    assert_eq!(
        s.ok("slurm-status --state failed --json | slurm-resume"),
        ""
    );
    assert_eq!(
        s.ok(&format!("slurm-resume {id} --force --get name")),
        format!("a|b c_resumed_from_{old}_resumed_from_{id}")
    );
}

#[test]
fn a_fixed_directory_gets_a_sibling_or_is_continued_in_place() {
    let s = sandbox();
    let old = failed_job(&s, "--run-dir out");
    assert!(
        s.ok(&format!("slurm-resume {old} --get options.run-dir"))
            .ends_with("/out_%j")
    );
    let new = s.ok(&format!("slurm-resume {old} --in-place --submit"));
    s.ends(&new, "finished: finished 0");
    s.ends(&old, "crashed: failed 3");
    assert_eq!(
        s.ok(&format!(
            "for job in {old} {new}; do slurm-logs $job | grep -c ^args; done"
        )),
        "1\n1"
    );
    assert_eq!(s.ok("slurm-status out --get id"), new);
}

#[test]
fn it_never_starts_from_zero_or_in_another_environment_silently() {
    let s = sandbox();
    let live = s.ok("VIRTUAL_ENV=/env/a slurm-submit -- sleep 600");
    s.says(&format!("slurm-resume {live}"), 1, "is still");
    s.ok(&format!("slurm-cancel {live}; slurm-wait {live} || true"));
    s.says(
        &format!("slurm-resume {live} --fresh"),
        1,
        "had the Python environment /env/a",
    );
    s.says(
        &format!("VIRTUAL_ENV=/env/a slurm-resume {live}"),
        1,
        "left no checkpoint",
    );
    s.says(
        &format!("VIRTUAL_ENV=/env/a slurm-submit --resume-job {live}"),
        1,
        "left no checkpoint",
    );
    s.says(
        &format!("VIRTUAL_ENV=/env/a slurm-resume {live} --fresh"),
        0,
        "it was not frozen",
    );
}

#[test]
fn resume_from_is_checked_at_submit_and_applies_from_the_first_attempt() {
    let s = sandbox();
    s.write("old/model_9.pkl", "weights")
        .write("old/last_checkpoint", "model_9.pkl\r\n")
        .write("old/empty.pth", "");
    s.says(
        "slurm-submit --resume-from old/nothing.pth -- true",
        1,
        "does not exist",
    );
    s.says(
        "slurm-submit --resume-from old/empty.pth -- true",
        1,
        "is torn",
    );
    let dir = s.ok("slurm-submit --resume-from old/last_checkpoint --checkpoint-dir output --resume-arg {checkpoint} --wait --get run_dir -- printf '%s\n'");
    assert_eq!(
        s.ok("slurm-logs last -n 1"),
        format!("{dir}/output/model_9.pkl")
    );
    assert_eq!(
        s.ok(&format!("cat {dir}/output/last_checkpoint")),
        "model_9.pkl"
    );
}

#[test]
fn a_saved_record_resumes_its_job_once() {
    let s = sandbox();
    let old = failed_job(&s, "");
    s.says(
        &format!("slurm-resume {old} --replace=--flag=1 -- ./train --flag --lr 1"),
        2,
        "no `--flag` with a value",
    );
    s.says(
        &format!("slurm-resume {old} > record; cat record record | slurm-submit"),
        1,
        "resumed twice",
    );
    s.says(
        "slurm-submit < record; slurm-submit < record",
        1,
        "resumed twice",
    );
}
