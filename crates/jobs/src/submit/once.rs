//! `--once`: finding the jobs of a call that are live or have finished already.
//!
//! Nothing is stored for it. A job is compared with those in the manifests of its run root, so it
//! also finds one that was submitted without the flag.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use slurmline_core::history::State;
use slurmline_core::index::Index;
use slurmline_core::job::{JobSpec, StoredJob};
use slurmline_core::options::{Backend, Options};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use super::after::Awaited;
use super::claim::Claim;
use super::marked;
use super::plan::Plan;
use super::repeats::Repeats;
use crate::job_ref::JobRef;
use crate::status::{self, Status};
use crate::{continuation, indexed};

/// What two jobs that are the same agree on, besides their options.
#[derive(Serialize)]
struct Identity<'a> {
    name: &'a str,
    command: &'a [String],
    cwd: &'a Path,
    params: BTreeMap<&'a str, Option<&'a str>>,
    snapshot: Option<&'a str>,
    array_index: Option<u32>,
    /// The run that it continues, where it takes the checkpoint from, and what else it copies.
    resumes: Option<(&'a str, Option<&'a Path>, &'a [String])>,
    backend: Backend,
    after: Option<&'a str>,
}

/// Keeps other submits with `--once` from the plan's jobs. Their code has been frozen.
pub fn claim(plan: &Plan, awaited: &Awaited, reporter: &dyn Reporter) -> Result<Claim> {
    let index = Index::open()?;
    index.create()?;
    let hashes = hashes(plan, awaited)?;
    let paths = hashes.iter().map(|hash| index.files().once(hash)).collect();
    let claim = Claim::take(index.files(), &paths, reporter)?;
    for run in marked::all(&index)?
        .iter()
        .filter_map(|marked| marked.runs.first())
    {
        // Its submit may have been killed before it could do this.
        index.add(&run.submission, run.submission.claim_job_id(run.id)?)?;
    }
    Ok(claim)
}

/// Compares the plan's jobs with each other, and with all that the user has submitted.
pub fn find(plan: &Plan, awaited: &Awaited, reporter: &dyn Reporter) -> Result<Repeats> {
    let options_at = |position: usize| compared_options(&plan.jobs[position].job.clone().into());
    let mut repeats = Repeats::default();
    let mut by_hash: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, hash) in hashes(plan, awaited)?.into_iter().enumerate() {
        let alike = by_hash.entry(hash).or_default();
        match alike
            .iter()
            .find(|other| options_at(**other) == options_at(position))
        {
            Some(&first) => {
                repeats.twins.insert(position, first);
            }
            None => alike.push(position),
        }
    }

    let mut positions = Vec::new();
    let mut same_jobs = Vec::new();
    for run in earlier_runs(plan, reporter)? {
        for &position in hashes_of(&run)?
            .iter()
            .filter_map(|hash| by_hash.get(hash))
            .flatten()
        {
            if options_at(position) == compared_options(&run.job) {
                positions.push(position);
                same_jobs.push(with_same_work(&run, reporter));
            }
        }
    }
    let statuses = status::of(&same_jobs, reporter);
    for ((position, job), status) in positions.into_iter().zip(same_jobs).zip(statuses) {
        if job.run().is_some_and(|run| counts(run, &status)) {
            repeats.existing.insert(position, (job, status.state));
        }
    }
    Ok(repeats)
}

fn hashes(plan: &Plan, awaited: &Awaited) -> Result<Vec<String>> {
    let mut hashes = Vec::with_capacity(plan.jobs.len());
    for planned in &plan.jobs {
        let job = &planned.job;
        let after = awaited.before_call(planned).key.as_deref();
        let mut identity = Identity::of(&job.spec, &job.name, planned.backend, after);
        if job.options().snapshot {
            // A preview has taken none.
            identity.snapshot.get_or_insert("unknown");
        }
        hashes.push(identity.hash()?);
    }
    Ok(hashes)
}

/// The hashes of the jobs that `run` is the same as.
fn hashes_of(run: &Run) -> Result<Vec<String>> {
    let after = run.submission.after_key.as_deref();
    let identity = Identity::of(&run.job.spec, run.name(), run.submission.backend, after);
    let mut hashes = vec![identity.hash()?];
    // A dependent that was brought back starts from nothing, as a new one would.
    if let Some((_, None, _)) = identity.resumes {
        hashes.push(
            Identity {
                resumes: None,
                after,
                ..identity
            }
            .hash()?,
        );
    }
    Ok(hashes)
}

impl<'a> Identity<'a> {
    fn of(spec: &'a JobSpec, name: &'a str, backend: Backend, after: Option<&'a str>) -> Self {
        let resumes = spec
            .resume
            .as_ref()
            .map(|it| (it.key.as_str(), it.dir.as_deref(), &it.carry[..]));
        Self {
            name,
            command: &spec.command,
            cwd: &spec.cwd,
            params: spec
                .params
                .keys()
                .map(|name| (name.as_str(), spec.param(name)))
                .collect(),
            snapshot: spec.snapshot.as_ref().map(|snapshot| snapshot.id.as_str()),
            array_index: spec.options.array_index(),
            resumes,
            backend,
            // The jobs that a resumed one waits for may have no ids yet.
            after: if resumes.is_some() { None } else { after },
        }
    }

    fn hash(&self) -> Result<String> {
        Ok(blake3::hash(&serde_json::to_vec(self)?).to_string())
    }
}

/// The options in force, without those that the [`Identity`] has or that are about the whole call.
fn compared_options(job: &StoredJob) -> Option<Options> {
    Some(Options {
        after: Vec::new(),
        array: None,
        backend: Backend::Auto,
        job_name: None,
        max_parallel: None,
        snapshot: false,
        ..job.settings_layer().parse().ok()?
    })
}

/// The user's runs in the plan's run roots, oldest first.
fn earlier_runs(plan: &Plan, reporter: &dyn Reporter) -> Result<Vec<Run>> {
    let roots: HashSet<&Path> = plan
        .jobs
        .iter()
        .map(|it| it.location.run_root.as_path())
        .collect();
    let is_in_roots = |submission: &Submission| roots.contains(submission.root.as_path());
    indexed::runs(&is_in_roots, reporter)
}

/// The job that `run` was resumed as, unless that trains something else.
fn with_same_work(run: &Run, reporter: &dyn Reporter) -> JobRef {
    let own = &run.job.spec;
    let latest = continuation::latest(run.clone().into(), reporter);
    match latest.run().map(|latest| &latest.job.spec) {
        Some(spec) if spec.command == own.command && spec.params == own.params => latest,
        _ => run.clone().into(),
    }
}

fn counts(run: &Run, status: &Status) -> bool {
    match status.state {
        // Its results are gone if the user has removed the directory, or a later job has it.
        State::Finished => run.owns_dir(),
        state => state.is_live() && run.cancellation().is_none(),
    }
}
