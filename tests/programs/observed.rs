//! What `slurm-status` and `slurm-resume` say about loads, saves and where a job would continue.

use serde_json::{Value, json};

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox, UNTIL_GO};

/// Runs a job whose second attempt is offered `ckpt.pt`, and records `observed` as seen of it.
fn job_that_observed(s: &Sandbox, options: &str, observed: Value) -> String {
    s.script(
        "train",
        r#"cd $SLURMLINE_RUN_DIR; echo "$* $(cat ckpt.pt)"; [ -e ckpt.pt ] || echo young > ckpt.pt; exit 3"#,
    );
    let id = s.ok(&format!("slurm-submit --retries 1 {options} -- ./train"));
    s.ends(&id, "crashed crashed: failed 3");
    let path = format!("runs/{id}/slurmline/history.jsonl");
    let history = s.read(&path);
    let mut entries: Vec<Value> = history.lines().map(|line| line.parse().unwrap()).collect();
    let end = entries.iter_mut().rfind(|entry| entry["event"] == "end");
    let end = end.unwrap().as_object_mut().unwrap();
    end.extend(observed.as_object().unwrap().clone());
    s.write(
        &path,
        String::from_iter(entries.iter().map(|it| format!("{it}\n"))),
    );
    id
}

#[test]
fn status_says_resumed_only_of_a_load_that_was_seen() {
    let s = sandbox();
    let unknown = json!({"loaded": null, "saves": null, "lost_seconds": null});
    let id = job_that_observed(&s, "", unknown.clone());
    let status = s.ok(&format!("slurm-status {id}"));
    assert!(status.contains(", offered ckpt.pt\n"), "{status}");
    let record = s.json(&format!("slurm-status {id} --json"));
    for key in unknown.as_object().unwrap().keys() {
        assert_eq!(record["attempts"][1].get(key), Some(&Value::Null));
    }
    assert!(s.log(&id).contains("restarted (crashed), offered /"));

    let seen = json!({"loaded": true, "saves": 2, "lost_seconds": 75.5});
    let id = job_that_observed(&s, "", seen);
    let status = s.ok(&format!("slurm-status {id}"));
    let expected = ", resumed from ckpt.pt; 2 saves, 1m15s lost\n";
    assert!(status.contains(expected), "{status}");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "true");
    assert_eq!(s.status(&id, "attempts.1.saves"), "2");
    assert_eq!(s.status(&id, "attempts.1.lost_seconds"), "75.5");
}

#[test]
fn a_checkpoint_that_was_not_loaded_is_reported_with_a_command_that_continues_from_it() {
    let s = sandbox();
    let id = job_that_observed(&s, "", json!({"loaded": false}));
    s.write(
        &format!("runs/{id}/slurmline/not-loaded/{id}.1/ckpt.pt"),
        "old",
    );
    let status = s.ok(&format!("slurm-status {id}"));
    for words in [
        "offered ckpt.pt but did not load it",
        "no --resume-arg and no {checkpoint}; try --resume-arg=--init_from=resume",
    ] {
        assert!(status.contains(words), "{status}");
    }
    let new = s.ok(status.split_once("\nnext: ").unwrap().1);
    s.ends(&new, "crashed crashed: failed 3");
    assert!(s.log(&new).contains("--init_from=resume old\n"));

    let id = job_that_observed(&s, "--resume-arg=--go", json!({"loaded": false}));
    let status = s.ok(&format!("slurm-status {id}"));
    assert!(
        status.contains("--resume-arg=--go had no effect"),
        "{status}"
    );
}

#[test]
fn status_says_that_a_finished_job_lacks_its_finished_file() {
    let s = sandbox();
    s.write("save", SAVE);
    let id = s.ok("slurm-submit --wait --finished 'step_2*' -- ./save 1");
    let status = s.ok(&format!("slurm-status {id}"));
    assert!(status.contains("no file matches --finished"), "{status}");
    let (_, command) = status.split_once("to run it until one does: ").unwrap();
    let command = command.lines().next().unwrap();
    let new = s.ok(&command.replace(" | ", " -- ./save 2 | "));
    s.ends(&new, "finished: finished 0");
    assert_eq!(s.status(&new, "settings.until"), "step_2*");
    assert!(!s.ok(&format!("slurm-status {new}")).contains("no file"));
}

#[test]
fn until_stands_wherever_finished_does() {
    let s = sandbox();
    s.says(
        "slurm-submit --finished a --until b -- true",
        2,
        "name different files",
    );
    s.ok("slurm-submit --wait --run-dir out --finished DONE --until DONE -- touch out/DONE");
    s.says(
        "slurm-submit --run-dir out --until DONE -- false",
        0,
        "is finished already",
    );
    let id = s.ok("slurm-submit --wait --until DONE -- touch {run_dir}/DONE");
    s.ok(&format!("slurm-checkpoint {id} --is-finished"));
}

#[test]
fn a_resumed_job_without_a_checkpoint_passes_on_the_older_one_and_says_so() {
    let s = sandbox();
    s.write("save", SAVE).script("train", "./save 1; exit 3");
    let first = s.ok("slurm-submit -- ./train");
    s.ends(&first, "crashed: failed 3");
    s.ok(&format!("touch -d '3 hours ago' runs/{first}/step_1.ckpt"));
    let taken = format!("runs/{first}/step_1.ckpt, saved 3h ago");

    let gate = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let cancelled = s.ok(&format!(
        "slurm-resume {first} | slurm-submit --after {gate}"
    ));
    s.ok(&format!(
        "slurm-cancel {cancelled}; slurm-wait {cancelled} || touch go"
    ));
    let status = s.ok(&format!("slurm-status {cancelled}"));
    let next = format!("next: slurm-resume {cancelled} | slurm-submit");
    assert!(status.ends_with(&next), "{status}");
    s.says(&format!("slurm-resume {cancelled}"), 0, &taken);

    s.script("train", ": > $SLURMLINE_RUN_DIR/step_1.ckpt; exit 3");
    let cut = s.ok(&format!("slurm-resume {cancelled} | slurm-submit"));
    s.ends(&cut, "crashed: failed 3");
    s.says(&format!("slurm-resume {cut}"), 0, &taken);
}
