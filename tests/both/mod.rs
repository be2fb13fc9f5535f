//! What holds on every back end. These run once sealed, and once on the real cluster.

mod chains;
mod cleaning;
pub mod disturbances;
mod following;
mod infrastructure;
mod last_good;
mod launching;
mod many;
mod node_health;
mod notifying;
mod once;
mod ranking;
mod rehearsing;
mod resuming;
mod sbatch;
mod snapshots;
mod staging;
mod stopping;
pub mod upgrading;
mod usage;
mod warning;
mod watching;
