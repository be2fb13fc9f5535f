//! What runs inside a job: one supervisor, and one wrapper beside each rank.
//!
//! They talk over the tasks' standard streams, never through files, which one node may see long
//! after another wrote them. The one exception is for a node that is cut off: see `writer.rs`.
//!
//! Each is a state machine that decides ([`machine`], [`wrapper::machine`]) and a driver that
//! carries out its effects. The machines are public so that the simulation can drive them too.

#![warn(missing_docs)]

mod clock;
mod driver;
mod entry;
mod guard;
mod hand_over;
mod inbox;
pub mod machine;
mod notify;
mod plan;
pub mod protocol;
mod signals;
mod storage;
pub mod wrapper;
mod writer;

pub use clock::Now;
pub use entry::{run_in_foreground, run_submission, supervise_hand_written};
pub use guard::guard;
