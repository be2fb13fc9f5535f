//! Times and sizes, as Slurm writes them and as people do.

mod number;
mod size;
mod time;

pub use number::digits;
pub use size::Size;
pub use time::TimeSpan;
