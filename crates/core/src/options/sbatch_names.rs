//! The names that sbatch knows its options by.

use super::passed::PASSED;
use super::spec::{Kind, Spec};
use super::table::{Key, SPECS};

/// Those that are about the call, or that mean something else to us.
const NOT_IN_TABLE: [SbatchOption; 4] = [
    SbatchOption::new("wait", Some('W'), Arity::None),
    SbatchOption::new("test-only", None, Arity::None),
    SbatchOption::new("wrap", None, Arity::Required),
    SbatchOption::new("profile", None, Arity::Required),
];

/// Other names that sbatch still takes.
const OLD_NAMES: [(&str, &str); 3] = [
    ("tasks-per-node", "ntasks-per-node"),
    ("cluster", "clusters"),
    ("workdir", "chdir"),
];

/// One option of sbatch's.
#[derive(Clone, Debug, PartialEq)]
pub struct SbatchOption {
    /// Its long flag, with `_` or `-`.
    field: &'static str,
    short: Option<char>,
    /// Whether it takes a value.
    pub arity: Arity,
}

/// Whether an option takes a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arity {
    /// It takes none.
    None,
    /// Only after `=`.
    Optional,
    /// After `=`, or as the next word.
    Required,
}

impl SbatchOption {
    const fn new(field: &'static str, short: Option<char>, arity: Arity) -> Self {
        Self {
            field,
            short,
            arity,
        }
    }

    fn of(spec: &'static Spec) -> Self {
        let arity = match spec.kind {
            Kind::Flag => Arity::None,
            Kind::Optional => Arity::Optional,
            _ => Arity::Required,
        };
        Self::new(spec.field, spec.short(), arity)
    }

    /// Its long flag, without the dashes.
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }
}

/// All of sbatch's options.
pub fn all() -> impl Iterator<Item = SbatchOption> {
    let is_sbatchs = |spec: &&Spec| {
        spec.heading == Key::Partition.spec().heading && spec.field != Key::ArrayIndex.spec().field
    };
    let in_table = SPECS.iter().filter(is_sbatchs).chain(PASSED);
    in_table.map(SbatchOption::of).chain(NOT_IN_TABLE)
}

/// The option that sbatch takes `--word` for: the one of that name, or the only one that starts so.
pub fn long(word: &str) -> Option<SbatchOption> {
    let old_name = OLD_NAMES.iter().find(|(old, _)| *old == word);
    let word = old_name.map_or(word, |(_, name)| name);
    let candidates: Vec<_> = all().filter(|it| it.name().starts_with(word)).collect();
    match &candidates[..] {
        [only] => Some(only.clone()),
        _ => candidates.into_iter().find(|it| it.name() == word),
    }
}

/// The option with this short flag.
pub fn short(letter: char) -> Option<SbatchOption> {
    all().find(|option| option.short == Some(letter))
}
