//! Finds, checks and copies checkpoints, by the conventions of real trainers.
//!
//! Start at [`Search`]. The names that it knows are in `names/conventions.toml`. The words used here:
//!
//! - A checkpoint is **incomplete** if it has a [`Flaw`]: proof that its save was interrupted.
//!   Any other is **usable**, whether it is known to be complete or not.
//! - A **part** is a file beside a checkpoint that the same save wrote, such as an optimizer's.
//! - A **companion** is a file beside it that a resume takes along, such as timm's `summary.csv`.
//! - A **pointer** is a file or link that names a checkpoint, such as `last_checkpoint`.
//! - A **family** is the checkpoints in one directory whose names differ only in their numbers.
//! - A **fixed name**, such as `checkpoint.pth`, is one that the trainer overwrites at each save.
//! - To **carry** a checkpoint is to copy it into a new run, which resumes from it.
//!
//! # Errors
//!
//! An error that holds a [`NoCheckpoint`] is a fact about the files, and trying again will not
//! change it. When a file cannot be read or written, the error's chain holds the
//! [`std::io::Error`] with its kind. Such an error is never taken to mean that a checkpoint is
//! incomplete or absent, or that the training is not finished.

#![warn(missing_docs)]

mod best;
mod carry;
mod checkpoint;
mod classifier;
mod copy;
mod disk;
mod error;
mod feed;
mod finished;
mod flaw;
mod follow;
mod integrity;
mod inventory;
mod last_good;
mod ledger;
mod names;
mod order;
mod parallel;
mod pointer;
mod repair;
mod scan;
mod search;
mod source;
mod stored;
mod surplus;
mod watch_list;

pub use carry::{carry_file, carry_run};
pub use checkpoint::{Checkpoint, Verdict};
pub use classifier::{Classifier, Role, SavedFile};
pub use error::NoCheckpoint;
pub use feed::{Destination, Feed, Taker};
pub use flaw::{Flaw, PassedOver, Reason};
pub use inventory::Inventory;
pub use last_good::{LastGood, Offered, pending_put_back};
pub use names::Conventions;
pub use search::Search;
pub use slurmline_core::glob::Pattern;
pub use source::resolve_source;
pub use watch_list::WatchList;
