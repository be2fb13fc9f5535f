//! What a task needs to know to start its trainer: made once by the supervisor, used on every node.

mod as_sbatch;
mod build;
mod command;
mod data;
mod launch;
mod variables;

pub use as_sbatch::{Outputs, script_command, store_script};
pub use build::{PlanInputs, build, uses_stop_file};
pub use command::{NodePaths, shell_command, trainer_command};
pub use data::{Console, Plan};
pub use launch::{ToWrapper, WRAPPER_FLAG, WrapperMode};
