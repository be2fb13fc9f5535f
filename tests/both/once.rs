//! Submits that are safe to repeat.

use crate::sandbox;
use crate::sandbox::{SAVE, UNTIL_GO};

const COUNT_JOBS: &str = "slurm-status --all --get id | wc -l";

#[test]
fn a_live_or_finished_job_is_not_queued_again_however_it_is_spelled() {
    let s = sandbox();
    let id = s.ok(&format!("slurm-submit -t 5 -J a -- {UNTIL_GO}"));
    let again = format!("slurm-submit --once --job-name=a --time=300s -- {UNTIL_GO}");
    assert_eq!(s.ok(&again), id);
    assert_eq!(s.ok(&again.replace("--once", "--once --dry-run")), "");
    assert_eq!(s.ok(&format!("touch go; {again} | slurm-wait")), id);
    s.says(&again, 0, &format!("the same job is finished as {id}"));
    assert_eq!(s.ok(COUNT_JOBS), "1");
}

#[test]
fn another_command_option_directory_or_frozen_code_is_another_job() {
    let s = sandbox();
    s.script("train", "true").write("sub/file", "");
    let distinct = s.ok("
        all() {
            slurm-submit --once -- true
            slurm-submit --once -- true again
            slurm-submit --once --env A=1 -- true
            slurm-submit --once --env A=2 -- true
            (cd sub; slurm-submit --once -- true)
            slurm-submit --once --snapshot -- ./train
        }
        { all; all; echo '# edited' >> train; all; } | sort -u | wc -l");
    assert_eq!(distinct, "7");
}

#[test]
fn a_job_that_failed_was_cancelled_or_was_removed_is_queued_again() {
    let s = sandbox();
    s.script("train", "until [ -e go ]; do sleep .1; done; [ -e fixed ]");
    let submit = "slurm-submit --once -- ./train";
    s.ok(&format!("{submit} | slurm-cancel; touch go"));
    s.ends(&s.ok(submit), "crashed: failed 1");
    let id = s.ok(&format!("touch fixed; {submit} | slurm-wait"));
    s.ok(&format!(
        "rm -r {}; {submit} | slurm-wait",
        s.status(&id, "run_dir")
    ));
    assert_eq!(s.ok(COUNT_JOBS), "4");
}

#[test]
fn a_job_that_was_resumed_stands_for_its_continuation() {
    let s = sandbox();
    s.write("save", SAVE)
        .script("train", "./save 1; [[ $SLURMLINE_CHECKPOINT ]]");
    let id = s.ok("slurm-submit --once -- ./train");
    s.ends(&id, "crashed: failed 1");
    s.ok(&format!("slurm-resume {id} > record"));
    let resumed = s.ok("slurm-submit --once < record");
    assert_eq!(s.ok("slurm-submit --once < record"), resumed);
    assert_eq!(s.ok("slurm-submit --once -- ./train"), resumed);
}

#[test]
fn a_sweep_queues_only_what_is_missing_and_prints_every_id_in_order() {
    let s = sandbox();
    s.script("train", "[[ $1 != 2 || -e fixed ]]");
    let sweep = |values: &str| {
        let ids = s.ok(&format!("slurm-sweep n={values} -- ./train {{n}} | slurm-submit --once --run-dir 'runs/{{n}}' --wait || true"));
        ids.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let first = sweep("1..3");
    s.ok("touch fixed");
    let second = sweep("4,3,2,1,4");
    assert_eq!([&second[1], &second[3]], [&first[2], &first[0]]);
    assert_eq!(second[0], second[4]);
    assert_eq!(s.status(&second[2], "params.n --get state"), "2\tfinished");
    assert_eq!(s.ok(COUNT_JOBS), "5");
}

#[test]
fn many_at_once_make_one_job() {
    let s = sandbox();
    for place in ["", "--run-dir runs/fixed"] {
        let ids = s.ok(&format!(
            "for i in $(seq 8); do slurm-submit --once {place} -- {UNTIL_GO} & done | sort | uniq -c"
        ));
        assert!(ids.trim_start().starts_with("8 "), "{ids}");
    }
    assert_eq!(s.ok(COUNT_JOBS), "2");
}

#[test]
fn a_dependent_is_the_same_only_after_the_same_job() {
    let s = sandbox();
    let after = |job: &str| {
        s.ok(&format!(
            "slurm-submit --once -- true {job} | slurm-submit --once --after - -- true"
        ))
    };
    let first = after("one");
    assert_ne!(after("two"), first);
    s.ends(&first, "finished: finished 0");
    assert_eq!(after("one"), first);
}
