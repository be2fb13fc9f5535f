//! Telling by its name alone what a file that is being written is to a save.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slurmline_core::convention::Convention;
use slurmline_core::glob::Pattern;

use crate::disk::{name_of, parent_of};
use crate::names::{
    self, Conventions, DirectoryKind, Extension, Mask, Place, Rules, Selection, Tier,
};
use crate::scan;

/// What a name says about a file that is being written, from the least to the most.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It may be renamed to a checkpoint, or into one.
    Temporary,
    /// Its name says nothing, but it may hold state: `state.json`, `loader.pkl`. It belongs to a
    /// save if it is written with each, and not in between.
    Sidecar,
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
    conventions: Conventions,
    pattern: Option<Pattern>,
}

/// What the directories above a file say.
enum Above {
    /// None of them is a checkpoint.
    Ordinary(Place),
    /// The one at this depth is a checkpoint, or may be one.
    Checkpoint {
        depth: usize,
        role: Role,
        is_sure: bool,
    },
    Skipped,
}

impl Classifier {
    pub(crate) fn new(conventions: Conventions, pattern: Option<Pattern>) -> Self {
        Self {
            conventions,
            pattern,
        }
    }

    /// What the file at `path`, relative to the root, is to a save. `None` for logs and data.
    pub fn file(&self, path: &Path) -> Option<SavedFile> {
        let name = name_of(path);
        let parent = parent_of(path);
        let (role, depth) = match self.above(parent, Some(&name)) {
            Above::Skipped => return None,
            Above::Ordinary(place) => (self.role(parent, &name, place)?, parent.iter().count()),
            Above::Checkpoint {
                depth,
                role,
                is_sure,
            } => (self.role_inside(&name, role, is_sure)?, depth),
        };
        let mut slot = Vec::new();
        for (index, part) in path.iter().enumerate() {
            let part = part.to_string_lossy();
            // A user's convention may have the step where no general rule would look for it.
            let is_users =
                |one: &Convention| one.files.matches(&part) || one.directories.matches(&part);
            let mask = if index != depth {
                Mask::Announced
            } else if self.conventions.users().any(is_users) {
                Mask::AllButRanks
            } else {
                Mask::Changing
            };
            slot.push(names::mask_step(&part, mask, &self.conventions));
        }
        let slot = slot.join("/");
        Some(SavedFile { role, slot })
    }

    /// Whether a save may happen in the directory at `path`, relative to the root, or below it.
    pub fn may_hold_saves(&self, path: &Path) -> bool {
        match self.above(path, None) {
            Above::Skipped => false,
            Above::Ordinary(place) => place != Place::Data || self.glob_names_directory(path),
            Above::Checkpoint { .. } => true,
        }
    }

    /// Whether a link at `path`, relative to the root, may lead to where the trainer saves.
    pub fn may_lead_to_saves(&self, path: &Path) -> bool {
        scan::may_lead_to_output(&name_of(path), self.rules()) && self.may_hold_saves(path)
    }

    fn rules(&self) -> Rules<'_> {
        Rules {
            conventions: &self.conventions,
            selection: Selection::of(self.pattern.as_ref()),
        }
    }

    fn glob_names_directory(&self, path: &Path) -> bool {
        let glob = self.pattern.as_ref().map_or("", Pattern::as_str);
        Path::new(glob).iter().any(|part| path.ends_with(part))
    }

    /// `file` is the name of a file in `dir`, which may show what that directory is.
    fn above(&self, dir: &Path, file: Option<&str>) -> Above {
        let rules = self.rules();
        let parts: Vec<_> = dir.iter().map(|part| part.to_string_lossy()).collect();
        let mut parent = PathBuf::new();
        let mut place = Place::Root;
        let mut guess = None;
        for (depth, text) in parts.iter().enumerate() {
            let (kind, name) = rules.directory(&parent, text, place);
            let is_hidden_temporary = text.starts_with('.') && self.conventions.is_temporary(text);
            if rules.skips(text) && !is_hidden_temporary {
                return Above::Skipped;
            }
            let below = parts.get(depth + 1).map(|part| part.as_ref()).or(file);
            let is_shown = !rules.is_users_choice()
                && below.is_some_and(|it| !self.conventions.of_directory(text, &[it]).is_empty());
            let checkpoint = |is_sure| Above::Checkpoint {
                depth,
                role: self.role_of(rules.directory_tier(text, &name, place, true)),
                is_sure,
            };
            match kind {
                // `eval/checkpoint-500` holds the results for that checkpoint.
                _ if place == Place::Data && !rules.is_users_choice() => {}
                _ if kind == DirectoryKind::Temporary || is_hidden_temporary => {
                    return Above::Checkpoint {
                        depth,
                        role: Role::Temporary,
                        is_sure: true,
                    };
                }
                _ if kind == DirectoryKind::Certain || is_shown => return checkpoint(true),
                DirectoryKind::Step => return checkpoint(false),
                // A bare number may also be a seed, with checkpoints of its own below it.
                DirectoryKind::Number => guess = guess.or(Some(checkpoint(false))),
                _ => {}
            }
            place = place.enter(text, &self.conventions);
            parent.push(text.as_ref());
        }
        let is_checkpoint_itself = |name| self.role(&parent, name, place) == Some(Role::Named);
        match guess {
            Some(guess) if place == Place::Plain && !file.is_some_and(is_checkpoint_itself) => {
                guess
            }
            _ => Above::Ordinary(place),
        }
    }

    /// The role of a file that is in no checkpoint directory.
    fn role(&self, parent: &Path, name: &str, place: Place) -> Option<Role> {
        let rules = self.rules();
        let conventions = &self.conventions;
        if conventions.is_pointer(name) {
            return Some(Role::Companion);
        }
        let Some(file) = rules.file(parent, name, place) else {
            if place == Place::Data || rules.is_data(name) {
                return None;
            }
            if conventions.is_temporary(name) {
                return Some(Role::Temporary);
            }
            let may_hold_state = matches!(
                conventions.extension(name),
                Extension::General | Extension::Settings
            );
            return (may_hold_state && !rules.skips(name)).then_some(Role::Sidecar);
        };
        if rules.skips(name) {
            return Some(Role::Temporary);
        }
        if file.is_part {
            return Some(Role::Companion);
        }
        if !file.is_selected {
            return (file.tier != Tier::Doubtful).then_some(Role::Companion);
        }
        Some(self.role_of(file.tier))
    }

    /// The role of a file in a directory that has `role` if it is a checkpoint.
    fn role_inside(&self, name: &str, role: Role, is_sure: bool) -> Option<Role> {
        let rules = self.rules();
        if is_sure || rules.says_state(name) {
            Some(role)
        } else if self.conventions.is_temporary(name) {
            Some(Role::Temporary)
        } else if rules.may_be_state(name) {
            Some(role.min(Role::Possible))
        } else if self.conventions.extension(name) == Extension::Settings && !rules.is_data(name) {
            Some(Role::Companion)
        } else {
            None
        }
    }

    fn role_of(&self, tier: Tier) -> Role {
        match tier {
            Tier::Extra => Role::Companion,
            Tier::Named => Role::Named,
            Tier::Possible if self.pattern.is_some() => Role::Named,
            Tier::Doubtful | Tier::Weights | Tier::Possible => Role::Possible,
        }
    }
}
