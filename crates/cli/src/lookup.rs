//! Finding the jobs that ids, directories, `last` and records name, from any working directory.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use slurmline_core::config::Config;
use slurmline_core::error::suggest;
use slurmline_core::id::JobId;
use slurmline_core::index::{Entry, Index};
use slurmline_core::input::Input;
use slurmline_core::options::Backend;
use slurmline_core::record::Record;
use slurmline_core::run::Run;
use slurmline_core::store::META_DIR;
use slurmline_core::submission::Submission;
use slurmline_core::{fail, files, paths, usage_error};
use slurmline_jobs::status::JobRef;
use slurmline_slurm::client;
use uuid::Uuid;

use crate::pipe;

#[derive(clap::Args)]
pub struct Selection {
    /// 4242, 4242_7, local-3, a run directory, `last`, or - for ids or records on stdin
    #[arg(value_name = "JOB")]
    pub jobs: Vec<String>,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long)]
    pub allow_empty: bool,
}

pub struct Found {
    pub job: JobRef,
    /// It was typed by itself, and did not come from a pipe or an array.
    pub is_named: bool,
    /// The record that named it, which a filter may have edited.
    pub piped: Option<Record>,
}

#[derive(Default)]
pub struct Finder {
    /// The index by id, newest first.
    entries: Option<HashMap<JobId, Vec<Entry>>>,
    /// Each id's runs: a sweep's thousand lines name one manifest.
    runs: HashMap<(JobId, Option<String>), Vec<Run>>,
}

impl Selection {
    pub fn find(&self) -> Result<Vec<Found>> {
        if self.jobs.is_empty() && !pipe::stdin_is_piped() {
            usage_error!("no job was named"; "give an id, a run directory or `last`; `slurm-status` lists jobs");
        }
        let dash = ["-".to_owned()];
        Finder::default().find_all(
            if self.jobs.is_empty() {
                &dash
            } else {
                &self.jobs
            },
            self.allow_empty,
        )
    }

    pub fn jobs(&self) -> Result<Vec<JobRef>> {
        Ok(self.find()?.into_iter().map(|found| found.job).collect())
    }
}

impl Finder {
    /// Each job once, in the order of its first mention.
    pub fn find_all(&mut self, words: &[String], allow_empty: bool) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for word in words {
            if word == "-" {
                found.extend(self.read(&pipe::stdin(allow_empty)?)?);
            } else {
                let jobs = self.find(word)?;
                let is_array = |job: &JobRef| job.run().is_some_and(|run| run.submission.array);
                let is_named = jobs.len() == 1
                    && (!is_array(&jobs[0])
                        || JobId::parse(word).is_none_or(|id| id.index.is_some()));
                found.extend(jobs.into_iter().map(|job| Found {
                    job,
                    is_named,
                    piped: None,
                }));
            }
        }
        let mut seen = HashSet::new();
        found.retain(|found| {
            seen.insert(found.job.run().map_or_else(|| found.job.label(), Run::key))
        });
        Ok(found)
    }

    pub fn find(&mut self, word: &str) -> Result<Vec<JobRef>> {
        let word = word.trim_start_matches('\u{feff}');
        if word.trim() == "last" {
            return last();
        }
        if let Some((id, cluster)) = JobId::parse_printed(word) {
            return self.by_id(id, cluster);
        }
        // `slurm-wait "$(slurm-submit …)"` gives all the ids as one argument.
        let words: Vec<_> = word
            .split([' ', '\n', '\r', '\t', ','])
            .filter(|word| !word.is_empty())
            .collect();
        if !words.is_empty()
            && words
                .iter()
                .all(|word| JobId::parse_printed(word).is_some())
            && !Path::new(word).exists()
        {
            return Ok(words
                .into_iter()
                .map(|word| self.find(word))
                .collect::<Result<Vec<_>>>()?
                .concat());
        }
        by_directory(word).map(|job| vec![job])
    }

    fn read(&mut self, input: &Input) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        let is_json = |line: &str| line.starts_with(['{', '[', '"']);
        let is_mixed = || {
            input
                .lines()
                .any(|(_, line)| JobId::parse_printed(line).is_some())
                && input.json_values().is_err()
        };
        if !input.lines().next().is_some_and(|(_, line)| is_json(line)) || is_mixed() {
            for (number, line) in input.lines() {
                let place = || format!("{}:{number}", input.name);
                if is_json(line) {
                    found.extend(self.read(&Input {
                        name: place(),
                        text: line.to_owned(),
                    })?);
                } else {
                    let jobs = self
                        .find(line.split(" #").next().unwrap_or(line).trim_end())
                        .with_context(place)?;
                    found.extend(jobs.into_iter().map(|job| Found {
                        job,
                        is_named: false,
                        piped: None,
                    }));
                }
            }
            return Ok(found);
        }
        let cwd = paths::current_dir()?;
        for value in input.json_values()? {
            let jobs = if value.get().starts_with('{') {
                Record::read_one(value, &cwd, &slurmline_core::output::Stderr)
                    .and_then(|record| Ok((self.by_record(&record)?, Some(record))))
            } else {
                self.find(&slurmline_core::input::as_typed(value))
                    .map(|jobs| (jobs, None))
            };
            let (jobs, piped) = jobs.with_context(|| input.place_of(value))?;
            found.extend(jobs.into_iter().map(|job| Found {
                job,
                is_named: false,
                piped: piped.clone(),
            }));
        }
        Ok(found)
    }

    fn by_record(&mut self, record: &Record) -> Result<Vec<JobRef>> {
        if let Some(job) = record
            .submission
            .as_ref()
            .and_then(|_| JobRef::from_record(record.clone()))
        {
            return Ok(vec![job]);
        }
        match record
            .id
            .clone()
            .or_else(|| record.run_dir.as_deref().map(paths::text))
        {
            Some(word) => self.find(&word),
            None => {
                fail!("the record has not been submitted"; "pipe it through slurm-submit first")
            }
        }
    }

    fn by_id(&mut self, id: JobId, cluster: Option<String>) -> Result<Vec<JobRef>> {
        let key = (id.whole(), cluster.clone());
        if !self.runs.contains_key(&key) {
            let runs = self.submitted_as(id.whole(), cluster.as_deref())?;
            self.runs.insert(key.clone(), runs);
        }
        let all = &self.runs[&key];
        let runs = match id.index {
            Some(_) => all
                .binary_search_by_key(&id, |run| run.id)
                .map_or(&[][..], |at| &all[at..=at]),
            None => all,
        };
        if !runs.is_empty() {
            return Ok(runs
                .iter()
                .map(|run| JobRef::Run(Box::new(run.clone())))
                .collect());
        }
        if !all.is_empty() {
            fail!("job {} has no element {id}", id.whole();
                "`slurm-status {}` lists its elements", id.whole());
        }
        // The index may be on another machine, and the run in its usual place.
        let roots = Config::load(
            &paths::current_dir()?,
            None,
            &slurmline_core::output::Stderr,
        )
        .map(|config| config.run_roots())
        .unwrap_or_default();
        let is_here = |run: &Run| run.id == id && is_on(&run.submission, cluster.as_deref());
        if let Some(run) = roots
            .iter()
            .filter_map(|root| Run::open(&root.join(id.to_string())).ok()?)
            .find(is_here)
        {
            return Ok(vec![JobRef::Run(Box::new(run))]);
        }
        if id.local || which::which("squeue").is_err() {
            fail!("there is no job {id}";
                "`slurm-status --all` lists yours; a run directory works in place of an id");
        }
        Ok(vec![JobRef::Foreign(id, cluster.unwrap_or_default())])
    }

    /// Homes are shared between clusters and ids repeat, so this is the newest with that id on this cluster.
    fn submitted_as(&mut self, id: JobId, cluster: Option<&str>) -> Result<Vec<Run>> {
        if self.entries.is_none() {
            let by_id = self.entries.insert(HashMap::new());
            let entries = Index::open().map_or(Ok(Vec::new()), |index| index.entries())?;
            entries
                .into_iter()
                .for_each(|entry| by_id.entry(entry.id).or_default().push(entry));
        }
        let entries = self
            .entries
            .iter()
            .filter_map(|by_id| by_id.get(&id))
            .flatten();
        let mut origins = entries
            .filter_map(|entry| entry.submission().transpose())
            .collect::<Result<Vec<_>>>()?;
        // Another cluster's job is meant only if this cluster has none by that id.
        let taken_here = || {
            client::Client::default()
                .queue(&[id])
                .is_ok_and(|jobs| !jobs.is_empty())
        };
        if origins.iter().any(|origin| is_on(origin, cluster))
            || !origins.is_empty() && (cluster.is_some() || taken_here())
        {
            origins.retain(|origin| is_on(origin, cluster));
        }
        let Some(newest) = origins.first() else {
            return Ok(Vec::new());
        };
        let together = |origin: &&Submission| {
            origin.uuid == newest.uuid || origin.element.is_some() && newest.element.is_some()
        };
        let mut runs = origins
            .iter()
            .filter(together)
            .map(|origin| slurmline_core::manifest::runs(origin, id))
            .collect::<Result<Vec<_>>>()?
            .concat();
        runs.sort_by_key(|run| run.id);
        runs.dedup_by_key(|run| run.id);
        Ok(runs)
    }
}

/// The arrays that have all of their elements among `jobs`, so that one id can stand for them.
pub fn whole_arrays(jobs: &[JobRef]) -> HashSet<Uuid> {
    let mut named = HashMap::<_, (&Run, usize)>::new();
    for run in jobs
        .iter()
        .filter_map(JobRef::run)
        .filter(|run| run.submission.array)
    {
        named.entry(run.submission.uuid).or_insert((run, 0)).1 += 1;
    }
    named.retain(|_, (run, count)| {
        slurmline_core::manifest::runs(&run.submission, run.id.whole())
            .is_ok_and(|all| all.len() == *count)
    });
    named.into_keys().collect()
}

/// Notes that the training in `dir` was found finished, whatever became of its last job.
pub fn mark_done(dir: &Path) -> Result<()> {
    fs_err::create_dir_all(dir.join(META_DIR))?;
    files::replace(
        &dir.join(META_DIR).join("already-finished"),
        Run::open(dir)?.map(|run| run.key()).unwrap_or_default(),
    )
}

fn by_directory(word: &str) -> Result<JobRef> {
    if word.trim().is_empty() {
        usage_error!("the job is empty, as it is after a failed submit"; "check the command that gave the id");
    }
    let dir = paths::absolute(word, &paths::current_dir()?);
    let run = Run::open(&dir)?;
    let done = std::fs::read_to_string(dir.join(META_DIR).join("already-finished")).ok();
    match run {
        _ if done == Some(run.as_ref().map(Run::key).unwrap_or_default()) => Ok(JobRef::Done(dir)),
        Some(run) => Ok(JobRef::Run(Box::new(run))),
        None if dir.is_dir() => {
            fail!("{} is not a run directory", dir.display(); "one has {META_DIR}/record.json in it")
        }
        None => fail!("`{word}` is neither a job id nor a directory";
            "{}", suggest(word, ["last"], "ids look like 4242, 4242_7 or local-3; `slurm-status` lists them")),
    }
}

/// All that the user's latest `slurm-submit` on this cluster or machine queued.
fn last() -> Result<Vec<JobRef>> {
    let (mut submissions, mut call) = (Vec::new(), None);
    for entry in Index::open()?.entries()? {
        if call.is_some_and(|call| entry.uuid < call) {
            break;
        }
        let is_here = |origin: &Submission| {
            is_on(origin, None)
                && (origin.backend == Backend::Slurm || origin.cluster == paths::hostname())
        };
        if let Some(origin) = entry
            .submission()?
            .filter(is_here)
            .filter(|origin| *call.get_or_insert(origin.call) == origin.call)
        {
            submissions.push(slurmline_core::manifest::runs(&origin, entry.id)?);
        }
    }
    if submissions.is_empty() {
        fail!("you have submitted no job here"; "start one with `slurm-submit -- COMMAND`");
    }
    Ok(submissions
        .into_iter()
        .rev()
        .flatten()
        .map(|run| JobRef::Run(Box::new(run)))
        .collect())
}

fn is_on(origin: &Submission, cluster: Option<&str>) -> bool {
    let wanted = cluster.unwrap_or(client::cluster_name());
    origin.backend != Backend::Slurm
        || wanted.is_empty()
        || origin.cluster.is_empty()
        || origin.cluster == wanted
}
