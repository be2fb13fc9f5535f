//! A job runs the code as it was submitted.

use crate::sandbox;

#[test]
fn the_job_runs_frozen_code_in_the_same_directory_and_so_does_its_resume() {
    let s = sandbox();
    let script = |word| {
        format!(
            "#!/bin/bash\necho {word} ${{PWD#$SLURMLINE_RUN_DIR/}} $(cat ../datasets/coco)\nmkdir -p checkpoints; echo w > checkpoints/step_1.ckpt; exit 3"
        )
    };
    s.write("sub/train", script("old"))
        .write("datasets/coco", "images")
        .write("slurmline.toml", "");
    let gate = s.ok("slurm-submit -- bash -c 'until [ -e go ]; do sleep .1; done'");
    let id = s.ok(&format!(
        "cd sub; slurm-snapshot -- $PWD/train | slurm-submit --after {gate}"
    ));
    s.write("sub/train", script("new")).write("go", "");
    s.ends(&id, "crashed: failed 3");
    assert_eq!(s.ok(&format!("slurm-logs {id}")), "old code/sub images");
    assert_eq!(
        s.ok(&format!("slurm-snapshot --diff {id}")),
        "A go\nM sub/train"
    );
    assert_eq!(s.ok("find sub runs/.slurmline -name checkpoints"), "");

    s.stderr(&format!("slurm-resume {id} | slurm-submit --wait"), 3);
    assert_eq!(s.ok("slurm-logs last -n 1"), "old code/sub images");
    assert!(
        s.ok("slurm-status last --get attempts.0.checkpoint")
            .ends_with("/code/sub/checkpoints/step_1.ckpt")
    );
    s.stderr(
        "slurm-resume last | slurm-snapshot - | slurm-submit --wait",
        3,
    );
    assert_eq!(s.ok("slurm-logs last -n 1"), "new code/sub images");
}

#[test]
fn submit_says_what_is_linked_and_what_the_job_will_not_see() {
    let s = sandbox();
    s.write("data/x", "")
        .write("start.pth", "w")
        .write("big/file", "linked")
        .write("../outside.yaml", "");
    let said = s.stderr(
        "slurm-submit --snapshot --link big --wait -- bash -c 'cat big/file' start.pth ~/outside.yaml",
        0,
    );
    for words in [
        "links to the originals: data, big",
        "will not see `start.pth`",
        "outside.yaml` is not frozen",
        "code: frozen",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert_eq!(s.ok("slurm-logs last"), "linked");
}

#[test]
fn a_results_directory_is_the_runs_own_and_a_path_to_live_code_is_warned_of() {
    let s = sandbox();
    s.write("results/README", "")
        .write("train", "#!/bin/bash\necho w > results/model_5.pt");
    s.says(
        "slurm-submit --snapshot --wait -- bash -c \"true; $PWD/train\"",
        0,
        "train is the original",
    );
    assert!(
        s.ok("slurm-checkpoint last")
            .ends_with("/code/results/model_5.pt")
    );
}
