//! Release files: static programs, because login nodes have an old glibc and no Rust.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap_complete::Shell;
use fs_err as fs;
use slurmline_core::{files, output};

use crate::tools;

const STATIC: &str = "-C target-feature=+crt-static";

/// Builds the wheel into `dist`, and returns the paths of the programs in it.
pub fn build(dist: &Path) -> Result<Vec<PathBuf>> {
    // With a target named, the flags leave build scripts and macros alone, which cannot be static.
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    files::remove(dist)?;
    let mut maturin = Command::new(tools::python_tool("maturin>=1.8,<2")?.join("maturin"));
    maturin
        .args([
            "build",
            "--quiet",
            "--release",
            "--locked",
            "--target",
            &target,
            "--out",
        ])
        .arg(dist);
    tools::run(tools::outside_xtask(&mut maturin).env("RUSTFLAGS", STATIC))?;
    Ok(slurmline::commands()
        .iter()
        .map(|command| {
            tools::target()
                .join(&target)
                .join("release")
                .join(command.get_name())
        })
        .collect())
}

pub fn run() -> Result<()> {
    let dist = tools::target().join("dist");
    let (programs, name) = (
        build(&dist)?,
        format!(
            "slurmline-{}-{}-linux",
            env!("CARGO_PKG_VERSION"),
            std::env::consts::ARCH
        ),
    );
    let tree = dist.join(&name);
    ["bin", "share/man/man1", "share/completions"]
        .iter()
        .try_for_each(|dir| fs::create_dir_all(tree.join(dir)))?;
    for (command, built) in slurmline::commands().into_iter().zip(programs) {
        let program = command.get_name().to_owned();
        fs::copy(built, tree.join("bin").join(&program))?;
        clap_mangen::Man::new(command).render(&mut fs::File::create(
            tree.join(format!("share/man/man1/{program}.1")),
        )?)?;
    }
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        fs::write(
            tree.join(format!("share/completions/slurmline.{shell}")),
            slurmline::dispatch::completions(shell),
        )?;
    }
    for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
        fs::copy(tools::repository().join(file), tree.join(file))?;
    }
    tools::run(
        Command::new("tar")
            .args([
                "--owner=0",
                "--group=0",
                "-czf",
                &format!("{name}.tar.gz"),
                &name,
            ])
            .current_dir(&dist),
    )?;
    files::remove(&tree)?;
    fs::read_dir(&dist)?.try_for_each(|entry| output::line(entry?.path().display()))
}
