//! The `cargo-slurm` program.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use slurmline::dispatch::{self, Args};
use slurmline::exit;

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // Cargo runs `cargo slurm X` as `cargo-slurm slurm X`.
    if words.get(1).is_some_and(|word| word == "slurm") {
        words.remove(1);
    }
    exit::finish(dispatch::run(Args::parse_from(words)))
}
