//! What a node has to know to watch a trainer's saves and loads without opening any file.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slurmline_core::fresh;
use slurmline_core::glob::Pattern;

use crate::classifier::{Classifier, Role};
use crate::disk::{self, parent_of};
use crate::inventory::Inventory;
use crate::names::Conventions;

/// Each directory costs one of the user's inotify watches.
const MAX_DIRECTORIES: usize = 256;
/// Each entry that a node refreshes costs a call to the file server.
const MAX_REFRESHED_ENTRIES: usize = 1000;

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
    /// The slots of that checkpoint's files.
    pub offered_slots: Vec<String>,
    glob: Option<String>,
    #[serde(default)]
    conventions: Conventions,
}

impl WatchList {
    /// For an attempt that starts with `inventory`, which was taken of `root` with `glob`.
    pub fn new(root: &Path, glob: Option<&str>, inventory: &Inventory) -> Self {
        let loadable = inventory.loadable().into_iter();
        let mut list = Self {
            root: root.to_owned(),
            directories: directories(root, inventory),
            loadable: loadable.map(|file| file.path.clone()).collect(),
            offered_role: None,
            offered_slots: Vec::new(),
            glob: glob.map(str::to_owned),
            conventions: inventory.conventions.clone(),
        };
        // The list goes to the nodes as JSON, which holds only text. A trainer may choose any name.
        list.directories.retain(|path| path.to_str().is_some());
        list.loadable.retain(|path| path.to_str().is_some());
        if let (Some(chosen), Ok(classifier)) = (inventory.chosen(), list.classifier()) {
            let paths = chosen.checked.iter().map(|file| &file.path);
            let files = paths.filter_map(|path| classifier.file(disk::relative_to(path, root)));
            let (roles, slots): (Vec<_>, _) = files.map(|file| (file.role, file.slot)).unzip();
            // A checkpoint from `--resume-from` may have any name.
            list.offered_role = Some(roles.into_iter().max().unwrap_or(Role::Possible));
            list.offered_slots = slots;
        }
        list
    }

    /// Lets a trainer on this host see the checkpoints, and the pointers beside them, as they are
    /// now. The host may remember an earlier size of one, or that it was missing. No file is opened.
    pub fn refresh_checkpoints(&self) {
        let mut dirs = BTreeSet::from([self.root.as_path()]);
        for file in &self.loadable {
            let above = parent_of(file).ancestors();
            dirs.extend(above.take_while(|dir| dir.starts_with(&self.root)));
        }
        for dir in dirs {
            // What cannot be read here is the trainer's to report.
            let entries = fresh::read_dir(dir).into_iter().flatten().flatten();
            for entry in entries.take(MAX_REFRESHED_ENTRIES) {
                fresh::refresh(&entry.path());
            }
        }
    }

    /// The rules for names that were in force when the list was made.
    pub fn classifier(&self) -> Result<Classifier> {
        let pattern = self.glob.as_deref().map(Pattern::new).transpose()?;
        Ok(Classifier::new(self.conventions.clone(), pattern))
    }
}

/// The directories above the checkpoints, then those inside the ones that are overwritten, and
/// then the rest from the top down.
fn directories(root: &Path, inventory: &Inventory) -> Vec<PathBuf> {
    let heads = inventory.heads();
    let mut likely = Vec::new();
    for checkpoint in &heads {
        likely.extend(parent_of(&checkpoint.path).ancestors());
    }
    likely.push(root);
    for checkpoint in heads {
        if checkpoint.is_directory && (checkpoint.is_fixed || checkpoint.parsed.by_time) {
            for file in &checkpoint.checked {
                likely.extend(parent_of(&file.path).ancestors());
            }
        }
    }
    let mut others: Vec<_> = inventory.directories.iter().map(PathBuf::as_path).collect();
    others.sort_by_key(|dir| dir.components().count());

    let mut seen = HashSet::new();
    let all = likely.into_iter().chain(others);
    all.filter(|dir| dir.starts_with(root) && seen.insert(*dir))
        .take(MAX_DIRECTORIES)
        .map(Path::to_owned)
        .collect()
}
