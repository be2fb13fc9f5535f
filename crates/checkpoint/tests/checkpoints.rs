//! The checkpoint conventions of real trainers, on small stand-in files.

#![cfg(test)]

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use slurmline_checkpoint::{self as checkpoint, Pattern, Search};
use slurmline_core::options::Options;
use tempfile::TempDir;

const WHOLE: &str = "PK\x03\x04 weights PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
const TORN: &str = "PK\x03\x04 weig";

/// Files in the order they were written.
fn tree(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (second, (name, contents)) in (1000..).zip(files) {
        write(&dir.path().join(name), contents, second);
    }
    dir
}

fn write(path: &Path, contents: &str, second: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    fs::File::open(path)
        .unwrap()
        .set_modified(UNIX_EPOCH + Duration::from_secs(second))
        .unwrap();
}

fn search(dir: &TempDir) -> Search {
    Search::new(dir.path(), &Options::default()).unwrap()
}

fn chosen(dir: &TempDir) -> String {
    let inventory = search(dir).inventory().unwrap();
    inventory.chosen().map_or(String::new(), |one| {
        one.path
            .strip_prefix(dir.path())
            .unwrap()
            .display()
            .to_string()
    })
}

#[test]
fn each_convention_needs_no_flags() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (
            &[("checkpoint.pth", WHOLE), ("checkpoint0020.pth", WHOLE)],
            "checkpoint.pth",
        ),
        (
            &[("checkpoint0020.pth", WHOLE), ("checkpoint.pth", TORN)],
            "checkpoint0020.pth",
        ),
        (
            &[
                ("o/model_9.pth", WHOLE),
                ("o/model_best.pth", WHOLE),
                ("o/last_checkpoint", "\u{feff}model_best.pth \r\n"),
            ],
            "o/model_best.pth",
        ),
        (
            &[
                ("model_9.pth", WHOLE),
                ("last_checkpoint", "model_9.pth"),
                ("model_19.pth", WHOLE),
            ],
            "model_19.pth",
        ),
        (
            &[("model_9.pth", WHOLE), ("last_checkpoint", "model_19.pth")],
            "model_9.pth",
        ),
        (
            &[("j-latest.pth.tar", WHOLE), ("j-ep50.pth.tar", WHOLE)],
            "j-latest.pth.tar",
        ),
        (
            &[
                ("model_phase10.torch", WHOLE),
                ("model_phase9.torch", WHOLE),
            ],
            "model_phase10.torch",
        ),
        (
            &[
                ("model_phase1.torch", WHOLE),
                ("model_iteration50.torch", WHOLE),
                ("model_phase2.torch", WHOLE),
            ],
            "model_phase2.torch",
        ),
        (
            &[
                ("model_phase1.torch", WHOLE),
                ("model_phase2.torch", WHOLE),
                ("model_phase2_shard0.torch", TORN),
            ],
            "model_phase1.torch",
        ),
        (
            &[
                ("l/version_7/checkpoints/last.ckpt", WHOLE),
                ("l/version_7/checkpoints/last-v1.ckpt", WHOLE),
            ],
            "l/version_7/checkpoints/last-v1.ckpt",
        ),
        (
            &[("last.ckpt", WHOLE), ("hpc_ckpt_1.ckpt", WHOLE)],
            "hpc_ckpt_1.ckpt",
        ),
        (
            &[
                ("checkpoint-5/trainer_state.json", "{}"),
                ("checkpoint-10/optimizer.pt", WHOLE),
                ("model.pt", WHOLE),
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
                ("global_step5/m.pt", WHOLE),
                ("latest", "global_step5"),
                ("global_step9/m.pt", WHOLE),
            ],
            "global_step5",
        ),
        (
            &[
                ("iter_0000050/r/m.pt", WHOLE),
                ("latest_checkpointed_iteration.txt", "50\n"),
            ],
            "iter_0000050",
        ),
        (
            &[
                ("release/r/m.pt", WHOLE),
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
fn a_link_is_a_pointer_and_a_dangling_one_is_mended() {
    let dir = tree(&[("model_phase1.torch", WHOLE), ("model_phase2.torch", WHOLE)]);
    let link = dir.path().join("checkpoint.torch");
    symlink("model_phase1.torch", &link).unwrap();
    assert_eq!(chosen(&dir), "model_phase1.torch");
    fs::remove_file(dir.path().join("model_phase1.torch")).unwrap();
    assert_eq!(search(&dir).inventory().unwrap().passed_over.len(), 1);
    search(&dir).repair(drop).unwrap();
    assert_eq!(
        fs::read_link(link).unwrap(),
        Path::new("model_phase2.torch")
    );
}

#[test]
fn a_torn_fixed_name_is_kept_aside_and_restored() {
    let dir = tree(&[("checkpoint0020.pth", WHOLE), ("checkpoint.pth", TORN)]);
    search(&dir).repair(drop).unwrap();
    assert_eq!(
        fs::read_to_string(dir.path().join("checkpoint.pth")).unwrap(),
        WHOLE
    );
    let aside = fs::read_dir(dir.path().join(".slurmline-torn"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(
        fs::read_to_string(aside.join("checkpoint.pth")).unwrap(),
        TORN
    );
}

#[test]
fn only_torn_checkpoints_fail_every_time() {
    let dir = tree(&[("checkpoint.pth", TORN), ("features.pt", WHOLE)]);
    for _ in 0..2 {
        assert!(
            search(&dir)
                .repair(drop)
                .unwrap_err()
                .to_string()
                .contains("only torn checkpoints")
        );
    }
}

#[test]
fn a_torn_final_model_or_a_shard_is_not_finished_and_never_becomes_so() {
    let finished = |files, glob| {
        let dir = tree(files);
        let search = Search {
            finished: Some(Pattern::new(glob).unwrap()),
            ..search(&dir)
        };
        let _ = search.repair(drop);
        search.finished().unwrap().is_some()
    };
    assert!(finished(&[("o/model_final.pth", WHOLE)], "*model_final*"));
    assert!(finished(&[("DONE", "")], "DONE"));
    assert!(!finished(
        &[("model_9.pth", WHOLE), ("model_final.pth", TORN)],
        "*model_final*"
    ));
    assert!(!finished(
        &[("model_final_checkpoint_phase3_shard0.torch", WHOLE)],
        "*model_final*"
    ));
}

#[test]
fn rewriting_old_steps_is_no_progress() {
    let dir = tree(&[("model_100.pth", WHOLE), ("model_200.pth", WHOLE)]);
    let before = search(&dir).inventory().unwrap().mark();
    write(&dir.path().join("model_200.pth"), WHOLE, 2000);
    assert!(
        !search(&dir)
            .inventory()
            .unwrap()
            .advanced_since(before.as_ref())
    );
    write(&dir.path().join("model_300.pth"), WHOLE, 2001);
    assert!(
        search(&dir)
            .inventory()
            .unwrap()
            .advanced_since(before.as_ref())
    );
}

#[test]
fn a_carried_copy_is_made_once_and_is_older_than_anything_the_run_writes() {
    let old = tree(&[
        ("o/model_900.pth", WHOLE),
        ("o/last_checkpoint", "model_900.pth"),
        ("o/log.txt", "x"),
    ]);
    let new = tree(&[("slurmline/record.json", "")]);
    let carry = || {
        checkpoint::carry_run(
            old.path(),
            new.path(),
            &Options::default(),
            &["log.txt".into()],
            true,
        )
        .unwrap()
    };
    carry();
    assert_eq!(chosen(&new), "o/model_900.pth");
    assert_eq!(
        fs::metadata(new.path().join("o/model_900.pth"))
            .unwrap()
            .nlink(),
        1
    );
    assert!(new.path().join("o/log.txt").exists());
    write(&new.path().join("o/model_5.pth"), WHOLE, 5000);
    assert_eq!(chosen(&new), "o/model_5.pth");
    fs::remove_file(new.path().join("o/model_900.pth")).unwrap();
    carry();
    assert!(!new.path().join("o/model_900.pth").exists());
}

#[test]
fn an_empty_model_or_a_directory_without_weights_is_not_finished() {
    let dir = tree(&[("model_final.npz", ""), ("final/config.json", "{}")]);
    let search = Search {
        finished: Some(Pattern::new("*final*").unwrap()),
        ..search(&dir)
    };
    assert_eq!(search.finished().unwrap(), None);
}

#[test]
fn a_step_is_torn_if_any_of_its_files_is_and_a_lone_torn_file_fails_whatever_its_name() {
    assert_eq!(
        chosen(&tree(&[
            ("model_10.pt", WHOLE),
            ("model_20.pt", WHOLE),
            ("optimizer_20.pt", TORN)
        ])),
        "model_10.pt"
    );
    assert!(search(&tree(&[("model.pt", TORN)])).repair(drop).is_err());
}

#[test]
fn a_linked_data_set_is_not_searched() {
    let (dir, data) = (tree(&[]), tree(&[("shard_1.pt", WHOLE)]));
    symlink(data.path(), dir.path().join("data")).unwrap();
    assert_eq!(chosen(&dir), "");
}

#[test]
fn a_resume_brings_the_fixed_name_along_and_nothing_carried_finishes_it() {
    for last in [WHOLE, TORN] {
        let old = tree(&[
            ("DONE", ""),
            ("last.ckpt", last),
            ("epoch=1-step=10.ckpt", WHOLE),
        ]);
        let new = tree(&[("slurmline/record.json", "")]);
        checkpoint::carry_run(
            old.path(),
            new.path(),
            &Options::default(),
            &["DONE".into()],
            true,
        )
        .unwrap();
        assert_eq!(
            fs::read_to_string(new.path().join("last.ckpt")).unwrap(),
            WHOLE
        );
        assert_eq!(
            Search {
                finished: Some(Pattern::new("DONE").unwrap()),
                ..search(&new)
            }
            .finished()
            .unwrap(),
            None
        );
    }
}

#[test]
fn resume_from_brings_its_shards_needs_no_glob_and_yields_to_the_runs_own() {
    let old = tree(&[
        ("model_phase3.torch", WHOLE),
        ("model_phase3_shard0.torch", WHOLE),
    ]);
    let new = tree(&[("slurmline/record.json", "")]);
    let narrow = Search {
        pattern: Some(Pattern::new("ckpt/*.pt").unwrap()),
        ..search(&new)
    };
    assert!(
        checkpoint::carry_file(&old.path().join("model_phase3.torch"), new.path(), &narrow)
            .unwrap()
    );
    assert!(
        narrow.inventory().unwrap().chosen().is_some()
            && new.path().join("model_phase3_shard0.torch").exists()
    );
    write(&new.path().join("state.pt"), WHOLE, 1);
    assert_eq!(chosen(&new), "state.pt");
}
