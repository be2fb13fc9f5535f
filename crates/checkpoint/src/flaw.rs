//! Why a checkpoint or a pointer is not used.

use std::fmt;
use std::path::PathBuf;

/// What shows that a checkpoint was not written to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    /// A file with no bytes, or a directory with no entries.
    #[error("it is empty")]
    Empty,
    /// A safetensors file that is shorter than its header says.
    #[error("its tensors are cut short")]
    CutTensors,
    /// A zip archive, which is what `torch.save` writes, without its end record.
    #[error("its zip archive is cut short")]
    CutZip,
    /// A file whose size reached the disk, but whose data did not.
    #[error("it starts with nothing but zeros")]
    Zeros,
    /// A directory that still has the name that its trainer uses during a save.
    #[error("it was never renamed to its final name")]
    TemporaryName,
    /// A directory that holds the marker which its trainer removes after a save.
    #[error("it is marked incomplete")]
    MarkedIncomplete,
    /// A PyTorch distributed checkpoint without the file that is written last.
    #[error("it has no .metadata")]
    NoMetadata,
    /// A Hugging Face checkpoint without the file that is written last, or with only part of it.
    #[error("it has no complete trainer_state.json")]
    NoTrainerState,
    /// Another file of the same step is incomplete.
    #[error("{name} of the same step is incomplete")]
    SameStep {
        /// The name of that file.
        name: String,
    },
    /// A file in the checkpoint's directory, or one of its shards, is incomplete.
    #[error("{name}: {flaw}")]
    InFile {
        /// The name of that file.
        name: String,
        /// What is wrong with it.
        flaw: Box<Flaw>,
    },
}

impl Flaw {
    /// The flaw of a checkpoint whose file `name` has this flaw.
    pub(crate) fn in_file(self, name: &str) -> Self {
        Self::InFile {
            name: name.to_owned(),
            flaw: Box::new(self),
        }
    }
}

/// Why a search did not use something that it found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    /// It is an incomplete checkpoint.
    #[error(transparent)]
    Incomplete(Flaw),
    /// It is a pointer to an incomplete checkpoint.
    #[error("it names an incomplete checkpoint")]
    NamesIncomplete,
    /// It is a pointer to nothing.
    #[error("it names nothing that exists")]
    NamesNothing,
    /// It is a directory whose trainer ends each save by updating a pointer, and did not.
    #[error("`{pointer}` was never pointed at it")]
    NotCommitted {
        /// The name of that pointer.
        pointer: String,
    },
}

/// A checkpoint or pointer that a search found and did not use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassedOver {
    /// Where it is.
    pub path: PathBuf,
    /// Why it was not used.
    pub reason: Reason,
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.reason)
    }
}
