//! Real frameworks, unchanged, through a time limit on the real cluster.

#[path = "../sandbox.rs"]
mod sandbox;

use sandbox::Sandbox;

/// The warning comes after 45 seconds, by when a framework has been imported and trains.
const LIMIT: &str = "-t 2 --warn 75s";

fn submit(options_and_command: &str) -> (Sandbox, String) {
    let s = Sandbox::on_cluster();
    s.copy("tests/frameworks", ".").copy("examples", ".");
    let id = s.ok(&format!(
        "PATH=~/../frameworks/bin:$PATH OMP_NUM_THREADS=1 slurm-submit {options_and_command}"
    ));
    (s, id)
}

/// The numbers after `words` in rank 0's log.
fn steps(s: &Sandbox, id: &str, words: &str) -> Vec<u32> {
    s.ok(&format!(
        "slurm-logs {id} | grep -ao '{words} [0-9]*' | sed 's/.* //'"
    ))
    .lines()
    .map(|step| step.parse().unwrap())
    .collect()
}

const LIGHTNING: &str = r#"--resume-arg "ckpt_path='{checkpoint}'" -- python with_lightning.py hydra.run.dir={run_dir}"#;

#[test]
fn lightning_under_hydra_restarts_exactly_once_per_limit() {
    let (s, id) = submit(&format!("-N 2 {LIMIT} {LIGHTNING}"));
    s.ends(&id, "timeout finished: finished 0");
    s.ok(&format!("scontrol show job {id} | grep Restarts=1; slurm-status {id} --get attempts.1.checkpoint | grep hpc_ckpt_1"));
    assert!(matches!(steps(&s, &id, "starts at step")[..], [0, (1..)]));
}

#[test]
fn lightning_stays_cancelled() {
    for cancel in ["scancel", "slurm-cancel --save"] {
        let (s, id) = submit(LIGHTNING);
        s.until_logged(&id, "starts at step");
        s.ok(&format!("{cancel} {id}"));
        s.until(&format!("test -z \"$(squeue -h -j {id})\""));
        s.ends(&id, "cancelled: cancelled 1");
        assert_eq!(
            s.has(&format!("runs/{id}/hpc_ckpt_1.ckpt")),
            cancel != "scancel"
        );
    }
}

#[test]
fn the_hugging_face_trainer_saves_on_term_and_resumes() {
    let resume = "--resume-arg=--resume_from_checkpoint={checkpoint}";
    let (s, id) = submit(&format!(
        "{LIMIT} --warn-signal TERM {resume} -- python with_transformers.py --output_dir {{run_dir}} --enable_jit_checkpoint"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert!(matches!(steps(&s, &id, "starts at step")[..], [0, (1..)]));
}

#[test]
fn the_warning_reaches_torchruns_workers() {
    // A step takes a second in attempt 0, and next to nothing after it.
    let launcher = "torchrun --nnodes {nodes} --node-rank {node_rank} --nproc-per-node 2 --master-addr {master_addr} --master-port {master_port}";
    let (s, id) = submit(&format!(
        "-N 2 --per-node {LIMIT} -- {launcher} ddp.py --out {{run_dir}} --steps 100 --pause 1e-{{attempt}}{{attempt}}"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(
        steps(&s, &id, "told to stop at step").last(),
        steps(&s, &id, "starts at step").last()
    );
}
