//! The local queue: cancelling a job in its set-up, and sharing GPUs between separate submits.

use crate::sandbox;
use crate::sandbox::Sandbox;

/// Succeeds if none of the processes in the file `pids` is left.
const ALL_GONE: &str = "for pid in $(cat pids); do [ ! -e /proc/$pid ] || exit; done";

/// A trainer that notes its GPUs in `NAME.gpus`, and runs until there is a file `NAME.stop`.
/// If another trainer has one of its GPUs, it fails.
const TRAINER: &str = r#"#!/bin/bash
set -e
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do mkdir busy-$gpu; done
echo $CUDA_VISIBLE_DEVICES > $1.tmp; mv $1.tmp $1.gpus
until [ -e $1.stop ]; do sleep .1; done
sleep .2
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do rm -r busy-$gpu; done
"#;

/// A machine on which nvidia-smi lists `count` GPUs.
fn with_gpus(count: u32) -> Sandbox {
    let s = sandbox();
    let listing = format!(
        "for n in $(seq 0 {}); do echo \"GPU $n: A100 (UUID: GPU-a$n-f)\"; done",
        count - 1
    );
    s.fake("nvidia-smi", &listing).write("train", TRAINER);
    s
}

/// Submits a trainer with one GPU, and waits until it runs.
fn start_trainer(s: &Sandbox, name: &str, options: &str) -> String {
    let id = s.ok(&format!(
        "slurm-submit --gpus-per-node 1 {options} -- ./train {name}"
    ));
    s.until(&format!(
        "[ -e {name}.gpus ] || slurm-status {id} --get exit_code | grep ."
    ));
    id
}

#[track_caller]
fn assert_stays_pending(s: &Sandbox, id: &str) {
    s.stderr(&format!("slurm-wait {id} --timeout 1s"), 124);
    assert_eq!(s.ok(&format!("slurm-status {id} --get state")), "pending");
}

/// Cancels a job once its set-up has written `pids`, and expects those processes to end.
#[track_caller]
fn cancel_during(setup: &str) -> Sandbox {
    let s = sandbox();
    s.write("setup", setup);
    let id = s.ok("slurm-submit --setup ./setup --setup 'touch went-on' -- touch went-on");
    s.until("[ -e pids ]");
    s.ok(&format!("slurm-cancel {id}"));
    s.ok(&format!(
        "timeout 20 bash -c 'until ({ALL_GONE}); do sleep .1; done'"
    ));
    s.ends(&id, ": cancelled 1");
    assert!(!s.has("went-on"));
    s
}

#[test]
fn a_cancel_stops_the_set_up_and_its_children() {
    let s = cancel_during(
        "#!/bin/bash\ntrap 'touch cleaned-up; exit' TERM\n\
         sleep 60 & echo $$ $! > tmp; mv tmp pids; wait",
    );
    assert!(s.has("cleaned-up"));
}

#[test]
fn a_set_up_that_ignores_term_is_killed_with_a_child_outside_its_group() {
    cancel_during(
        "#!/bin/bash\ntrap '' TERM; set -m\nsleep 60 & echo $$ $! > tmp; mv tmp pids; wait",
    );
}

#[test]
fn cancelled_jobs_that_are_next_in_line_run_no_set_up() {
    let s = sandbox();
    s.write("train", "#!/bin/bash\nuntil [ -e stop ]; do sleep .1; done");
    s.ok(
        "slurm-sweep n=0,1,2,3,4 -- ./train {n} | slurm-submit --max-parallel 1 \
          --setup 'echo $SLURMLINE_LOCAL_JOB >> set-up'",
    );
    s.ok("slurm-cancel local-1_1 local-1_2 local-1_3; touch stop; slurm-wait local-1_4");
    assert_eq!(s.read("set-up"), "local-1_0\nlocal-1_4\n");
}

#[test]
fn separate_submits_get_different_gpus() {
    let s = with_gpus(2);
    let first = start_trainer(&s, "a", "");
    let second = start_trainer(&s, "b", "");
    s.ok(&format!("touch a.stop b.stop; slurm-wait {first} {second}"));
    assert_eq!(s.ok("cat a.gpus b.gpus"), "0\n1");
}

#[test]
fn a_job_waits_for_a_gpu_in_use_however_it_names_it() {
    let s = with_gpus(2);
    start_trainer(&s, "a", "");
    let id = s.ok("CUDA_VISIBLE_DEVICES=GPU-a0 slurm-submit --gpus-per-node 1 -- ./train b");
    assert_stays_pending(&s, &id);
    s.ok("touch a.stop b.stop");
    s.ends(&id, "finished: finished 0");
    assert_eq!(s.read("b.gpus"), "GPU-a0\n");
}

#[test]
fn racing_jobs_of_several_gpus_all_run_and_never_share_one() {
    let s = with_gpus(3);
    s.ok(
        "touch a.stop; for gpus in 0,1 1,2 2,0 0,1,2; do CUDA_VISIBLE_DEVICES=$gpus \
          slurm-submit --gpus-per-node 2 --ntasks-per-node 1 -- ./train a >> ids & done; wait",
    );
    assert_eq!(s.ok("slurm-wait $(cat ids) | wc -l"), "4");
}

#[test]
fn the_only_gpu_stays_with_a_job_whose_queue_was_killed_and_is_free_once_that_is_killed_too() {
    let s = with_gpus(1);
    start_trainer(
        &s,
        "a",
        "--setup 'echo $PPID > queue; echo $$ > supervisor'",
    );
    s.ok("kill -9 $(cat queue)");
    let id = s.ok("slurm-submit --gpus-per-node 1 -- true");
    assert_stays_pending(&s, &id);
    s.ok("kill -9 $(cat supervisor); touch a.stop");
    s.ends(&id, "finished: finished 0");
}

#[test]
fn a_job_whose_history_cannot_be_read_is_not_taken_for_lost() {
    let s = with_gpus(1);
    let id = start_trainer(&s, "a", "--setup 'echo $PPID > queue'");
    let history = format!("runs/{id}/slurmline/history.jsonl");
    s.ok(&format!(
        "kill -9 $(cat queue); mv {history} aside; mkdir {history}"
    ));
    assert_stays_pending(&s, &id);
    s.ok(&format!(
        "rm -r {history}; mv aside {history}; touch a.stop"
    ));
    s.ends(&id, "finished: finished 0");
}
