//! The batch script, built with no I/O.

mod directives;
mod quoting;
mod render;

pub(crate) use directives::essential;
pub use directives::resources;
pub use render::{Array, GUARD_FLAG, ScriptParams, body, render};
