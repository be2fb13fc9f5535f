//! The commands that messages suggest, typed as they stand.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox};

/// `./train` saves if `$1` is given, and fails until there is a file `ok`.
fn with_trainer() -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE)
        .script("train", "[ -z $1 ] || ./save 1; test -e ok");
    s
}

/// What follows `words` in `text`, up to the end of the line or a closing backquote.
#[track_caller]
fn advice<'a>(text: &'a str, words: &str) -> &'a str {
    let (_, rest) = text
        .split_once(words)
        .unwrap_or_else(|| panic!("no `{words}` in {text}"));
    rest.split(['\n', '`']).next().unwrap()
}

fn next_step(s: &Sandbox, id: &str) -> String {
    advice(&s.ok(&format!("slurm-status {id}")), "next: ").to_owned()
}

fn failed(s: &Sandbox, command: &str) -> String {
    let id = s.ok(&format!("slurm-submit {command}"));
    s.ends(&id, "crashed: failed 1");
    id
}

#[test]
fn what_status_after_and_the_batch_log_advise_continues_a_failed_job() {
    for argument in ["", "saves"] {
        let s = with_trainer();
        let [first, second, third] = [(); 3].map(|()| failed(&s, &format!("./train {argument}")));
        let refusal = s.stderr(&format!("slurm-submit --after {second} true"), 1);
        let logged = s.ok(&format!(
            "grep -h 'resume {third} ' runs/.slurmline/*/batch.log"
        ));
        s.write("ok", "");
        for command in [
            &next_step(&s, &first),
            advice(&refusal, "continue it with `"),
            advice(&logged, "to continue it: "),
        ] {
            s.ends(&s.ok(command), "finished: finished 0");
        }
    }
}

#[test]
fn once_a_job_is_resumed_the_advice_names_the_new_one() {
    let s = with_trainer();
    let old = failed(&s, "./train saves");
    s.write("ok", "");
    s.ok(&format!(
        "slurm-resume {old} | slurm-submit --backend debug"
    ));
    let new = s.ok(&format!("{} --wait", next_step(&s, &old)));
    assert!(s.ok(&next_step(&s, &old)).contains(&format!("job {new}")));
    let refusal = s.stderr(&format!("slurm-submit --after {old} true"), 1);
    s.ok(&format!(
        "slurm-submit --wait {} true",
        advice(&refusal, "wait for that one: ")
    ));
    s.ok(&next_step(&s, &new));
}

#[test]
fn what_a_submit_and_a_refused_resume_advise_works() {
    let s = with_trainer();
    s.write("pyproject.toml", "");
    let summary = s.stderr("slurm-submit ./train", 0);
    s.run(advice(&summary, "follow it with: "));
    assert_eq!(s.status("last", "state"), "failed");
    s.says("slurm-resume last", 1, "--fresh");
    s.says(
        "slurm-resume last --fresh --snapshot",
        0,
        "a new copy of the code",
    );
    let unmatched = s.ok("touch ok; slurm-submit --wait --finished done ./train");
    let shown = s.ok(&format!("slurm-status {unmatched}"));
    let until = s.ok(advice(&shown, "to run it until one does: "));
    assert_eq!(s.status(&until, "settings.until"), "done");
    s.run(&format!("slurm-wait {until}"));
}
