//! The options of a job.
//!
//! Each option is declared once, in `table.rs`. What one source sets is a [`Layer`], which keeps
//! the values as they were written. Layers are combined in [`crate::resolve`], and the result is
//! parsed into [`Options`]. Code names an option by its [`Key`]. One that is only passed on has none.

mod array;
mod check;
pub mod flags;
mod gres;
mod implied;
mod layer;
mod passed;
mod questions;
mod run_dir;
pub mod sbatch_names;
mod schema;
mod slurm_values;
mod spec;
mod table;
mod values;

pub use array::ArrayIndices;
pub use gres::{gpu_count, gpus_in_gres};
pub use layer::Layer;
pub use passed::{Fate, fate};
pub use run_dir::{RunDirPattern, RunDirValues};
pub use slurm_values::{NodeCount, SignalRequest, Switch};
pub use spec::{Kind, Spec};
pub use table::{Key, Options, SPECS};
pub use values::{Backend, Pair, Rendezvous, Restart, StopAfterSave, WarnSignal};
