//! The job that this process runs in: what Slurm is doing to it, and requeueing it.

mod current;
mod exclusion;
mod hand_written;
mod layout;
mod state;

pub use current::{Allocation, RequeueError, RequeueScope};
pub use exclusion::Avoidance;
pub use layout::{Layout, Placement};
pub use state::{AllocationState, StateRow};
