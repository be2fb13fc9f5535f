//! Checking the conventions that a user wrote.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::entry::{Commit, Convention, Spelling};
use super::pattern::NamePattern;
use crate::text::suggest;
use crate::usage_error;

/// The keys whose value is one of a few words.
const CHOICES: [(&str, &[&str]); 3] = [
    ("order", &["step", "time"]),
    ("pointer-holds", &["name", "path", "step"]),
    ("pointer-commits", &["never", "if-present", "always"]),
];

/// The keys that are about paths inside a checkpoint. All others are about single names.
const TAKE_PATHS: [&str; 4] = ["requires", "written-last", "written-before", "markers"];

/// The form in which records hold `value`, which is a table of conventions by name.
pub fn stored_form(value: &Value) -> Result<Value> {
    if value == "" {
        return Ok(value.clone());
    }
    let tables = value.as_object();
    let Some(tables) = tables.filter(|tables| tables.values().all(Value::is_object)) else {
        usage_error!(
            "a convention needs a name",
            hint = "write [convention.NAME], and below it: files = \"save_{{step}}.dat\""
        );
    };
    let mut stored = Map::new();
    for (name, table) in tables {
        let table = stored_table(table).with_context(|| format!("in [convention.{name}]"))?;
        stored.insert(name.clone(), table);
    }
    Ok(stored.into())
}

fn stored_table(table: &Value) -> Result<Value> {
    // The defaults show which keys there are, and what type each has.
    let defaults: Map<String, Value> =
        serde_json::from_value(serde_json::to_value(Convention::default())?)?;
    let mut stored = Map::new();
    for (written, value) in table.as_object().into_iter().flatten() {
        let key = written.replace('_', "-");
        let Some(default) = defaults.get(&key) else {
            let keys: Vec<_> = defaults.keys().map(String::as_str).collect();
            let all = format!("the keys are {}", keys.join(", "));
            let hint = suggest(&key, keys, &all);
            usage_error!("unknown key `{written}`", hint = "{hint}");
        };
        let value = stored_value(&key, value, default)?;
        if stored.insert(key.clone(), value).is_some() {
            usage_error!("`{key}` is set twice", hint = "keep one");
        }
    }
    let stored = Value::Object(stored);
    check_together(&serde_json::from_value(stored.clone())?)?;
    Ok(stored)
}

fn stored_value(key: &str, value: &Value, default: &Value) -> Result<Value> {
    if default.is_array() {
        return names(key, value);
    }
    if default.is_boolean() {
        if !value.is_boolean() {
            usage_error!(
                "`{key}` is neither true nor false",
                hint = "write {key} = true"
            );
        }
        return Ok(value.clone());
    }
    let text = value.as_str().unwrap_or_default();
    if let Some((_, choices)) = CHOICES.iter().find(|(name, _)| *name == key) {
        let word = text.trim().to_lowercase().replace('_', "-");
        if !choices.contains(&word.as_str()) {
            usage_error!(
                "{value} is not a choice for `{key}`",
                hint = "write one of \"{}\"",
                choices.join("\", \"")
            );
        }
        return Ok(word.into());
    }
    if text.is_empty() || text.contains(['/', '*', '{', '\0']) {
        usage_error!(
            "`{key}` is not one plain name",
            hint = "write it in quotes, with no directory and no wildcard"
        );
    }
    Ok(value.clone())
}

/// One name pattern or a list of them, as a list.
fn names(key: &str, value: &Value) -> Result<Value> {
    let items = match value {
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    for item in items {
        let Some(text) = item.as_str() else {
            usage_error!(
                "`{key}` is not a list of names",
                hint = "write {key} = [\"save_{{step}}.dat\"]"
            );
        };
        NamePattern::new(text).with_context(|| format!("in `{key}`"))?;
        if text.contains('/') && !TAKE_PATHS.contains(&key) {
            usage_error!(
                "`{text}` in `{key}` has a slash",
                hint = "write only the name, which is found at any depth"
            );
        }
    }
    Ok(items.into())
}

/// Refuses keys that would do nothing without another.
fn check_together(convention: &Convention) -> Result<()> {
    let has_directories = !convention.directories.is_empty();
    let names_checkpoints = has_directories || !convention.files.is_empty();
    let stands_alone = convention.pointer.is_some()
        || !convention.ignore.is_empty()
        || !convention.temporary.is_empty();
    if !names_checkpoints && !stands_alone {
        usage_error!(
            "it names no checkpoint",
            hint = "add files = \"save_{{step}}.dat\" or directories = \"save_{{step}}\""
        );
    }
    let about_directories = [
        ("holds", &convention.holds),
        ("guessed-from", &convention.guessed_from),
        ("unless", &convention.unless),
        ("written-last", &convention.written_last),
        ("written-before", &convention.written_before),
        ("markers", &convention.markers),
    ];
    for (key, names) in about_directories {
        if !names.is_empty() && !has_directories {
            usage_error!(
                "`{key}` is about what a directory holds, and there is no `directories`",
                hint = "add directories = \"save_{{step}}\", or use `requires` for a file's parts"
            );
        }
    }
    let describes_pointer =
        convention.pointer_holds != Spelling::Name || convention.pointer_commits != Commit::Never;
    if describes_pointer && convention.pointer.is_none() {
        usage_error!(
            "it describes a pointer and does not name one",
            hint = "add pointer = \"NAME\""
        );
    }
    Ok(())
}
