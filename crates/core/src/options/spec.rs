//! What the table of options says about each option.

/// One row of the table of options.
#[derive(Debug)]
pub struct Spec {
    /// The name of the option's field in `Options`.
    pub(super) field: &'static str,
    /// What its value is.
    pub kind: Kind,
    /// What the help calls its value.
    pub value_name: &'static str,
    /// The short flag, if it has one, and then the names that other launchers use.
    pub(super) other_names: &'static [&'static str],
    /// The heading that the help lists it under.
    pub heading: &'static str,
    /// One line of help.
    pub help: &'static str,
}

/// What an option's value is. This decides how it is checked and how layers combine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// True or false.
    Flag,
    /// True, false, or a text that follows `=`.
    Optional,
    /// A number of nodes, or a range or list of them.
    Nodes,
    /// The indices of an array.
    Indices,
    /// One of those.
    Index,
    /// A signal and a time, as in sbatch's `--signal`.
    Warning,
    /// The text of a file, which no flag can set.
    Contents,
    /// Any text.
    Text,
    /// A number, which may be zero.
    Count,
    /// A number above zero.
    Positive,
    /// A TCP port.
    Port,
    /// `N` or `TYPE:N`.
    Gpus,
    /// A length of time.
    Time,
    /// A size, such as `40G`.
    Bytes,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A glob that is relative to the run directory.
    Glob,
    /// A path. It is made absolute where it is written.
    Path,
    /// A path whose variables and placeholders are expanded on each node.
    OnNode,
    /// A path that takes placeholders.
    Pattern,
    /// A path that is relative to the run directory.
    InRunDir,
    /// A list whose order and repeats matter. A higher layer's items follow a lower layer's.
    Sequence,
    /// A set of texts. A higher layer adds those that are new.
    Texts,
    /// A set of paths. A higher layer adds those that are new.
    Paths,
    /// A set of jobs. A higher layer adds those that are new.
    Jobs,
    /// A list of `NAME=VALUE`. A higher layer replaces the entry of the same name.
    Variables,
    /// A list of `NAME=PATH`. A higher layer replaces the entry of the same name.
    NamedPaths,
    /// A list that a higher layer replaces completely.
    Arguments,
    /// Tables by name, which no flag can set. A higher layer replaces the table of the same name.
    Conventions,
}

impl Spec {
    /// The long flag, which is also the key in config files and records.
    pub fn key(&self) -> String {
        self.field.replace('_', "-")
    }

    /// The short flag.
    pub fn short(&self) -> Option<char> {
        match self.other_names.first() {
            Some(name) if name.len() == 1 => name.chars().next(),
            _ => None,
        }
    }

    /// The other long names that are accepted for it.
    pub fn aliases(&self) -> impl Iterator<Item = &'static str> {
        let names = self.other_names.iter().copied();
        names.filter(|name| name.len() > 1)
    }

    /// Whether `name` is the long flag or an alias, in either `snake_case` or `kebab-case`.
    pub(super) fn is_named(&self, name: &str) -> bool {
        self.has_key(name) || self.aliases().any(|alias| same_name(alias, name))
    }

    /// Whether `name` is the long flag, in either `snake_case` or `kebab-case`.
    pub(super) fn has_key(&self, name: &str) -> bool {
        same_name(self.field, name)
    }
}

impl Kind {
    /// Whether the option can be given several times.
    pub fn is_list(self) -> bool {
        matches!(
            self,
            Self::Sequence
                | Self::Texts
                | Self::Paths
                | Self::Jobs
                | Self::Variables
                | Self::NamedPaths
                | Self::Arguments
        )
    }
}

fn same_name(first: &str, second: &str) -> bool {
    fn dashed(byte: u8) -> u8 {
        if byte == b'_' { b'-' } else { byte }
    }
    first.len() == second.len() && first.bytes().map(dashed).eq(second.bytes().map(dashed))
}
