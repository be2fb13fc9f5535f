//! The one place where options are layered, and where a `JobSpec` becomes a `Job`.
//!
//! From highest to lowest, the layers are the flags, each `--profile`, the job's own options (those
//! of a piped record) and the config files.

mod explain;
mod layering;
mod resolver;

pub use explain::{ExplainedOption, Explanation, explain};
pub use layering::{CargoTarget, FindManifest, Layered, Layering, Overrides};
pub use resolver::{Location, Resolved, Resolver};
