//! What a file or a directory is to one search, by its name alone.

use std::path::Path;

use slurmline_core::convention::{Convention, NamePattern, Order};
use slurmline_core::glob::Pattern;
use slurmline_core::store::META_DIR;

use super::parse::{Name, mask_numbers};
use super::place::{Place, Tier};
use super::table::{Conventions, Extension, Words, needs_only_name};

/// The conventions of a search, and which checkpoints it is for.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub conventions: &'a Conventions,
    pub selection: Selection<'a>,
}

/// Which files and directories a search takes for checkpoints.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// Those that the conventions know.
    Known,
    /// Those that the user's glob matches.
    Glob(&'a Pattern),
    /// The one with this name.
    Exactly(&'a str),
}

/// A file that may belong to a checkpoint.
#[derive(Clone, Debug)]
pub struct FileName {
    pub text: String,
    pub name: Name,
    pub tier: Tier,
    /// It is saved with a checkpoint, and is none by itself.
    pub is_part: bool,
    /// It is a small file that belongs to a checkpoint beside it, if there is one.
    pub is_sidecar: bool,
    /// The search is for files like it. Others can only belong to such a file.
    pub is_selected: bool,
}

impl FileName {
    /// A sidecar that is no checkpoint by itself.
    pub fn sidecar(text: &str, conventions: &Conventions) -> Self {
        Self {
            text: text.to_owned(),
            name: Name::parse(text, conventions),
            tier: Tier::Extra,
            is_part: true,
            is_sidecar: true,
            is_selected: false,
        }
    }
}

/// What its name says about a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectoryKind {
    /// It is a checkpoint that is being written.
    Temporary,
    /// It is a checkpoint.
    Certain,
    /// It is a step's, and may hold only samples or logs.
    Step,
    /// It is a bare number, which may also be a seed or a job with checkpoints of its own.
    Number,
    /// It is a checkpoint only if it holds the files of a convention.
    Other,
}

impl<'a> Selection<'a> {
    /// What `pattern` matches, if there is one.
    pub fn of(pattern: Option<&'a Pattern>) -> Self {
        pattern.map_or(Self::Known, Self::Glob)
    }
}

impl Rules<'_> {
    /// Whether the user said which the checkpoints are.
    pub fn is_users_choice(&self) -> bool {
        !matches!(self.selection, Selection::Known)
    }

    /// Whether an entry is left out of the search, with all below it.
    pub fn skips(&self, name: &str) -> bool {
        name.starts_with('.') || name == META_DIR || self.conventions.ignores(name)
    }

    /// Whether the user's glob or name selects the path `relative` to the root.
    pub fn selects(&self, relative: &Path) -> bool {
        match self.selection {
            Selection::Known => false,
            Selection::Glob(pattern) => pattern.matches(relative),
            Selection::Exactly(name) => relative.ends_with(name),
        }
    }

    /// What the file `text` is, which is in `parent`, relative to the root. `None` for anything
    /// that belongs to no checkpoint, and for temporary names.
    pub fn file(&self, parent: &Path, text: &str, place: Place) -> Option<FileName> {
        let is_chosen = self.is_users_choice() && self.selects(&parent.join(text));
        let mut file = match self.file_by_conventions(text, place) {
            Some(file) => file,
            None if place != Place::Data && self.conventions.is_sidecar(text) => {
                FileName::sidecar(text, self.conventions)
            }
            None if is_chosen => FileName {
                text: text.to_owned(),
                name: Name::parse(text, self.conventions),
                tier: Tier::Possible,
                is_part: false,
                is_sidecar: false,
                is_selected: true,
            },
            None => return None,
        };
        if self.conventions.is_temporary(text) && !(is_chosen && self.asks_for_temporary()) {
            return None;
        }
        if self.is_users_choice() {
            file.is_selected = is_chosen;
        }
        if is_chosen {
            file.tier = self.tier_of_chosen(&file.name, place);
            file.is_part = file.is_part && !file.is_sidecar && !self.asks_for_parts();
        }
        Some(file)
    }

    /// What the directory `text` is, which is in `parent`, relative to the root.
    pub fn directory(&self, parent: &Path, text: &str, place: Place) -> (DirectoryKind, Name) {
        let conventions = self.conventions;
        let words = conventions.words();
        let mut name = Name::parse(text, conventions);
        let mut is_certain = conventions.extension(text) == Extension::Weights
            || is_like(text, &conventions.special().padded_directory);
        let mut has_order = false;
        for entry in conventions.all() {
            if needs_only_name(entry)
                && let Some(steps) = entry.directories.steps(text)
            {
                is_certain = true;
                if !has_order {
                    apply(entry, steps, &mut name);
                }
                has_order = true;
            }
        }
        if self.is_users_choice() {
            is_certain = self.selects(&parent.join(text));
        }

        let is_numbered = name.number().is_some();
        let is_of_a_save = if self.is_users_choice() {
            is_certain && !self.asks_for_temporary()
        } else {
            // `run1_tmp` is an experiment, and `checkpoints_tmp` holds checkpoints.
            let is_users = conventions.users().any(|one| one.temporary.matches(text));
            let says_step = name.has(&words.counter) || name.words.is_empty();
            let has_digit = text.contains(|character: char| character.is_ascii_digit());
            is_users || (has_digit && (says_step || name.has(&words.checkpoint)))
        };
        let kind = if is_of_a_save && conventions.is_temporary(text) {
            DirectoryKind::Temporary
        } else if is_certain {
            DirectoryKind::Certain
        } else if self.is_users_choice() || !is_numbered || name.by_time || place == Place::Data {
            DirectoryKind::Other
        } else if name.has(&words.counter) && name.has_only(&[&words.counter]) {
            DirectoryKind::Step
        } else if name.words.is_empty() && matches!(place, Place::Root | Place::Checkpoints) {
            DirectoryKind::Number
        } else {
            DirectoryKind::Other
        };
        (kind, name)
    }

    /// The tier of a directory that is a checkpoint. `is_sure` says that it is one by more than a
    /// guess from its number.
    pub fn directory_tier(&self, text: &str, name: &Name, place: Place, is_sure: bool) -> Tier {
        let is_users = |entry: &Convention| entry.directories.matches(text);
        if self.is_users_choice() {
            return self.tier_of_chosen(name, place);
        }
        if self.conventions.users().any(is_users) {
            return Tier::Named;
        }
        match place.tier(name, is_sure, self.conventions) {
            Some(tier) if is_sure => tier,
            Some(tier) => tier.min(Tier::Possible),
            None => Tier::Doubtful,
        }
    }

    /// Whether the name of a file inside a directory says that it is a piece of a training's state.
    pub fn says_state(&self, text: &str) -> bool {
        let words = self.conventions.words();
        let name = Name::parse(text, self.conventions);
        let is_piece = name.has_rank || has_state_word(&name, words);
        is_piece && self.conventions.extension(text).is_binary() && !self.is_data_beside_state(text)
    }

    /// Whether a file inside a directory is by its name data, a picture or a log.
    pub fn is_data(&self, text: &str) -> bool {
        let extension = self.conventions.extension(text);
        let words = self.conventions.words();
        let name = Name::parse(text, self.conventions);
        // `image_proj.pt` may be a network, and `pred_masks.npy` is not.
        let says_data = if extension == Extension::Weights {
            name.says_data(words)
        } else {
            name.has(&words.data)
        };
        extension == Extension::Report || (says_data && !has_state_word(&name, words))
    }

    /// As [`Self::is_data`], in a directory that is a checkpoint. There, `data.pt` is the state of
    /// the data loader.
    pub fn is_data_beside_state(&self, text: &str) -> bool {
        self.is_data(text) && !self.conventions.special().states_inside.matches(text)
    }

    /// Whether a file inside a checkpoint may be data, so that nothing follows if it is missing.
    pub fn may_be_data_beside_state(&self, text: &str) -> bool {
        let words = self.conventions.words();
        let name = Name::parse(text, self.conventions);
        let is_unclear =
            name.has(&words.data) && !name.says_data(words) && !has_state_word(&name, words);
        is_unclear || self.is_data_beside_state(text)
    }

    /// Whether a file inside a directory is anything but data, a picture, a log or settings.
    pub fn may_be_state(&self, text: &str) -> bool {
        !self.is_data_beside_state(text) && self.conventions.extension(text) != Extension::Settings
    }

    fn file_by_conventions(&self, text: &str, place: Place) -> Option<FileName> {
        let conventions = self.conventions;
        let words = conventions.words();
        let (_, suffix, extension) = conventions.split(text);
        let as_part = conventions.all().find_map(|entry| {
            let steps = entry.parts.steps(text);
            // What a convention of directories requires is inside them.
            if steps.is_some() || entry.files.is_empty() {
                return steps;
            }
            entry.requires.steps(text)
        });
        let as_checkpoint = conventions
            .all()
            .find_map(|entry| Some((entry, entry.files.steps(text)?)));
        let is_users = conventions.users().any(|entry| entry.files.matches(text));
        let is_text = matches!(extension, Extension::Report | Extension::Settings);
        let is_declared = as_checkpoint.is_some() && (is_users || !is_text);
        if as_part.is_none() && !is_declared && !extension.is_binary() {
            return None;
        }

        let mut name = Name::parse(text, conventions);
        let says_checkpoint = name.has(&words.checkpoint);
        let says_model = name.says_model(words);
        // `ckpt_optim=adam` names a setting, and `model_and_optimizer` is whole.
        let is_whole = name.has(&words.network) || name.has(&words.joining) || text.contains('=');
        let says_part = name.has(&words.part) && !is_whole;
        let is_part = as_part.is_some()
            || (!is_users && (says_part || conventions.special().parts.matches(text)));
        match (as_part, as_checkpoint) {
            (Some(steps), _) => name.set_steps(steps),
            (None, Some((entry, steps))) => apply(entry, steps, &mut name),
            (None, None) => {}
        }

        let tier = if is_users {
            Tier::Named
        } else if is_part {
            Tier::Extra
        } else {
            let is_numbered_model = says_model && name.number().is_some();
            let plain = [&words.state, &words.network, &words.neutral, &words.latest];
            let is_only_state = name.has(&words.state) && name.has_only(&plain);
            if extension == Extension::General
                && !(is_declared || says_checkpoint || is_numbered_model || is_only_state)
            {
                return None;
            }
            let is_declared = is_declared || words.checkpoint.has(suffix);
            place.tier(&name, is_declared, conventions)?
        };
        Some(FileName {
            text: text.to_owned(),
            name,
            tier,
            is_part,
            // `state.pkl` is the checkpoint where there is no other.
            is_sidecar: tier == Tier::Weights && conventions.says_sidecar(text),
            is_selected: true,
        })
    }

    /// Whatever the user chose is a checkpoint. Its name only says which of several is preferred.
    fn tier_of_chosen(&self, name: &Name, place: Place) -> Tier {
        let extra = &self.conventions.words().extra;
        match place.tier(name, false, self.conventions) {
            Some(Tier::Extra) if !self.written_name().has(extra) => Tier::Extra,
            None | Some(Tier::Doubtful) => Tier::Doubtful,
            Some(Tier::Named) => Tier::Named,
            Some(_) => Tier::Possible,
        }
    }

    fn written(&self) -> &str {
        match self.selection {
            Selection::Known => "",
            Selection::Glob(pattern) => pattern.as_str(),
            Selection::Exactly(name) => name,
        }
    }

    fn written_name(&self) -> Name {
        Name::parse(self.written(), self.conventions)
    }

    fn asks_for_temporary(&self) -> bool {
        let last_part = self.written().rsplit('/').next().unwrap_or_default();
        self.conventions.is_temporary(last_part)
    }

    fn asks_for_parts(&self) -> bool {
        let words = self.conventions.words();
        let name = self.written_name();
        let is_one_name = !self.written().contains(['*', '?', '[', '{']);
        is_one_name || name.has(&words.part) || name.has(&words.rank)
    }
}

/// Whether `name` has a word for a checkpoint, a model or a part of one.
fn has_state_word(name: &Name, words: &Words) -> bool {
    let lists = [&words.checkpoint, &words.network, &words.state, &words.part];
    lists.iter().any(|list| name.has(list))
}

/// Gives `name` the order that a convention which matches it says.
fn apply(entry: &Convention, steps: Vec<u64>, name: &mut Name) {
    name.set_steps(steps);
    if entry.order == Order::Time {
        name.by_time = true;
        let patterns = entry.files.iter().chain(entry.directories.iter());
        name.series = patterns.map(NamePattern::as_str).collect();
    }
}

/// Whether `name` differs from `example` only in the values of its digits.
fn is_like(name: &str, example: &str) -> bool {
    name.len() == example.len() && mask_numbers(name) == mask_numbers(example)
}
