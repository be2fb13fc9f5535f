//! Finding the directories that Python imports a project's code from.

use std::fs;
use std::path::{Path, PathBuf};

use slurmline_core::paths;
use slurmline_core::record::Snapshot;
use slurmline_core::submission::ENVIRONMENT_VARIABLES;

/// A directory with one of these files can be installed with pip.
const PROJECT_FILES: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];
/// How many of a snapshot's links are looked at, in case they lead to an environment.
const MAX_LINKED_ENVIRONMENTS: usize = 50;

/// The directories of the `inherited` `PYTHONPATH`, then those of the project that Python may
/// import from. The latter are paths in the project, not in the snapshot.
pub fn import_dirs(snapshot: &Snapshot, inherited: &str) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for dir in inherited.split(':') {
        if !dir.is_empty() {
            dirs.push(PathBuf::from(dir));
        }
    }
    for environment in environments(snapshot) {
        for dir in editable_installs(&environment) {
            if dir.starts_with(&snapshot.source) {
                dirs.push(dir);
            }
        }
    }

    // The job may use an environment that we cannot see, so the usual places are added too.
    let is_installable = PROJECT_FILES
        .iter()
        .any(|name| snapshot.path.join(name).exists());
    if is_installable {
        dirs.push(snapshot.source.clone());
    }
    let src = snapshot.path.join("src");
    if !is_package(&src) {
        let mut entries = entries_of(&src);
        if entries.any(|entry| is_installable || is_package(&entry)) {
            dirs.push(snapshot.source.join("src"));
        }
    }
    dirs
}

/// The directories that may be Python environments which the job uses.
fn environments(snapshot: &Snapshot) -> Vec<PathBuf> {
    let mut environments = Vec::new();
    for name in ENVIRONMENT_VARIABLES {
        if let Some(dir) = paths::variable(name) {
            environments.push(PathBuf::from(dir));
        }
    }
    for link in snapshot.links.iter().take(MAX_LINKED_ENVIRONMENTS) {
        environments.push(snapshot.source.join(link));
    }
    // `pip install --user` installs here.
    environments.push(PathBuf::from(paths::expand_home("~/.local")));
    environments
}

/// The directories that the editable installs of an environment import from.
fn editable_installs(environment: &Path) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for python in entries_of(&environment.join("lib")) {
        for file in entries_of(&python.join("site-packages")) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with("__editable__") && name.ends_with("finder.py") {
                dirs.extend(dirs_in_finder(&text_of(&file)));
            } else if name.ends_with(".pth") {
                dirs.extend(dirs_in_path_file(&text_of(&file)));
            }
        }
    }
    dirs
}

/// A finder of setuptools has a line `MAPPING = {'pkg': '/project/pkg'}`. It names each package's
/// own directory, and Python imports from the one above.
fn dirs_in_finder(text: &str) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for line in text.lines().filter(|line| line.starts_with("MAPPING")) {
        for package in absolute_paths_in(line) {
            if let Some(parent) = package.parent() {
                dirs.push(parent.to_owned());
            }
        }
    }
    dirs
}

/// Each line of a `.pth` file is a directory, or Python code that may name one in quotes.
fn dirs_in_path_file(text: &str) -> Vec<PathBuf> {
    let dirs = text.lines().flat_map(absolute_paths_in);
    dirs.map(Path::to_owned).collect()
}

fn absolute_paths_in(line: &str) -> impl Iterator<Item = &Path> {
    let pieces = line.split(['\'', '"']).map(Path::new);
    pieces.filter(|path| path.is_absolute())
}

fn is_package(dir: &Path) -> bool {
    dir.join("__init__.py").exists()
}

/// Nothing if `dir` cannot be listed, since most of the places that are tried do not exist.
fn entries_of(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}

/// Nothing if `file` cannot be read, since Python cannot use it then either.
fn text_of(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_editable_install_give_the_directory_to_import_from() {
        let finder = "PATH = '/other/x'\nMAPPING: dict[str, str] = {'a': '/p/lib/a', 'b': '/p/b'}";
        assert_eq!(dirs_in_finder(finder), ["/p/lib", "/p"].map(PathBuf::from));
        let path_file = "/p/src\nimport sys; sys.path.append(\"/p/more\")";
        assert_eq!(
            dirs_in_path_file(path_file),
            ["/p/src", "/p/more"].map(PathBuf::from)
        );
    }
}
