//! Deciding which entries of a view are real directories, and which are links.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde::{Deserialize, Serialize};
use slurmline_core::files::optional;
use slurmline_core::record::Snapshot;

use crate::snapshot;

/// These are in the snapshot like any other directory, but are so often written to that each run
/// gets its own.
const OFTEN_WRITTEN: &[&str] = &[
    "results",
    "out",
    "exp",
    "experiments",
    "saved",
    "work_dirs",
    "runs",
];

/// How Python code follows links.
const RESOLVING: [&str; 3] = ["resolve(", "realpath(", "rootutils"];
const MAX_SEARCHED: usize = 300;

/// A link in a view. It is stored as the pair of its path and its target.
#[derive(Clone, Deserialize, Serialize)]
#[serde(from = "(PathBuf, PathBuf)", into = "(PathBuf, PathBuf)")]
pub struct Link {
    /// Relative to the view.
    pub path: PathBuf,
    /// What the link holds.
    pub target: PathBuf,
}

impl From<(PathBuf, PathBuf)> for Link {
    fn from((path, target): (PathBuf, PathBuf)) -> Self {
        Self { path, target }
    }
}

impl From<Link> for (PathBuf, PathBuf) {
    fn from(link: Link) -> Self {
        (link.path, link.target)
    }
}

/// What a view consists of.
#[derive(Default)]
pub struct Plan {
    /// Relative to the view, each before those inside it.
    pub dirs: Vec<PathBuf>,
    /// All its other entries.
    pub links: Vec<Link>,
    /// The files that are there themselves, so that their resolved paths stay inside the view.
    pub programs: Vec<PathBuf>,
}

/// Plans the view of `snapshot` at `view`. The others are the arguments of [`super::Code::lay_out`].
pub fn plan(
    view: &Path,
    snapshot: &Snapshot,
    working_dirs: &[&Path],
    scripts: &[PathBuf],
    extra_links: &[PathBuf],
) -> io::Result<Plan> {
    let mut originals: BTreeSet<&Path> = snapshot.links.iter().map(PathBuf::as_path).collect();
    for link in extra_links {
        if let Ok(relative) = link.strip_prefix(&snapshot.source) {
            originals.insert(relative);
        }
    }

    let mut real_dirs = BTreeSet::new();
    for dir in working_dirs {
        if let Ok(relative) = dir.strip_prefix(&snapshot.source) {
            real_dirs.extend(relative.ancestors());
        }
    }
    let mut programs = BTreeSet::new();
    for script in scripts {
        programs.extend(script.strip_prefix(&snapshot.source).map(Path::to_owned));
    }
    programs.extend(modules_that_resolve_paths(&snapshot.path)?);
    programs.retain(|program| {
        snapshot.path.join(program).is_file() && !snapshot.path.join(program).is_symlink()
    });
    for program in &programs {
        real_dirs.extend(program.ancestors().skip(1));
    }
    for original in &originals {
        real_dirs.extend(original.ancestors().skip(1));
    }

    let planner = Planner {
        view,
        snapshot,
        originals,
        real_dirs,
    };
    let mut plan = Plan::default();
    planner.add_dir(Path::new(""), &mut plan)?;
    let is_program =
        |link: &mut Link| programs.contains(&link.path) && link.target.starts_with(&snapshot.path);
    plan.programs = plan
        .links
        .extract_if(.., is_program)
        .map(|link| link.path)
        .collect();
    Ok(plan)
}

/// The Python files that may find the project's root by resolving their own paths. The search ends
/// after [`MAX_SEARCHED`] entries, the shallowest first, so that its cost does not grow.
fn modules_that_resolve_paths(snapshot: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut dirs = VecDeque::from([PathBuf::new()]);
    let mut left = MAX_SEARCHED;
    while left > 0
        && let Some(dir) = dirs.pop_front()
    {
        for entry in fs::read_dir(snapshot.join(&dir))?.take(left) {
            left -= 1;
            let entry = entry?;
            let path = dir.join(entry.file_name());
            let kind = entry.file_type()?;
            if kind.is_dir() {
                dirs.push_back(path);
            } else if kind.is_file() && path.extension().is_some_and(|it| it == "py") {
                let text = fs::read_to_string(entry.path()).unwrap_or_default();
                if text.contains("__file__") && RESOLVING.iter().any(|it| text.contains(it)) {
                    found.push(path);
                }
            }
        }
    }
    Ok(found)
}

/// All paths here are relative to the view.
struct Planner<'a> {
    /// It may have the directories of an earlier layout.
    view: &'a Path,
    snapshot: &'a Snapshot,
    /// These are links to the project itself.
    originals: BTreeSet<&'a Path>,
    /// These must be real directories, whether or not the snapshot has them.
    real_dirs: BTreeSet<&'a Path>,
}

impl Planner<'_> {
    fn add_dir(&self, dir: &Path, plan: &mut Plan) -> io::Result<()> {
        plan.dirs.push(dir.to_owned());
        for path in self.children(dir)? {
            match self.link_target(&path)? {
                Some(target) => plan.links.push(Link { path, target }),
                None => self.add_dir(&path, plan)?,
            }
        }
        Ok(())
    }

    fn children(&self, dir: &Path) -> io::Result<BTreeSet<PathBuf>> {
        let mut children = BTreeSet::new();
        if let Some(entries) = optional(fs::read_dir(self.snapshot.path.join(dir)))? {
            for entry in entries {
                children.insert(dir.join(entry?.file_name()));
            }
        }
        for path in self.real_dirs.iter().chain(&self.originals) {
            if path.parent() == Some(dir) {
                children.insert(path.to_path_buf());
            }
        }
        Ok(children)
    }

    /// Where `path` leads if it is to be a link. `None` if it is to be a real directory.
    fn link_target(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        if self.originals.contains(path) {
            return Ok(Some(self.snapshot.source.join(path)));
        }
        let copy = self.snapshot.path.join(path);
        let Some(metadata) = optional(fs::symlink_metadata(&copy))? else {
            // Only the real directories can be missing from the snapshot.
            return Ok(None);
        };
        if metadata.is_symlink() {
            return fs::read_link(&copy).map(Some);
        }
        if self.real_dirs.contains(path) {
            return Ok(None);
        }
        let in_view = optional(fs::symlink_metadata(self.view.join(path)))?;
        let is_dir_already = in_view.is_some_and(|it| it.is_dir());
        if metadata.is_dir() && (is_dir_already || is_written_to(path) || is_empty_dir(&copy)?) {
            return Ok(None);
        }
        Ok(Some(copy))
    }
}

/// An output directory is in the snapshot if git tracks a file in it. It must still be the run's
/// own.
fn is_written_to(dir: &Path) -> bool {
    dir.iter().any(snapshot::is_output) || OFTEN_WRITTEN.iter().any(|name| dir.ends_with(name))
}

fn is_empty_dir(dir: &Path) -> io::Result<bool> {
    Ok(fs::read_dir(dir)?.next().transpose()?.is_none())
}
