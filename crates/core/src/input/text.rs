//! An input that has been read, and the ways to take it apart.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::decode::read_text;
use super::limits::{ENTRY_LIMIT, MAX_JOBS, STREAM_LIMIT, check_size};
use crate::{fail, fresh};

/// Text that a person or another tool wrote.
pub struct Input {
    /// Where it came from, for messages.
    pub name: String,
    /// Its text, with `\n` line endings.
    pub text: String,
}

impl Input {
    /// Reads a file of at most `limit` bytes.
    pub fn file(path: &Path, limit: u64) -> Result<Self> {
        let file = fresh::open(path)?;
        let name = path.display().to_string();
        check_size(&name, file.metadata()?.len(), limit)?;
        Self::read(name, file, limit)
    }

    /// Reads stdin to its end.
    pub fn stdin() -> Result<Self> {
        Self::read("stdin".into(), io::stdin().lock(), STREAM_LIMIT)
    }

    /// Reads `reader` to its end, which must come within `limit` bytes.
    pub fn read(name: String, reader: impl Read, limit: u64) -> Result<Self> {
        let text = read_text(&name, reader, limit)?;
        if text.trim_start().starts_with("```") {
            fail!(
                "{name} starts with a Markdown fence",
                hint = "remove the lines of backticks around its contents"
            );
        }
        let mut input = Self { name, text };
        if input.starts_with_json_object() && input.text.contains('#') {
            input.text = blank_comments(&input.text);
        }
        Ok(input)
    }

    /// Whether it starts as a JSON object or array does.
    pub fn is_json(&self) -> bool {
        self.first_line().starts_with(['{', '['])
    }

    /// Its trimmed lines with their numbers, without blank lines and `#` comments.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let numbered = (1..).zip(self.text.lines().map(str::trim));
        numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    }

    /// The first of its [`lines`](Self::lines). It is empty if there is none.
    pub fn first_line(&self) -> &str {
        self.lines().next().map_or("", |(_, line)| line)
    }

    /// `name:line` for a byte offset into its text.
    pub fn place(&self, offset: usize) -> String {
        let before = self.text.bytes().take(offset);
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}", self.name)
    }

    /// Its JSON values, which may be one on each line, pretty-printed, or the elements of an array.
    pub fn json_values(&self) -> Result<Vec<&RawValue>> {
        let mut values = Vec::new();
        for value in serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>() {
            let value = match value {
                Ok(value) => value,
                Err(error) => fail!(
                    "{}:{}: not JSON: {error}",
                    self.name,
                    error.line(),
                    hint = r#"write one JSON object per line, such as {{"command":["hostname"]}}"#
                ),
            };
            if value.get().starts_with('[') {
                // Counting takes no memory.
                let count = serde_json::from_str::<Vec<IgnoredAny>>(value.get())?.len();
                self.check_entry_count(values.len() + count)?;
                values.extend(serde_json::from_str::<Vec<&RawValue>>(value.get())?);
            } else {
                self.check_entry_count(values.len() + 1)?;
                values.push(value);
            }
        }
        if let Some(longest) = values.iter().max_by_key(|value| value.get().len()) {
            let size = longest.get().len() as u64;
            check_size("the entry", size, ENTRY_LIMIT).with_context(|| self.place_of(longest))?;
        }
        Ok(values)
    }

    /// Fails if `count` of its lines, rows or values are too many for one call.
    pub fn check_entry_count(&self, count: usize) -> Result<()> {
        if count > MAX_JOBS {
            fail!(
                "{} holds more than {MAX_JOBS} entries",
                self.name,
                hint = "split it"
            );
        }
        Ok(())
    }

    /// `name:line` for one of its [`json_values`](Self::json_values).
    pub fn place_of(&self, value: &RawValue) -> String {
        // The value is a slice of the text.
        self.place(value.get().as_ptr().addr() - self.text.as_ptr().addr())
    }

    /// Stricter than [`Self::is_json`], since a TOML file may start with `[table]`.
    fn starts_with_json_object(&self) -> bool {
        let line = self.first_line();
        line.starts_with('{') || line == "[" || line.starts_with("[{")
    }
}

/// No JSON string spans lines, so a line that starts with `#` can only be a comment. It is emptied
/// and not removed, so that errors name the right line.
fn blank_comments(json: &str) -> String {
    let mut blanked = String::with_capacity(json.len());
    for line in json.lines() {
        if !line.trim_start().starts_with('#') {
            blanked.push_str(line);
        }
        blanked.push('\n');
    }
    blanked.pop();
    blanked
}
