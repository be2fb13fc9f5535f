//! The fault campaign: real trainings under random faults, each checked to its end.

mod checks;
mod faults;
mod trial;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use slurmline_core::{error, output};

use crate::cluster::{self, Cluster, Setup};
use crate::tools;
use trial::Trial;

#[derive(clap::Args)]
pub struct Args {
    /// Decides each training's options and faults; their timing is the machine's
    #[arg(long)]
    seed: u64,
    /// Go on until this many faults have struck
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// Use the local back end, with the faults that need no cluster
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    setup: Setup,
}

/// Where trainings run.
pub struct Arena {
    homes: PathBuf,
    /// The `PATH` of the local back end; `None` on the cluster.
    local_path: Option<std::ffi::OsString>,
}

#[derive(Default)]
struct Tally {
    faults: BTreeMap<String, usize>,
    during_recovery: usize,
    trainings: usize,
    resumes: usize,
    failures: usize,
}

/// Trainings at once. The cluster has a small disk for each.
const WORKERS: usize = 8;

pub fn run(args: &Args) -> Result<()> {
    let programs = tools::build(true)?;
    if args.local {
        return local_campaign(&programs, args.seed, args.faults);
    }
    let _cluster = Cluster::up(&args.setup, &programs)?;
    campaign(
        &Arena {
            homes: cluster::home(),
            local_path: None,
        },
        args.seed,
        args.faults,
    )
}

pub fn short_local_campaign(programs: &[PathBuf]) -> Result<()> {
    local_campaign(programs, 1, 16)
}

fn local_campaign(programs: &[PathBuf], seed: u64, faults: usize) -> Result<()> {
    let homes = tempfile::tempdir()?;
    campaign(
        &Arena {
            homes: homes.path().to_owned(),
            local_path: Some(tools::path_with(programs)?),
        },
        seed,
        faults,
    )
}

fn campaign(arena: &Arena, seed: u64, wanted: usize) -> Result<()> {
    let reference = Trial::new(arena, 0, 0, seed)?.undisturbed()?;
    let (next, tally) = (AtomicU64::new(1), Mutex::new(Tally::default()));
    let tally = || tally.lock().expect("no holder of the lock panics");
    let work = |worker| -> Result<()> {
        while tally().faults.values().sum::<usize>() < wanted
            && next.load(Ordering::Relaxed) as usize <= 2 * wanted
        {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let mut trial = Trial::new(arena, number, worker, seed)?;
            let result = trial.suffer(&reference);
            let verdict = result.as_ref().map_or_else(
                |failure| format!("FAILED: {}\n{}", error::one_line(failure), trial.evidence()),
                |()| "ok".into(),
            );
            output::note(format!(
                "training {number}: {:?}, {} resumes: {verdict}",
                trial.struck,
                trial.jobs.len().saturating_sub(1)
            ));
            let mut tally = tally();
            trial
                .struck
                .iter()
                .for_each(|fault| *tally.faults.entry(format!("{fault:?}")).or_default() += 1);
            tally.during_recovery += trial.during_recovery;
            tally.trainings += 1;
            tally.resumes += trial.jobs.len().saturating_sub(1);
            tally.failures += usize::from(result.is_err());
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS)
            .map(|worker| scope.spawn(move || work(worker)))
            .collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })?;
    let Tally {
        faults,
        during_recovery,
        trainings,
        resumes,
        failures,
    } = &*tally();
    let total: usize = faults.values().sum();
    output::line(format!(
        "seed {seed}: {total} faults ({during_recovery} during a recovery) in {trainings} trainings, {resumes} resumes, {failures} failed checks"
    ))?;
    output::line(format!("{faults:?}"))?;
    ensure!(*failures == 0 && total >= wanted, "the campaign failed");
    Ok(())
}
