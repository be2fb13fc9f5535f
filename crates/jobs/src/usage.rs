//! Summing the timelines of many jobs into GPU and CPU hours.

use std::collections::{BTreeMap, HashMap, HashSet};

use rayon::prelude::*;
use serde::Serialize;
use slurmline_core::clock::{self, HOUR};
use slurmline_core::history::{Attempt, State};
use slurmline_core::job::Settings;
use slurmline_core::options::Backend;
use slurmline_core::run::Run;
use slurmline_slurm::hostlist;

use crate::job_ref::JobRef;
use crate::resume::names;
use crate::status::Status;
use crate::timeline::{self, Span, Use};

/// Where the hours of some jobs went.
#[derive(Debug, Serialize)]
pub struct Usage {
    /// When the period began, unless it is all time.
    pub since: Option<String>,
    /// All of them.
    pub total: Sum,
    /// By the jobs' names. A resumed job counts under that of the job which it continues.
    pub by_name: BTreeMap<String, Sum>,
    /// By how each attempt ended, `not-resumed` for work that a later one did not load, or `live`.
    pub by_cause: BTreeMap<String, Sum>,
}

/// The hours of some attempts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Sum {
    /// How many of them ended unseen, so that their hours after their last save are missing.
    pub unmeasured_attempts: usize,
    /// Their time, multiplied by their GPUs.
    pub gpu_hours: Hours,
    /// Their time, multiplied by their CPUs.
    pub cpu_hours: Hours,
}

/// Hours by their [`Use`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Hours {
    /// How many attempts had any of this resource.
    pub attempts: usize,
    /// Asked for and not held.
    pub queued: f64,
    /// Before the training.
    pub starting: f64,
    /// `None` if none is known to be kept, while some training went unseen.
    pub kept: Option<f64>,
    /// `None` if none is known to be lost, while some training went unseen.
    pub lost: Option<f64>,
    /// Since the last save of attempts that still run.
    pub unsaved: f64,
    /// Neither known to be kept nor lost.
    pub unknown: f64,
    /// `kept`, as a share of `starting`, `kept` and `lost`. `None` if those say nothing.
    pub kept_share: Option<f64>,
}

/// The part of a span that lies in the period.
struct Item {
    kind: Use,
    hours: f64,
    gpus: u32,
    cpus: u32,
    cause: String,
    /// It is the first of an attempt that has started.
    begins_attempt: bool,
}

/// Sums what `jobs` have used since the time `since`.
pub fn sum(jobs: &[(JobRef, Status)], since: Option<f64>) -> Usage {
    let now = clock::now();
    let given_up = given_up(jobs);
    let runs = jobs
        .par_iter()
        .filter_map(|(job, status)| Some((job.run()?, status)));
    let items: Vec<_> = runs
        .map(|(run, status)| {
            let mut spans = timeline::of(run, status, now);
            if given_up.contains(&run.key()) {
                timeline::lose_all(&mut spans);
            }
            (
                names::original(run.name()),
                items(run, status, spans, since.unwrap_or(0.0)),
            )
        })
        .collect();
    let mut usage = Usage {
        since: since.map(clock::stamp),
        total: Sum::default(),
        by_name: BTreeMap::new(),
        by_cause: BTreeMap::new(),
    };
    for (name, items) in items {
        for item in items {
            usage.total.add(&item);
            usage.by_name.entry(name.to_owned()).or_default().add(&item);
            usage
                .by_cause
                .entry(item.cause.clone())
                .or_default()
                .add(&item);
        }
    }
    let sums = usage
        .by_name
        .values_mut()
        .chain(usage.by_cause.values_mut());
    sums.chain([&mut usage.total]).for_each(Sum::conclude);
    usage
}

/// The keys of the runs whose work is lost, because a job that continues them did not load it.
fn given_up(jobs: &[(JobRef, Status)]) -> HashSet<String> {
    let mut earlier = HashMap::new();
    let mut started_over = Vec::new();
    for (job, status) in jobs {
        if let Some(run) = job.run()
            && let Some(resume) = &run.job.spec.resume
        {
            earlier.insert(run.key(), resume.key.clone());
            // After a failure, the old checkpoint is what is resumed next.
            if status
                .attempts
                .iter()
                .any(|it| it.observed.loaded == Some(false))
                && status.state != State::Failed
            {
                started_over.push(resume.key.clone());
            }
        }
    }
    let mut keys = HashSet::new();
    while let Some(key) = started_over.pop() {
        started_over.extend(earlier.remove(&key));
        keys.insert(key);
    }
    keys
}

fn items(run: &Run, status: &Status, spans: Vec<Span>, since: f64) -> Vec<Item> {
    // `Run::settings` would keep them, which a sum over many runs has no room for.
    let settings = Settings::new(run.job.settings_layer().clone()).ok();
    let mut items = Vec::new();
    let mut last_attempt = None;
    for span in spans {
        if span.end < since {
            continue;
        }
        let attempt = status.attempts.get(span.attempt);
        let (gpus, cpus) = settings
            .as_ref()
            .map_or((0, 0), |it| resources(run, it, attempt));
        items.push(Item {
            kind: span.kind,
            hours: (span.end - span.start.max(since)) / HOUR as f64,
            gpus,
            cpus,
            cause: cause(&span, status),
            begins_attempt: attempt.is_some() && last_attempt != Some(span.attempt),
        });
        last_attempt = Some(span.attempt);
    }
    items
}

/// The GPUs and CPUs that the attempt had, or else that the job asks for.
fn resources(run: &Run, settings: &Settings, attempt: Option<&Attempt>) -> (u32, u32) {
    let shape = settings.shape;
    let mut gpus = shape.gpus;
    // With a range of nodes, Slurm may have given more than the fewest.
    if run.submission.backend == Backend::Slurm
        && (settings.options.gpus_per_node.is_some() || settings.options.gres.is_some())
        && let Some(Ok(nodes)) = attempt.map(|it| hostlist::expand(&it.start.nodes))
    {
        gpus = gpus.max(shape.gpus_per_node.saturating_mul(nodes.len() as u32));
    }
    let asked_cpus = shape
        .tasks()
        .saturating_mul(shape.cpus_per_task.unwrap_or(1));
    (
        gpus,
        attempt.and_then(|it| it.start.cpus).unwrap_or(asked_cpus),
    )
}

fn cause(span: &Span, status: &Status) -> String {
    let end = status
        .attempts
        .get(span.attempt)
        .and_then(|it| status.end_of(it));
    match end {
        _ if span.was_not_resumed => "not-resumed".to_owned(),
        Some(end) => end.to_string(),
        None => "live".to_owned(),
    }
}

impl Sum {
    fn add(&mut self, item: &Item) {
        self.gpu_hours.attempts += usize::from(item.begins_attempt && item.gpus > 0);
        self.cpu_hours.attempts += usize::from(item.begins_attempt);
        self.unmeasured_attempts += usize::from(item.kind == Use::Unmeasured);
        self.gpu_hours
            .add(item.kind, item.hours * f64::from(item.gpus));
        self.cpu_hours
            .add(item.kind, item.hours * f64::from(item.cpus));
    }

    fn conclude(&mut self) {
        self.gpu_hours.conclude(self.unmeasured_attempts > 0);
        self.cpu_hours.conclude(self.unmeasured_attempts > 0);
    }
}

impl Hours {
    /// All that were held or asked for.
    pub fn total(&self) -> f64 {
        let judged = self.kept.unwrap_or(0.0) + self.lost.unwrap_or(0.0);
        self.queued + self.starting + judged + self.unsaved + self.unknown
    }

    fn add(&mut self, kind: Use, hours: f64) {
        let sum = match kind {
            Use::Queued => &mut self.queued,
            Use::Starting => &mut self.starting,
            Use::Kept => self.kept.get_or_insert_default(),
            Use::Lost => self.lost.get_or_insert_default(),
            Use::Unsaved => &mut self.unsaved,
            Use::Unknown => &mut self.unknown,
            Use::Unmeasured => return,
        };
        *sum += hours;
    }

    fn conclude(&mut self, has_unmeasured: bool) {
        // None is zero only where nothing went unseen.
        if self.unknown == 0.0 && !has_unmeasured {
            self.kept.get_or_insert_default();
            self.lost.get_or_insert_default();
        }
        if let (Some(kept), Some(lost)) = (self.kept, self.lost)
            && kept + lost > 0.0
        {
            self.kept_share = Some(kept / (self.starting + kept + lost));
        }
    }
}
