//! What is done about incomplete checkpoints and broken pointers before an attempt.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use slurmline_checkpoint::{NoCheckpoint, Reason};
use slurmline_core::error;
use slurmline_core::report::Silent;

use crate::fixture::{COMPLETE, CUT, chosen, search, tree};

#[test]
fn a_link_is_a_pointer_and_a_dangling_one_is_fixed() {
    let dir = tree(&[
        ("model_phase1.torch", COMPLETE),
        ("model_phase2.torch", COMPLETE),
    ]);
    let link = dir.path().join("checkpoint.torch");
    symlink("model_phase1.torch", &link).unwrap();
    assert_eq!(chosen(&dir), "model_phase1.torch");

    fs::remove_file(dir.path().join("model_phase1.torch")).unwrap();
    let passed_over = search(&dir).inventory().unwrap().passed_over;
    assert_eq!(passed_over.len(), 1);
    assert_eq!(passed_over[0].reason, Reason::NamesNothing);

    search(&dir).repair(&Silent).unwrap();
    assert_eq!(
        fs::read_link(link).unwrap(),
        Path::new("model_phase2.torch")
    );
}

#[test]
fn a_pointer_that_no_file_could_answer_to_is_fixed() {
    for text in ["", "\0\0\0", "loop", &"x".repeat(300)] {
        let dir = tree(&[("model_1.pth", COMPLETE), ("last_checkpoint", text)]);
        symlink("loop", dir.path().join("loop")).unwrap();
        search(&dir).repair(&Silent).unwrap();
        let fixed = fs::read_to_string(dir.path().join("last_checkpoint"));
        assert_eq!(fixed.unwrap(), "model_1.pth", "{text:?}");
    }
}

#[test]
fn an_incomplete_fixed_name_is_kept_aside_and_restored() {
    let dir = tree(&[("checkpoint0020.pth", COMPLETE), ("checkpoint.pth", CUT)]);
    search(&dir).repair(&Silent).unwrap();
    let restored = fs::read_to_string(dir.path().join("checkpoint.pth"));
    assert_eq!(restored.unwrap(), COMPLETE);

    let mut aside = fs::read_dir(dir.path().join(".slurmline-torn")).unwrap();
    let kept = aside.next().unwrap().unwrap().path().join("checkpoint.pth");
    assert_eq!(fs::read_to_string(kept).unwrap(), CUT);
}

#[test]
fn only_incomplete_checkpoints_fail_every_time() {
    let dir = tree(&[("checkpoint.pth", CUT), ("features.pt", COMPLETE)]);
    for _ in 0..2 {
        let error = search(&dir).repair(&Silent).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&NoCheckpoint::OnlyIncomplete));
        let message = error::one_line(&error);
        assert!(message.starts_with("there are only incomplete checkpoints: "));
        assert!(message.contains("checkpoint.pth (its zip archive is cut short)"));
        assert!(message.ends_with("move these away to start from zero"));
    }
}

#[test]
fn a_lone_incomplete_file_fails_whatever_its_name() {
    let dir = tree(&[("model.pt", CUT)]);
    let error = search(&dir).repair(&Silent).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&NoCheckpoint::OnlyIncomplete));
}

#[test]
fn a_file_called_latest_that_names_no_checkpoint_is_left_alone() {
    for text in ["loss 0.31", "", "17", "log.txt"] {
        let files = [
            ("model_1.pth", COMPLETE),
            ("log.txt", "x"),
            ("latest", text),
        ];
        let dir = tree(&files);
        let inventory = search(&dir).repair(&Silent).unwrap();
        assert_eq!(inventory.passed_over, []);
        assert_eq!(chosen(&dir), "model_1.pth");
        assert_eq!(fs::read_to_string(dir.path().join("latest")).unwrap(), text);
        search(&tree(&files[1..])).repair(&Silent).unwrap();
    }
}

#[test]
fn a_pointer_is_rewritten_as_it_was_spelled_and_its_original_is_kept() {
    for (checkpoint, pointer, before, after) in [
        (
            "epoch_9.pth",
            "last_checkpoint",
            "/old/epoch_10.pth",
            "@/epoch_9.pth",
        ),
        ("epoch_9.pth", "last_checkpoint", "", "@/epoch_9.pth"),
        (
            "global_step5/m.pt",
            "latest",
            "global_step9\n",
            "global_step5\n",
        ),
        ("global_step5/m.pt", "latest", "", "global_step5"),
        (
            "iter_0000005/m.pt",
            "latest_checkpointed_iteration.txt",
            "9",
            "5",
        ),
    ] {
        let dir = tree(&[(checkpoint, COMPLETE), (pointer, before)]);
        search(&dir).repair(&Silent).unwrap();
        let after = after.replace('@', dir.path().to_str().unwrap());
        assert_eq!(fs::read_to_string(dir.path().join(pointer)).unwrap(), after);

        let mut aside = fs::read_dir(dir.path().join(".slurmline-torn")).unwrap();
        let kept = aside.next().unwrap().unwrap().path().join(pointer);
        assert_eq!(fs::read_to_string(kept).unwrap(), before);
    }
}
