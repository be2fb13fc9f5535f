//! What a snapshot holds, what it leaves out, and why.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use slurmline_core::input::{CONFIG_LIMIT, Input};
use slurmline_core::store::META_DIR;
use slurmline_core::store::STORE_DIR as STORE;

use super::git::Tracked;

const INPUTS: &[&str] = &["data", "datasets", "weights"];
const OUTPUTS: &[&str] = &[
    "checkpoints",
    "ckpt",
    "output",
    "outputs",
    "logs",
    "training-runs",
    "wandb",
    "multirun",
    "lightning_logs",
];
const INPUT: &str = "an input";
const BULKY: &[&str] = &["pth", "pkl", "ckpt", "png", "jpg", "jpeg"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Out {
    pub why: &'static str,
    /// The job reaches it through a link to the original.
    pub linked: bool,
}

pub enum Verdict {
    In,
    Out(Out),
    /// A directory that is out, but for what git tracks, `--include` names, or is source code.
    Sift(Out),
}

pub struct Rules<'a> {
    pub root: &'a Path,
    store: &'a Path,
    /// `--exclude`, and `--include` as negations.
    typed: Gitignore,
    /// The directories that an `--include` names a path through.
    included_under: Vec<PathBuf>,
    tracked: &'a OnceLock<Tracked>,
}

/// The ignore files of a directory and of those above it.
pub struct Ignores<'a> {
    git: Option<Gitignore>,
    own: Option<Gitignore>,
    above: Option<&'a Ignores<'a>>,
}

/// One entry of a directory.
pub struct Item<'a> {
    pub relative: &'a Path,
    pub name: &'a str,
    pub is_dir: bool,
}

impl<'a> Rules<'a> {
    /// `tracked` may still be being filled: only a few decisions wait for it.
    pub fn new(
        root: &'a Path,
        store: &'a Path,
        lines: &[String],
        tracked: &'a OnceLock<Tracked>,
    ) -> Result<Self> {
        let mut typed = GitignoreBuilder::new("");
        for line in lines {
            typed
                .add_line(None, line)
                .with_context(|| format!("`{line}` is not a pattern as in .gitignore"))?;
        }
        let included = lines
            .iter()
            .filter_map(|line| line.strip_prefix('!'))
            .map(|glob| Path::new(glob.trim_start_matches('/')));
        let included_under = included
            .filter_map(Path::parent)
            .map(Path::to_owned)
            .collect();
        Ok(Self {
            root,
            store,
            typed: typed.build()?,
            included_under,
            tracked,
        })
    }

    /// `sifting` is why the item's directory is out, if it is.
    pub fn judge(&self, item: &Item, ignores: &Ignores, sifting: Option<Out>) -> Verdict {
        let out = |why| Out { why, linked: false };
        if item.name == ".git" {
            return Verdict::Out(out("git's own"));
        }
        if item.name == STORE || item.is_dir && self.root.join(item.relative) == self.store {
            return Verdict::Out(out("the store"));
        }
        let typed = self
            .typed
            .matched_path_or_any_parents(item.relative, item.is_dir);
        if typed.is_whitelist() {
            return Verdict::In;
        }
        let reaches_in = item.is_dir
            && self
                .included_under
                .iter()
                .any(|dir| dir.starts_with(item.relative));
        let own = ignores.verdict(item, |ignores| &ignores.own);
        if typed.is_ignore() || own == Some(true) {
            let linked = is_input(item) || self.is_environment(item);
            let out = Out {
                why: if typed.is_ignore() {
                    "--exclude"
                } else {
                    ".slurmlineignore"
                },
                linked,
            };
            return if reaches_in {
                Verdict::Sift(out)
            } else {
                Verdict::Out(out)
            };
        }
        let Some(out) = sifting
            .or_else(|| self.reason(item, ignores))
            .filter(|_| own.is_none())
        else {
            return Verdict::In;
        };
        let is_tracked = self.tracked.wait().has(item.relative)
            && !matches!(out.why, "--exclude" | ".slurmlineignore");
        let has_source = || out.why == INPUT && self.holds(item, is_source);
        let is_source = out.why == INPUT && is_source(item.name);
        match item.is_dir {
            true if reaches_in || is_tracked || sifting.is_none() && has_source() => {
                Verdict::Sift(out)
            }
            false if is_tracked || is_source => Verdict::In,
            _ => Verdict::Out(Out {
                linked: out.linked && item.name != "__pycache__",
                ..out
            }),
        }
    }

    /// Why a directory is out by what it holds, whatever its name.
    pub fn judge_contents(&self, relative: &Path, has: impl Fn(&str) -> bool) -> Option<Out> {
        if has("pyvenv.cfg") || has("conda-meta") {
            Some(Out {
                why: "a virtual environment",
                linked: true,
            })
        } else if has(".rustc_info.json") || has("CACHEDIR.TAG") {
            Some(Out {
                why: "a build directory or cache",
                linked: false,
            })
        } else if has(META_DIR)
            && self
                .root
                .join(relative)
                .join(META_DIR)
                .join("record.json")
                .exists()
        {
            Some(Out {
                why: "a run directory",
                linked: false,
            })
        } else {
            None
        }
    }

    fn reason(&self, item: &Item, ignores: &Ignores) -> Option<Out> {
        let at_top = item.relative.as_os_str().len() == item.name.len();
        let could_be_package = item.is_dir
            && (item.name == "core" || INPUTS.contains(&item.name) || OUTPUTS.contains(&item.name));
        let is_extension =
            !item.is_dir && (item.name.ends_with(".so") || item.name.contains(".so."));
        // A top-level `data` with a script or two in it is still data, and is sifted.
        let is_package = |name: &str| {
            name == "__init__.py"
                || name == "mod.rs"
                || (!at_top || item.name == "core") && is_source(name)
        };
        if is_extension || could_be_package && self.holds(item, is_package) {
            return None;
        }
        let is_dump = item.name == "core"
            || item
                .name
                .strip_prefix("core.")
                .is_some_and(|pid| pid.parse::<u32>().is_ok());
        let why = if is_input(item) {
            return Some(Out {
                why: INPUT,
                linked: true,
            });
        } else if at_top && OUTPUTS.contains(&item.name) {
            "an output"
        } else if ignores.verdict(item, |ignores| &ignores.git) == Some(true) {
            ".gitignore"
        } else if item.is_dir
            && (item.name == "__pycache__"
                || item.name == "target" && at_top && self.root.join("Cargo.toml").exists())
        {
            "a build directory or cache"
        } else if !item.is_dir && is_dump && !self.root.join(item.relative).is_symlink() {
            "a core dump"
        } else if !item.is_dir
            && item
                .name
                .rsplit_once('.')
                .is_some_and(|(_, extension)| BULKY.contains(&extension))
        {
            "bulky, and not tracked by git"
        } else {
            return None;
        };
        Some(Out {
            why,
            linked: why == ".gitignore"
                && (INPUTS.contains(&item.name) || self.is_environment(item)),
        })
    }

    fn is_environment(&self, item: &Item) -> bool {
        let marks = ["pyvenv.cfg", "conda-meta"];
        let may_be = item.is_dir && item.name != "__pycache__" || item.name.contains("env");
        item.name == ".pixi"
            || may_be
                && marks
                    .iter()
                    .any(|mark| self.root.join(item.relative).join(mark).exists())
    }

    /// Looks at the first entries only: a data set may have millions.
    fn holds(&self, item: &Item, wanted: impl Fn(&str) -> bool) -> bool {
        let dir = self.root.join(item.relative);
        let entries = std::fs::read_dir(&dir)
            .into_iter()
            .flatten()
            .flatten()
            .take(1000);
        dir.join("__init__.py").exists()
            || entries
                .map(|entry| entry.file_name())
                .any(|name| wanted(&name.to_string_lossy()))
    }
}

impl<'a> Ignores<'a> {
    /// The repository's own exclusions, which apply under every `.gitignore`.
    pub fn outermost(root: &Path) -> Result<Self> {
        let exclude = root.join(".git/info/exclude");
        Ok(Self {
            git: exclude
                .exists()
                .then(|| read(&exclude, Path::new("")))
                .transpose()?,
            own: None,
            above: None,
        })
    }

    pub fn within(&'a self, root: &Path, dir: &Path, has: impl Fn(&str) -> bool) -> Result<Self> {
        let file = |name| {
            has(name)
                .then(|| root.join(dir).join(name))
                .filter(|path| path.is_file())
        };
        let parse = |name| file(name).map(|path| read(&path, dir)).transpose();
        Ok(Self {
            git: parse(".gitignore")?,
            own: parse(".slurmlineignore")?,
            above: Some(self),
        })
    }

    /// Whether the innermost file that mentions `item` ignores it.
    fn verdict(&self, item: &Item, which: impl Fn(&Self) -> &Option<Gitignore>) -> Option<bool> {
        let files = std::iter::successors(Some(self), |ignores| ignores.above)
            .filter_map(|ignores| which(ignores).as_ref());
        files
            .map(|file| file.matched(item.relative, item.is_dir))
            .find(|found| !found.is_none())
            .map(|found| found.is_ignore())
    }
}

/// Whether trainers write to a directory of this name.
pub fn is_output(name: &std::ffi::OsStr) -> bool {
    OUTPUTS.iter().any(|output| name == *output)
}

fn is_source(name: &str) -> bool {
    name.ends_with(".py") || name.ends_with(".rs")
}

fn is_input(item: &Item) -> bool {
    INPUTS.iter().any(|name| item.relative.as_os_str() == *name)
}

fn read(path: &Path, dir: &Path) -> Result<Gitignore> {
    let text = match Input::file(path, CONFIG_LIMIT) {
        Ok(input) => input.text,
        // git takes any encoding, and a comment in Latin-1 is no reason to stop.
        Err(_) => String::from_utf8_lossy(&fs_err::read(path)?).into_owned(),
    };
    let mut builder = GitignoreBuilder::new(dir);
    for line in text.lines() {
        // As git does, pass over a line that is no pattern.
        let _ = builder.add_line(None, line);
    }
    Ok(builder.build()?)
}
