//! The `cargo-slurm` program.

use clap::Parser;
use slurmline::dispatch::{self, Args};

fn main() -> std::process::ExitCode {
    // Cargo runs `cargo slurm X` as `cargo-slurm slurm X`.
    let words = std::env::args_os()
        .enumerate()
        .filter(|(at, word)| *at != 1 || word != "slurm");
    slurmline_core::error::finish(dispatch::run(Args::parse_from(words.map(|(_, word)| word))))
}
