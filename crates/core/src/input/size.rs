//! About how many bytes of memory the parts of a job take, for a [`Budget`](super::Budget).
//!
//! The length of their JSON would not do: `0,` has two bytes, and takes a hundred once it is read.
//! docs/limits.md states these figures.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

/// A job with nothing in it.
pub const JOB: usize = 1000;
/// Text is also held as it was read, and as it is written.
const BYTE_OF_TEXT: usize = 3;
const ARGUMENT: usize = 64;
const MEMBER: usize = 200;
/// A list or object has room for several members from its first on.
const CONTAINER: usize = 400;

/// A text inside a value that is counted otherwise.
pub fn text(text: &str) -> usize {
    BYTE_OF_TEXT * text.len()
}

/// The same for a path.
pub fn path(path: &Path) -> usize {
    BYTE_OF_TEXT * path.as_os_str().len()
}

/// The same for each of `texts` that is there.
pub fn optional_texts(texts: &[&Option<String>]) -> usize {
    let present = texts.iter().copied().flatten();
    present.map(|present| text(present)).sum()
}

/// A list of arguments.
pub fn arguments(arguments: &[String]) -> usize {
    arguments.iter().map(|word| ARGUMENT + text(word)).sum()
}

/// One parameter with its value.
pub fn parameter(name: &str, value: &str) -> usize {
    MEMBER + text(name) + text(value)
}

/// Parameters, options or any other JSON object.
pub fn object(members: &Map<String, Value>) -> usize {
    let member = |(key, member): (&String, &Value)| text(key) + value(member);
    container(members.iter().map(member).sum())
}

/// A part that a job may lack, by its JSON form.
pub fn part(part: &Option<impl Serialize>) -> usize {
    match part.as_ref().map(serde_json::to_value) {
        Some(Ok(json)) => value(&json),
        // A path that is not UTF-8 is refused when the job is written.
        Some(Err(_)) | None => 0,
    }
}

fn value(json: &Value) -> usize {
    let contents = match json {
        Value::String(string) => text(string),
        Value::Array(items) => container(items.iter().map(value).sum()),
        Value::Object(members) => object(members),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    MEMBER + contents
}

fn container(contents: usize) -> usize {
    if contents == 0 {
        0
    } else {
        CONTAINER + contents
    }
}
