//! What a job takes from the one before it, and bringing a broken chain back.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox};

/// `./train` waits for the file `go` and saves. It fails unless it was offered a checkpoint.
fn with_failing_trainer() -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).script(
        "train",
        "until [ -e go ]; do sleep .1; done
         if [ -z $SLURMLINE_CHECKPOINT ]; then ./save 1; exit 3; fi
         ./save 2",
    );
    s
}

#[test]
fn a_dependent_gets_the_checkpoint_that_is_there_when_it_starts() {
    let s = sandbox();
    s.write("save", SAVE);
    s.script(
        "train",
        "./save 1; until [ -e go ]; do sleep .1; done; ./save 2",
    );
    let train = s.ok("slurm-submit --run-dir 'my runs/%j' -- ./train");
    let line = format!(
        "slurm-submit --after {train} --env 'D={{after.run_dir}}' -- \
         sh -c 'echo \"$D\"; cat \"$0\"; echo $1' {{after.checkpoint}} {{{{after.run_dir}}}}"
    );
    let early = s.ok(&line);
    s.ok("touch go");
    s.ends(&early, "finished: finished 0");
    let late = s.ok(&format!("{line} | slurm-wait"));

    let expected = format!(
        "{}\nweights 2\n{{after.run_dir}}",
        s.status(&train, "run_dir")
    );
    assert_eq!(s.output(&early), expected);
    assert_eq!(s.output(&late), expected);
}

#[test]
fn a_dependent_whose_checkpoint_is_missing_fails_with_that_cause() {
    let s = sandbox();
    let train = s.ok("slurm-submit -- true");
    let eval = s.ok(&format!(
        "slurm-submit --after {train} -- touch ran {{after.checkpoint}}"
    ));
    s.says(
        &format!("slurm-wait {eval}"),
        1,
        &format!("{{after.checkpoint}} has no value: job {train} left no complete checkpoint"),
    );
    assert!(!s.has("ran"));
}

#[test]
fn the_placeholders_need_exactly_one_job() {
    let s = sandbox();
    s.says(
        "slurm-submit -- echo {after.run_dir}",
        2,
        "has no value without --after",
    );
    s.says(
        "slurm-sweep n=1,2 -- echo {n} | slurm-submit > ids
         slurm-submit --after - -- echo {after.run_dir} < ids",
        2,
        "needs one job, and --after names 2 jobs",
    );
    s.says(
        "slurm-submit --dry-run -- echo {after_checkpoint}",
        0,
        "did you mean {after.checkpoint}?",
    );
    let id = s.ok("slurm-sweep after.run_dir=mine -- echo {after.run_dir} | slurm-submit --wait");
    assert_eq!(s.output(&id), "mine");
}

#[test]
fn a_resumed_dependent_keeps_its_values_unless_it_is_given_another_job() {
    let s = sandbox();
    s.script("eval", "echo $1; [ -e fixed ]");
    let first = s.ok("slurm-submit -- true");
    let second = s.ok("slurm-submit -- true");
    let eval = s.ok(&format!(
        "slurm-submit --after {first} -- ./eval {{after.run_dir}}"
    ));
    s.ends(&eval, "crashed: failed 1");
    s.ok("touch fixed");

    let resume = format!("slurm-resume {eval} --fresh --force | slurm-submit --wait");
    assert_eq!(s.output(&s.ok(&resume)), s.status(&first, "run_dir"));
    let moved = s.ok(&format!("{resume} --after {second}"));
    assert_eq!(s.output(&moved), s.status(&second, "run_dir"));
}

#[test]
fn a_chain_is_brought_back_in_order_by_the_command_that_status_suggests() {
    let s = with_failing_trainer();
    let train = s.ok("slurm-submit -- ./train");
    let after = |job: &str, rest: &str| s.ok(&format!("slurm-submit --after {job} {rest}"));
    let eval = after(
        &train,
        "-J eval --run-dir runs/eval -- cp {after.checkpoint} evaluated",
    );
    let report = after(&eval, "-J report -- cp evaluated reported");
    let unwanted = after(&train, "-- touch unwanted");
    s.ok(&format!("slurm-cancel {unwanted}; touch go"));
    s.ends(&report, ": cancelled 1");

    let advice = s.ok(&format!("slurm-status {report} | sed -n 's/^next: //p'"));
    assert_eq!(
        advice,
        format!("slurm-resume {train} --with-dependents | slurm-submit")
    );
    let names = s.ok(&format!("{advice} --wait --get name"));
    assert_eq!(names, format!("train_resumed_from_{train}\neval\nreport"));
    assert_eq!(s.read("reported"), "weights 2\n");
    assert_eq!(s.status("runs/eval", "state"), "finished");
    assert!(!s.has("unwanted"));
    assert_eq!(s.ok(&format!("slurm-resume {train} --with-dependents")), "");
}

#[test]
fn dependents_can_follow_a_job_that_was_resumed_without_them() {
    let s = with_failing_trainer();
    let train = s.ok("slurm-submit -- ./train");
    s.ok(&format!(
        "slurm-sweep n=1,2 -- cp {{after.checkpoint}} copy-{{n}} | slurm-submit --after {train}"
    ));
    s.ok("touch go");
    s.ends(&train, "crashed: failed 3");
    s.ok(&format!("slurm-resume {train} | slurm-submit"));

    let ids = s.ok(&format!(
        "slurm-resume {train} --with-dependents | slurm-submit --wait"
    ));
    assert_eq!(ids.lines().count(), 2);
    assert_eq!(s.ok("cat copy-1 copy-2"), "weights 2\nweights 2");
}

#[test]
fn a_dependent_of_two_failed_jobs_comes_back_with_both() {
    let s = with_failing_trainer();
    let one = s.ok("slurm-submit -- ./train");
    let two = s.ok("slurm-submit -- ./train");
    s.ok(&format!(
        "slurm-submit --after {one} --after {two} -- touch ran; touch go"
    ));
    s.ends(&one, "crashed: failed 3");
    s.ends(&two, "crashed: failed 3");

    s.says(
        &format!("slurm-resume {one} --with-dependents"),
        0,
        &format!("it also waits for job {two}"),
    );
    s.ok(&format!(
        "slurm-resume {one} {two} --with-dependents --submit | slurm-wait"
    ));
    assert!(s.has("ran"));
}

#[test]
fn once_knows_the_jobs_of_a_chain_that_was_brought_back() {
    let s = with_failing_trainer();
    let chain = "slurm-submit --once -- ./train |
        slurm-submit --once --after - -- cat {after.checkpoint} |
        slurm-submit --once --after - -- true";
    let last = s.ok(&format!("{chain}; touch go"));
    s.ends(&last, ": cancelled 1");
    let revived = s.ok("slurm-status --state failed --json | slurm-resume --with-dependents | slurm-submit | tail -1");
    assert_eq!(s.ok(chain), revived);
    s.says(
        "slurm-submit --once --after last -- true",
        2,
        "another job each time",
    );
}

#[test]
fn a_forced_second_branch_has_dependents_of_its_own() {
    let s = with_failing_trainer();
    let train = s.ok("slurm-submit -- ./train");
    let eval = s.ok(&format!(
        "slurm-submit --after {train} -- echo {{after.run_dir}}; touch go"
    ));
    s.ends(&eval, ": cancelled 1");
    for force in ["", "--force"] {
        let ids = s.ok(&format!(
            "slurm-resume {train} {force} --with-dependents | slurm-submit --wait"
        ));
        let (train, eval) = ids.split_once('\n').unwrap();
        assert_eq!(s.output(eval), s.status(train, "run_dir"));
    }
}
