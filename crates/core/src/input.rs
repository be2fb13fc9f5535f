//! Reading text that people wrote: bounded, and indifferent to byte-order marks and line endings.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::value::RawValue;

use crate::fail;

/// The most that a config file may hold.
pub const CONFIG_LIMIT: u64 = 1 << 20;
/// The most that a sweep's list or table may hold.
pub const TABLE_LIMIT: u64 = 64 << 20;
/// The most that a stream of records or job ids may hold.
pub const STREAM_LIMIT: u64 = 512 << 20;
/// The most jobs in one call.
pub const MAX_JOBS: usize = 100_000;

/// Text with `\n` line endings, and where it came from.
pub struct Input {
    pub name: String,
    pub text: String,
}

impl Input {
    pub fn file(path: &Path, limit: u64) -> Result<Self> {
        let file = fs_err::File::open(path)?;
        let name = path.display().to_string();
        within(&name, file.metadata()?.len(), limit)?;
        Self::read(name, file, limit)
    }

    pub fn stdin() -> Result<Self> {
        Self::read("stdin".into(), io::stdin().lock(), STREAM_LIMIT)
    }

    pub fn read(name: String, reader: impl Read, limit: u64) -> Result<Self> {
        let mut reader = reader.take(limit + 1);
        let mut bytes = Vec::new();
        reader
            .by_ref()
            .take(4096)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        let wide = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        if !wide && bytes.contains(&0) {
            fail!("{name} is not text"; "give a UTF-8 text file");
        }
        reader
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        within(&name, bytes.len() as u64, limit)?;
        let Some(mut text) = (if wide {
            utf16(&bytes)
        } else {
            String::from_utf8(bytes).ok()
        }) else {
            fail!("{name} is not UTF-8 text"; "save it as UTF-8");
        };
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        // Files that were joined with `cat` have a mark at the start of each.
        if text.contains('\u{feff}') {
            text = text
                .trim_start_matches('\u{feff}')
                .replace("\n\u{feff}", "\n");
        }
        if text.trim_start().starts_with("```") {
            fail!("{name} starts with a Markdown fence"; "remove the lines of backticks around its contents");
        }
        // No JSON string spans lines, so such a line can only be a comment. It stays as a blank, for line numbers.
        let is_comment = |line: &str| line.trim_start().starts_with('#');
        let mut input = Self { name, text };
        if input
            .lines()
            .next()
            .is_some_and(|(_, line)| line.starts_with('{') || line == "[" || line.starts_with("[{"))
            && input.text.contains('#')
        {
            input.text = input
                .text
                .lines()
                .map(|line| if is_comment(line) { "" } else { line })
                .collect::<Vec<_>>()
                .join("\n");
        }
        Ok(input)
    }

    /// Whether it starts as a JSON object or array does.
    pub fn is_json(&self) -> bool {
        self.lines()
            .next()
            .is_some_and(|(_, line)| line.starts_with(['{', '[']))
    }

    /// Trimmed lines with their numbers, without blank ones and `#` comments.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..)
            .zip(self.text.lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    }

    /// `name:line` of a byte offset.
    pub fn place(&self, offset: usize) -> String {
        let line = self
            .text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        format!("{}:{line}", self.name)
    }

    /// The JSON values of the text: one per line, pretty-printed, or the elements of an array.
    pub fn json_values(&self) -> Result<Vec<&RawValue>> {
        let mut values = Vec::new();
        for value in serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>() {
            match value {
                Ok(array) if array.get().starts_with('[') => {
                    values.extend(serde_json::from_str::<Vec<&RawValue>>(array.get())?);
                }
                Ok(value) => values.push(value),
                Err(error) => fail!("{}:{}: not JSON: {error}", self.name, error.line();
                    "write one JSON object per line, such as {{\"command\":[\"hostname\"]}}"),
            }
            if values.len() > MAX_JOBS {
                fail!("{} holds more than {MAX_JOBS} entries", self.name; "split it");
            }
        }
        Ok(values)
    }

    /// `name:line` of a value from [`Self::json_values`].
    pub fn place_of(&self, value: &RawValue) -> String {
        self.place(value.get().as_ptr().addr() - self.text.as_ptr().addr())
    }
}

/// A JSON string's text, or any other value exactly as it was typed: `1e-3` stays `1e-3`.
pub fn as_typed(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}

/// The members of a JSON object, in order and with repeats, their values unparsed.
pub fn members(object: &RawValue) -> Result<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'de> serde::de::Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a JSON object")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(
            self,
            mut map: A,
        ) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    let Ok(members) = serde::Deserializer::deserialize_map(object, Members) else {
        fail!("expected a JSON object"; "write it as {{\"key\": value}}");
    };
    let mut keys: Vec<_> = members.iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    if let Some([key, _]) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
        fail!("the key `{key}` appears twice"; "keep one");
    }
    Ok(members)
}

fn within(name: &str, size: u64, limit: u64) -> Result<()> {
    if size > limit {
        fail!("{name} is larger than {} MiB", limit >> 20;
            "check that it is the file you meant, or split it");
    }
    Ok(())
}

fn utf16(bytes: &[u8]) -> Option<String> {
    let unit = if bytes[0] == 0xff {
        u16::from_le_bytes
    } else {
        u16::from_be_bytes
    };
    char::decode_utf16(bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])))
        .map(Result::ok)
        .collect()
}
