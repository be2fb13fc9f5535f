//! Processes: finding them in `/proc`, signalling them, and looking after one's own children.

mod children;
mod signals;
mod spawn;
mod table;

pub use children::{
    Reaped, adopt_orphans, kill_and_reap_descendants, kill_descendants, reap, run_spared,
};
pub use signals::{
    listen_for_more_signals, listen_for_signals, signal_group, signal_name, signal_pid,
};
pub use spawn::{detach, die_with_parent};
pub use table::{Process, ProcessTree, descendants};
