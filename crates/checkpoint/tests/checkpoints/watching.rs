//! What a node is told to watch, and what it makes of the names that it sees.

use std::path::{Path, PathBuf};

use slurmline_checkpoint::Role::{Companion, Named, Possible, Sidecar, Temporary};
use slurmline_checkpoint::{Classifier, Inventory, WatchList};

use crate::fixture::search;
use crate::samples::layout;

fn classifier(glob: Option<&str>) -> Classifier {
    let list = WatchList::new(Path::new("/run"), glob, &Inventory::default());
    list.classifier().unwrap()
}

#[test]
fn each_name_has_its_role() {
    let classifier = classifier(None);
    let cases = [
        (
            Some(Named),
            "ckpt.pt out/step_5.safetensors checkpoint-5/config.json 10-0.31.keras",
        ),
        (
            Some(Named),
            "step-5/__0_0.distcp any/__0_0.distcp step_5/model.pt 0/checkpoint.pth",
        ),
        (Some(Sidecar), "args.json out/loader.pkl"),
        (Some(Possible), "gpt_5.pt model.pt 00017.pt 10/default/d"),
        (
            Some(Companion),
            "last_checkpoint latest optimizer_5.pt model_best.pth best/model.pt",
        ),
        (
            Some(Temporary),
            "x.pt.tmp .tmpAbC123 tmp.pth.tar tmp-checkpoint-5/config.json",
        ),
        (
            Some(Temporary),
            "5.orbax-checkpoint-tmp-1/a/b checkpoint_tmp",
        ),
        (
            None,
            "log.txt a.png eval/preds_epoch1.pt data/00017.pt epoch_3/a.png data/.tmpAbC123",
        ),
        (
            None,
            "slurmline/x.pt wandb/ckpt.pt .slurmline-torn/1/ckpt.pt eval/checkpoint-5/preds.pt",
        ),
    ];
    for (role, paths) in cases {
        for path in paths.split(' ') {
            let found = classifier.file(Path::new(path)).map(|file| file.role);
            assert_eq!(found, role, "{path}");
        }
    }
}

#[test]
fn a_glob_says_which_files_are_named() {
    let classifier = classifier(Some("save_*"));
    let role = |path: &str| classifier.file(Path::new(path)).map(|file| file.role);
    assert_eq!(role("save_5.dat"), Some(Named));
    assert_eq!(role("save_5/a.txt"), Some(Named));
    assert_eq!(role("save_5.dat.tmp"), Some(Temporary));
    assert_eq!(role("other_5.dat"), None);
}

#[test]
fn a_slot_is_the_same_in_each_save_and_differs_within_one() {
    let classifier = classifier(None);
    let slot = |path: &str| classifier.file(Path::new(path)).unwrap().slot;
    for (first, second) in [
        ("step_9.pt", "step_10.pt"),
        ("09-0.35.keras", "10-0.31.keras"),
        ("ckpt_2026-01-05_10-00.pt", "ckpt_2026-01-06_11-30.pt"),
        (
            "CKPT+2026-01-05+10-00/model.ckpt",
            "CKPT+2026-01-05+10-10/model.ckpt",
        ),
        (
            "checkpoint-1/global_step1/a_1.pt",
            "checkpoint-2/global_step2/a_1.pt",
        ),
    ] {
        assert_eq!(slot(first), slot(second));
    }
    for (first, second) in [
        ("ckpt_5_rank0.pt", "ckpt_5_rank1.pt"),
        ("model_phase1_shard0.torch", "model_phase1_shard1.torch"),
        ("step-5/__0_0.distcp", "step-5/__1_0.distcp"),
        (
            "checkpoint-5/rng_state_0.pth",
            "checkpoint-5/rng_state_1.pth",
        ),
    ] {
        assert_ne!(slot(first), slot(second));
    }
}

#[test]
fn the_list_has_what_may_be_loaded_and_where_a_save_may_happen() {
    let dir = layout(
        "o/a/ckpt-10/model.pt o/a/ckpt-20/model.pt o/step_10.pt o/step_20.pt o/best.pt \
         o/last.pt o/optimizer.pt data/train/1.pt logs/a.txt",
    );
    let inventory = search(&dir).inventory().unwrap();
    let list = WatchList::new(dir.path(), None, &inventory);
    let relative = |paths: &[PathBuf]| {
        let paths = paths.iter().map(|path| path.strip_prefix(&dir).unwrap());
        paths
            .map(|path| path.display().to_string())
            .collect::<Vec<_>>()
    };
    let loadable = [
        "o/last.pt",
        "o/optimizer.pt",
        "o/step_20.pt",
        "o/a/ckpt-20/model.pt",
    ];
    assert_eq!(relative(&list.loadable), loadable);
    assert_eq!(relative(&list.directories), ["o", "", "o/a", "logs"]);
    assert_eq!(list.offered_role, Some(Named));

    let classifier = list.classifier().unwrap();
    assert!(classifier.may_hold_saves(Path::new("o/checkpoint-30/unet")));
    assert!(!classifier.may_hold_saves(Path::new("data/train")));
    assert!(!classifier.may_hold_saves(Path::new("slurmline/logs")));
}

#[test]
fn the_directories_are_bounded_and_those_of_checkpoints_stay() {
    let many: String = (0..300)
        .map(|index| format!("a{index}x/log.txt "))
        .collect();
    let dir = layout(&format!("{many} z/z/last.pt"));
    let list = WatchList::new(dir.path(), None, &search(&dir).inventory().unwrap());
    assert_eq!(list.directories.len(), 256);
    assert_eq!(list.directories[0], dir.path().join("z/z"));
}
