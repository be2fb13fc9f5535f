//! The pipe rules: when stdin is read, and how records are printed.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::Value;
use slurmline_core::input::{Budget, Input};
use slurmline_core::job::JobSpec;
use slurmline_core::record::Record;
use slurmline_core::{batch_script, error, fail, paths, text};

use crate::output;

// How records are printed. A doc comment here would replace the program's help text.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct Format {
    /// Print records
    #[arg(long)]
    pub json: bool,
    /// Print one field of each record, such as run_dir or snapshot.path; repeat it for tab-separated fields
    #[arg(long, value_name = "KEY", conflicts_with = "json")]
    pub get: Vec<String>,
}

impl Format {
    /// Whether records, or a field of each, replace the program's usual output.
    pub fn wants_records(&self) -> bool {
        self.json || !self.get.is_empty()
    }

    /// What is printed for `record`: the fields that were asked for, else all of it.
    pub fn render(&self, record: &Record) -> Result<String> {
        if self.get.is_empty() {
            return record.to_line();
        }
        let object = serde_json::to_value(record)?;
        let mut fields = Vec::new();
        for key in &self.get {
            let text = match field(&object, key) {
                Some(Value::String(text)) => text.clone(),
                Some(Value::Null) => String::new(),
                Some(other) => other.to_string(),
                None => return Err(no_such_field(&object, key)),
            };
            // Beside other fields, a tab or a newline would shift the columns.
            fields.push(if self.get.len() > 1 {
                text::single_line(&text)
            } else {
                text
            });
        }
        Ok(fields.join("\t"))
    }

    /// Prints all of `records`, or none if one lacks the field.
    pub fn print(&self, records: &[Record]) -> Result<()> {
        if !self.get.is_empty() {
            for record in records {
                self.render(record)?;
            }
        }
        for record in records {
            if output::is_closed() {
                break;
            }
            output::line(self.render(record)?)?;
        }
        Ok(())
    }
}

/// All of stdin. Unless `allow_empty` is set, empty input is an error, so that a failed stage fails
/// the pipeline without `pipefail`.
pub fn stdin(allow_empty: bool) -> Result<Input> {
    let input = Input::stdin()?;
    let is_empty = input.lines().next().is_none() || input.text.trim() == "[]";
    if is_empty && !allow_empty {
        fail!(
            "there is nothing on stdin",
            hint = "the stage before this one may have failed; --allow-empty accepts that"
        );
    }
    Ok(input)
}

/// Whether a program with nothing else to act on may read stdin.
pub fn stdin_is_piped() -> bool {
    !std::io::stdin().is_terminal()
}

/// The records on stdin if `piped`, else one new record. A typed `command` goes into each.
pub fn records(piped: bool, command: &[String], allow_empty: bool) -> Result<Vec<Record>> {
    let cwd = paths::current_dir()?;
    if !piped {
        return Ok(vec![JobSpec::new(command.to_vec(), cwd).into()]);
    }
    let input = stdin(allow_empty)?;
    if input.lines().next().is_none() {
        return Ok(Vec::new());
    }
    let mut records = match Record::read_all(&input, &cwd, &output::Stderr) {
        // Records come first, because a file of them may start with a comment.
        Err(_) if command.is_empty() && input.text.starts_with("#!") => {
            let options = batch_script::options_of(&input.text, "stdin", &cwd, &output::Stderr)?;
            let mut spec = JobSpec::new(vec!["sbatch".to_owned()], cwd);
            spec.options = options;
            return Ok(vec![spec.into()]);
        }
        records => records?,
    };
    if !command.is_empty() {
        let mut budget = Budget::default();
        for record in &mut records {
            record.command = command.to_vec();
            batch_script::forget(&mut record.options, &record.cwd);
            budget.add_job(record.size())?;
        }
    }
    Ok(records)
}

/// Reminds the user of the `-` that a later stage needs. It is easy to forget, and without it that
/// stage ignores this one.
pub fn remind_of_dash(records: &[Record]) {
    if records.iter().any(|record| record.command.is_empty()) {
        output::note(
            "note: the record has no command; \
             continue with `| slurm-submit - -- CMD` (mind the `-`)",
        );
    }
}

/// `a.b` is `b` inside `a`, where a key may hold dots itself.
fn field<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    if let Some(found) = child(value, key) {
        return Some(found);
    }
    let (first, rest) = key.split_once('.')?;
    field(child(value, first)?, rest)
}

/// The member of an object, where `-` and `_` may stand for each other, or the element of a list.
fn child<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Object(members) => members
            .get(name)
            .or_else(|| members.get(&name.replace('-', "_")))
            .or_else(|| members.get(&name.replace('_', "-"))),
        Value::Array(elements) => elements.get(name.parse::<usize>().ok()?),
        _ => None,
    }
}

fn no_such_field(object: &Value, key: &str) -> anyhow::Error {
    let mut known = Vec::new();
    if let Value::Object(members) = object {
        known.extend(members.keys().map(String::as_str));
    }
    let list = format!("it has: {}", known.join(", "));
    error::usage(
        format!("the record has no `{key}`"),
        text::suggest(key, known, &list),
    )
}
