//! The benchmark: slurmline beside submitit and beside a baseline, in one run on the test cluster.
//!
//! A baseline is the least that the work can cost, such as a plain `sbatch` for a submit.

mod generate;
mod kept;
mod picture;
mod redone;
mod scale;
mod shell;
mod simulated;
mod snapshot;
mod stage;
mod start;
mod status;
mod stop;
mod submit;
mod submitit;
mod table;
mod timing;
mod watching;

use std::env;
use std::ffi::OsStr;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::cluster::{self, Cluster, Setup};
use crate::dist;
use crate::tools::{self, Programs};

/// The arguments of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Args {
    /// Measure only these parts
    #[arg(long, value_delimiter = ',')]
    part: Vec<Part>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    programs: Programs,
    /// This process is on the login host already
    #[arg(long, hide = true)]
    inside: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The work kept under three launchers; it also draws docs/work-kept.svg
    Kept,
    Submit,
    Start,
    Stop,
    Status,
    Scale,
    Snapshot,
    Stage,
    /// The work redone at a time limit; needs no cluster
    Redone,
    /// The CPU time that watching a trainer takes; needs no cluster
    Watching,
    /// The GPU time that a long run keeps, in the simulation; needs no cluster
    Simulated,
}

impl Part {
    /// Slurm's limits are whole minutes, and it plays no part in what a wrapper watches.
    fn is_local(self) -> bool {
        matches!(self, Self::Redone | Self::Watching | Self::Simulated)
    }
}

/// Measures the parts that are named, or all, and prints the results as a Markdown table.
pub fn run(args: &Args) -> Result<()> {
    if args.inside {
        return measure(&args.part, &env::var_os("PATH").unwrap_or_default());
    }
    let mut parts = Part::value_variants().to_vec();
    parts.retain(|part| args.part.is_empty() || args.part.contains(part));
    let (local, on_cluster): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.is_local());

    if on_cluster.is_empty() {
        table::print_header()?;
    } else {
        ensure!(
            !args.programs.are_given(),
            "the parts on the cluster measure the static programs; \
             add `--part redone,watching,simulated`, or leave out `--programs`"
        );
        measure_on_cluster(&on_cluster, &args.setup)?;
    }
    if !local.is_empty() {
        let path = tools::path_with(&args.programs.find_or_build()?)?;
        measure(&local, &path)?;
    }
    Ok(())
}

/// Starts the cluster with the static programs, and prints the table's header and these parts.
fn measure_on_cluster(parts: &[Part], setup: &Setup) -> Result<()> {
    let mut programs = dist::build_wheel()?;
    programs.push(env::current_exe()?);
    programs.push(tools::build_toy_trainer()?);
    let _cluster = Cluster::up(setup, &programs)?;
    submitit::install()?;

    // The measuring is done by a copy of this program on the login host, as the cluster's user.
    let mut inside = cluster::script(["run", "xtask", "bench", "--inside"]);
    for part in parts {
        let value = part.to_possible_value().expect("no part is hidden");
        inside.args(["--part", value.get_name()]);
    }
    table::print_header()?;
    tools::run(&mut inside)?;
    if parts.contains(&Part::Kept) {
        let docs = tools::repository().join("docs");
        fs_err::copy(
            cluster::home().join(kept::PICTURE),
            docs.join(kept::PICTURE),
        )?;
    }
    Ok(())
}

/// Prints the rows of these parts. The local ones find the programs on `path`.
fn measure(parts: &[Part], path: &OsStr) -> Result<()> {
    for part in parts {
        match part {
            Part::Kept => kept::measure()?,
            Part::Submit => submit::measure()?,
            Part::Start => start::measure()?,
            Part::Stop => stop::measure()?,
            Part::Status => status::measure()?,
            Part::Scale => scale::measure()?,
            Part::Snapshot => snapshot::measure()?,
            Part::Stage => stage::measure()?,
            Part::Redone => redone::measure(path)?,
            Part::Watching => watching::measure(path)?,
            Part::Simulated => simulated::measure()?,
        }
    }
    Ok(())
}
