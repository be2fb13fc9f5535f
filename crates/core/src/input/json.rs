//! Taking JSON apart without changing how its values were written.

use std::fmt;

use anyhow::Result;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::fail;

/// A JSON string's text, or any other value exactly as it was typed: `1e-3` stays `1e-3`.
pub fn as_typed(value: &RawValue) -> String {
    match serde_json::from_str(value.get()) {
        Ok(text) => text,
        Err(_not_a_string) => value.get().to_owned(),
    }
}

/// The keys and unparsed values of a JSON object, in order. Fails if a key is repeated.
pub fn members(object: &RawValue) -> Result<Vec<(String, &RawValue)>> {
    let Ok(members) = object.deserialize_map(MembersVisitor) else {
        fail!(
            "expected a JSON object",
            hint = r#"write it as {{"key": value}}"#
        );
    };
    let mut keys: Vec<&String> = members.iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    for pair in keys.windows(2) {
        if pair[0] == pair[1] {
            fail!("the key `{}` appears twice", pair[0], hint = "keep one");
        }
    }
    Ok(members)
}

/// Collects every member of an object. A map would silently keep only the last of a repeated key.
struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(members)
    }
}
