//! What a snapshot holds, what it leaves out, and why.
//!
//! From strongest to weakest: `--include` and `--exclude`, `.slurmlineignore`, being tracked by
//! git, and then the built-in rules, of which `.gitignore` is one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use slurmline_core::store::{META_DIR, RunDir, STORE_DIR};

use super::git::Tracked;
use super::ignore_files::{IgnoreFile, IgnoreFiles};
use super::listing::{Exclusion, Reason};
use super::names::{self, CACHE_MARKERS, ENVIRONMENT_MARKERS, INPUTS, OUTPUTS, PYTHON_CACHE};

/// How many entries of a directory are looked at to tell what it is. A data set may have millions.
const MAX_SAMPLED_ENTRIES: usize = 1000;

/// What becomes of one entry of a directory.
pub enum Verdict {
    /// It is in the snapshot.
    In,
    /// It is left out, with all that it holds.
    Out(Exclusion),
    /// It is a directory that is left out, except for what git tracks in it, what `--include`
    /// names, or source code.
    PartlyOut(Exclusion),
}

/// One entry of a directory.
pub struct Item<'a> {
    /// Relative to the project.
    pub path: &'a Path,
    /// The last part of its path.
    pub name: &'a str,
    /// False for a link, even to a directory.
    pub is_dir: bool,
}

impl Item<'_> {
    fn is_at_top(&self) -> bool {
        self.path.as_os_str().len() == self.name.len()
    }

    fn is_input(&self) -> bool {
        self.is_at_top() && INPUTS.contains(&self.name)
    }
}

/// The rules for one project.
pub struct Rules<'a> {
    /// The project's directory.
    pub root: &'a Path,
    store: &'a Path,
    /// `--exclude`, and `--include` as negations.
    flags: Gitignore,
    /// The directories that hold what an `--include` names.
    included_from: Vec<PathBuf>,
    tracked: &'a OnceLock<Tracked>,
}

impl<'a> Rules<'a> {
    /// `lines` are the flags, written as in an ignore file. Another thread may fill `tracked`
    /// later: only a few decisions wait for it.
    pub fn new(
        root: &'a Path,
        store: &'a Path,
        lines: &[String],
        tracked: &'a OnceLock<Tracked>,
    ) -> Result<Self> {
        let mut flags = GitignoreBuilder::new("");
        let mut included_from = Vec::new();
        for line in lines {
            flags
                .add_line(None, line)
                .with_context(|| format!("`{line}` is not a pattern as in .gitignore"))?;
            if let Some(included) = line.strip_prefix('!')
                && let Some(dir) = Path::new(included.trim_start_matches('/')).parent()
            {
                included_from.push(dir.to_owned());
            }
        }
        Ok(Self {
            root,
            store,
            flags: flags.build()?,
            included_from,
            tracked,
        })
    }

    /// Decides on one entry. `inherited` is why its directory is partly out, if it is.
    pub fn judge(
        &self,
        item: &Item,
        ignore_files: &IgnoreFiles,
        inherited: Option<Exclusion>,
    ) -> Verdict {
        if item.name == ".git" {
            return Verdict::Out(Exclusion::hidden(Reason::GitDir));
        }
        if item.name == STORE_DIR || (item.is_dir && self.root.join(item.path) == self.store) {
            return Verdict::Out(Exclusion::hidden(Reason::Store));
        }
        match self
            .flags
            .matched_path_or_any_parents(item.path, item.is_dir)
        {
            Match::Whitelist(_) => return Verdict::In,
            Match::Ignore(_) => return self.excluded_by_user(item, Reason::ExcludeFlag),
            Match::None => {}
        }
        match ignore_files.matched(IgnoreFile::Slurmline, item.path, item.is_dir) {
            Match::Whitelist(()) => return Verdict::In,
            Match::Ignore(()) => return self.excluded_by_user(item, Reason::Slurmlineignore),
            Match::None => {}
        }
        let Some(mut exclusion) = inherited.or_else(|| self.built_in(item, ignore_files)) else {
            return Verdict::In;
        };

        let is_users_choice = matches!(
            exclusion.reason,
            Reason::ExcludeFlag | Reason::Slurmlineignore
        );
        let is_tracked = !is_users_choice && self.tracked.wait().has(item.path);
        // A directory of data often holds the scripts that prepare it.
        let keeps_source = exclusion.reason == Reason::Input;
        if item.is_dir {
            if is_tracked || self.holds_included(item) {
                return Verdict::PartlyOut(exclusion);
            }
            if keeps_source && inherited.is_none() && self.holds(item, names::is_source) {
                return Verdict::PartlyOut(exclusion);
            }
        } else if is_tracked || (keeps_source && names::is_source(item.name)) {
            return Verdict::In;
        }
        if item.name == PYTHON_CACHE {
            exclusion.linked = false;
        }
        Verdict::Out(exclusion)
    }

    /// Why the directory `dir` is left out for what it holds, whatever its name. `has_entry` tells
    /// from a listing of it whether it has a name.
    pub fn judge_contents(
        &self,
        dir: &Path,
        has_entry: impl Fn(&str) -> bool,
    ) -> Option<Exclusion> {
        if ENVIRONMENT_MARKERS.iter().any(|name| has_entry(name)) {
            return Some(Exclusion::linked(Reason::Environment));
        }
        if CACHE_MARKERS.iter().any(|name| has_entry(name)) {
            return Some(Exclusion::hidden(Reason::BuildOutput));
        }
        if has_entry(META_DIR) && RunDir::new(&self.root.join(dir)).record().exists() {
            return Some(Exclusion::hidden(Reason::RunDir));
        }
        None
    }

    fn excluded_by_user(&self, item: &Item, reason: Reason) -> Verdict {
        let linked = item.is_input() || self.is_environment(item);
        let exclusion = Exclusion { reason, linked };
        if self.holds_included(item) {
            Verdict::PartlyOut(exclusion)
        } else {
            Verdict::Out(exclusion)
        }
    }

    /// The built-in rule that leaves `item` out, if there is one.
    fn built_in(&self, item: &Item, ignore_files: &IgnoreFiles) -> Option<Exclusion> {
        if self.is_code_despite_its_name(item) {
            return None;
        }
        if item.is_input() {
            return Some(Exclusion::linked(Reason::Input));
        }
        if item.is_at_top() && OUTPUTS.contains(&item.name) {
            return Some(Exclusion::hidden(Reason::Output));
        }
        let by_git = ignore_files.matched(IgnoreFile::Git, item.path, item.is_dir);
        if by_git.is_ignore() {
            return Some(Exclusion {
                reason: Reason::Gitignore,
                linked: INPUTS.contains(&item.name) || self.is_environment(item),
            });
        }
        if item.is_dir {
            if item.name == PYTHON_CACHE || self.is_cargo_target(item) {
                return Some(Exclusion::hidden(Reason::BuildOutput));
            }
        } else if names::is_core_dump(item.name) && !self.root.join(item.path).is_symlink() {
            return Some(Exclusion::hidden(Reason::CoreDump));
        } else if names::is_bulky(item.name) {
            return Some(Exclusion::hidden(Reason::Bulky));
        }
        None
    }

    /// Ignore files often name `*.so`, `core` and `data`, and so hit compiled extensions and source
    /// packages that the job needs.
    fn is_code_despite_its_name(&self, item: &Item) -> bool {
        if !item.is_dir {
            return names::is_shared_library(item.name);
        }
        let is_input_or_output = INPUTS.contains(&item.name) || OUTPUTS.contains(&item.name);
        if is_input_or_output && item.is_at_top() {
            // A top-level `data` with a script or two in it is still data.
            self.holds(item, names::is_package_marker)
        } else if is_input_or_output || item.name == "core" {
            self.holds(item, names::is_source)
        } else {
            false
        }
    }

    fn is_cargo_target(&self, dir: &Item) -> bool {
        dir.name == "target" && dir.is_at_top() && self.root.join("Cargo.toml").exists()
    }

    fn is_environment(&self, item: &Item) -> bool {
        if item.name == ".pixi" {
            return true;
        }
        // A link such as `.venv` may lead to one. Looking into every ignored file would be slow.
        let may_be_one = (item.is_dir && item.name != PYTHON_CACHE) || item.name.contains("env");
        if !may_be_one {
            return false;
        }
        let dir = self.root.join(item.path);
        ENVIRONMENT_MARKERS
            .iter()
            .any(|marker| dir.join(marker).exists())
    }

    /// Whether `item` is a directory on the way to something that `--include` names.
    fn holds_included(&self, item: &Item) -> bool {
        item.is_dir
            && self
                .included_from
                .iter()
                .any(|dir| dir.starts_with(item.path))
    }

    /// Whether the directory `item` is a Python package, or one of its first entries is wanted.
    fn holds(&self, item: &Item, is_wanted: fn(&str) -> bool) -> bool {
        let dir = self.root.join(item.path);
        if dir.join("__init__.py").exists() {
            return true;
        }
        let Ok(entries) = fs::read_dir(&dir) else {
            return false;
        };
        let mut sample = entries.flatten().take(MAX_SAMPLED_ENTRIES);
        sample.any(|entry| is_wanted(&entry.file_name().to_string_lossy()))
    }
}
