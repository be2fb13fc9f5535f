//! `cargo xtask sim`: many simulated schedules, or the trace of one.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, bail};
use slurmline::output;
use slurmline_sim::{random_scenario, run_seeds, run_with_trace};

/// How many failing seeds are listed.
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// How many schedules to run
    #[arg(default_value_t = 100_000)]
    schedules: u64,
    /// The seed of the first schedule; the others count up from it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the scenario of this seed, and all that happens in it
    #[arg(long, value_name = "SEED", conflicts_with_all = ["schedules", "seed"])]
    replay: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    match args.replay {
        Some(seed) => replay(seed),
        None => campaign(args),
    }
}

fn campaign(args: &Args) -> Result<()> {
    let began = Instant::now();
    let campaign = run_seeds(args.seed..args.seed.saturating_add(args.schedules));
    output::line(format!(
        "{} schedules with {} faults in {:.1} s",
        args.schedules,
        campaign.faults_that_hit,
        began.elapsed().as_secs_f64()
    ))?;
    output::line(format!("jobs: {}", tally(&campaign.outcomes)))?;
    output::line(format!("attempts: {}", tally(&campaign.attempt_ends)))?;
    for (seed, violation) in campaign.violations.iter().take(MAX_LISTED) {
        output::line(format!("seed {seed}: {violation}"))?;
    }
    if let Some(seed) = campaign.violations.keys().next() {
        let count = campaign.violations.len();
        bail!("{count} schedules broke an invariant; see one: cargo xtask sim --replay {seed}");
    }
    Ok(())
}

fn replay(seed: u64) -> Result<()> {
    let scenario = random_scenario(seed);
    output::line(format!("{:?}\n{:?}", scenario.job, scenario.site))?;
    output::line(format!(
        "{:?}\nfaults: {:.3?}\n",
        scenario.trainer, scenario.faults
    ))?;
    let run = run_with_trace(scenario);
    for line in &run.trace {
        output::line(line)?;
    }
    output::line(format!("\n{}", run.story()))?;
    match run.violation {
        Some(violation) => bail!("{violation}"),
        None => Ok(()),
    }
}

fn tally(counts: &BTreeMap<String, u64>) -> String {
    let parts = counts.iter().map(|(name, count)| format!("{count} {name}"));
    parts.collect::<Vec<_>>().join(", ")
}
