//! The fault campaign: real trainings under random faults, each checked to its end.

mod campaign;
mod causes;
mod checks;
mod evidence;
mod fault;
mod inject;
mod observed;
mod own_nodes;
mod progress;
mod setting;
mod status;
mod tally;
mod trainer;
mod training;
mod trial;

use std::path::PathBuf;

use anyhow::Result;
use campaign::Campaign;
use trial::Site;

use crate::cluster::{self, Cluster, Setup};
use crate::tools::{self, Programs};

const SHORT_CAMPAIGN_SEED: u64 = 1;
const SHORT_CAMPAIGN_FAULTS: usize = 16;

/// The arguments of `cargo xtask chaos`.
#[derive(clap::Args)]
pub struct Args {
    /// Decides each training's trainer; on the cluster its faults also depend on where it runs
    #[arg(long)]
    seed: u64,
    /// Go on until this many faults have hit
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// Use the local back end, with the faults that need no cluster
    #[arg(long)]
    local: bool,
    /// Use the test cluster that is up, and leave it up
    #[arg(long, conflicts_with_all = ["local", "release", "tracking", "conf"])]
    running: bool,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    setup: Setup,
}

/// Runs a campaign.
pub fn run(args: &Args) -> Result<()> {
    let programs = args.programs.find_or_build()?;
    if args.local {
        return local_campaign(&programs, args.seed, args.faults);
    }
    let _cluster;
    if args.running {
        // This fails, and says what to do, if the cluster is not up.
        cluster::as_root("login", "true")?;
        for program in &programs {
            cluster::install(program)?;
        }
    } else {
        _cluster = Cluster::up(&args.setup, &programs)?;
    }
    setting::prepare_cluster()?;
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
