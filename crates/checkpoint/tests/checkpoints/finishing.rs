//! When `--finished` says that a training is finished.

use slurmline_core::report::Silent;

use crate::fixture::{COMPLETE, CUT, search_until, tree};

fn is_finished_after_repair(files: &[(&str, &str)], glob: &str) -> bool {
    let dir = tree(files);
    let search = search_until(&dir, glob);
    search.repair(&Silent).unwrap();
    search.finished().unwrap().is_some()
}

#[test]
fn a_complete_model_or_a_marker_is_finished() {
    let model = [("o/model_final.pth", COMPLETE)];
    assert!(is_finished_after_repair(&model, "*model_final*"));
    assert!(is_finished_after_repair(&[("DONE", "")], "DONE"));
}

#[test]
fn an_incomplete_final_model_or_a_shard_is_not_finished_and_never_becomes_so() {
    let incomplete = [("model_9.pth", COMPLETE), ("model_final.pth", CUT)];
    assert!(!is_finished_after_repair(&incomplete, "*model_final*"));
    let shard = [("model_final_checkpoint_phase3_shard0.torch", COMPLETE)];
    assert!(!is_finished_after_repair(&shard, "*model_final*"));
}

#[test]
fn an_empty_model_or_a_directory_without_weights_is_not_finished() {
    let dir = tree(&[("model_final.npz", ""), ("final/config.json", "{}")]);
    assert_eq!(search_until(&dir, "*final*").finished().unwrap(), None);
}
