//! What the user asked for.

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::input::size;
use crate::options::flags::Flags;
use crate::options::{Key, Layer, Options};
use crate::params::{self, Params};
use crate::placeholder::{self, AFTER_CHECKPOINT, AFTER_RUN_DIR};
use crate::record::{METRIC_KEY, METRIC_SOURCE_KEY, Record, Resume, STATUS_KEYS, Snapshot};

/// A job as it was asked for, before config files and defaults apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobSpec {
    /// The name that was asked for. It may hold sweep parameters.
    pub name: Option<String>,
    /// The program and its arguments, with placeholders.
    pub command: Vec<String>,
    /// The directory that the job starts in.
    pub cwd: PathBuf,
    /// Sweep parameters.
    pub params: Params,
    /// Only the options that were typed or piped.
    pub options: Layer,
    /// The copy of the code that the job runs.
    pub snapshot: Option<Snapshot>,
    /// The id of the job that this one continues.
    pub resumed_from: Option<String>,
    /// How it continues that job.
    pub resume: Option<Resume>,
    /// Record keys that are not ours. They are passed on unchanged.
    pub extra: Map<String, Value>,
}

impl JobSpec {
    /// A job that runs `command` in `cwd`.
    pub fn new(command: Vec<String>, cwd: PathBuf) -> Self {
        Self {
            command,
            cwd,
            ..Self::default()
        }
    }

    /// The value of a sweep parameter.
    pub fn param(&self, name: &str) -> Option<&str> {
        params::get(&self.params, name)
    }

    /// The `{after.…}` placeholders that the job uses with `options`, each once.
    pub fn after_placeholders(&self, options: &Options) -> Vec<&'static str> {
        let mut wanted = vec![AFTER_RUN_DIR, AFTER_CHECKPOINT];
        wanted.retain(|wanted| {
            let mut names = options.texts(&self.command).flat_map(placeholder::names);
            names.any(|name| name == *wanted) && !self.params.contains_key(*wanted)
        });
        wanted
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        size::JOB
            + size::optional_texts(&[&self.name, &self.resumed_from])
            + size::arguments(&self.command)
            + size::path(&self.cwd)
            + size::object(&self.params)
            + self.options.size()
            + size::part(&self.snapshot)
            + size::part(&self.resume)
            + size::object(&self.extra)
    }

    /// Adds the flags of a program that passes the job on rather than submits it.
    pub fn add_flags(&mut self, flags: &Flags) {
        let mut layer = flags.layer.clone();
        if let Some(name) = layer.take_text(Key::JobName) {
            self.name = Some(name);
        }
        self.options.overlay_on_record(&[&layer]);
        flags.apply_vram(&mut self.options);
    }

    /// Forgets what `slurm-status` said about an earlier run of this job.
    pub fn remove_status_keys(&mut self) {
        let is_status_key = |key: &String| STATUS_KEYS.contains(&key.as_str());
        self.extra.retain(|key, _| !is_status_key(key));
        if self.extra.shift_remove(METRIC_SOURCE_KEY).is_some() {
            self.extra.shift_remove(METRIC_KEY);
        }
    }

    /// The part of `record` that was asked for, with all of its extra keys.
    pub(super) fn part_of(record: Record) -> Self {
        Self {
            name: record.name,
            command: record.command,
            cwd: record.cwd,
            params: record.params,
            options: record.options,
            snapshot: record.snapshot,
            resumed_from: record.resumed_from,
            resume: record.resume,
            extra: record.extra,
        }
    }
}

/// Forgets all that came from an earlier submission, so that the job can be submitted again.
impl From<Record> for JobSpec {
    fn from(record: Record) -> Self {
        let mut spec = Self::part_of(record);
        spec.remove_status_keys();
        spec
    }
}

impl From<JobSpec> for Record {
    fn from(spec: JobSpec) -> Self {
        Self {
            name: spec.name,
            command: spec.command,
            cwd: spec.cwd,
            params: spec.params,
            options: spec.options,
            snapshot: spec.snapshot,
            resumed_from: spec.resumed_from,
            resume: spec.resume,
            extra: spec.extra,
            ..Self::default()
        }
    }
}
