//! The table of conventions: the built-in one, with a user's entries on top.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use slurmline_core::convention::{Convention, NamedConventions, Names, Spelling};

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("conventions.toml")).expect("the built-in table is tested")
});

#[derive(Deserialize)]
struct Table {
    convention: NamedConventions,
    extensions: Extensions,
    words: Words,
    names: SpecialNames,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Extensions {
    weights: Vec<String>,
    general: Vec<String>,
    settings: Vec<String>,
    reports: Vec<String>,
    written_once: Vec<String>,
    markers: Vec<String>,
}

/// Which list of the table's `[extensions]` a name's extension is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    Weights,
    General,
    Settings,
    Report,
    Other,
}

/// The table's `[words]`, where each list is explained.
#[derive(Deserialize)]
pub struct Words {
    pub checkpoint: WordList,
    pub latest: WordList,
    pub r#final: WordList,
    pub network: WordList,
    pub state: WordList,
    pub part: WordList,
    pub sidecar: WordList,
    pub extra: WordList,
    pub averaged: WordList,
    pub data: WordList,
    pub topic: WordList,
    pub joining: WordList,
    pub neutral: WordList,
    pub counter: WordList,
    pub rank: WordList,
    pub label: WordList,
    pub numbered: WordList,
}

/// Words, each of which may start or end with a star.
#[derive(Deserialize)]
pub struct WordList(Vec<String>);

/// The table's `[names]`, where each key is explained.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecialNames {
    pub plain_pointers: Names,
    pub carried_pointer: String,
    pub output_links: Names,
    pub slots: Names,
    pub padded_directory: String,
    pub parts: Names,
    pub states_inside: Names,
}

/// The conventions that are in force for a job. The default is the built-in ones.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Conventions {
    users: Arc<NamedConventions>,
}

impl Conventions {
    /// The built-in conventions, and a user's. Those come first, and replace any of the same name.
    pub fn with(users: &NamedConventions) -> Self {
        let users = Arc::new(users.clone());
        Self { users }
    }

    /// Those that the user wrote.
    pub(crate) fn users(&self) -> impl Iterator<Item = &Convention> {
        self.users.values()
    }

    /// All of them, the user's first.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Convention> {
        let built_in = BUILT_IN.convention.iter();
        let in_force = built_in.filter(|(name, _)| !self.users.contains_key(*name));
        self.users().chain(in_force.map(|(_, entry)| entry))
    }

    pub(crate) fn words(&self) -> &'static Words {
        &BUILT_IN.words
    }

    pub(crate) fn special(&self) -> &'static SpecialNames {
        &BUILT_IN.names
    }

    /// Those whose checkpoints are files called `name`.
    pub(crate) fn of_file<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Convention> {
        self.all().filter(move |entry| entry.files.matches(name))
    }

    /// Those that apply to the directory `name` with these `entries`. A user's shut out the others.
    pub(crate) fn of_directory(&self, name: &str, entries: &[&str]) -> Vec<&Convention> {
        let applies = |entry: &&Convention| {
            let holds_any = |names: &Names| entries.iter().any(|held| names.matches(held));
            entry.directories.matches(name)
                && (needs_only_name(entry)
                    || holds_any(&entry.holds)
                    || holds_any(&entry.guessed_from))
                && !holds_any(&entry.unless)
        };
        let users: Vec<_> = self.users().filter(applies).collect();
        if users.is_empty() {
            self.all().filter(applies).collect()
        } else {
            users
        }
    }

    /// Those whose pointer is called `name`.
    pub(crate) fn of_pointer<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Convention> {
        self.all()
            .filter(move |entry| entry.pointer.as_deref() == Some(name))
    }

    /// Whether some trainer gives its pointer this name.
    pub(crate) fn is_pointer(&self, name: &str) -> bool {
        self.of_pointer(name).next().is_some()
    }

    /// How a pointer called `pointer` names the checkpoint called `target`.
    pub(crate) fn spelling(&self, pointer: &str, target: &str) -> Spelling {
        let of_target = self
            .of_pointer(pointer)
            .find(|entry| entry.files.matches(target) || entry.directories.matches(target));
        let entry = of_target.or(self.of_pointer(pointer).next());
        entry.map(|entry| entry.pointer_holds).unwrap_or_default()
    }

    /// Whether a save has this name only until it is complete.
    pub(crate) fn is_temporary(&self, name: &str) -> bool {
        self.all().any(|entry| entry.temporary.matches(name))
    }

    /// Whether a file or directory of this name is left out of the search.
    pub(crate) fn ignores(&self, name: &str) -> bool {
        self.all().any(|entry| entry.ignore.matches(name))
    }

    /// Whether `fixed` is a name of which the trainer saves the periodic copy `numbered`.
    pub(crate) fn is_copy_of(&self, numbered: &str, fixed: &str) -> bool {
        let (numbered_stem, extension, _) = self.split(numbered);
        let (fixed_stem, fixed_extension, _) = self.split(fixed);
        // In `TAG-latest` and `TAG-ep50`, the tag has to be the same.
        let tag = fixed_stem.trim_end_matches(char::is_alphabetic);
        extension == fixed_extension
            && numbered_stem.starts_with(tag)
            && self.of_file(fixed).any(|one| one.copies.matches(numbered))
    }

    /// `name` without its extension, the extension with its dot, and what kind that is.
    pub(crate) fn split<'a>(&self, name: &'a str) -> (&'a str, &'a str, Extension) {
        let known = &BUILT_IN.extensions;
        let lists = [
            (&known.weights, Extension::Weights),
            (&known.general, Extension::General),
            (&known.settings, Extension::Settings),
            (&known.reports, Extension::Report),
        ];
        for (list, kind) in lists {
            if let Some(stem) = list.iter().find_map(|end| name.strip_suffix(end.as_str())) {
                return (stem, &name[stem.len()..], kind);
            }
        }
        let stem = match name.rsplit_once('.') {
            Some((stem, suffix)) if looks_like_extension(suffix) => stem,
            _ => name,
        };
        (stem, &name[stem.len()..], Extension::Other)
    }

    /// What kind of extension `name` has.
    pub(crate) fn extension(&self, name: &str) -> Extension {
        self.split(name).2
    }
}

impl Extension {
    /// Whether such a file may hold tensors.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Weights | Self::General)
    }
}

/// Whether a file in a checkpoint may, by its extension, be written by the first save only.
pub fn may_be_written_once(name: &str) -> bool {
    let extensions = &BUILT_IN.extensions.written_once;
    extensions.iter().any(|end| name.ends_with(end))
}

/// Whether an empty file is, by its extension, empty on purpose.
pub fn has_marker_extension(name: &str) -> bool {
    let extensions = &BUILT_IN.extensions.markers;
    extensions.iter().any(|end| name.ends_with(end))
}

/// Whether a directory is of the convention by its name alone.
pub fn needs_only_name(entry: &Convention) -> bool {
    entry.holds.is_empty() && entry.guessed_from.is_empty()
}

/// In `loss=0.25` the dot starts no extension.
fn looks_like_extension(suffix: &str) -> bool {
    const MAX_LENGTH: usize = 8;
    suffix.len() <= MAX_LENGTH
        && suffix.starts_with(char::is_alphabetic)
        && !suffix.contains(['-', '_', '='])
}

impl WordList {
    /// Whether `word`, which is in lower case, is in the list.
    pub fn has(&self, word: &str) -> bool {
        self.position(word).is_some()
    }

    /// Where in the list `word` is.
    pub fn position(&self, word: &str) -> Option<usize> {
        self.0.iter().position(|listed| match listed.as_bytes() {
            [b'*', .., b'*'] => word.contains(&listed[1..listed.len() - 1]),
            [b'*', ..] => word.ends_with(&listed[1..]),
            [.., b'*'] => word.starts_with(&listed[..listed.len() - 1]),
            _ => word == listed,
        })
    }
}

#[cfg(test)]
mod tests {
    use slurmline_core::config::Config;
    use slurmline_core::report::Silent;

    use super::*;

    #[test]
    fn the_built_in_conventions_are_valid_in_a_users_config() {
        let table = include_str!("conventions.toml");
        let (conventions, _) = table.split_once("\n[extensions]").unwrap();
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config.toml");
        fs_err::write(&path, conventions).unwrap();
        let config = Config::load(dir.path(), Some(&path), &Silent).unwrap();
        let read = config.conventions().unwrap();
        assert!(BUILT_IN.convention.keys().all(|key| read.contains_key(key)));
    }
}
