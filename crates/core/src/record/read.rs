//! Reading records as a person or `jq` may have written them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::value::RawValue;

use super::json::{Record, STATUS_KEYS};
use crate::input::{self, Budget, Input};
use crate::options::{Layer, Spec};
use crate::params::{self, Params};
use crate::report::Reporter;
use crate::text::nearest;
use crate::{fail, paths};

/// The keys that people write by hand, and so may misspell.
const HAND_WRITTEN_KEYS: [&str; 7] = [
    "command", "options", "params", "snapshot", "version", "name", "cwd",
];

/// The rest of our keys.
const GENERATED_KEYS: [&str; 7] = [
    "id",
    "run_dir",
    "run_id",
    "resumed_from",
    "resume",
    "settings",
    "origin",
];

/// After this many different unknown keys, no more are checked for misspellings.
const MAX_CHECKED_KEYS: usize = 100;

/// How much of a wrong value an error shows.
const MAX_QUOTED_BYTES: usize = 40;

impl Record {
    /// Reads and checks all the records of `input`. Relative paths start at `base`.
    ///
    /// `reporter` is warned of keys that look like mistakes.
    pub fn read_all(input: &Input, base: &Path, reporter: &dyn Reporter) -> Result<Vec<Self>> {
        let mut reader = Reader::new(base, reporter);
        let values = input.json_values()?;
        let mut records = Vec::with_capacity(values.len());
        let mut budget = Budget::default();
        for value in values {
            let record = reader.read(value).with_context(|| input.place_of(value))?;
            budget.add_job(record.size())?;
            records.push(record);
        }
        Ok(records)
    }

    /// Like [`read_all`](Self::read_all), for one of [`Input::json_values`].
    pub fn read_one(value: &RawValue, base: &Path, reporter: &dyn Reporter) -> Result<Self> {
        Reader::new(base, reporter).read(value)
    }
}

struct Reader<'a> {
    base: &'a Path,
    reporter: &'a dyn Reporter,
    /// The records of a sweep have the same options, which are then checked once and shared.
    previous_options: Option<CheckedOptions<'a>>,
    checked_keys: Vec<String>,
}

struct CheckedOptions<'a> {
    json: &'a str,
    cwd: PathBuf,
    layer: Layer,
}

impl<'a> Reader<'a> {
    fn new(base: &'a Path, reporter: &'a dyn Reporter) -> Self {
        Self {
            base,
            reporter,
            previous_options: None,
            checked_keys: Vec::new(),
        }
    }

    fn read(&mut self, object: &'a RawValue) -> Result<Record> {
        let mut members = input::members(object)?;
        members.sort_by_key(|(key, _)| reading_order(key));
        let mut record = Record {
            cwd: self.base.to_owned(),
            ..Record::default()
        };
        for (key, value) in members {
            if value.get() == "null" && is_our_key(&key) {
                continue;
            }
            self.read_member(&mut record, &key, value)
                .with_context(|| format!("in `{key}`"))?;
        }
        Ok(record)
    }

    fn read_member(&mut self, record: &mut Record, key: &str, value: &'a RawValue) -> Result<()> {
        let json = value.get();
        match key {
            "version" => record.version = serde_json::from_str(&string(value)?)?,
            "name" => record.name = Some(string(value)?).filter(|name| !name.is_empty()),
            "cwd" => record.cwd = self.path(value)?,
            "id" => record.id = Some(string(value)?),
            "run_dir" | "run-dir" => record.run_dir = Some(self.path(value)?),
            "run_id" => record.run_id = Some(string(value)?),
            "resumed_from" | "resumed-from" => record.resumed_from = Some(string(value)?),
            "command" => record.command = command(value)?,
            "params" => record.params = parameters(value)?,
            "options" => record.options = self.options(value, &record.cwd)?,
            "snapshot" => record.snapshot = Some(serde_json::from_str(json)?),
            "resume" => record.resume = Some(serde_json::from_str(json)?),
            "settings" => record.settings = serde_json::from_str(json)?,
            "origin" => record.submission = Some(serde_json::from_str(json)?),
            _ => {
                self.warn_if_mistaken(key);
                let value = serde_json::from_str(json)?;
                record.extra.insert(key.to_owned(), value);
            }
        }
        Ok(())
    }

    fn path(&self, value: &RawValue) -> Result<PathBuf> {
        Ok(paths::absolute(&string(value)?, self.base))
    }

    fn options(&mut self, object: &'a RawValue, cwd: &Path) -> Result<Layer> {
        if let Some(previous) = &self.previous_options
            && previous.json == object.get()
            && previous.cwd == cwd
        {
            return Ok(previous.layer.clone());
        }
        let mut layer = Layer::default();
        for (name, value) in input::members(object)? {
            layer.add_written(&name, &serde_json::from_str(value.get())?, cwd)?;
        }
        self.previous_options = Some(CheckedOptions {
            json: object.get(),
            cwd: cwd.to_owned(),
            layer: layer.clone(),
        });
        Ok(layer)
    }

    fn warn_if_mistaken(&mut self, key: &str) {
        if STATUS_KEYS.contains(&key)
            || self.checked_keys.len() > MAX_CHECKED_KEYS
            || self.checked_keys.iter().any(|checked| checked == key)
        {
            return;
        }
        self.checked_keys.push(key.to_owned());
        let hint = match nearest(key, HAND_WRITTEN_KEYS) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if Spec::find(key).is_some() => "put it inside `options`".to_owned(),
            None => return,
        };
        let warning = format!("the record key `{key}` has no effect; {hint}");
        self.reporter.warn(&warning);
    }
}

fn reading_order(key: &str) -> u8 {
    match key {
        // A newer format may mean anything by the other keys.
        "version" => 0,
        // The paths in `options` start at `cwd`.
        "cwd" => 1,
        _ => 2,
    }
}

fn is_our_key(key: &str) -> bool {
    HAND_WRITTEN_KEYS.contains(&key) || GENERATED_KEYS.contains(&key)
}

fn command(value: &RawValue) -> Result<Vec<String>> {
    let Ok(arguments) = serde_json::from_str::<Vec<&RawValue>>(value.get()) else {
        fail!(
            "the command is not a list",
            hint = "write each argument as a string: [\"python\", \"train.py\"]"
        );
    };
    arguments.into_iter().map(string).collect()
}

fn parameters(object: &RawValue) -> Result<Params> {
    let mut parameters = Params::new();
    for (name, value) in input::members(object)? {
        params::check_name(&name)?;
        parameters.insert(name, params::value_as_typed(value)?.into());
    }
    Ok(parameters)
}

/// A string, or a number or boolean as it was typed.
fn string(value: &RawValue) -> Result<String> {
    let json = value.get();
    if json.starts_with(['[', '{']) || json == "null" {
        let start = &json[..json.floor_char_boundary(MAX_QUOTED_BYTES)];
        fail!(
            "expected a string, found {start}",
            hint = "put it in quotes"
        );
    }
    params::value_as_typed(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::one_line;
    use crate::report::Silent;

    fn read(text: &str) -> Result<Vec<Record>> {
        let input = Input::read("in".into(), text.as_bytes(), 1 << 20)?;
        Record::read_all(&input, Path::new("/base"), &Silent)
    }

    fn error(text: &str) -> String {
        one_line(&read(text).unwrap_err())
    }

    #[test]
    fn records_read_the_same_however_they_are_laid_out() {
        let plain = r#"{"command":["sleep","1e-3"],"options":{"gpus-per-node":"2"},"mine":[1]}"#;
        let plain = read(plain).unwrap();
        let loose = "\u{feff}\r\n[{\r\n \"command\": [\"sleep\", 1e-3], \"version\": \"1\", \
                     \"name\": null,\r\n \"options\": {\"gpus_per_node\": 2}, \"mine\": [1]} ]  \
                     \r\n\r\n";
        assert_eq!(read(loose).unwrap(), plain);
        assert!(plain[0].to_line().unwrap().ends_with(r#""mine":[1]}"#));
    }

    #[test]
    fn errors_name_the_line() {
        let newer = error("{}\n{\"command\":7,\"version\":2}");
        assert!(newer.starts_with("in:2: in `version`: format version 2"));
        let misspelled = error("\n\n{\"options\":{\"partiton\":1}}");
        assert!(misspelled.starts_with("in:3: "));
        assert!(misspelled.ends_with("did you mean `partition`?"));
        assert!(error("{\"x\":1,\"x\":2}").contains("twice"));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let deep = format!("{{\"x\":{}{}}}", "[".repeat(200), "]".repeat(200));
        assert!(error(&deep).contains("recursion limit"));
    }
}
