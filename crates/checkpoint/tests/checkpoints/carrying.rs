//! Copying a checkpoint into a new run.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use anyhow::Result;
use slurmline_checkpoint::{NoCheckpoint, Pattern, Search, carry_file, carry_run};
use slurmline_core::options::Options;
use tempfile::TempDir;

use crate::fixture::{COMPLETE, CUT, chosen, new_run, search, search_until, tree, write};
use crate::samples::{layout, listing};

/// Resumes `old`, which had a checkpoint at submit, with `--carry GLOB`.
fn resume(old: &TempDir, new: &TempDir, glob: &str) -> Result<()> {
    let options = Options::default();
    carry_run(old.path(), new.path(), &options, &[glob.to_owned()], true)
}

#[test]
fn a_carried_copy_is_made_once_and_is_older_than_anything_the_run_writes() {
    let old = tree(&[
        ("o/model_900.pth", COMPLETE),
        ("o/last_checkpoint", "model_900.pth"),
        ("o/log.txt", "x"),
    ]);
    let new = new_run();
    let copy = new.path().join("o/model_900.pth");
    resume(&old, &new, "log.txt").unwrap();
    assert_eq!(chosen(&new), "o/model_900.pth");
    assert_eq!(fs::metadata(&copy).unwrap().nlink(), 1);
    assert!(new.path().join("o/log.txt").exists());

    write(&new.path().join("o/model_5.pth"), COMPLETE, 5000);
    assert_eq!(chosen(&new), "o/model_5.pth");

    fs::remove_file(&copy).unwrap();
    resume(&old, &new, "log.txt").unwrap();
    assert!(!copy.exists());
}

#[test]
fn a_directory_is_carried_with_its_times_and_a_glob_takes_only_the_runs_own_files() {
    let old = tree(&[
        ("global_step5/rank/m.pt", COMPLETE),
        ("code/own.txt", "x"),
        ("slurmline/ours.txt", "x"),
    ]);
    symlink("own.txt", old.path().join("code/linked.txt")).unwrap();
    let new = new_run();
    resume(&old, &new, "*.txt").unwrap();

    let inventory = search(&new).inventory().unwrap();
    assert!(inventory.chosen().unwrap().carried);
    assert_eq!(inventory.last_write(), Some(1000.0));
    assert!(new.path().join("code/own.txt").exists());
    assert!(!new.path().join("code/linked.txt").exists());
    assert!(!new.path().join("slurmline/ours.txt").exists());
}

#[test]
fn a_resume_brings_the_fixed_name_along_and_nothing_carried_finishes_it() {
    for last in [COMPLETE, CUT] {
        let old = tree(&[
            ("DONE", ""),
            ("last.ckpt", last),
            ("epoch=1-step=10.ckpt", COMPLETE),
        ]);
        let new = new_run();
        resume(&old, &new, "DONE").unwrap();
        let copy = fs::read_to_string(new.path().join("last.ckpt"));
        assert_eq!(copy.unwrap(), COMPLETE);
        assert_eq!(search_until(&new, "DONE").finished().unwrap(), None);
    }
}

#[test]
fn resume_from_brings_its_shards_needs_no_glob_and_yields_to_the_runs_own() {
    let old = tree(&[
        ("model_phase3.torch", COMPLETE),
        ("model_phase3_shard0.torch", COMPLETE),
    ]);
    let new = new_run();
    let narrow = Search {
        pattern: Some(Pattern::new("ckpt/*.pt").unwrap()),
        ..search(&new)
    };
    let source = old.path().join("model_phase3.torch");
    assert!(carry_file(&source, new.path(), &narrow).unwrap());
    assert!(narrow.inventory().unwrap().chosen().is_some());
    assert!(new.path().join("model_phase3_shard0.torch").exists());

    write(&new.path().join("state.pt"), COMPLETE, 1);
    assert_eq!(chosen(&new), "state.pt");
}

#[test]
fn a_source_that_is_gone_or_incomplete_is_told_apart_from_other_errors() {
    let old = tree(&[("cut.pth", CUT), ("latest", "nothing.pth")]);
    let new = new_run();
    let error = resume(&old, &new, "log.txt").unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&NoCheckpoint::SourceGone));

    for (name, expected) in [
        ("nothing.pth", NoCheckpoint::SourceGone),
        ("latest", NoCheckpoint::SourceGone),
        ("cut.pth", NoCheckpoint::SourceIncomplete),
    ] {
        let error = carry_file(&old.path().join(name), new.path(), &search(&new)).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&expected), "{name}");
    }
}

#[test]
fn a_source_may_go_once_it_has_been_carried() {
    let old = tree(&[("model_3.pth", COMPLETE), ("latest", "model_3.pth")]);
    let new = new_run();
    let source = old.path().join("latest");
    assert!(carry_file(&source, new.path(), &search(&new)).unwrap());
    old.close().unwrap();
    assert!(carry_file(&source, new.path(), &search(&new)).unwrap());
    assert_eq!(chosen(&new), "model_3.pth");
}

/// The new run of a resume from this [`layout`], once the old run is gone.
fn resumed(text: &str) -> TempDir {
    let old = layout(text);
    let new = new_run();
    carry_run(old.path(), new.path(), &Options::default(), &[], true).unwrap();
    assert_eq!(chosen(&new), chosen(&old), "{text}");
    new
}

#[test]
fn a_resume_takes_the_newest_of_each_family_whole_and_no_data() {
    for (old, expected) in [
        (
            "checkpoint.pth eval/preds_epoch1.pt train.pt data/1.pt",
            "checkpoint.pth",
        ),
        (
            "args.yaml checkpoint-9.pth.tar model_best.pth.tar | last.pth.tar \
             checkpoint-10.pth.tar summary.csv train.log",
            "args.yaml checkpoint-10.pth.tar last.pth.tar model_best.pth.tar summary.csv",
        ),
        (
            "model_1.pt optimizer_1.pt | model_2.pt optimizer_2.pt gpt_7.pt | model_3.pt",
            "gpt_7.pt model_2.pt optimizer_2.pt",
        ),
        (
            "9epoch.pth acc.best.pth->9epoch.pth | checkpoint.pth 10epoch.pth latest.pth->10epoch.pth",
            "10epoch.pth 9epoch.pth acc.best.pth checkpoint.pth latest.pth",
        ),
        (
            "save_1/model.pt save_2/model.pt save_3/model.pt save_4/model.pt",
            "save_2/model.pt save_3/model.pt save_4/model.pt",
        ),
        (
            "b/{latest.weights.h5,training_metadata.json}",
            "b/latest.weights.h5 b/training_metadata.json",
        ),
    ] {
        assert_eq!(listing(&resumed(old)), expected);
    }
}

#[test]
fn pointers_keep_their_spelling_and_name_the_copies() {
    let read = |dir: &TempDir, name| fs::read_to_string(dir.path().join(name)).unwrap();
    let new = resumed("o/epoch_10.pth o/last_checkpoint=>@/o/epoch_10.pth");
    let copy = new.path().join("o/epoch_10.pth");
    assert_eq!(read(&new, "o/last_checkpoint"), copy.display().to_string());

    let new = resumed("global_step_10/data.pt latest_checkpointed_iteration.txt=>10");
    assert_eq!(read(&new, "latest_checkpointed_iteration.txt"), "10");

    let new = resumed("9epoch.pth best.pth->9epoch.pth 10epoch.pth latest.pth->10epoch.pth");
    let target = |name| fs::read_link(new.path().join(name)).unwrap();
    assert_eq!(target("best.pth").to_str(), Some("9epoch.pth"));
    assert_eq!(target("latest.pth").to_str(), Some("10epoch.pth"));
}

#[test]
fn a_copy_in_a_checkpoint_directory_outside_the_run_is_not_the_runs_own() {
    let old = tree(&[("model_900.pth", COMPLETE)]);
    let (new, outside) = (new_run(), tree(&[]));
    let search = Search {
        dir: outside.path().to_owned(),
        run_dir: Some(new.path().to_owned()),
        ..search(&new)
    };
    assert!(carry_file(&old.path().join("model_900.pth"), new.path(), &search).unwrap());
    write(&outside.path().join("model_5.pth"), COMPLETE, 5000);
    assert_eq!(
        search.inventory().unwrap().chosen().unwrap().path,
        outside.path().join("model_5.pth")
    );
}
