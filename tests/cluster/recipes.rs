//! Each recipe asks Slurm for what the launcher that it replaces asks for, and takes a stand-in
//! for its trainer through an interruption.

use crate::sandbox::Sandbox;
use crate::{field, sandbox};

/// The fields of `scontrol show job` that make up a request.
const REQUEST_FIELDS: [&str; 12] = [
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

fn with_recipes() -> Sandbox {
    let s = sandbox();
    s.copy("examples/recipes", ".")
        .copy("tests/cluster/stand-ins", ".")
        .write("configs.yaml", "- a.yaml")
        .write("a.yaml", "logging: {folder: /elsewhere}\nmeta: {}");
    s
}

/// Submits a recipe, and returns its job's id once the stand-in has saved.
fn start(s: &Sandbox, recipe: &str) -> String {
    let id = s.ok(recipe);
    s.until_logged(&id, "saved");
    id
}

/// The values of those [`REQUEST_FIELDS`] that are set, with spaces between them.
fn request(s: &Sandbox, id: &str) -> String {
    let mut values = Vec::new();
    for name in REQUEST_FIELDS {
        // Slurm's releases differ in how they write a generic resource.
        let value = field(s, id, name).replace("gres/", "").replace("gres:", "");
        if !["", "0", "(null)"].contains(&value.as_str()) {
            values.push(value);
        }
    }
    values.join(" ")
}

/// Requeues the job, waits until it has finished, and returns the last line of a rank's log.
fn last_line_after_requeue(s: &Sandbox, id: &str, rank: u32) -> String {
    s.ok(&format!("scontrol requeue {id}"));
    s.ends(id, "requeued finished: finished 0");
    s.ok(&format!("slurm-logs {id} --rank {rank} -n 1"))
}

#[test]
fn dino() {
    let s = with_recipes();
    let id = start(&s, "./dino.sh --use_volta32 --comment c");
    assert_eq!(
        request(&s, &id),
        "dino learnfair 2 16 10 320G gpu:8 1-22:40:00 volta32gb c"
    );
    assert_eq!(
        last_line_after_requeue(&s, &id, 9),
        "9/16 gpu 1 from checkpoint.pth"
    );
}

#[test]
fn nanogpt() {
    let s = with_recipes();
    let id = start(&s, "./nanogpt.sh --slurm_comment c --slurm_constraint ''");
    assert_eq!(
        request(&s, &id),
        "test_job NORMAL 1 1 8 24G gpu:1,VRAM:12GB 3-00:00:00 c"
    );
    s.ok(&format!(
        "scontrol update job {id} TimeLimit=1; scancel --batch --signal USR1 {id}"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(
        s.ok(&format!("slurm-logs {id} -n 1")),
        "0/1 from hpc_ckpt_1.ckpt"
    );
    assert!(s.has(&format!("runs/{id}/final.ckpt")));
}

#[test]
fn guided_distillation() {
    let s = with_recipes();
    let recipe = "./guided-distillation.sh --num-machines 2 --num-gpus 8 --mem 320G \
                  --mail a@example.org -- --config-file a.yaml SEED 1";
    let id = start(&s, recipe);
    assert_eq!(
        request(&s, &id),
        "D2_DETR learnlab 2 2 80 320G gpu:8 3-00:00:00 END,FAIL"
    );
    assert_eq!(
        last_line_after_requeue(&s, &id, 1),
        "machine 1/2 gpus 8 from model_best.pth"
    );
    let resumed = s.json(&format!(
        "slurm-resume {id} --force --replace='--config-file={{resumed_dir}}/output/config.yaml' |
             slurm-submit --wait --json"
    ));
    assert_eq!(resumed["name"], format!("D2_DETR_resumed_from_{id}"));
}

#[test]
fn ijepa() {
    let s = with_recipes();
    let id = start(&s, "./ijepa.sh configs.yaml --nodes 2");
    assert_eq!(
        request(&s, &id),
        "ijepa learnfair 2 2 10 gpu:56320 gpu:1 2-23:40:00"
    );
    assert_eq!(
        last_line_after_requeue(&s, &id, 1),
        "1/2 from jepa-latest.pth.tar"
    );
    assert!(s.has(&format!("logs/job_{id}/jepa-latest.pth.tar")));
}

#[test]
fn vissl() {
    let s = with_recipes();
    let recipe = "./vissl.sh -p learnlab --run-dir swav --stage-dir /scratch --stage train=src \
                  -- 'config.DATA.TRAIN.DATA_PATHS=[{stage.train}]'";
    let id = start(&s, recipe);
    assert_eq!(
        request(&s, &id),
        "vissl learnlab 1 1 64 250G gpu:8 3-00:00:00"
    );
    assert_eq!(
        last_line_after_requeue(&s, &id, 0),
        "node 0 procs 8 from model_phase1.torch"
    );
    // The training is finished, so submitting it again only prints its directory.
    assert!(s.ok(recipe).ends_with("/swav"));
}
