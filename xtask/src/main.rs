//! Development tasks: `cargo xtask --help`.

mod bench;
mod chaos;
mod cluster;
mod demo;
mod dist;
mod docs;
mod journal;
mod processes;
mod released;
mod sim;
mod test;
mod tools;

use std::process::ExitCode;

use clap::Parser;
use slurmline::exit;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Train a small model on four ranks, through a time limit
    Demo(demo::Args),
    /// Run the linters and the tests
    Test(test::Args),
    /// Start, use and stop a real three-node Slurm on this machine (Debian, as root)
    #[command(subcommand)]
    Cluster(cluster::Action),
    /// Measure slurmline beside submitit and beside a baseline, on the test cluster
    Bench(bench::Args),
    /// Train under random faults, and check that no run is lost
    Chaos(chaos::Args),
    /// Run the supervisor through simulated faults, and check its invariants
    Sim(sim::Args),
    /// Build static programs as a tarball and a wheel, in target/dist
    Dist,
    /// Regenerate the command reference and the record's schema
    Docs,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        Task::Test(args) => test::run(&args),
        Task::Cluster(action) => return exit::finish(cluster::run(action)),
        Task::Bench(args) => bench::run(&args),
        Task::Chaos(args) => chaos::run(&args),
        Task::Sim(args) => sim::run(&args),
        Task::Dist => dist::run(),
        Task::Docs => docs::run(),
    };
    exit::finish(result.map(|()| ExitCode::SUCCESS))
}
