//! A file that cannot be read gives an error, and never an answer.

use std::fmt::Debug;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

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

#[test]
fn a_checkpoint_that_we_may_not_read_is_not_missing_but_a_closed_directory_is_skipped() {
    // Root may read any file, so it runs this test again without that right.
    if rustix::process::geteuid().is_root() && std::env::var_os("WITHOUT_RIGHTS").is_none() {
        let output = Command::new("setpriv")
            .args(["--bounding-set=-all", "--inh-caps=-all"])
            .arg(std::env::current_exe().unwrap())
            .arg("a_checkpoint_that_we_may_not_read")
            .env("WITHOUT_RIGHTS", "1")
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("ok. 1 passed"), "{output:?}");
        return;
    }

    let files = ["out/ckpt.pt", "step_5/model.pt", "private/x"];
    let dir = tree(&files.map(|name| (name, COMPLETE)));
    for (name, is_error) in [
        ("out/ckpt.pt", true),
        ("step_5/model.pt", true),
        ("step_5", true),
        ("private", false),
    ] {
        let path = dir.path().join(name);
        fs::set_permissions(&path, Permissions::from_mode(0o000)).unwrap();
        let result = search(&dir).inventory();
        fs::set_permissions(&path, Permissions::from_mode(0o700)).unwrap();
        assert_eq!(result.is_err(), is_error, "{name}");
    }
}
