//! `slurm-checkpoint --follow`.

use crate::sandbox;
use crate::sandbox::{SAVE, UNTIL_GO};

/// Notes the name and the contents of each checkpoint at the moment when it is printed.
const READ_EACH: &str = r#"while read -r c; do echo "${c##*/} $(cat "$c")" >> seen; done"#;
/// Waits until the reader has had so many.
const UNTIL_SEEN: &str =
    r#"seen() { until [ -e seen ] && [ $(wc -l < seen) -ge $1 ]; do sleep .1; done; }"#;

#[test]
fn each_checkpoint_is_printed_once_and_whole_across_a_restart() {
    let s = sandbox();
    s.script(
        "train",
        &format!(
            r#"{UNTIL_SEEN}
            n=$((SLURMLINE_ATTEMPT * 2))
            for step in $((n + 1)) $((n + 2)); do
                {{ printf 'first '; sleep 1.5; echo "half $step"; }} > $SLURMLINE_RUN_DIR/step_$step.ckpt
                [ $step = 4 ] || seen $step
            done
            [ $SLURMLINE_ATTEMPT = 1 ]"#
        ),
    );
    s.ok(&format!(
        "slurm-submit --retries 1 -- ./train | slurm-checkpoint --follow | {READ_EACH}"
    ));
    let expected: String = (1..=4)
        .map(|n| format!("step_{n}.ckpt first half {n}\n"))
        .collect();
    assert_eq!(s.read("seen"), expected);
}

#[test]
fn a_copy_outlives_an_overwrite_and_a_rotation() {
    for (file, cleanup) in [
        ("checkpoint.pth", "true"),
        ("step_$step.ckpt", "rm -f step_$((step - 1)).ckpt"),
    ] {
        let s = sandbox();
        s.script(
            "train",
            &format!(
                "kept=$PWD/kept; cd $SLURMLINE_RUN_DIR
                for step in 1 2 3; do
                    echo weights $step > new; mv new {file}; {cleanup}
                    until grep -qrs \"weights $step\" $kept; do sleep .1; done
                done"
            ),
        );
        let follow = "slurm-checkpoint --follow --copy-to kept last";
        let copies = s.ok(&format!("slurm-submit -- ./train > id; {follow}"));
        let contents = s.ok(&format!("cat {}", copies.replace('\n', " ")));
        assert_eq!(contents, "weights 1\nweights 2\nweights 3", "{file}");

        assert_eq!(Some(s.ok(follow).as_str()), copies.lines().last());
        assert_eq!(s.ok("ls -A kept | grep -vc gitignore"), "3");
    }
}

#[test]
fn each_copy_of_a_slow_save_in_several_files_can_be_loaded_by_a_job() {
    let s = sandbox();
    let ids = ["numbered", "in-place", "pair"].map(|layout| {
        let slowly = "--steps 80 --step-time 60 --save-time 600 --file-pause 500";
        (
            layout,
            s.ok(&sandbox::toy("", &format!("--layout {layout} {slowly}"))),
        )
    });
    let mut script = String::new();
    for (layout, id) in &ids {
        script += &format!(
            r#"slurm-checkpoint --follow --copy-to kept {id} | while read -r c; do
                slurm-submit -- toy_trainer --out {{run_dir}} --layout {layout} --steps 80 --resume "$c"
            done > {layout}.ids &
            "#
        );
    }
    s.ok(&format!("{script} wait"));
    for (layout, _) in ids {
        let starts = s.ok(&format!("slurm-wait < {layout}.ids | slurm-logs | grep -o 'starts at step [0-9]*' | cut -d ' ' -f 4"));
        let steps: Vec<_> = starts.lines().collect();
        assert!(
            steps.len() > 1 && !steps.contains(&"0"),
            "{layout}: {steps:?}"
        );
    }
}

#[test]
fn what_was_carried_in_or_cut_is_not_printed() {
    let s = sandbox();
    s.write("save", SAVE).script(
        "train",
        "./save $1; : > $SLURMLINE_RUN_DIR/step_9.ckpt; exit 1",
    );
    let id = s.ok("slurm-submit -- ./train 1");
    s.ends(&id, "crashed: failed 1");
    let resumed = s.ok(&format!("slurm-resume {id} -- ./train 2 | slurm-submit"));
    s.says(
        &format!("slurm-checkpoint -f {resumed} | {READ_EACH}"),
        0,
        "ended as failed",
    );
    assert_eq!(s.read("seen"), "step_2.ckpt weights 2\n");
}

#[test]
fn it_stops_when_its_reader_does_and_refuses_copies_among_the_originals() {
    let s = sandbox();
    s.write("save", SAVE)
        .script("train", &format!("./save 1 2; {UNTIL_GO}"));
    let id = s.ok("slurm-submit -- ./train");
    assert!(
        s.ok(&format!("slurm-checkpoint -f {id} | head -1"))
            .ends_with("/step_1.ckpt")
    );
    assert_eq!(s.status(&id, "state"), "running");
    s.says(
        &format!("slurm-checkpoint -f --copy-to runs/{id}/kept {id}"),
        2,
        "is inside",
    );
    assert_eq!(
        s.ok(&format!("cat $(slurm-checkpoint --copy-to kept {id})")),
        "weights 2"
    );
}
