//! A seeded simulation of one job: the real supervisor and wrapper machines, driven against models
//! of Slurm, srun, the file system and a trainer.
//!
//! A [`Scenario`] says what the job and the site are like, and which faults strike when. Its seed
//! also decides every delay and every lost answer, so a run can be repeated exactly. The rules that
//! must hold are in `invariants.rs`.
//!
//! To add a fault: name it in [`Fault`], draw it in `random.rs`, and carry it out in `faults.rs`.

#![warn(missing_docs)]

mod agenda;
mod causes;
mod disk;
mod event;
mod faults;
mod invariants;
mod nodes;
mod random;
mod run;
mod saves;
mod scenario;
mod slurm;
mod srun;
mod supervisor;
mod trainer;
mod watcher;
mod world;
mod wrapper;
mod writer;

pub use random::random_scenario;
pub use run::{Campaign, Run, run, run_seeds, run_with_trace};
pub use scenario::{Fault, JobOptions, Listening, Scenario, Site, Trainer};
