//! Each recipe asks for what its launcher asks for, and takes a stand-in for its trainer through an interruption.

use crate::sandbox::Sandbox;
use crate::{field, sandbox};

const FIELDS: [&str; 12] = [
    "JobName",
    "Partition",
    "NumNodes",
    "NumTasks",
    "CPUs/Task",
    "MinMemoryNode",
    "MemPerTres",
    "TresPerNode",
    "TimeLimit",
    "Features",
    "Comment",
    "MailType",
];

/// Submits the recipe and checks its request, once its stand-in has saved.
fn start(recipe: &str, request: &str) -> (Sandbox, String) {
    let s = sandbox();
    s.copy("examples/recipes", ".")
        .copy("tests/cluster/stand-ins", ".");
    s.write("configs.yaml", "- a.yaml")
        .write("a.yaml", "logging: {folder: /elsewhere}\nmeta: {}");
    let id = s.ok(recipe);
    s.until_logged(&id, "saved");
    let values = FIELDS.map(|name| {
        field(&s, &id, name)
            .replace("gres/", "")
            .replace("gres:", "")
            .replace("(null)", "")
    });
    assert_eq!(
        values
            .iter()
            .filter(|value| !["", "0"].contains(&value.as_str()))
            .cloned()
            .collect::<Vec<_>>()
            .join(" "),
        request
    );
    (s, id)
}

fn requeue_and_see(s: &Sandbox, id: &str, rank: u32, line: &str) {
    s.ok(&format!("scontrol requeue {id}"));
    s.ends(id, "requeued finished: finished 0");
    assert_eq!(s.ok(&format!("slurm-logs {id} --rank {rank} -n 1")), line);
}

#[test]
fn dino() {
    let (s, id) = start(
        "./dino.sh --use_volta32 --comment c",
        "dino learnfair 2 16 10 320G gpu:8 1-22:40:00 volta32gb c",
    );
    requeue_and_see(&s, &id, 9, "9/16 gpu 1 from checkpoint.pth");
}

#[test]
fn nanogpt() {
    let (s, id) = start(
        "./nanogpt.sh --slurm_comment c --slurm_constraint ''",
        "test_job NORMAL 1 1 8 24G gpu:1,VRAM:12GB 3-00:00:00 c",
    );
    s.ok(&format!(
        "scontrol update job {id} TimeLimit=1; scancel --batch --signal USR1 {id}"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(
        s.ok(&format!(
            "slurm-logs {id} -n 1; ls runs/{id}/final.ckpt | wc -l"
        )),
        "0/1 from hpc_ckpt_1.ckpt\n1"
    );
}

#[test]
fn guided_distillation() {
    let recipe = "./guided-distillation.sh --num-machines 2 --num-gpus 8 --mem 320G --mail a@example.org -- --config-file a.yaml SEED 1";
    let (s, id) = start(recipe, "D2_DETR learnlab 2 2 80 320G gpu:8 3-00:00:00 END");
    requeue_and_see(&s, &id, 1, "machine 1/2 gpus 8 from model_best.pth");
    let resumed = s.json(&format!("slurm-resume {id} --force --replace='--config-file={{resumed_dir}}/output/config.yaml' | slurm-submit --wait --json"));
    assert_eq!(resumed["name"], format!("D2_DETR_resumed_from_{id}"));
}

#[test]
fn ijepa() {
    let (s, id) = start(
        "./ijepa.sh configs.yaml --nodes 2",
        "ijepa learnfair 2 2 10 gpu:56320 gpu:1 2-23:40:00",
    );
    requeue_and_see(&s, &id, 1, "1/2 from jepa-latest.pth.tar");
    assert!(s.has(&format!("logs/job_{id}/jepa-latest.pth.tar")));
}

#[test]
fn vissl() {
    let recipe = "./vissl.sh -p learnlab --run-dir swav --stage-dir /scratch --stage train=src -- 'config.DATA.TRAIN.DATA_PATHS=[{stage.train}]'";
    let (s, id) = start(recipe, "vissl learnlab 1 1 64 250G gpu:8 3-00:00:00");
    requeue_and_see(&s, &id, 0, "node 0 procs 8 from model_phase1.torch");
    assert!(s.ok(recipe).ends_with("/swav"));
}
