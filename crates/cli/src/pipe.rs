//! The pipe rules: when stdin is read, and how records are printed.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::Value;
use slurmline_core::error::suggest;
use slurmline_core::input::Input;
use slurmline_core::job::JobSpec;
use slurmline_core::record::Record;
use slurmline_core::{fail, output, paths, usage_error};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct Format {
    /// Print records
    #[arg(long)]
    pub json: bool,
    /// Print one field of each record, such as run_dir or snapshot.path
    #[arg(long, value_name = "KEY", conflicts_with = "json")]
    pub get: Option<String>,
}

impl Format {
    pub fn wants_records(&self) -> bool {
        self.json || self.get.is_some()
    }

    /// What is printed for `record`: the field that was asked for, else all of it.
    pub fn render(&self, record: &Record) -> Result<String> {
        let Some(key) = &self.get else {
            return record.to_line();
        };
        let whole = serde_json::to_value(record)?;
        match field(&whole, key) {
            Some(Value::String(text)) => Ok(text.clone()),
            Some(Value::Null) => Ok(String::new()),
            Some(other) => Ok(other.to_string()),
            None => {
                let known: Vec<_> = whole
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, _)| key.as_str())
                    .collect();
                let otherwise = format!("it has: {}", known.join(", "));
                usage_error!("the record has no `{key}`"; "{}", suggest(key, known.iter().copied(), &otherwise))
            }
        }
    }

    /// Prints all of `records`, or none if one lacks the field.
    pub fn print(&self, records: &[Record]) -> Result<()> {
        if self.get.is_some() {
            records
                .iter()
                .try_for_each(|record| self.render(record).map(drop))?;
        }
        records
            .iter()
            .try_for_each(|record| output::line(self.render(record)?))
    }
}

/// All of stdin. Empty input is an error, so that a failed stage fails the pipeline without `pipefail`.
pub fn stdin(allow_empty: bool) -> Result<Input> {
    let input = Input::stdin()?;
    if !allow_empty && (input.lines().next().is_none() || input.text.trim() == "[]") {
        fail!("there is nothing on stdin";
            "the stage before this one may have failed; --allow-empty accepts that");
    }
    Ok(input)
}

/// Whether a program with nothing else to act on may read stdin.
pub fn stdin_is_piped() -> bool {
    !std::io::stdin().is_terminal()
}

/// The piped records if `piped`, else one new one; a typed `command` goes into each.
pub fn records(piped: bool, command: &[String], allow_empty: bool) -> Result<Vec<Record>> {
    let cwd = paths::current_dir()?;
    if !piped {
        return Ok(vec![JobSpec::new(command.to_vec(), cwd).into()]);
    }
    let input = stdin(allow_empty)?;
    let mut records = if input.lines().next().is_none() {
        Vec::new()
    } else {
        Record::read_all(&input, &cwd, &output::Stderr)?
    };
    for record in records.iter_mut().filter(|_| !command.is_empty()) {
        record.command = command.to_vec();
    }
    Ok(records)
}

/// The `-` that a later stage needs is easy to forget, and without it that stage ignores this one.
pub fn remind_of_dash(records: &[Record]) {
    if records.iter().any(|record| record.command.is_empty()) {
        output::note(
            "note: the record has no command; continue with `| slurm-submit - -- CMD` (mind the `-`)",
        );
    }
}

/// `a.b` is `b` inside `a`, where a key may hold dots itself.
fn field<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    let child = |name: &str| {
        let spelled = || {
            value
                .get(name.replace('-', "_"))
                .or_else(|| value.get(name.replace('_', "-")))
        };
        value
            .get(name)
            .or_else(spelled)
            .or_else(|| value.get(name.parse::<usize>().ok()?))
    };
    child(key).or_else(|| {
        key.split_once('.')
            .and_then(|(first, rest)| field(child(first)?, rest))
    })
}
