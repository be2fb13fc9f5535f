//! Which checkpoint is chosen, and what counts as progress.

use std::os::unix::fs::symlink;

use crate::fixture::{COMPLETE, CUT, chosen, search, tree, write};

#[test]
fn each_convention_needs_no_flags() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (
            &[
                ("checkpoint.pth", COMPLETE),
                ("checkpoint0020.pth", COMPLETE),
            ],
            "checkpoint.pth",
        ),
        (
            &[("checkpoint0020.pth", COMPLETE), ("checkpoint.pth", CUT)],
            "checkpoint0020.pth",
        ),
        (
            &[
                ("o/model_9.pth", COMPLETE),
                ("o/model_best.pth", COMPLETE),
                ("o/last_checkpoint", "\u{feff}model_best.pth \r\n"),
            ],
            "o/model_best.pth",
        ),
        (
            &[
                ("model_9.pth", COMPLETE),
                ("last_checkpoint", "model_9.pth"),
                ("model_19.pth", COMPLETE),
            ],
            "model_19.pth",
        ),
        (
            &[
                ("model_9.pth", COMPLETE),
                ("last_checkpoint", "model_19.pth"),
            ],
            "model_9.pth",
        ),
        (
            &[("j-latest.pth.tar", COMPLETE), ("j-ep50.pth.tar", COMPLETE)],
            "j-latest.pth.tar",
        ),
        (
            &[
                ("model_phase10.torch", COMPLETE),
                ("model_phase9.torch", COMPLETE),
            ],
            "model_phase10.torch",
        ),
        (
            &[
                ("model_phase1.torch", COMPLETE),
                ("model_iteration50.torch", COMPLETE),
                ("model_phase2.torch", COMPLETE),
            ],
            "model_phase2.torch",
        ),
        (
            &[
                ("model_phase1.torch", COMPLETE),
                ("model_phase2.torch", COMPLETE),
                ("model_phase2_shard0.torch", CUT),
            ],
            "model_phase1.torch",
        ),
        (
            &[
                ("l/version_7/checkpoints/last.ckpt", COMPLETE),
                ("l/version_7/checkpoints/last-v1.ckpt", COMPLETE),
            ],
            "l/version_7/checkpoints/last-v1.ckpt",
        ),
        (
            &[("last.ckpt", COMPLETE), ("hpc_ckpt_1.ckpt", COMPLETE)],
            "hpc_ckpt_1.ckpt",
        ),
        (
            &[
                ("checkpoint-5/trainer_state.json", "{}"),
                ("checkpoint-10/optimizer.pt", COMPLETE),
                ("model.pt", COMPLETE),
            ],
            "checkpoint-5",
        ),
        (
            &[
                ("checkpoint-5/trainer_state.json", "{}"),
                ("checkpoint-10/trainer_state.json", "{\"a"),
            ],
            "checkpoint-5",
        ),
        (
            &[
                ("checkpoint-5/trainer_state.json", "{}"),
                ("checkpoint-5/checkpoint-is-incomplete.txt", ""),
            ],
            "",
        ),
        (
            &[
                ("a/__0_0.distcp", "x"),
                ("a/.metadata", "x"),
                ("b/__0_0.distcp", "x"),
            ],
            "a",
        ),
        (
            &[
                ("global_step5/m.pt", COMPLETE),
                ("latest", "global_step5"),
                ("global_step9/m.pt", COMPLETE),
            ],
            "global_step5",
        ),
        (
            &[
                ("iter_0000050/r/m.pt", COMPLETE),
                ("latest_checkpointed_iteration.txt", "50\n"),
            ],
            "iter_0000050",
        ),
        (
            &[
                ("release/r/m.pt", COMPLETE),
                ("latest_checkpointed_iteration.txt", "release"),
            ],
            "release",
        ),
        (
            &[
                ("10/default/d", "x"),
                ("9/default/d", "x"),
                ("11.orbax-checkpoint-tmp-3/_CHECKPOINT_METADATA", "x"),
            ],
            "10",
        ),
        (&[("run_07/_CHECKPOINT_METADATA", "x")], "run_07"),
        (
            &[
                ("step_1.safetensors", "\x02\0\0\0\0\0\0\0{}"),
                (
                    "step_2.safetensors",
                    "\x1c\0\0\0\0\0\0\0{\"w\":{\"data_offsets\":[0,8]}}1234",
                ),
            ],
            "step_1.safetensors",
        ),
        (&[("epoch_3/sample.png", "x"), ("last.ckpt", "")], ""),
    ];
    for (files, expected) in cases {
        assert_eq!(chosen(&tree(files)), *expected, "{files:?}");
    }
}

#[test]
fn a_step_is_incomplete_if_any_of_its_files_is() {
    let dir = tree(&[
        ("model_10.pt", COMPLETE),
        ("model_20.pt", COMPLETE),
        ("optimizer_20.pt", CUT),
    ]);
    assert_eq!(chosen(&dir), "model_10.pt");
}

#[test]
fn a_linked_data_set_is_not_searched() {
    let dir = tree(&[]);
    let data = tree(&[("shard_1.pt", COMPLETE)]);
    symlink(data.path(), dir.path().join("data")).unwrap();
    assert_eq!(chosen(&dir), "");
}

#[test]
fn rewriting_old_steps_is_no_progress() {
    let dir = tree(&[("model_100.pth", COMPLETE), ("model_200.pth", COMPLETE)]);
    let before = search(&dir).inventory().unwrap().mark();

    write(&dir.path().join("model_200.pth"), COMPLETE, 2000);
    let rewritten = search(&dir).inventory().unwrap();
    assert!(!rewritten.advanced_since(before.as_ref()));

    write(&dir.path().join("model_300.pth"), COMPLETE, 2001);
    let advanced = search(&dir).inventory().unwrap();
    assert!(advanced.advanced_since(before.as_ref()));
}
