//! The benchmark: slurmline beside submitit and beside a baseline, in one run on the test cluster.
//!
//! A baseline is the least that the work can cost, such as a plain `sbatch` for a submit.

mod generate;
mod shell;
mod snapshot;
mod stage;
mod start;
mod status;
mod stop;
mod submit;
mod submitit;
mod table;
mod timing;

use anyhow::Result;
use clap::ValueEnum;

use crate::cluster::{self, Cluster, Setup};
use crate::{dist, tools};

/// The arguments of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Args {
    /// Measure only these parts
    #[arg(long, value_delimiter = ',')]
    part: Vec<Part>,
    #[command(flatten)]
    setup: Setup,
    /// This process is on the login host already
    #[arg(long, hide = true)]
    inside: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Submit,
    Start,
    Stop,
    Status,
    Snapshot,
    Stage,
}

/// Starts the cluster with the static programs, and prints the results as a Markdown table.
pub fn run(args: &Args) -> Result<()> {
    if args.inside {
        return measure(&args.part);
    }
    let mut programs = dist::build_wheel()?;
    programs.push(std::env::current_exe()?);
    let _cluster = Cluster::up(&args.setup, &programs)?;
    submitit::install()?;

    // The measuring is done by a copy of this program on the login host, as the cluster's user.
    let mut inside = cluster::script(["run", "xtask", "bench", "--inside"]);
    for part in &args.part {
        let value = part.to_possible_value().expect("no part is hidden");
        inside.args(["--part", value.get_name()]);
    }
    tools::run(&mut inside)
}

/// Measures these parts, or all if none is named.
fn measure(wanted: &[Part]) -> Result<()> {
    table::print_header()?;
    for part in Part::value_variants() {
        if !wanted.is_empty() && !wanted.contains(part) {
            continue;
        }
        match part {
            Part::Submit => submit::measure()?,
            Part::Start => start::measure()?,
            Part::Stop => stop::measure()?,
            Part::Status => status::measure()?,
            Part::Snapshot => snapshot::measure()?,
            Part::Stage => stage::measure()?,
        }
    }
    Ok(())
}
