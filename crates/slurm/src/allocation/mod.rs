//! The job that this process runs in: what Slurm is doing to it, and requeueing it.

mod current;
mod hand_written;
mod state;

pub use current::{Allocation, RequeueError, RequeueScope};
pub use state::{AllocationState, StateRow};
