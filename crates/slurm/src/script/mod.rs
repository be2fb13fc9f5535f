//! The batch script, built with no I/O.

mod directives;
mod quoting;
mod render;
mod successor;

pub(crate) use directives::essential;
pub use directives::resources;
pub use render::{GUARD_FLAG, ScriptParams, body, render};
pub use successor::{Continuation, SuccessorParams, successor};
