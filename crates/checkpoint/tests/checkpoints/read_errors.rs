//! A file that cannot be read gives an error, and never an answer.

use std::fmt::Debug;
use std::io;
use std::os::unix::fs::symlink;

use anyhow::Result;
use rustix::io::Errno;
use slurmline_checkpoint::{Conventions, NoCheckpoint, carry_run, resolve_source};
use slurmline_core::options::Options;
use slurmline_core::report::Silent;
use tempfile::TempDir;

use crate::fixture::{COMPLETE, new_run, search, search_until, tree};

/// A run with one checkpoint, whose trainer_state.json gives EIO.
fn run_with_unreadable_state() -> TempDir {
    let dir = tree(&[("checkpoint-5/optimizer.pt", COMPLETE)]);
    // Reading this file from its start always gives EIO, also to root.
    let state = dir.path().join("checkpoint-5/trainer_state.json");
    symlink("/proc/self/mem", state).unwrap();
    dir
}

#[track_caller]
fn assert_is_eio<T: Debug>(result: Result<T>) {
    let error = result.unwrap_err();
    assert!(!error.is::<NoCheckpoint>(), "{error:#}");
    let cause = error.downcast_ref::<io::Error>();
    assert_eq!(
        cause.map(io::Error::kind),
        Some(Errno::IO.kind()),
        "{error:#}"
    );
}

#[test]
fn an_unreadable_checkpoint_is_not_incomplete() {
    let dir = run_with_unreadable_state();
    assert_is_eio(search(&dir).inventory());
    assert_is_eio(search(&dir).repair(&Silent));
    assert!(dir.path().join("checkpoint-5/optimizer.pt").exists());
}

#[test]
fn an_unreadable_checkpoint_is_not_gone() {
    let old = run_with_unreadable_state();
    let new = new_run();
    let options = Options::default();
    assert_is_eio(carry_run(old.path(), new.path(), &options, &[], true));
    assert_is_eio(resolve_source(
        &old.path().join("checkpoint-5"),
        &Conventions::default(),
    ));
}

#[test]
fn an_unreadable_final_model_is_not_unfinished() {
    let dir = run_with_unreadable_state();
    assert_is_eio(search_until(&dir, "checkpoint-5").finished());

    let linking = tree(&[]);
    symlink(
        dir.path().join("checkpoint-5"),
        linking.path().join("checkpoint-final"),
    )
    .unwrap();
    assert_is_eio(search_until(&linking, "*final").finished());
}
