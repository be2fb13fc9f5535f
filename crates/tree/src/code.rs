//! `RUN/code`: a run's own view of a snapshot, in which it can write without touching other runs.
//!
//! Directories are real down to the working directory; all else is a link into the snapshot, so the
//! work does not grow with the number of files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use serde::{Deserialize, Serialize};
use slurmline_core::record::Snapshot;
use slurmline_core::store::META_DIR;
use slurmline_core::{fail, files, paths};

use crate::snapshot;

/// Frozen like any other directory, but so often written to that each run gets its own.
const WRITTEN_TO: &[&str] = &[
    "results",
    "out",
    "exp",
    "experiments",
    "saved",
    "work_dirs",
    "runs",
];

pub struct Code<'a> {
    pub snapshot: &'a Snapshot,
    pub dir: PathBuf,
}

/// `RUN/slurmline/code.json`: the snapshot that is laid out, and the links that we made for it.
#[derive(Default, Deserialize, Serialize)]
struct Layout {
    snapshot: Option<PathBuf>,
    links: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Code<'a> {
    pub fn new(snapshot: &'a Snapshot, run_dir: &Path) -> Self {
        Self {
            snapshot,
            dir: run_dir.join("code"),
        }
    }

    /// Where a path of the working tree is in the view. Others stay as they are.
    pub fn map(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.snapshot.source)
            .map_or(path.to_owned(), |inner| {
                self.dir.join(inner).components().collect()
            })
    }

    /// `argument`, with a frozen file that it names by absolute path replaced by the frozen one.
    pub fn redirect(&self, argument: &str) -> Option<(String, PathBuf)> {
        let start = if argument.starts_with('/') {
            0
        } else {
            argument.find("=/")? + 1
        };
        let named = Path::new(&argument[start..]);
        // The shell's $PWD may reach the project through a link.
        let real = || {
            Some(
                named
                    .parent()?
                    .canonicalize()
                    .ok()?
                    .join(named.file_name()?),
            )
        };
        let path = Some(named.to_owned())
            .filter(|named| named.starts_with(&self.snapshot.source))
            .or_else(real)?;
        let inner = path.strip_prefix(&self.snapshot.source).ok()?;
        self.snapshot
            .path
            .join(inner)
            .is_file()
            .then(|| (argument[..start].to_owned(), self.dir.join(inner)))
    }

    /// Makes the view, or moves it to this snapshot; what the run wrote in it stays.
    pub fn lay_out(&self, working_dirs: &[&Path], extra_links: &[PathBuf]) -> Result<()> {
        let marker = self.dir.with_file_name(META_DIR).join("code.json");
        let earlier: Option<Layout> = files::read_json(&marker)?;
        if !self.snapshot.path.is_dir() {
            fail!("the snapshot {} is gone", self.snapshot.path.display();
                "continue with today's code: slurm-resume JOB | slurm-snapshot - | slurm-submit");
        }
        match &earlier {
            Some(layout)
                if layout.snapshot.as_ref() == Some(&self.snapshot.path) && self.dir.is_dir() =>
            {
                return Ok(());
            }
            None if self.dir.exists() => {
                fail!("{} exists and is not ours", self.dir.display(); "move it, or use another --run-dir")
            }
            _ => {}
        }
        for (link, target) in earlier.unwrap_or_default().links {
            if std::fs::read_link(self.dir.join(&link)).is_ok_and(|now| now == target) {
                fs::remove_file(self.dir.join(link))?;
            }
        }
        let inner = |path: &Path| {
            path.strip_prefix(&self.snapshot.source)
                .ok()
                .map(Path::to_owned)
        };
        let originals: BTreeSet<_> = self
            .snapshot
            .links
            .iter()
            .cloned()
            .chain(extra_links.iter().filter_map(|path| inner(path)))
            .collect();
        let deepest = working_dirs.iter().filter_map(|dir| inner(dir)).chain(
            originals
                .iter()
                .filter_map(|link| Some(link.parent()?.to_owned())),
        );
        let real: BTreeSet<_> = deepest
            .flat_map(|dir| dir.ancestors().map(Path::to_owned).collect::<Vec<_>>())
            .collect();
        let (mut layout, mut dirs) = (Layout::default(), Vec::new());
        self.plan(Path::new(""), &real, &originals, &mut layout, &mut dirs)?;
        files::replace(&marker, serde_json::to_vec(&layout)?)?;
        dirs.iter()
            .try_for_each(|dir| fs::create_dir_all(self.dir.join(dir)))?;
        for (link, target) in &layout.links {
            if self.dir.join(link).symlink_metadata().is_err() {
                fs::os::unix::fs::symlink(target, self.dir.join(link))?;
            }
        }
        layout.snapshot = Some(self.snapshot.path.clone());
        files::replace(&marker, serde_json::to_vec(&layout)?)
    }

    /// A `PYTHONPATH` under which the frozen code outranks an editable install of the original.
    pub fn python_path(&self, inherited: &str) -> String {
        let (source, frozen) = (&self.snapshot.source, &self.snapshot.path);
        let is_project = ["pyproject.toml", "setup.py", "setup.cfg"]
            .iter()
            .any(|name| frozen.join(name).exists());
        let inside = || {
            std::fs::read_dir(frozen.join("src"))
                .into_iter()
                .flatten()
                .flatten()
        };
        let src_layout = !frozen.join("src/__init__.py").exists()
            && inside().any(|entry| is_project || entry.path().join("__init__.py").exists());
        let usual = [
            (is_project, source.clone()),
            (src_layout, source.join("src")),
        ];
        let usual = usual
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, dir)| dir);
        let inherited = inherited
            .split(':')
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from);
        let mut dirs = Vec::new();
        for dir in inherited.chain(self.editable_roots()).chain(usual) {
            let is_frozen = dir
                .strip_prefix(source)
                .is_ok_and(|inner| frozen.join(inner).exists());
            let dir = paths::text(&if is_frozen { self.map(&dir) } else { dir });
            if !dirs.contains(&dir) {
                dirs.push(dir);
            }
        }
        dirs.join(":")
    }

    fn plan(
        &self,
        dir: &Path,
        real: &BTreeSet<PathBuf>,
        originals: &BTreeSet<PathBuf>,
        layout: &mut Layout,
        dirs: &mut Vec<PathBuf>,
    ) -> Result<()> {
        dirs.push(dir.to_owned());
        let frozen = files::optional(fs::read_dir(self.snapshot.path.join(dir)))?
            .into_iter()
            .flatten();
        let mut children = frozen
            .map(|entry| Ok(dir.join(entry?.file_name())))
            .collect::<Result<BTreeSet<_>>>()?;
        children.extend(
            real.iter()
                .chain(originals)
                .filter(|path| path.parent() == Some(dir))
                .cloned(),
        );
        for child in children {
            let path = self.snapshot.path.join(&child);
            // An output directory that git tracks a file in must still be the run's own.
            let is_output = child.iter().any(snapshot::is_output)
                || WRITTEN_TO.iter().any(|name| child.ends_with(name));
            if originals.contains(&child) {
                layout
                    .links
                    .push((child.clone(), self.snapshot.source.join(child)));
            } else if let Ok(target) = std::fs::read_link(&path) {
                layout.links.push((child, target));
            } else if real.contains(&child)
                || path.is_dir() && (is_output || fs::read_dir(&path)?.next().is_none())
            {
                self.plan(&child, real, originals, layout, dirs)?;
            } else {
                layout.links.push((child, path));
            }
        }
        Ok(())
    }

    /// Directories of the working tree that editable installs import from, in the environments in reach.
    fn editable_roots(&self) -> Vec<PathBuf> {
        let source = &self.snapshot.source;
        let list = |dir: PathBuf| {
            std::fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(paths::variable)
            .map(PathBuf::from);
        let linked = self
            .snapshot
            .links
            .iter()
            .take(50)
            .map(|link| source.join(link));
        let prefixes = active
            .chain(linked)
            .chain([PathBuf::from(paths::expand_home("~/.local"))]);
        let sites = prefixes
            .flat_map(|prefix| list(prefix.join("lib")))
            .flat_map(|python| list(python.join("site-packages")));
        let mut roots = Vec::new();
        for file in sites {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_finder = name.starts_with("__editable__") && name.ends_with("finder.py");
            if is_finder || name.ends_with(".pth") {
                let text = std::fs::read_to_string(&file).unwrap_or_default();
                // A finder maps each package to its own directory, whose parent is the root.
                let lines = text
                    .lines()
                    .filter(|line| !is_finder || line.starts_with("MAPPING"));
                let named = lines
                    .flat_map(|line| line.split(['\'', '"']))
                    .map(Path::new);
                let named =
                    named.filter_map(|path| if is_finder { path.parent() } else { Some(path) });
                roots.extend(
                    named
                        .filter(|path| path.starts_with(source))
                        .map(Path::to_owned),
                );
            }
        }
        roots
    }
}
