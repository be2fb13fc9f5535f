//! An input that has been read, and the ways to take it apart.

use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use serde_json::value::RawValue;

use super::decode::read_text;
use super::limits::{MAX_JOBS, STREAM_LIMIT, check_size};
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
                values.extend(serde_json::from_str::<Vec<&RawValue>>(value.get())?);
            } else {
                values.push(value);
            }
            if values.len() > MAX_JOBS {
                fail!(
                    "{} holds more than {MAX_JOBS} entries",
                    self.name,
                    hint = "split it"
                );
            }
        }
        Ok(values)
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
    let mut lines = Vec::new();
    for line in json.lines() {
        if line.trim_start().starts_with('#') {
            lines.push("");
        } else {
            lines.push(line);
        }
    }
    lines.join("\n")
}
