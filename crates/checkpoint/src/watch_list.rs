//! What a node has to know to watch a trainer's saves and loads without opening any file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slurmline_core::glob::Pattern;
use slurmline_core::store::META_DIR;

use crate::disk::name_of;
use crate::inventory::Inventory;
use crate::names;

/// What to watch during one attempt. It is made once, and sent to every node.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct WatchList {
    /// The checkpoint directory. It may not exist yet.
    pub root: PathBuf,
    /// The existing directories in which a save may happen, the likeliest first.
    pub directories: Vec<PathBuf>,
    /// The files of the checkpoints that the trainer may resume from. To open one is to load.
    pub loadable: Vec<PathBuf>,
    /// The role of the checkpoint that the attempt is offered.
    pub offered_role: Option<Role>,
    glob: Option<String>,
}

/// What a name says about a file that is being written, from the least to the most.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It may be renamed to a checkpoint, or into one.
    Temporary,
    /// It is written with a checkpoint and is none by itself: a pointer, an optimizer, best weights.
    Companion,
    /// It is a checkpoint, or in one, if nothing has a better name.
    Possible,
    /// Its name says that it is a checkpoint, or in one.
    Named,
}

/// A file that belongs to a save.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedFile {
    /// What it is to the save.
    pub role: Role,
    /// The same for the same file of every save, and different for all files of one save.
    pub slot: String,
}

/// Tells by names alone what belongs to a save.
pub struct Classifier {
    pattern: Option<Pattern>,
}

impl WatchList {
    /// For an attempt that starts with `inventory`, which was taken of `root` with `glob`.
    pub fn new(root: &Path, glob: Option<&str>, inventory: &Inventory) -> Self {
        let loadable: Vec<_> = inventory
            .chosen()
            .iter()
            .map(|it| it.path.clone())
            .collect();
        let parents = loadable.iter().filter_map(|path| path.parent());
        Self {
            root: root.to_owned(),
            directories: parents.chain([root]).map(Path::to_owned).collect(),
            offered_role: inventory.chosen().map(|_| Role::Named),
            loadable,
            glob: glob.map(str::to_owned),
        }
    }

    /// The rules for names that were in force when the list was made.
    pub fn classifier(&self) -> Result<Classifier> {
        let pattern = self.glob.as_deref().map(Pattern::new).transpose()?;
        Ok(Classifier { pattern })
    }
}

impl Classifier {
    /// What the file at `path`, relative to the root, is to a save. `None` for logs and data.
    pub fn file(&self, path: &Path) -> Option<SavedFile> {
        let role = path.ancestors().filter_map(|it| self.role(it)).max()?;
        let slot = names::family(&path.to_string_lossy());
        Some(SavedFile { role, slot })
    }

    /// Whether a save may happen in the directory at `path`, relative to the root, or below it.
    pub fn may_hold_saves(&self, path: &Path) -> bool {
        !path.starts_with(META_DIR) && !name_of(path).starts_with('.')
    }

    fn role(&self, path: &Path) -> Option<Role> {
        if let Some(pattern) = &self.pattern {
            return pattern.matches(path).then_some(Role::Named);
        }
        let name = name_of(path);
        if name.contains("tmp") {
            return Some(Role::Temporary);
        }
        names::extension(&name)?;
        Some(if names::is_training_state(&name) {
            Role::Named
        } else {
            Role::Companion
        })
    }
}
