//! The small files that a trainer saves beside its weights, such as `state.json`.

use super::parse::Name;
use super::table::{Conventions, Extension};

impl Conventions {
    /// Whether the name `text` says that it holds the rest of a checkpoint's state.
    pub(crate) fn says_sidecar(&self, text: &str) -> bool {
        let words = self.words();
        let plain = [
            &words.sidecar,
            &words.state,
            &words.part,
            &words.checkpoint,
            &words.latest,
            &words.neutral,
            &words.counter,
            &words.rank,
        ];
        if !matches!(
            self.extension(text),
            Extension::Settings | Extension::General
        ) {
            return false;
        }
        let name = Name::parse(text, self);
        name.has(&words.sidecar) && name.has_only(&plain)
    }

    /// Whether `text` is to `checkpoint` as `gpt_5.json` is to `gpt_5.pt`.
    pub(crate) fn is_namesake(&self, text: &str, checkpoint: &str) -> bool {
        let (stem, _, extension) = self.split(text);
        extension == Extension::Settings && stem == self.split(checkpoint).0
    }

    /// Whether the name `text` shows, with no look at its directory, that it is some checkpoint's
    /// sidecar.
    pub(super) fn is_sidecar(&self, text: &str) -> bool {
        if self.extension(text) != Extension::Settings {
            return self.says_sidecar(text);
        }
        let words = self.words();
        let name = Name::parse(text, self);
        let plain = [&words.checkpoint, &words.latest, &words.counter];
        (name.has(&words.checkpoint) && name.has_only(&plain)) || self.says_sidecar(text)
    }
}
