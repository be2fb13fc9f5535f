//! End-to-end tests that need no cluster.

#![allow(clippy::unwrap_used, reason = "a panic in a helper fails its test")]

#[path = "../both/mod.rs"]
mod both;
#[path = "../sandbox.rs"]
mod sandbox;

mod advice;
mod closed_pipes;
mod config;
mod conventions;
mod faults;
mod fixed_directories;
mod flags;
mod freezing;
mod large_input;
mod layering;
mod limits;
mod local_queue;
mod no_home;
mod no_threads;
mod observed;
mod pipes;
mod profiles;
mod random;
mod refusals;
mod sbatch_words;
mod schema;
mod stored;
mod submit_closed_pipe;
mod terminal;
mod timelines;
mod tools;

fn sandbox() -> sandbox::Sandbox {
    sandbox::Sandbox::sealed()
}
