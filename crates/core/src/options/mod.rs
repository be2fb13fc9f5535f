//! The options of a job.
//!
//! Each option is declared once, in `table.rs`. What one source sets is a [`Layer`], which keeps
//! the values as they were written. Layers are combined in [`crate::resolve`], and the result is
//! parsed into [`Options`]. Code names an option by its [`Key`], never by a string.

mod check;
pub mod flags;
mod gres;
mod layer;
mod run_dir;
mod schema;
mod spec;
mod table;
mod values;

pub use gres::gpus_in_gres;
pub use layer::Layer;
pub use run_dir::{RunDirPattern, RunDirValues};
pub use spec::{Kind, Spec};
pub use table::{Key, Options, SPECS};
pub use values::{Backend, Pair, Rendezvous, Restart, StopAfterSave, WarnSignal};
