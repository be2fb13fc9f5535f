//! Run directories with no id in them: each may have one live job.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use slurmline_core::index::Index;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;
use slurmline_core::{fail, files, paths, usage_error};
use slurmline_jobs::owner::Owner;
use slurmline_jobs::scheduler;
use slurmline_jobs::status::{self, JobRef};

use super::Planned;

/// Longer than sbatch retries by itself.
const ABANDONED: Duration = Duration::from_secs(300);

/// While it is held, no other submit of this user can pass the same check.
pub struct Claim(PathBuf);

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = files::remove(&self.0);
    }
}

/// Fails if two of `jobs` have one directory, or a live job has one of theirs.
pub fn claim(jobs: &[Planned], dry_run: bool) -> Result<Option<Claim>> {
    let mut dirs = HashSet::new();
    for dir in jobs.iter().filter_map(|job| job.job.fixed_dir()) {
        if dir.exists() && !dir.is_dir() {
            fail!("the run directory {} is a file", dir.display(); "choose another --run-dir");
        }
        if !dirs.insert(real(&dir)) {
            usage_error!("two jobs have the run directory {}", dir.display();
                "put %j or every sweep parameter in --run-dir");
        }
    }
    if dirs.is_empty() {
        return Ok(None);
    }
    let index = Index::open()?;
    let claim = (!dry_run).then(|| take(&index)).transpose()?;
    let mut owners = dirs
        .iter()
        .filter_map(|dir| Run::open(dir).transpose())
        .collect::<Result<Vec<_>>>()?;
    // The elements of an array have no directories until they start.
    for origin in index.fixed()? {
        let runs = runs_of(&origin)?;
        if !dry_run
            && runs
                .iter()
                .all(|run| run.history().is_ok_and(|history| history.outcome.is_some()))
        {
            index.unmark_fixed(&origin);
        }
        owners.extend(
            runs.into_iter()
                .filter(|run| dirs.contains(&real(&run.dir))),
        );
    }
    let owners: Vec<_> = owners
        .into_iter()
        .map(|run| JobRef::Run(Box::new(run)))
        .collect();
    let live = owners
        .iter()
        .zip(status::of(&owners, &slurmline_core::output::Stderr))
        .find(|(_, status)| status.state.is_live());
    if let Some((run, status)) = live.and_then(|(job, status)| Some((job.run()?, status))) {
        fail!("{} belongs to job {}, which is {}", run.dir.display(), run.id, status.state;
            "wait for it, end it with `slurm-cancel {}`, or put %j in --run-dir", run.id);
    }
    Ok(claim)
}

fn runs_of(origin: &Submission) -> Result<Vec<Run>> {
    // Its submitter was killed around its call of sbatch, or Slurm would not say.
    let unrecorded = || scheduler::of_submission(origin).find(origin);
    origin
        .job_id()
        .map_or_else(unrecorded, |id| Ok(Some(id)))?
        .map_or(Ok(Vec::new()), |id| {
            slurmline_core::manifest::runs(origin, id)
        })
}

fn take(index: &Index) -> Result<Claim> {
    let (own, path) = (
        Owner::process(std::process::id()).to_string(),
        index.files().submitting(),
    );
    loop {
        let holder = index.claim(&path, &own)?;
        if holder == own {
            return Ok(Claim(path));
        }
        let age = path
            .symlink_metadata()
            .ok()
            .and_then(|link| link.modified().ok()?.elapsed().ok());
        let is_stale = Owner::parse(&holder).is_some_and(|owner| owner.is_dead_process())
            || age.is_some_and(|age| age > ABANDONED);
        if is_stale && files::claimed(&path) == Some(holder) {
            files::remove(&path)?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The same for every way to spell a directory, also one that does not exist yet.
fn real(dir: &Path) -> PathBuf {
    let existing = paths::existing(dir);
    let rest = dir.strip_prefix(existing).unwrap_or(dir);
    existing.canonicalize().map_or(dir.to_owned(), |real| {
        real.components().chain(rest.components()).collect()
    })
}
