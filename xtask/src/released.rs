//! The programs of the first release, which the upgrade tests run beside today's.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools;

/// The commit that was released.
const COMMIT: &str = "f0f2ea7d85f3441b9cac45b6bafab24a00198d54";
/// The directory under `target` whose `bin` has the programs. tests/both/upgrading.rs looks there.
const CACHE: &str = "released-f0f2ea7";

/// Builds the released programs from the repository's history, unless an earlier run has.
pub fn build() -> Result<()> {
    let cache = tools::target().join(CACHE);
    if cache.is_dir() {
        return Ok(());
    }
    fs_err::create_dir_all(tools::target())?;
    let scratch = tempfile::tempdir_in(tools::target())?;
    let source = scratch.path().join("source");
    extract_source(&source)?;

    // The build shares no target directory with today's. Cargo names a crate's output for its
    // name, version and place in the workspace, so it would mistake the old crates for the new.
    let installed = scratch.path().join("installed");
    let mut install = tools::cargo("install --quiet --locked --debug");
    install.args(["--config", "profile.dev.strip=true"]);
    install.arg("--path").arg(source.join("crates/cli"));
    install.arg("--target-dir").arg(source.join("target"));
    install.arg("--root").arg(&installed);
    tools::run(&mut install)?;
    fs_err::rename(installed, cache)?;
    Ok(())
}

/// Writes the released commit's files into the new directory `destination`.
fn extract_source(destination: &Path) -> Result<()> {
    let archive = destination.with_extension("tar");
    let mut git = Command::new("git");
    git.current_dir(tools::repository());
    git.args(["archive", "--output"]).arg(&archive).arg(COMMIT);
    tools::run(&mut git).with_context(|| {
        format!(
            "the upgrade tests build the released commit {COMMIT}, and git cannot read it here; \
             in a shallow clone, run `git fetch --unshallow`"
        )
    })?;

    fs_err::create_dir(destination)?;
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(&archive).arg("-C").arg(destination);
    tools::run(&mut tar)
}
