//! What the programs do: checking, submitting, resuming, finding, following and cancelling jobs.

pub mod end;
pub mod local;
pub mod owner;
pub mod status;
