//! What git knows of a working tree. Everything works without it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use slurmline_core::record::Git;

/// The files that git tracks, submodules' too, and the directories that hold them.
#[derive(Default)]
pub struct Tracked(HashSet<Box<OsStr>>);

impl Tracked {
    pub fn of(root: &Path) -> Self {
        let listing = git(root, &["ls-files", "-z", "--recurse-submodules"]).unwrap_or_default();
        let mut paths = HashSet::<Box<OsStr>>::new();
        for file in listing.split(|byte| *byte == 0) {
            for path in Path::new(OsStr::from_bytes(file))
                .ancestors()
                .map(Path::as_os_str)
            {
                if paths.contains(path) {
                    break;
                }
                paths.insert(path.into());
            }
        }
        Self(paths)
    }

    pub fn has(&self, relative: &Path) -> bool {
        self.0.contains(relative.as_os_str())
    }
}

/// The commit, the branch, and whether a tracked file differs from the commit.
pub fn describe(root: &Path) -> Option<Git> {
    let status = git(
        root,
        &[
            "status",
            "--porcelain=v2",
            "--branch",
            "--no-ahead-behind",
            "--untracked-files=no",
        ],
    )?;
    let status = String::from_utf8_lossy(&status);
    let header = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        (!value.starts_with('(')).then(|| value.to_owned())
    };
    let dirty = status.lines().any(|line| !line.starts_with('#'));
    Some(Git {
        commit: header("# branch.oid "),
        branch: header("# branch.head "),
        dirty,
    })
}

fn git(root: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    root.join(".git").exists().then_some(())?;
    let mut command = Command::new("git");
    // Our own walk runs beside it and wants the cores; and a hook's GIT_DIR may be another tree's.
    command
        .args(["--no-optional-locks", "-c", "core.preloadIndex=false"])
        .args(arguments)
        .current_dir(root);
    command
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}
