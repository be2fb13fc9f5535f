//! The fault campaign: real trainings under random faults, each checked to its end.

mod campaign;
mod checks;
mod fault;
mod inject;
mod processes;
mod status;
mod training;
mod trial;

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::{Cluster, Setup};
use crate::tools;
use campaign::Campaign;
use trial::Site;

const SHORT_CAMPAIGN_SEED: u64 = 1;
const SHORT_CAMPAIGN_FAULTS: usize = 16;

/// The arguments of `cargo xtask chaos`.
#[derive(clap::Args)]
pub struct Args {
    /// Decides each training's options and faults; their timing is the machine's
    #[arg(long)]
    seed: u64,
    /// Go on until this many faults have hit
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// Use the local back end, with the faults that need no cluster
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    setup: Setup,
}

/// Runs a campaign with optimized programs.
pub fn run(args: &Args) -> Result<()> {
    let programs = tools::build(tools::Profile::Release)?;
    if args.local {
        return local_campaign(&programs, args.seed, args.faults);
    }
    let _cluster = Cluster::up(&args.setup, &programs)?;
    Campaign::new(Site::Cluster, args.seed, args.faults).run()
}

/// The campaign that is part of `cargo xtask test`.
pub fn short_local_campaign(programs: &[PathBuf]) -> Result<()> {
    local_campaign(programs, SHORT_CAMPAIGN_SEED, SHORT_CAMPAIGN_FAULTS)
}

fn local_campaign(programs: &[PathBuf], seed: u64, faults: usize) -> Result<()> {
    let homes = tempfile::tempdir()?;
    let site = Site::Local {
        homes: homes.path().to_owned(),
        path: tools::path_with(programs)?,
    };
    Campaign::new(site, seed, faults).run()
}
