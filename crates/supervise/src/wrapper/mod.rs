//! The wrapper that runs beside each rank: it starts the trainer, carries out the supervisor's
//! orders, and leaves nothing behind.
//!
//! It exits 0 whatever the trainer did, or srun would cut the other ranks' saves short.

mod connection;
mod driver;
mod foreground;
mod lookout;
pub mod machine;
mod node_check;
mod port;
mod rank_log;
mod starter;
mod steps;
mod streams;
pub mod watch;

pub use crate::plan::WRAPPER_FLAG;
pub use driver::run;
