//! The record: one line of JSON that describes a job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::nearest;
use crate::input::{self, Input};
use crate::options::{Layer, Spec};
use crate::submission::Origin;
use crate::{fail, output, paths};

/// The format of records and run directories that this release writes, and the newest it reads.
pub const VERSION: u32 = 1;

/// Sweep parameters in the order they were given. Every value is a string.
pub type Params = Map<String, Value>;

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Record {
    pub version: Version,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    pub cwd: PathBuf,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub params: Params,
    /// Only what was typed or piped.
    pub options: Layer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_dir: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// The options in force once submitted: `options` over every config layer.
    #[serde(skip_serializing_if = "Layer::is_empty")]
    pub settings: Layer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Keys that are not ours, and the status keys. They pass through every filter.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// Always [`VERSION`]: reading a newer one fails.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(try_from = "u32", into = "u32")]
pub struct Version;

/// Frozen code.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Snapshot {
    pub id: String,
    pub path: PathBuf,
    /// The working tree that was frozen.
    pub source: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Git>,
    /// Left-out inputs, relative to `source`, that the job reaches through links.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<PathBuf>,
    /// The `--exclude` and `--include` patterns in force, as lines of an ignore file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Git {
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub dirty: bool,
}

/// How a job continues the one in `resumed_from`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Resume {
    /// The old run directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
    /// The old run's newest good checkpoint. If there was one, the job never starts from zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub carry: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Names the old run uniquely, so that it is not resumed twice.
    pub key: String,
    /// `options` holds all of the old job's settings, so config files add none.
    pub settled: bool,
    /// It may be queued although the old run has a successor.
    pub forced: bool,
}

/// The keys that `slurm-status` adds.
pub const STATUS_KEYS: [&str; 4] = ["state", "exit_code", "attempts", "reason"];

impl Record {
    /// A job that runs `command` in `cwd`.
    pub fn new(command: Vec<String>, cwd: PathBuf) -> Self {
        Self {
            command,
            cwd,
            ..Self::default()
        }
    }

    /// Reads records as a person or `jq` may have written them. Paths start at `base`.
    pub fn read_all(input: &Input, base: &Path) -> Result<Vec<Self>> {
        let mut reader = Reader {
            base,
            last_options: None,
            warned: Vec::new(),
        };
        let read = |value| reader.read(value).with_context(|| input.place_of(value));
        input.json_values()?.into_iter().map(read).collect()
    }

    /// Reads one of [`Input::json_values`].
    pub fn read_one(value: &RawValue, base: &Path) -> Result<Self> {
        Reader {
            base,
            last_options: None,
            warned: Vec::new(),
        }
        .read(value)
    }

    /// Forgets all that came from an earlier submission.
    pub fn reset(&mut self) {
        (self.id, self.run_dir, self.run_id, self.origin) = (None, None, None, None);
        self.settings = Layer::default();
        self.extra
            .retain(|key, _| !STATUS_KEYS.contains(&key.as_str()));
    }

    pub fn param(&self, name: &str) -> Option<String> {
        self.params.get(name)?.as_str().map(str::to_owned)
    }

    pub fn to_line(&self) -> Result<String> {
        serde_json::to_string(self)
            .context("cannot write the record; rename any directory that is not UTF-8")
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1..=VERSION => Ok(Self),
            _ => Err(format!(
                "format version {version} is not known to this release; upgrade slurmline"
            )),
        }
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        VERSION
    }
}

struct Reader<'a> {
    base: &'a Path,
    /// The records of a sweep share their options, which are then checked once.
    last_options: Option<(&'a str, PathBuf, Layer)>,
    warned: Vec<String>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, object: &'a RawValue) -> Result<Record> {
        let mut members = input::members(object)?;
        members.retain(|(key, value)| value.get() != "null" || !is_ours(key));
        // A newer format may mean anything by the other keys, and options' paths start at `cwd`.
        members.sort_by_key(|(key, _)| (key != "version", key != "cwd"));
        let mut record = Record::new(Vec::new(), self.base.to_owned());
        for (key, value) in members {
            self.set(&mut record, &key, value)
                .with_context(|| format!("in `{key}`"))?;
        }
        Ok(record)
    }

    fn set(&mut self, record: &mut Record, key: &str, value: &'a RawValue) -> Result<()> {
        let json = value.get();
        match key {
            "version" => record.version = serde_json::from_str(&word(value)?)?,
            "name" => record.name = Some(word(value)?).filter(|name| !name.is_empty()),
            "cwd" => record.cwd = paths::absolute(&word(value)?, self.base),
            "id" => record.id = Some(word(value)?),
            "run_dir" | "run-dir" => {
                record.run_dir = Some(paths::absolute(&word(value)?, self.base))
            }
            "run_id" => record.run_id = Some(word(value)?),
            "resumed_from" | "resumed-from" => record.resumed_from = Some(word(value)?),
            "command" => {
                let Ok(words) = serde_json::from_str::<Vec<&RawValue>>(json) else {
                    fail!("the command is not a list";
                        "write each argument as a string: [\"python\", \"train.py\"]");
                };
                record.command = words.into_iter().map(word).collect::<Result<_>>()?;
            }
            "params" => {
                for (name, value) in input::members(value)? {
                    crate::sweep::check_name(&name)?;
                    record
                        .params
                        .insert(name, crate::sweep::cell(value)?.into());
                }
            }
            "options" => record.options = self.options(value, &record.cwd)?,
            "snapshot" => record.snapshot = Some(serde_json::from_str(json)?),
            "resume" => record.resume = Some(serde_json::from_str(json)?),
            "settings" => record.settings = serde_json::from_str(json)?,
            "origin" => record.origin = Some(serde_json::from_str(json)?),
            _ => {
                self.warn_if_mistaken(key);
                record
                    .extra
                    .insert(key.to_owned(), serde_json::from_str(json)?);
            }
        }
        Ok(())
    }

    fn options(&mut self, object: &'a RawValue, cwd: &Path) -> Result<Layer> {
        if let Some((text, base, layer)) = &self.last_options
            && *text == object.get()
            && base == cwd
        {
            return Ok(layer.clone());
        }
        let mut layer = Layer::default();
        for (name, value) in input::members(object)? {
            layer.set(&name, &serde_json::from_str(value.get())?, cwd)?;
        }
        self.last_options = Some((object.get(), cwd.to_owned(), layer.clone()));
        Ok(layer)
    }

    fn warn_if_mistaken(&mut self, key: &str) {
        if STATUS_KEYS.contains(&key)
            || self.warned.len() > 100
            || self.warned.iter().any(|seen| seen == key)
        {
            return;
        }
        self.warned.push(key.to_owned());
        if let Some(near) = nearest(
            key,
            [
                "command", "options", "params", "snapshot", "version", "name", "cwd",
            ],
        ) {
            output::warn(format!(
                "the record key `{key}` has no effect; did you mean `{near}`?"
            ));
        } else if Spec::find(key).is_some() {
            output::warn(format!(
                "the record key `{key}` has no effect; put it inside `options`"
            ));
        }
    }
}

fn is_ours(key: &str) -> bool {
    let ours = "version name cwd id run_dir run_id resumed_from command params options snapshot resume settings origin";
    ours.split(' ').any(|known| known == key)
}

fn word(value: &RawValue) -> Result<String> {
    if value.get().starts_with(['[', '{']) || value.get() == "null" {
        fail!("expected a string, found {}", value.get().get(..40).unwrap_or(value.get());
            "put it in quotes");
    }
    crate::sweep::cell(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<Record>> {
        Record::read_all(
            &Input::read("in".into(), text.as_bytes(), 1 << 20)?,
            Path::new("/base"),
        )
    }

    #[test]
    fn records_read_the_same_however_they_are_laid_out() {
        let plain =
            read(r#"{"command":["sleep","1e-3"],"options":{"gpus-per-node":"2"},"mine":[1]}"#)
                .unwrap();
        let loose = "\u{feff}\r\n[{\r\n \"command\": [\"sleep\", 1e-3], \"version\": \"1\", \"name\": null,\r\n \
                     \"options\": {\"gpus_per_node\": 2}, \"mine\": [1]} ]  \r\n\r\n";
        assert_eq!(read(loose).unwrap(), plain);
        assert!(plain[0].to_line().unwrap().ends_with(r#""mine":[1]}"#));
    }

    #[test]
    fn errors_name_the_line() {
        let error = |text| crate::error::one_line(&read(text).unwrap_err());
        assert!(
            error("{}\n{\"command\":7,\"version\":2}")
                .starts_with("in:2: in `version`: format version 2")
        );
        assert!(error("\n\n{\"options\":{\"partiton\":1}}").ends_with("did you mean `partition`?"));
        assert!(error("{\"x\":1,\"x\":2}").contains("twice"));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let deep = format!("{{\"x\":{}{}}}", "[".repeat(200), "]".repeat(200));
        assert!(format!("{:#}", read(&deep).unwrap_err()).contains("recursion limit"));
    }
}
