//! Metrics in one JSON document, or in JSON Lines.

use std::borrow::Cow;

use serde_json::{Deserializer, Value};

use super::series::Series;

/// Python writes these where JSON has no number.
const NOT_JSON: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Whether `text` starts as JSON does. A log may start with `[INFO]` or `[2026-01-31]`.
pub fn is_json(text: &str) -> bool {
    let start = text.trim_start_matches(|it: char| it == '[' || it.is_whitespace());
    start
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with(['"', '}']))
}

/// Adds the values of `key`, in which a dot leads into an object or a list.
pub fn read(text: &str, key: &str, series: &mut Series) {
    for_each_value(text, |value| collect(&value, key, series));
}

/// The keys of the last value that have a number, to help with one that is misspelled.
pub fn keys(text: &str) -> Vec<String> {
    let mut last = Value::Null;
    for_each_value(text, |value| last = value);
    let mut keys = Vec::new();
    add_keys(&last, "", &mut keys);
    keys
}

fn for_each_value(text: &str, mut take: impl FnMut(Value)) {
    let text = with_quoted_constants(text);
    let mut rest = &*text;
    loop {
        let mut values = Deserializer::from_str(rest).into_iter();
        let mut end = 0;
        while let Some(Ok(value)) = values.next() {
            end = values.byte_offset();
            take(value);
        }
        // The objects inside a cut document are indented, and are not taken for lines.
        let unread = rest[end..].trim_start();
        let Some(newline) = unread.find("\n{") else {
            return;
        };
        rest = &unread[newline + 1..];
    }
}

/// `text` with each of [`NOT_JSON`] as a string.
fn with_quoted_constants(text: &str) -> Cow<'_, str> {
    if !NOT_JSON.iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let mut quoted = String::with_capacity(text.len());
    let mut rest = text;
    let mut is_in_string = false;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if !is_in_string && let Some(word) = NOT_JSON.iter().find(|it| rest.starts_with(**it)) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        match first {
            '"' => is_in_string = !is_in_string,
            // The line was cut.
            '\n' => is_in_string = false,
            '\\' if rest[1..].starts_with(['"', '\\']) => length += 1,
            _ => {}
        }
        quoted.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    quoted.into()
}

fn collect(value: &Value, key: &str, series: &mut Series) {
    match value {
        Value::Number(number) if key.is_empty() => series.push(number.as_f64().unwrap_or(f64::NAN)),
        Value::String(text) if key.is_empty() => series.push_text(text),
        Value::Array(items) => {
            let (first, rest) = key.split_once('.').unwrap_or((key, ""));
            match first.parse().ok().and_then(|index: usize| items.get(index)) {
                Some(item) => collect(item, rest, series),
                None => items.iter().for_each(|item| collect(item, key, series)),
            }
        }
        Value::Object(members) => {
            if let Some(member) = members.get(key) {
                return collect(member, "", series);
            }
            // A key may hold dots itself.
            for (dot, _) in key.match_indices('.') {
                if let Some(member) = members.get(&key[..dot]) {
                    collect(member, &key[dot + 1..], series);
                }
            }
        }
        _ => {}
    }
}

fn add_keys(value: &Value, path: &str, keys: &mut Vec<String>) {
    match value {
        Value::Number(_) => keys.push(path.trim_start_matches('.').to_owned()),
        Value::Array(items) => add_keys(items.last().unwrap_or(&Value::Null), path, keys),
        Value::Object(members) => {
            for (name, member) in members {
                add_keys(member, &format!("{path}.{name}"), keys);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn values(text: &str, key: &str) -> String {
        let mut series = Series::default();
        read(text, key, &mut series);
        format!("{:?}", series.values())
    }

    #[test]
    fn a_dot_leads_into_objects_and_lists_or_is_part_of_a_key() {
        let text =
            r#"{"a": {"b.c": 1}, "log": [{"l": 2}, {"other": 9}, {"l": "3"}], "l": [4, null, 5]}"#;
        assert_eq!(values(text, "a.b.c"), "[1.0]");
        assert_eq!(values(text, "log.l"), "[2.0, 3.0]");
        assert_eq!(values(text, "log.0.l"), "[2.0]");
        assert_eq!(values(text, "l"), "[4.0, 5.0]");
        assert_eq!(values(text, "a"), "[]");
    }

    #[test]
    fn pythons_constants_are_read_outside_strings() {
        let text = "{\"s\": \"a \\\" NaN\", \"l\": NaN}\n{\"cut\n{\"l\": -Infinity}\n";
        assert_eq!(values(text, "l"), "[NaN, -inf]");
    }

    #[test]
    fn the_inside_of_a_cut_document_is_no_value() {
        assert_eq!(
            values("{\n \"runs\": [\n  {\"l\": 1},\n  {\"l\": 2}", "l"),
            "[]"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_line_that_is_cut_anywhere_costs_only_its_own_value(
            numbers in prop::collection::vec(-999..999_i32, 1..6), note in "\\PC{0,8}|NaN", cut: prop::sample::Index,
        ) {
            let line = |number: i32| json!({"note": note, "m": {"l": number}}).to_string();
            let whole: String = numbers.iter().map(|it| line(*it) + "\n").collect();
            let half = line(5000);
            let half = &half[..half.floor_char_boundary(cut.index(half.len()))];
            let expected = Vec::from_iter(numbers.iter().chain(&numbers).map(|it| f64::from(*it)));
            prop_assert_eq!(values(&format!("{whole}{half}\n{whole}{half}"), "m.l"), format!("{expected:?}"));
        }
    }
}
