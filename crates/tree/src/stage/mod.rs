//! Staging: copying data to a node's own disk.
//!
//! A [`Source`] is copied into a [`Scratch`] once for each node, however many ranks ask for it.
//! A copy is never used before it is complete.

mod copy;
mod scratch;
mod source;
mod space;
mod turn;
mod unpack;

pub use scratch::{Scratch, discard};
pub use source::Source;
