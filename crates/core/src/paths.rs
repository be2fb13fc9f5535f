//! Where things are: the user's directories, the project, and paths as people type them.

use std::env;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::base_strategy::{BaseStrategy, Xdg};
use rustix::fs::Access;

/// The value of an environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// `$XDG_CONFIG_HOME`, or else `~/.config`.
pub fn config_home() -> Option<PathBuf> {
    match xdg() {
        Some(xdg) => Some(xdg.config_dir()),
        None => directory_in_variable("XDG_CONFIG_HOME"),
    }
}

/// `$XDG_STATE_HOME`, or else `~/.local/state`.
pub fn state_home() -> Option<PathBuf> {
    match xdg() {
        Some(xdg) => xdg.state_dir(),
        None => directory_in_variable("XDG_STATE_HOME"),
    }
}

/// `None` without `HOME`. The library would then look the user up with `getpwuid`, for which a
/// static program loads the site's NSS modules, and may crash.
fn xdg() -> Option<Xdg> {
    variable("HOME")?;
    Xdg::new().ok()
}

fn directory_in_variable(name: &str) -> Option<PathBuf> {
    let dir = variable(name).map(PathBuf::from);
    dir.filter(|dir| dir.is_absolute())
}

/// The working directory of this process.
pub fn current_dir() -> Result<PathBuf> {
    env::current_dir().context("the working directory is gone; change to one that exists")
}

/// The name that the kernel has for this machine.
pub fn hostname() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}

/// Expands a leading `~`. Shells leave it alone in `--flag=~/x`, and config files always do.
pub fn expand_home(text: &str) -> String {
    shellexpand::tilde_with_context(text, || variable("HOME")).into_owned()
}

/// Expands `$NAME`, `${NAME}` and `${NAME:-DEFAULT}`. `None` if a variable with no default is unset
/// or empty.
pub fn expand_variables(text: &str) -> Option<String> {
    let expanded = shellexpand::env_with_context(text, |name| match variable(name) {
        Some(value) => Ok(Some(value)),
        None => Err(env::VarError::NotPresent),
    });
    Some(expanded.ok()?.into_owned())
}

/// `text` as an absolute path. A relative one starts at `base`.
pub fn absolute(text: &str, base: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    for component in base.join(expand_home(text)).components() {
        // `link/..` is the parent of the link's target, so only the system can resolve it.
        if component == Component::ParentDir && !path.is_symlink() && !path.ends_with("..") {
            path.pop();
        } else {
            path.push(component);
        }
    }
    path
}

/// The project that `dir` belongs to: its git root, else its Cargo workspace, else the nearest
/// directory with a `slurmline.toml` or `Cargo.toml`, else `dir` itself.
pub fn project_root(dir: &Path) -> PathBuf {
    let root = nearest_holding(dir, ".git")
        .or_else(|| dir.ancestors().find(|dir| is_cargo_workspace(dir)))
        .or_else(|| nearest_holding(dir, "slurmline.toml"))
        .or_else(|| nearest_holding(dir, "Cargo.toml"));
    root.unwrap_or(dir).to_owned()
}

/// `dir` or the nearest directory above it that has an entry `name`.
fn nearest_holding<'a>(dir: &'a Path, name: &str) -> Option<&'a Path> {
    dir.ancestors().find(|dir| dir.join(name).exists())
}

fn is_cargo_workspace(dir: &Path) -> bool {
    let Ok(manifest) = fs::read_to_string(dir.join("Cargo.toml")) else {
        return false;
    };
    let mut lines = manifest.lines();
    lines.any(|line| line.trim_start().starts_with("[workspace"))
}

/// `path` if it exists, or else the nearest directory above it that does.
pub fn existing(path: &Path) -> &Path {
    let found = path.ancestors().find(|dir| dir.exists());
    found.unwrap_or(Path::new("/"))
}

/// The same path for every way to spell it, also one that does not exist yet.
pub fn real(dir: &Path) -> PathBuf {
    let existing = existing(dir);
    let (Ok(mut real), Ok(missing)) = (existing.canonicalize(), dir.strip_prefix(existing)) else {
        return dir.to_owned();
    };
    real.extend(missing.components());
    real
}

/// Whether the user could create files in `dir`, after creating it if it does not exist.
pub fn writable(dir: &Path) -> bool {
    let dir = existing(dir);
    dir.is_dir() && rustix::fs::access(dir, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// A path as text. Records are JSON, so every path in one is UTF-8.
pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_an_unset_variable_has_no_expansion() {
        // Cargo sets this variable for a test.
        assert_eq!(
            expand_variables("/$CARGO_PKG_NAME/${CARGO_PKG_NAME}_{job_id}").as_deref(),
            Some("/slurmline-core/slurmline-core_{job_id}")
        );
        assert_eq!(expand_variables("$SLURMLINE_NEVER_SET/runs"), None);
        assert_eq!(expand_variables("${SLURMLINE_NEVER_SET}/runs"), None);
        assert_eq!(
            expand_variables("${SLURMLINE_NEVER_SET:-/tmp}/runs").as_deref(),
            Some("/tmp/runs")
        );
    }
}
