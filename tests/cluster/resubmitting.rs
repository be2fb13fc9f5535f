//! `--restart resubmit`, and jobs that wait for one whose end Slurm gets wrong.

use crate::sandbox::{SAVE, Sandbox};
use crate::{PREEMPTIBLE, preempt, sandbox, slurms_verdict, take_turn};

/// The warning comes as soon as the trainer can take it, and Slurm refuses a requeue.
const SUBMIT: &str = "slurm-submit --restart resubmit --sbatch=--no-requeue -t 10 --warn 599s";

/// Notes its Slurm job in `jobs`. It saves on the warning, and ends in attempt `$1` once `go` is there.
const TRAINER: &str = r#"
    echo $SLURM_JOB_ID >> $SLURMLINE_RUN_DIR/jobs
    echo "attempt $SLURMLINE_ATTEMPT has ${SLURMLINE_CHECKPOINT##*/} and $SET_UP in $TMPDIR"
    [ $SLURMLINE_ATTEMPT = $1 ] || trap './save $((SLURMLINE_ATTEMPT + 1)); exit' USR1
    until [ $SLURMLINE_ATTEMPT = $1 -a -e go ]; do sleep .2; done"#;

fn with_trainer() -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).script("train", TRAINER);
    s
}

fn jobs_of(s: &Sandbox, id: &str) -> Vec<String> {
    let jobs = s.read(&format!("runs/{id}/jobs"));
    jobs.lines().map(str::to_owned).collect()
}

/// How many jobs Slurm has been given from the sandbox's project.
fn submitted(s: &Sandbox) -> String {
    s.ok("squeue -h -t all -o %Z | grep -cx $PWD")
}

#[test]
fn the_first_id_names_the_run_and_dependents_wait_for_its_real_end() {
    let s = with_trainer();
    let id = s.ok(&format!(
        "TMPDIR=/var/tmp {SUBMIT} --hold --setup 'export SET_UP=x$SET_UP' -- ./train 2"
    ));
    let after = format!("slurm-submit --after {id} -- slurm-status {id} --get state");
    let early = s.ok(&after);
    let foreign = s.ok(&format!(
        "sbatch --parsable -o seen -d afterok:{id} --wrap 'slurm-status {id} --get state'"
    ));
    s.ok(&format!("scontrol release {id}"));
    s.until_logged(&id, "attempt 2 has step_2.ckpt and x in /var/tmp");
    let late = s.ok(&after);
    assert_eq!(s.status(&id, "state"), "running");
    s.says(&format!("slurm-resume {id}"), 1, "running");
    let jobs = jobs_of(&s, &id);
    assert!(jobs[0] == id && jobs[1] != id && jobs[2] != jobs[1]);
    assert_eq!(s.status(&jobs[2], "id"), id);

    s.write("go", "");
    s.ends(&id, "timeout timeout finished: finished 0");
    for dependent in [early, late] {
        s.ends(&dependent, "finished: finished 0");
        assert_eq!(s.log(&dependent), "finished");
    }
    assert_eq!(slurms_verdict(&s, &foreign), "COMPLETED 0:0");
    assert_eq!(s.read("seen"), "finished\n");
    assert_eq!(submitted(&s), "6");
}

#[test]
fn a_cancel_by_the_first_id_reaches_the_latest_job_and_a_resume_goes_on() {
    let s = with_trainer();
    let id = s.ok(&format!("{SUBMIT} -- ./train 1"));
    let dependent = s.ok(&format!("slurm-submit --after {id} -- touch ran"));
    s.until_logged(&id, "attempt 1 has");
    s.ok(&format!("slurm-cancel {id}"));
    s.ends(&id, "timeout cancelled: cancelled 1");
    assert!(slurms_verdict(&s, &jobs_of(&s, &id)[1]).starts_with("CANCELLED"));
    s.says(&format!("slurm-wait {dependent}"), 1, "cancelled");
    assert!(!s.has("ran"));

    s.write("go", "");
    let resumed = s.ok(&format!(
        "slurm-resume {id} -- ./train 0 | slurm-submit --wait"
    ));
    assert!(s.log(&resumed).contains("attempt 0 has step_1.ckpt"));
}

#[test]
fn there_is_one_successor_when_sbatch_loses_its_answer_or_the_supervisor_dies_after_it() {
    let faults = [
        "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1",
        "kill -9 $PPID",
    ];
    for fault in faults {
        let s = with_trainer();
        s.write("go", "").fake(
            "sbatch",
            &format!(
                r#"[[ ${{@: -1}} = */successors/* ]] || exec /usr/bin/sbatch "$@"
                   /usr/bin/sbatch "$@" >> ~/successors; {fault}"#
            ),
        );
        let id = s.ok(&format!("{SUBMIT} -- ./train 1"));
        s.ends(&id, "timeout finished: finished 0");
        assert_eq!(s.ok("cat ~/successors"), jobs_of(&s, &id)[1]);
    }
}

#[test]
fn each_element_of_an_array_goes_on_by_itself_and_a_dependent_waits_for_all() {
    let s = with_trainer();
    s.write("go", "");
    let ids = s.ok(&format!(
        "slurm-sweep n=0,1,2 -- ./train {{n}} | {SUBMIT} --max-parallel 2"
    ));
    let ids: Vec<_> = ids.lines().collect();
    let (array, _) = ids[0].split_once('_').unwrap();
    let dependent = s.ok(&format!(
        "slurm-submit --after {array} -- slurm-status {array} --get state"
    ));
    s.ends(ids[0], "finished: finished 0");
    s.ends(ids[1], "timeout finished: finished 0");
    s.ends(ids[2], "timeout timeout finished: finished 0");
    s.ends(&dependent, "finished: finished 0");
    assert_eq!(s.log(&dependent), "finished\nfinished\nfinished");
}

#[test]
fn where_preemption_cancels_a_job_that_finishes_in_its_grace_time_lets_its_dependent_run() {
    let _turn = take_turn(&PREEMPTIBLE);
    let s = sandbox();
    s.script(
        "train",
        "trap 'touch $SLURMLINE_RUN_DIR/done; exit' USR1 TERM
         echo ready; while :; do sleep .2; done",
    );
    let id = s.ok("slurm-submit -p evict --gres black:1 --finished done -- ./train");
    let dependent = s.ok(&format!("slurm-submit --after {id} -- true"));
    s.until_logged(&id, "ready");
    preempt(&s, &id, "black");
    s.ends(&id, "finished: finished 0");
    s.ends(&dependent, "finished: finished 0");
}

#[test]
fn where_preemption_cancels_the_run_goes_on_as_a_new_job() {
    let _turn = take_turn(&PREEMPTIBLE);
    let s = with_trainer();
    s.write("go", "");
    let id = s.ok(
        "slurm-submit --restart resubmit --sbatch=--no-requeue -p evict --gres black:1 -- ./train 1",
    );
    s.until_logged(&id, "attempt 0 has");
    preempt(&s, &id, "black");
    s.ends(&id, "preempted finished: finished 0");
}

#[test]
fn a_successor_needs_neither_the_submit_directory_nor_what_the_set_up_exports() {
    let s = with_trainer();
    s.write("go", "");
    let id = s.ok(&format!(
        "project=$PWD; mkdir gone; cd gone
         {SUBMIT} --run-dir $project/runs/%j --chdir $project \
             --setup 'export SBATCH_PARTITION=none; rmdir ../gone || true' -- $project/train 1"
    ));
    s.ends(&id, "timeout finished: finished 0");
}

#[test]
fn a_run_that_was_reported_as_ended_submits_no_successor() {
    let s = with_trainer();
    // To the user, Slurm seems to have given the job up, as it does one whose node is cut off.
    let id = s.ok("slurm-submit --restart resubmit -- ./train 1");
    s.until_logged(&id, "attempt 0 has");
    s.ok(&format!(
        r#"mkdir late; printf '#!/bin/bash\n/usr/bin/squeue "$@" | sed s/RUNNING/NODE_FAIL/' > late/squeue
           chmod +x late/squeue; PATH=$PWD/late:$PATH slurm-status {id} --get state | grep failed
           scancel --signal USR1 {id}"#
    ));
    slurms_verdict(&s, &id);
    assert_eq!(submitted(&s), "1");
}
