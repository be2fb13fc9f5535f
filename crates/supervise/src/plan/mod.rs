//! What a task needs to know to start its trainer: made once by the supervisor, used on every node.

mod build;
mod command;
mod data;
mod launch;

pub use build::{PlanInputs, build, uses_stop_file};
pub use command::{NodePaths, shell_command, trainer_command};
pub use data::Plan;
pub use launch::{ToWrapper, WRAPPER_FLAG, WrapperMode};
