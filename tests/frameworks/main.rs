//! Real frameworks, unchanged, through a time limit on the real cluster.

#![allow(clippy::unwrap_used, reason = "a panic in a helper fails its test")]

#[path = "../sandbox.rs"]
mod sandbox;

mod runtimes;

use sandbox::Sandbox;

/// The warning comes after 45 seconds, by when a framework has been imported and trains.
const LIMIT: &str = "-t 2 --warn 75s";

const IN_ENVIRONMENT: &str = "PATH=~/../frameworks/bin:$PATH OMP_NUM_THREADS=1";

const LIGHTNING: &str = "--profile hydra-lightning -- python with_lightning.py";

const TRANSFORMERS: &str =
    "--profile transformers -- python with_transformers.py --enable_jit_checkpoint";

fn with_trainers() -> Sandbox {
    let s = Sandbox::on_cluster();
    s.copy("tests/frameworks", ".").copy("examples", ".");
    s
}

/// Submits a job in the frameworks' Python environment, and returns its id.
fn submit(s: &Sandbox, options_and_command: &str) -> String {
    s.ok(&format!(
        "{IN_ENVIRONMENT} slurm-submit {options_and_command}"
    ))
}

/// The numbers after `words` in rank 0's log.
fn steps(s: &Sandbox, id: &str, words: &str) -> Vec<u32> {
    let numbers = s.ok(&format!(
        "slurm-logs {id} | grep -ao '{words} [0-9]*' | sed 's/.* //'"
    ));
    numbers.lines().map(|step| step.parse().unwrap()).collect()
}

#[track_caller]
fn assert_resumed_once(s: &Sandbox, id: &str) {
    let starts = steps(s, id, "starts at step");
    assert!(matches!(starts[..], [0, later] if later > 0), "{starts:?}");
}

#[test]
fn lightning_under_hydra_restarts_exactly_once_per_limit() {
    let s = with_trainers();
    let id = submit(&s, &format!("-N 2 {LIMIT} {LIGHTNING}"));
    s.ends(&id, "timeout finished: finished 0");
    s.ok(&format!("scontrol show job {id} | grep Restarts=1"));
    // Lightning trains on until its requeue takes effect, and may end an epoch and save again.
    let offered = s.status(&id, "attempts.1.checkpoint");
    let at_warning = format!("runs/{id}/hpc_ckpt_1.ckpt");
    assert!(s.has(&at_warning));
    s.ok(&format!("test ! '{offered}' -ot {at_warning}"));
    assert_resumed_once(&s, &id);
}

#[test]
fn lightning_stays_cancelled() {
    for cancel in ["scancel", "slurm-cancel --save"] {
        let s = with_trainers();
        let id = submit(&s, LIGHTNING);
        s.until_logged(&id, "starts at step");
        s.ok(&format!("{cancel} {id}"));
        s.until(&format!("test -z \"$(squeue -h -j {id})\""));
        s.ends(&id, "cancelled: cancelled 1");
        let has_saved = s.has(&format!("runs/{id}/hpc_ckpt_1.ckpt"));
        assert_eq!(has_saved, cancel.ends_with("--save"), "{cancel}");
    }
}

#[test]
fn the_hugging_face_trainer_saves_on_term_and_resumes() {
    let s = with_trainers();
    let id = submit(&s, &format!("{LIMIT} --warn-signal TERM {TRANSFORMERS}"));
    s.ends(&id, "timeout finished: finished 0");
    assert_resumed_once(&s, &id);
}

#[test]
fn the_warning_reaches_torchruns_workers() {
    let s = with_trainers();
    // A step takes a second (1e-00) in attempt 0, and next to nothing (1e-11) after it.
    let command = "torchrun --nnodes {nodes} --node-rank {node_rank} --nproc-per-node 2 \
                   --master-addr {master_addr} --master-port {master_port} \
                   ddp.py --out {run_dir} --steps 100 --pause 1e-{attempt}{attempt}";
    let id = submit(&s, &format!("-N 2 --per-node {LIMIT} -- {command}"));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(
        steps(&s, &id, "told to stop at step").last(),
        steps(&s, &id, "starts at step").last()
    );
}

#[test]
fn lightning_and_the_hugging_face_trainer_pass_a_rehearsal_with_their_profiles() {
    for (job, signal) in [(LIGHTNING, "USR1"), (TRANSFORMERS, "TERM")] {
        let rehearse = format!("{IN_ENVIRONMENT} slurm-rehearse --rehearsal-time 3 {job}");
        with_trainers().says(&rehearse, 0, &format!("it saves on {signal}"));
    }
}
