//! Snapshots of a small project, and a run's view of them.

#![cfg(test)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use slurmline_core::report::Silent;
use slurmline_tree::code::Code;
use slurmline_tree::snapshot::{Change, Limits, Request, Stored};
use tempfile::TempDir;

/// The id that version 0.1.0 gives to a new [`Project`].
const RELEASED_ID: &str = "2e0759c6ee11454aabac";

struct Project {
    source: PathBuf,
    store: PathBuf,
    temporary: TempDir,
}

impl Project {
    /// An executable, a plain file in a package, a link and an empty directory.
    fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let project = Self {
            source: temporary.path().join("project"),
            store: temporary.path().join("store"),
            temporary,
        };
        project.write("train.py", "a", 0o755);
        project.write("pkg/z.py", "b", 0o644);
        symlink("pkg/z.py", project.source.join("link")).unwrap();
        fs::create_dir(project.source.join("empty")).unwrap();
        project
    }

    fn write(&self, name: &str, contents: &str, mode: u32) {
        let path = self.source.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn request(&self) -> Request<'_> {
        Request {
            source: &self.source,
            store: &self.store,
            rules: &[],
            limits: Limits::default(),
        }
    }

    fn take(&self) -> Stored {
        self.request().take(&Silent).unwrap()
    }
}

fn inode(stored: &Stored, name: &str) -> u64 {
    fs::metadata(stored.snapshot.path.join(name)).unwrap().ino()
}

#[test]
fn a_project_has_the_id_that_the_first_release_gave_it() {
    assert_eq!(Project::new().take().snapshot.id, RELEASED_ID);
}

#[test]
fn a_damaged_cache_gives_the_same_snapshot() {
    let project = Project::new();
    project.take();
    let mut entries = fs::read_dir(&project.store).unwrap().map(Result::unwrap);
    let cache = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(".cache-"));
    fs::write(cache.unwrap().path(), [0xff; 100]).unwrap();

    let again = project.take();
    assert_eq!(again.snapshot.id, RELEASED_ID);
    assert!(!again.is_new);
}

#[test]
fn a_new_snapshot_shares_the_unchanged_files_of_the_last() {
    let project = Project::new();
    let first = project.take();
    project.write("train.py", "edited", 0o755);
    let second = project.take();
    assert_eq!(inode(&first, "pkg/z.py"), inode(&second, "pkg/z.py"));
    assert_ne!(inode(&first, "train.py"), inode(&second, "train.py"));
}

#[test]
fn differences_name_what_was_added_deleted_and_modified() {
    let project = Project::new();
    let snapshot = project.take().snapshot.path;
    fs::create_dir(snapshot.join("pkg/__pycache__")).unwrap();
    fs::write(snapshot.join("pkg/__pycache__/z.pyc"), "").unwrap();
    project.write("new.py", "", 0o644);
    project.write("train.py", "a", 0o644);
    fs::remove_file(project.source.join("link")).unwrap();

    let differences = project.request().differences(&snapshot).unwrap();
    assert_eq!(
        Vec::from_iter(differences),
        [
            ("link".into(), Change::Deleted),
            ("new.py".into(), Change::Added),
            ("train.py".into(), Change::Modified),
        ]
    );
}

#[test]
fn a_view_moves_to_a_new_snapshot_and_keeps_what_the_run_wrote() {
    let project = Project::new();
    let run_dir = project.temporary.path().join("run");
    fs::create_dir_all(run_dir.join("slurmline")).unwrap();
    let view = run_dir.join("code");
    let working_dirs: &[&Path] = &[&project.source];

    let first = project.take().snapshot;
    let code = Code::new(&first, &run_dir);
    code.lay_out(working_dirs, &[], &[]).unwrap();
    let layout = fs::read_to_string(run_dir.join("slurmline/code.json")).unwrap();
    assert!(layout.contains(r#""links":[["link","pkg/z.py"],["#));
    fs::remove_file(view.join("link")).unwrap();
    fs::write(view.join("link"), "own").unwrap();

    project.write("train.py", "edited", 0o755);
    let second = project.take().snapshot;
    let code = Code::new(&second, &run_dir);
    code.lay_out(working_dirs, &[], &[]).unwrap();
    assert_eq!(fs::read_to_string(view.join("train.py")).unwrap(), "edited");
    assert_eq!(fs::read_to_string(view.join("link")).unwrap(), "own");
}

#[test]
fn a_directory_of_a_view_gets_the_code_that_a_new_snapshot_has_in_it() {
    let project = Project::new();
    let run_dir = project.temporary.path().join("run");
    fs::create_dir_all(run_dir.join("slurmline")).unwrap();
    let lay_out = || {
        Code::new(&project.take().snapshot, &run_dir)
            .lay_out(&[&project.source], &[], &[])
            .unwrap()
    };
    lay_out();
    project.write("empty/new.py", "new", 0o644);
    lay_out();
    assert_eq!(
        fs::read_to_string(run_dir.join("code/empty/new.py")).unwrap(),
        "new"
    );
}

#[test]
fn a_snapshot_that_is_the_first_in_a_run_root_hides_all_of_our_files_from_git() {
    let mut project = Project::new();
    let ours = project.temporary.path().join("runs/.slurmline");
    project.store = ours.join("snapshots");
    project.take();
    assert!(ours.join(".gitignore").exists());
}
