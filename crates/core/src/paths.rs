//! Where things are: home, the project, and paths as people type them.

use std::env;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Access;

/// An environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The directory that an XDG variable names, else `fallback` under the home directory.
pub fn xdg(name: &str, fallback: &str) -> Option<PathBuf> {
    let set = variable(name)
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    set.or_else(|| Some(Path::new(&variable("HOME")?).join(fallback)))
}

pub fn current_dir() -> Result<PathBuf> {
    env::current_dir().context("the working directory is gone; change to one that exists")
}

pub fn hostname() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// Expands a leading `~`, which shells leave alone in `--flag=~/x` and config files always do.
pub fn expand_home(text: &str) -> String {
    match (text.strip_prefix('~'), variable("HOME")) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => home + rest,
        _ => text.to_owned(),
    }
}

/// `text` as an absolute path, relative ones starting at `base`.
pub fn absolute(text: &str, base: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    for component in base.join(expand_home(text)).components() {
        match component {
            // `link/..` is the parent of the link's target, so only the system can resolve it.
            Component::ParentDir if !path.is_symlink() && !path.ends_with("..") => drop(path.pop()),
            other => path.push(other),
        }
    }
    path
}

/// The project that `dir` belongs to: its git root, else its Cargo workspace, else the nearest
/// directory with a `slurmline.toml` or `Cargo.toml`, else itself.
pub fn project_root(dir: &Path) -> PathBuf {
    let is_workspace = |dir: &&Path| {
        let manifest = std::fs::read_to_string(dir.join("Cargo.toml")).unwrap_or_default();
        manifest
            .lines()
            .any(|line| line.trim_start().starts_with("[workspace"))
    };
    let holding = |name: &str| dir.ancestors().find(|dir| dir.join(name).exists());
    holding(".git")
        .or_else(|| dir.ancestors().find(is_workspace))
        .or_else(|| holding("slurmline.toml"))
        .or_else(|| holding("Cargo.toml"))
        .unwrap_or(dir)
        .to_owned()
}

/// `path` or its nearest ancestor that exists.
pub fn existing(path: &Path) -> &Path {
    path.ancestors()
        .find(|dir| dir.exists())
        .unwrap_or(Path::new("/"))
}

/// Whether the user could create files in `dir`, creating it first if need be.
pub fn writable(dir: &Path) -> bool {
    let dir = existing(dir);
    dir.is_dir() && rustix::fs::access(dir, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// A path as text. Records are JSON, so every path in one is UTF-8.
pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Expands `$NAME` and `${NAME}`; `None` if one is not set.
pub fn expand_variables(text: &str) -> Option<String> {
    let mut parts = text.split('$');
    let mut expanded = parts.next()?.to_owned();
    for part in parts {
        let (name, rest) = match part.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => part.split_at(
                part.find(|c: char| !c.is_alphanumeric() && c != '_')
                    .unwrap_or(part.len()),
            ),
        };
        expanded = expanded + &variable(name)? + rest;
    }
    Some(expanded)
}
