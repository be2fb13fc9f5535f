//! How surely a name, in the directory that it is in, is that of a checkpoint.

use super::parse::Name;
use super::table::Conventions;

/// How surely something is the state of a training, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Best, averaged or initial weights.
    Extra,
    /// It has a number, and is probably data.
    Doubtful,
    /// Weights with no number, such as `model.pt`.
    Weights,
    /// It merely has a number, or an optimizer beside it.
    Possible,
    /// Its name says that it is a checkpoint.
    Named,
}

/// What the names of the directories above a file say about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// The directory at which the search starts.
    #[default]
    Root,
    /// They say nothing.
    Plain,
    /// Such as `checkpoints`.
    Checkpoints,
    /// Such as `best`.
    Extra,
    /// Such as `eval_ablation`, which is as likely the name of an experiment as of data.
    Unclear,
    /// Such as `cifar_data`, which may also be the name of an experiment.
    MaybeData,
    /// Such as `samples`.
    Data,
}

impl Place {
    /// The place of what is in this one's subdirectory `name`.
    pub fn enter(self, name: &str, conventions: &Conventions) -> Self {
        let words = conventions.words();
        let name = Name::parse(name, conventions);
        let about_weights = [
            &words.extra,
            &words.checkpoint,
            &words.network,
            &words.state,
        ];
        if name.has(&words.extra) && name.has_only(&about_weights) {
            Self::Extra
        } else if name.has(&words.checkpoint) && name.number().is_none() {
            Self::Checkpoints
        } else if name.has(&words.data) && is_only_data(&name, conventions) {
            Self::Data
        } else if name.says_data(words) && !matches!(self, Self::Data | Self::Checkpoints) {
            Self::MaybeData
        } else if name.has(&words.data) && matches!(self, Self::Root | Self::Plain) {
            Self::Unclear
        } else if matches!(self, Self::Root | Self::Checkpoints) {
            Self::Plain
        } else {
            self
        }
    }

    /// The tier of a checkpoint called `name` here. `None` if it is data.
    ///
    /// `is_declared` says that a convention has the name, or that its extension says `checkpoint`.
    pub fn tier(self, name: &Name, is_declared: bool, conventions: &Conventions) -> Option<Tier> {
        let words = conventions.words();
        let is_numbered = name.number().is_some();
        let says_checkpoint = name.has(&words.checkpoint);
        let says_latest = name.has(&words.latest) || name.has(&words.r#final);
        let says_model = name.says_model(words);

        // In `epoch3-eval_loss0.25`, the word belongs to the metric.
        let has_data_word = name.has(&words.data) && !(name.has_metric && is_numbered);
        let speaks_for_itself = says_checkpoint || says_model;
        let is_piece = name.has_rank && speaks_for_itself;
        let may_be_data = has_data_word && !is_piece && !is_declared;
        if may_be_data && name.says_data(words) {
            let ends_with_data = name.words.last().is_some_and(|word| words.data.has(word));
            if is_only_data(name, conventions) || !(is_numbered || says_latest || speaks_for_itself)
            {
                return None;
            }
            if ends_with_data || !speaks_for_itself {
                return Some(Tier::Doubtful);
            }
        }
        if self == Self::Data {
            return (speaks_for_itself || says_latest).then_some(Tier::Doubtful);
        }
        if self == Self::Extra || name.has(&words.extra) {
            return Some(Tier::Extra);
        }
        if self == Self::MaybeData && !speaks_for_itself && !says_latest {
            return Some(Tier::Doubtful);
        }

        let only_counts = [&words.counter, &words.neutral, &words.rank, &words.label];
        let is_step = name.has(&words.counter) && name.has_only(&only_counts);
        let is_numbered_state = is_numbered && (says_model || is_step || self == Self::Checkpoints);
        let is_unclear = may_be_data || (self == Self::Unclear && !says_latest && !is_declared);
        if is_unclear && !speaks_for_itself && (is_numbered || says_latest) {
            Some(Tier::Possible)
        } else if is_declared || says_checkpoint || says_latest || is_numbered_state {
            Some(Tier::Named)
        } else if is_numbered {
            Some(Tier::Possible)
        } else {
            Some(Tier::Weights)
        }
    }
}

/// Whether `name` has no word that could make it anything but data.
fn is_only_data(name: &Name, conventions: &Conventions) -> bool {
    let words = conventions.words();
    name.has_only(&[
        &words.data,
        &words.neutral,
        &words.counter,
        &words.rank,
        &words.latest,
        &words.r#final,
        &words.extra,
    ])
}
