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
use crate::job_ref::JobRef;
use crate::status::{self, Status};
use crate::{continuation, indexed};

/// The jobs of a plan that need not be queued, by their positions.
#[derive(Default)]
pub struct Repeats {
    /// Those that are live or have finished, with the job that is, and its state.
    pub existing: BTreeMap<usize, (JobRef, State)>,
    /// Those that are the same as an earlier one of the plan, with its position.
    pub twins: BTreeMap<usize, usize>,
}

/// What two jobs that are the same agree on, besides their options.
#[derive(Serialize)]
struct Identity<'a> {
    name: &'a str,
    command: &'a [String],
    cwd: &'a Path,
    params: BTreeMap<&'a str, Option<&'a str>>,
    snapshot: Option<&'a str>,
    array_index: Option<u32>,
    resumes: Option<&'a str>,
    backend: Backend,
    after: Option<&'a str>,
}

impl Repeats {
    /// Whether the job at `position` is one of them.
    pub fn contains(&self, position: usize) -> bool {
        self.existing.contains_key(&position) || self.twins.contains_key(&position)
    }
}

/// Keeps other submits with `--once` from the plan's jobs. Their code has been frozen.
pub fn claim(plan: &Plan, awaited: &Awaited, reporter: &dyn Reporter) -> Result<Claim> {
    let index = Index::open()?;
    index.create()?;
    let hashes = hashes(plan, awaited)?;
    let paths = hashes.iter().map(|hash| index.files().once(hash)).collect();
    Claim::take(index.files(), &paths, reporter)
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
        let after = run.submission.after_key.as_deref();
        let hash = hash(&run.job.spec, run.name(), run.submission.backend, after)?;
        for &position in by_hash.get(&hash).into_iter().flatten() {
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
        let after = awaited.before_call(planned).key.as_deref();
        hashes.push(hash(
            &planned.job.spec,
            &planned.job.name,
            planned.backend,
            after,
        )?);
    }
    Ok(hashes)
}

fn hash(spec: &JobSpec, name: &str, backend: Backend, after: Option<&str>) -> Result<String> {
    let resumes = spec.resume.as_ref().map(|resume| resume.key.as_str());
    let identity = Identity {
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
    };
    Ok(blake3::hash(&serde_json::to_vec(&identity)?).to_string())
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
    // These first: a job that starts meanwhile adds itself to the index.
    let marked = marked::all(&Index::open()?)?;
    let mut runs = indexed::runs(&is_in_roots, reporter)?;
    let indexed: HashSet<_> = runs.iter().map(|run| run.submission.uuid).collect();
    for run in marked.into_iter().flat_map(|marked| marked.runs) {
        if !indexed.contains(&run.submission.uuid) && !run.submission.rehearsal {
            // The id that is about to be printed has to name the job.
            let id = run.submission.claim_job_id(run.id)?;
            Index::open()?.add(&run.submission, id)?;
            runs.push(run);
        }
    }
    Ok(runs)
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
