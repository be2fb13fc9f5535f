//! The `slurm-*` programs that are installed, ours and others'.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::fail;

/// How the name of each program starts. The rest is its short name.
pub const PROGRAM_PREFIX: &str = "slurm-";

/// The program called `name`. One beside this program comes before one on `PATH`, so that the
/// programs of one release stay together.
pub fn find_program(name: &str) -> Option<PathBuf> {
    if let Ok(own) = std::env::current_exe()
        && let Ok(beside) = which::which(own.with_file_name(name))
    {
        return Some(beside);
    }
    which::which(name).ok()
}

/// `slurm-run`, which every job needs.
pub fn supervisor() -> Result<PathBuf> {
    let Some(supervisor) = find_program("slurm-run") else {
        fail!(
            "slurm-run is neither beside this program nor on PATH",
            hint = "install all of slurmline's programs together"
        );
    };
    Ok(supervisor)
}

/// The short names of all the programs that [`find_program`] would find.
pub fn short_names() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for dir in searched_dirs() {
        let Ok(entries) = dir.read_dir() else {
            continue;
        };
        for entry in entries.flatten() {
            if let Some(file_name) = entry.file_name().to_str()
                && let Some(short_name) = file_name.strip_prefix(PROGRAM_PREFIX)
                && which::which(entry.path()).is_ok()
            {
                names.insert(short_name.to_owned());
            }
        }
    }
    names
}

fn searched_dirs() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut dirs: Vec<PathBuf> = std::env::split_paths(&path).collect();
    if let Ok(own) = std::env::current_exe()
        && let Some(own_dir) = own.parent()
    {
        dirs.push(own_dir.to_owned());
    }
    dirs
}
