//! Starting the tasks of an attempt with srun, and what srun says about them.

mod launch;
mod notice;

pub use launch::{FAIL_IF_BUSY, command, option};
pub use notice::{Notice, notice};
