//! A job runs the code as it was submitted.

use crate::sandbox;
use crate::sandbox::UNTIL_GO;

#[test]
fn the_job_runs_its_snapshot_in_the_same_directory_and_so_does_its_resume() {
    let s = sandbox();
    let trainer = "
        echo old ${PWD#$SLURMLINE_RUN_DIR/} $(cat ../datasets/coco)
        mkdir -p checkpoints
        echo w > checkpoints/step_1.ckpt
        exit 3";
    s.script("sub/train", trainer)
        .write("datasets/coco", "images")
        .write("slurmline.toml", "");
    let gate = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let id = s.ok(&format!(
        "cd sub; slurm-snapshot -- $PWD/train | slurm-submit --after {gate}"
    ));
    s.script("sub/train", &trainer.replace("old", "new"));
    s.write("go", "");
    s.ends(&id, "crashed: failed 3");
    assert_eq!(s.log(&id), "old code/sub images");
    assert_eq!(
        s.ok(&format!("slurm-snapshot --diff {id}")),
        "A go\nM sub/train"
    );
    assert_eq!(s.ok("find sub runs/.slurmline -name checkpoints"), "");

    s.stderr(&format!("slurm-resume {id} | slurm-submit --wait"), 3);
    assert_eq!(s.output("last"), "old code/sub images");
    let checkpoint = s.status("last", "attempts.0.checkpoint");
    assert!(checkpoint.ends_with("/code/sub/checkpoints/step_1.ckpt"));

    s.stderr(
        "slurm-resume last | slurm-snapshot - | slurm-submit --wait",
        3,
    );
    assert_eq!(s.output("last"), "new code/sub images");
}

#[test]
fn submit_says_what_is_linked_and_what_the_job_will_not_see() {
    let s = sandbox();
    s.write("data/x", "")
        .write("start.pth", "w")
        .write("big/file", "linked")
        .write("../outside.yaml", "");
    let said = s.stderr(
        "slurm-submit --snapshot --link big --wait \
         -- bash -c 'cat big/file' start.pth ~/outside.yaml",
        0,
    );
    for words in [
        "links to the originals: data, big",
        "will not see `start.pth`",
        "outside.yaml` is not in the snapshot",
        "code: copied",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert_eq!(s.log("last"), "linked");
}

#[test]
fn a_results_directory_is_the_runs_own_and_a_path_to_live_code_is_warned_of() {
    let s = sandbox();
    s.write("results/README", "");
    s.script("train", "echo w > results/model_5.pt");
    s.says(
        "slurm-submit --snapshot --wait -- bash -c \"true; $PWD/train\"",
        0,
        "train is the original",
    );
    let checkpoint = s.ok("slurm-checkpoint last");
    assert!(checkpoint.ends_with("/code/results/model_5.pt"));
}
