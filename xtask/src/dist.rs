//! Release files: static programs, because login nodes have an old glibc and no Rust.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap_complete::Shell;
use fs_err as fs;
use slurmline::output;
use slurmline_core::files;

use crate::tools;

const LINK_STATICALLY: &str = "-C target-feature=+crt-static";

/// Builds the wheel and the tarball, and prints their paths.
pub fn run() -> Result<()> {
    let programs = build_wheel()?;
    build_tarball(&programs)?;
    for entry in fs::read_dir(dist_dir())? {
        output::line(entry?.path().display())?;
    }
    Ok(())
}

/// Builds the wheel into an empty `target/dist`, and returns the paths of the static programs.
pub fn build_wheel() -> Result<Vec<PathBuf>> {
    // With a target named, the flags leave build scripts and macros alone, which cannot be static.
    let triple = format!("{ARCH}-unknown-linux-gnu");
    files::remove(&dist_dir())?;
    let mut maturin = tools::build_tool(tools::python_tool("maturin>=1.8,<2")?.join("maturin"));
    maturin.args(["build", "--quiet", "--release", "--locked"]);
    maturin.arg("--target").arg(&triple);
    maturin.arg("--out").arg(dist_dir());
    maturin.env("RUSTFLAGS", LINK_STATICALLY);
    tools::run(&mut maturin)?;
    Ok(tools::programs_in(
        &tools::target().join(triple).join("release"),
    ))
}

fn dist_dir() -> PathBuf {
    tools::target().join("dist")
}

fn build_tarball(programs: &[PathBuf]) -> Result<()> {
    let name = format!("slurmline-{}-{ARCH}-linux", env!("CARGO_PKG_VERSION"));
    let contents = dist_dir().join(&name);
    copy_programs(programs, &contents.join("bin"))?;
    write_man_pages(&contents.join("share/man/man1"))?;
    write_completions(&contents.join("share/completions"))?;
    for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
        fs::copy(tools::repository().join(file), contents.join(file))?;
    }

    let mut tar = Command::new("tar");
    tar.current_dir(dist_dir());
    tar.args(["--owner=0", "--group=0", "-czf"]);
    tar.arg(format!("{name}.tar.gz")).arg(&name);
    tools::run(&mut tar)?;
    files::remove(&contents)?;
    Ok(())
}

fn copy_programs(programs: &[PathBuf], dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    for program in programs {
        fs::copy(program, dir.join(program.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

fn write_man_pages(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    for command in slurmline::commands() {
        let mut page = fs::File::create(dir.join(format!("{}.1", command.get_name())))?;
        clap_mangen::Man::new(command).render(&mut page)?;
    }
    Ok(())
}

fn write_completions(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        let script = slurmline::dispatch::completions(shell);
        fs::write(dir.join(format!("slurmline.{shell}")), script)?;
    }
    Ok(())
}
