//! Each new checkpoint of a running job, once, as soon as its save is over.
//!
//! This looks from another host, so it sees no file being closed. A checkpoint is **pending** from
//! when it passes its checks until something shows that no more of it is to come.

mod destination;
mod pending;
mod shape;

pub use destination::Destination;
pub use pending::{Feed, Taker};
