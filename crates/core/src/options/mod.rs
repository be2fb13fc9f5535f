//! The options of a job: their table, their layers, and their flags.

pub mod flags;
mod layer;
mod table;

use serde::{Deserialize, Serialize};

pub use layer::Layer;
pub use table::{Options, SPECS};

/// One row of the table of options.
pub struct Spec {
    field: &'static str,
    pub kind: Kind,
    pub value_name: &'static str,
    other_names: &'static [&'static str],
    pub heading: &'static str,
    pub help: &'static str,
}

/// What an option's value is, which decides how it is checked and how layers combine.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Flag,
    Text,
    Count,
    Positive,
    Port,
    /// `N` or `TYPE:N`.
    Gpus,
    Time,
    Bytes,
    Choice(&'static [&'static str]),
    Glob,
    Path,
    /// A path whose variables and placeholders are expanded on each node.
    OnNode,
    /// A path that takes placeholders.
    Pattern,
    /// A path that is relative to the run directory.
    Inner,
    /// Lists that grow from layer to layer.
    Texts,
    Paths,
    Jobs,
    /// Lists in which a higher layer replaces the entry of the same name.
    Variables,
    NamedPaths,
    /// A list that a higher layer replaces whole.
    Arguments,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Auto,
    Slurm,
    Local,
    Debug,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Rendezvous {
    #[default]
    Tcp,
    File,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum WarnSignal {
    #[default]
    #[serde(rename = "auto")]
    Auto,
    Usr1,
    Usr2,
    Term,
    #[serde(rename = "none")]
    Never,
}

/// `NAME=VALUE`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub struct Pair {
    pub name: String,
    pub value: String,
}

impl Spec {
    /// The option that `name` is the long flag or an alias of, in either `snake_case` or `kebab-case`.
    pub fn find(name: &str) -> Option<&'static Self> {
        let same = |known: &str| {
            let plain = |byte| if byte == b'_' { b'-' } else { byte };
            known.bytes().map(plain).eq(name.bytes().map(plain))
        };
        SPECS
            .iter()
            .find(|spec| same(spec.field) || spec.aliases().any(same))
    }

    /// The long flag, which is also the key in config files and records.
    pub fn key(&self) -> String {
        self.field.replace('_', "-")
    }

    pub fn short(&self) -> Option<char> {
        self.other_names
            .first()
            .filter(|name| name.len() == 1)?
            .chars()
            .next()
    }

    pub fn aliases(&self) -> impl Iterator<Item = &'static str> {
        self.other_names
            .iter()
            .copied()
            .filter(|name| name.len() > 1)
    }
}

impl Options {
    /// Every text of a job that takes placeholders when it runs.
    pub fn texts<'a>(&'a self, command: &'a [String]) -> impl Iterator<Item = &'a str> {
        let plain = command
            .iter()
            .chain(&self.resume_arg)
            .chain(&self.srun)
            .chain(&self.chdir);
        plain
            .chain(self.env.iter().map(|pair| &pair.value))
            .map(String::as_str)
    }
}

impl Kind {
    pub fn is_list(self) -> bool {
        matches!(
            self,
            Self::Texts
                | Self::Paths
                | Self::Jobs
                | Self::Variables
                | Self::NamedPaths
                | Self::Arguments
        )
    }
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Slurm => "slurm",
            Self::Local => "local",
            Self::Debug => "debug",
        }
    }
}

impl From<String> for Pair {
    fn from(text: String) -> Self {
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
        }
    }
}

impl From<Pair> for String {
    fn from(pair: Pair) -> Self {
        format!("{}={}", pair.name, pair.value)
    }
}
