//! What git knows of a project. Everything works without git, so no failure here is an error.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use slurmline_core::record::Git;

/// The files that git tracks, also in submodules, and the directories that hold them.
#[derive(Default)]
pub struct Tracked(HashSet<Box<OsStr>>);

impl Tracked {
    /// Asks git about the project at `root`.
    pub fn of(root: &Path) -> Self {
        let Some(output) = run_git(root, &["ls-files", "-z", "--recurse-submodules"]) else {
            return Self::default();
        };
        let mut paths = HashSet::<Box<OsStr>>::new();
        for file in output.split(|byte| *byte == 0) {
            for path in Path::new(OsStr::from_bytes(file)).ancestors() {
                if paths.contains(path.as_os_str()) {
                    break;
                }
                paths.insert(path.as_os_str().into());
            }
        }
        Self(paths)
    }

    /// Whether git tracks this path, relative to the project, or something in it.
    pub fn has(&self, path: &Path) -> bool {
        self.0.contains(path.as_os_str())
    }
}

/// Whether the commit and the branch of `earlier` are still checked out. It looks at no project file.
pub fn is_still_at(root: &Path, earlier: &Git) -> bool {
    let Some(commit) = &earlier.commit else {
        return false;
    };
    let branch = earlier.branch.as_deref().unwrap_or("HEAD");
    let head = run_git(root, &["rev-parse", "HEAD", "--abbrev-ref", "HEAD"]);
    head.is_some_and(|head| head == format!("{commit}\n{branch}\n").as_bytes())
}

/// The commit, the branch, and whether a tracked file differs from the commit.
pub fn describe(root: &Path) -> Option<Git> {
    let arguments = [
        "status",
        "--porcelain=v2",
        "--branch",
        "--no-ahead-behind",
        "--untracked-files=no",
    ];
    let status = run_git(root, &arguments)?;
    let status = String::from_utf8_lossy(&status);
    Some(Git {
        commit: header(&status, "# branch.oid "),
        branch: header(&status, "# branch.head "),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    })
}

/// The value of a header line of `git status`.
fn header(status: &str, prefix: &str) -> Option<String> {
    let value = status.lines().find_map(|line| line.strip_prefix(prefix))?;
    // Git writes `(initial)` for no commit, and `(detached)` for no branch.
    if value.starts_with('(') {
        return None;
    }
    Some(value.to_owned())
}

/// What git prints, if `root` is a repository and the command succeeds.
fn run_git(root: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    if !root.join(".git").exists() {
        return None;
    }
    let output = Command::new("git")
        // Our own work runs at the same time, and needs the cores.
        .args(["--no-optional-locks", "-c", "core.preloadIndex=false"])
        .args(arguments)
        .current_dir(root)
        // Inside a git hook these are set, and may be those of another repository.
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    Some(output.stdout)
}
