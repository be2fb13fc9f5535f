//! Why a checkpoint or a pointer is not used.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What shows that a checkpoint was not written to its end.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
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
    /// A checkpoint with the marker that its trainer removes after a save.
    #[error("it is marked incomplete")]
    MarkedIncomplete,
    /// A zip archive that torch closed after an exception, before all its records were in it.
    #[error("its save ended before all its tensors were written")]
    MissingTensors,
    /// A pickle without its last instruction, or a file in torch's old format without all its data.
    #[error("its pickle is cut short")]
    CutPickle,
    /// An HDF5 file that is shorter than it says, or was never closed.
    #[error("its HDF5 data is cut short")]
    CutHdf5,
    /// A JSON file with a bracket that is not closed.
    #[error("its JSON is cut short")]
    CutJson,
    /// Compared with its last good copy, it is missing, shorter, or only partly rewritten.
    #[error("its last save did not end")]
    CutSave,
    /// Its writer was killed, and it is clearly shorter than the same file of the save before.
    #[error("its save was killed, and it is shorter than the one before")]
    Shorter,
    /// It lacks a file that its convention requires.
    #[error("it has no {name}")]
    Lacks {
        /// The pattern that matches none of its files.
        name: String,
    },
    /// It lacks a file that the saves before it have.
    #[error("it has no {name}, which the saves before it have")]
    LacksOfSiblings {
        /// That file's name, with `#` for the step.
        name: String,
    },
    /// A later save into the same directory began, and did not reach the file that ends it.
    #[error("{name} was written again after the save that {last} ended")]
    Overwritten {
        /// The file that is too new.
        name: String,
        /// The file that is written last.
        last: String,
    },
    /// A file in the checkpoint's directory, or one of its parts, is incomplete.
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
