//! Checking an option's value, and putting it into the form in which records hold it.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::array::{self, ArrayIndices};
use super::gres::gpu_count;
use super::run_dir::RunDirPattern;
use super::slurm_values::{NodeCount, SignalRequest};
use super::spec::Kind;
use crate::id::JobId;
use crate::units::{Size, TimeSpan, digits};
use crate::{convention, glob, paths, placeholder, usage_error};

/// The largest number of nodes, tasks, retries and the like.
const MAX_COUNT: u32 = 1_000_000;

/// The starts of patterns that will be absolute paths once they are expanded.
const DIRECTORY_PLACEHOLDERS: [&str; 4] = ["{run_dir}", "{code_dir}", "{resumed_dir}", "{stage."];

/// The stored form of `value`, as a person may have written it. Relative paths start at `base`.
pub(super) fn stored_form(kind: Kind, value: &Value, base: &Path) -> Result<Value> {
    if kind == Kind::Conventions {
        return convention::stored_form(value);
    }
    if !kind.is_list() {
        let text = single_value(value)?;
        if text.is_empty() {
            return Ok(text.into());
        }
        return stored_item(kind, &text, base);
    }
    let mut stored = Vec::new();
    for item in list_items(kind, value)? {
        // An empty argument means something to a trainer, and an empty job has to be refused.
        if !item.is_empty() || matches!(kind, Kind::Jobs | Kind::Arguments) {
            stored.push(stored_item(kind, &item, base)?);
        }
    }
    Ok(stored.into())
}

fn list_items(kind: Kind, value: &Value) -> Result<Vec<String>> {
    match value {
        Value::Array(items) => items.iter().map(single_value).collect(),
        Value::Object(table) if matches!(kind, Kind::Variables | Kind::NamedPaths) => {
            let mut pairs = Vec::new();
            for (name, value) in table {
                pairs.push(format!("{name}={}", single_value(value)?));
            }
            Ok(pairs)
        }
        Value::Null => Ok(Vec::new()),
        one => Ok(vec![single_value(one)?]),
    }
}

fn single_value(value: &Value) -> Result<String> {
    match value {
        Value::String(text) if text.contains('\0') => {
            usage_error!("it holds a NUL byte", hint = "remove it")
        }
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => usage_error!(
            "expected one value, not a list or a table",
            hint = "write it as you would after the flag"
        ),
    }
}

/// The stored form of a single value, or of one item of a list.
fn stored_item(kind: Kind, text: &str, base: &Path) -> Result<Value> {
    let word = text.trim();
    Ok(match kind {
        Kind::Text | Kind::Contents | Kind::Texts | Kind::Sequence | Kind::Arguments => text.into(),
        Kind::Conventions => convention::stored_form(&text.into())?,
        Kind::Flag => boolean(text)?.into(),
        Kind::Optional if matches!(word, "true" | "false") => (word == "true").into(),
        Kind::Optional => word.into(),
        Kind::Nodes if word.parse::<NodeCount>().is_ok_and(|it| !it.is_plain()) => word.into(),
        Kind::Nodes => number(text, 1..=MAX_COUNT)?.into(),
        Kind::Indices => {
            word.parse::<ArrayIndices>()?;
            word.into()
        }
        Kind::Index => number(text, 0..=array::MAX_INDEX)?.into(),
        Kind::Warning => {
            word.parse::<SignalRequest>()?;
            word.into()
        }
        Kind::Count => number(text, 0..=MAX_COUNT)?.into(),
        Kind::Positive => number(text, 1..=MAX_COUNT)?.into(),
        Kind::Port => number(text, 1..=u16::MAX.into())?.into(),
        Kind::Gpus => gpus(text)?.into(),
        Kind::Time => {
            word.parse::<TimeSpan>()?;
            word.into()
        }
        Kind::Bytes => {
            word.parse::<Size>()?;
            word.into()
        }
        Kind::Choice(choices) => choice(text, choices)?.into(),
        Kind::Glob => {
            let relative = relative_to_run_dir(text)?;
            glob::Pattern::new(relative)?;
            relative.into()
        }
        Kind::OnNode if text.starts_with('$') => text.into(),
        Kind::Path | Kind::Paths | Kind::OnNode => absolute(text, base).into(),
        Kind::InRunDir => paths::expand_home(relative_to_run_dir(text)?).into(),
        Kind::Pattern => absolute_pattern(text, base).into(),
        Kind::Jobs => job(text, base)?.into(),
        Kind::Variables | Kind::NamedPaths => pair(kind, text, base)?.into(),
    })
}

fn boolean(text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => usage_error!(
            "`{text}` is neither true nor false",
            hint = "write true or false"
        ),
    }
}

fn number(text: &str, range: RangeInclusive<u32>) -> Result<u32> {
    let word = text.trim();
    // Tools that write JSON may print a whole number as `2.0`.
    let word = word.strip_suffix(".0").unwrap_or(word);
    match digits::<u32>(word) {
        Some(number) if range.contains(&number) => Ok(number),
        _ => usage_error!(
            "`{text}` is not a whole number from {} to {}",
            range.start(),
            range.end(),
            hint = "write one in that range"
        ),
    }
}

fn gpus(text: &str) -> Result<&str> {
    let word = text.trim();
    if gpu_count(word).is_none() {
        usage_error!(
            "`{text}` is not a number of GPUs",
            hint = "write it like 8 or a100:8"
        );
    }
    Ok(word)
}

fn choice(text: &str, choices: &[&'static str]) -> Result<&'static str> {
    let word = text.trim();
    // The name of a signal may be written with or without `SIG`.
    let word = word.strip_prefix("SIG").unwrap_or(word);
    for choice in choices {
        if choice.eq_ignore_ascii_case(word) {
            return Ok(choice);
        }
    }
    usage_error!(
        "`{text}` is not a choice",
        hint = "write one of {}",
        choices.join(", ")
    )
}

/// A job id, `last`, `-` for stdin, or else a run directory.
fn job(text: &str, base: &Path) -> Result<String> {
    let word = text.trim();
    if word.is_empty() {
        usage_error!(
            "the job is empty, as it is after a failed submit",
            hint = "check the command that gave the id"
        );
    }
    if word == "-" || word == "last" || JobId::parse_printed(word).is_some() {
        Ok(word.to_owned())
    } else {
        Ok(absolute(text, base))
    }
}

fn pair(kind: Kind, text: &str, base: &Path) -> Result<String> {
    if let Some((name, value)) = text.split_once('=')
        && placeholder::is_name(name)
    {
        if kind == Kind::Variables {
            return Ok(text.to_owned());
        }
        if !value.is_empty() {
            return Ok(format!("{name}={}", absolute(value, base)));
        }
    }
    usage_error!(
        "`{text}` is not NAME=VALUE",
        hint = "put a name and `=` before the value"
    )
}

/// A path or glob that is relative to the run directory, whether or not it starts with `{run_dir}`.
fn relative_to_run_dir(text: &str) -> Result<&str> {
    if text == "{run_dir}" {
        return Ok(".");
    }
    let text = text.strip_prefix("{run_dir}/").unwrap_or(text);
    if let Some(name) = placeholder::names(text).next() {
        usage_error!(
            "it takes no placeholder such as {{{name}}}",
            hint = "write it relative to the run directory, with * in a glob"
        );
    }
    Ok(text)
}

fn absolute(text: &str, base: &Path) -> String {
    paths::text(&paths::absolute(text, base))
}

/// Makes a pattern absolute. `base` is escaped, since its name may look like a placeholder.
fn absolute_pattern(text: &str, base: &Path) -> String {
    for placeholder in DIRECTORY_PLACEHOLDERS {
        if text.starts_with(placeholder) {
            return text.to_owned();
        }
    }
    let base = RunDirPattern::exactly(base);
    absolute(text, Path::new(base.as_str()))
}
