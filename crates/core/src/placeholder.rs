//! `{name}` placeholders. They are expanded once, in each argument by itself, with no shell.
//!
//! Commands are full of other braces: JSON, Hydra's `${x}`, Lightning's `{epoch}`. So only a name
//! that has a value is replaced, and `{{name}}` is an escape only for such a name.

use crate::text::nearest;

/// Every placeholder that is not a sweep parameter or `{stage.NAME}`.
pub const BUILT_IN: &[&str] = &[
    "run_dir",
    "job_id",
    "run_id",
    "name",
    "attempt",
    "nodes",
    "gpus_per_node",
    "rank",
    "local_rank",
    "node_rank",
    "world_size",
    "master_addr",
    "master_port",
    "dist_url",
    "checkpoint",
    "checkpoint_parent",
    "init",
    "resume_args",
    "resumed_dir",
    "code_dir",
    "stop_file",
    "params",
];

/// How the placeholder for staged data starts. The name that `--stage` gave follows.
pub const STAGE_PREFIX: &str = "stage.";

/// The run directory of the job that `--after` names. A sweep parameter may have this name too.
pub const AFTER_RUN_DIR: &str = "after.run_dir";

/// The checkpoint of that job.
pub const AFTER_CHECKPOINT: &str = "after.checkpoint";

/// A shorter name is one edit away from too many ordinary words to take those for misspellings.
const MIN_LENGTH_FOR_TYPO: usize = 6;

/// One part of a text.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// What is between placeholders. It may be empty.
    Text(&'a str),
    /// The name in `{name}`.
    Named(&'a str),
    /// The name in `{{name}}`.
    Escaped(&'a str),
}

/// Whether `name` is ours to fill in, whatever the job: it is built in, or stands for staged data.
pub fn is_reserved(name: &str) -> bool {
    BUILT_IN.contains(&name) || name.starts_with(STAGE_PREFIX)
}

/// Whether `name` can stand between braces. The punctuation is what Hydra's overrides use.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-./+@".contains(character)
}

/// Splits `text` at its placeholders.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    // Where the text begins that is in no piece yet.
    let mut start = 0;
    for (open, _) in text.match_indices('{') {
        let Some(name) = name_at(text, open) else {
            continue;
        };
        let before = &text[start..open];
        start = open + name.len() + "{}".len();
        if let Some(before) = before.strip_suffix('{')
            && text[start..].starts_with('}')
        {
            pieces.push(Piece::Text(before));
            pieces.push(Piece::Escaped(name));
            start += 1;
        } else {
            pieces.push(Piece::Text(before));
            pieces.push(Piece::Named(name));
        }
    }
    pieces.push(Piece::Text(&text[start..]));
    pieces
}

/// The name of the placeholder whose `{` is at the offset `open`, if it is one.
fn name_at(text: &str, open: usize) -> Option<&str> {
    // `${x}` is the shell's or Hydra's.
    if text[..open].ends_with('$') {
        return None;
    }
    let rest = &text[open + 1..];
    let length = rest.find(|c| !is_name_character(c))?;
    if length == 0 || !rest[length..].starts_with('}') {
        return None;
    }
    Some(&rest[..length])
}

/// The names that `text` asks for, known or not.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    // Most arguments have no braces, and a sweep has many arguments. This saves an allocation each.
    let pieces = if text.contains('{') {
        pieces(text)
    } else {
        Vec::new()
    };
    pieces.into_iter().filter_map(|piece| match piece {
        Piece::Named(name) => Some(name),
        _ => None,
    })
}

/// Replaces the names that `value_of` knows, and leaves all other braces as they are.
pub fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    expand_with(text, value_of, |text, expanded| expanded.push_str(text))
}

/// Like [`expand`], but the text between placeholders is added to the result by `append_text`.
pub fn expand_with(
    text: &str,
    value_of: impl Fn(&str) -> Option<String>,
    append_text: impl Fn(&str, &mut String),
) -> String {
    let mut expanded = String::with_capacity(text.len());
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => append_text(text, &mut expanded),
            Piece::Named(name) => match value_of(name) {
                Some(value) => expanded.push_str(&value),
                None => push_in_braces(&mut expanded, name, 1),
            },
            Piece::Escaped(name) if BUILT_IN.contains(&name) || value_of(name).is_some() => {
                push_in_braces(&mut expanded, name, 1);
            }
            Piece::Escaped(name) => push_in_braces(&mut expanded, name, 2),
        }
    }
    expanded
}

/// The text that expands to `text`, as long as no sweep parameter is named in it.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for piece in pieces(text) {
        // Expanding takes one pair of braces off a built-in name.
        match piece {
            Piece::Text(text) => escaped.push_str(text),
            Piece::Named(name) if BUILT_IN.contains(&name) => push_in_braces(&mut escaped, name, 2),
            Piece::Named(name) => push_in_braces(&mut escaped, name, 1),
            Piece::Escaped(name) if BUILT_IN.contains(&name) => {
                push_in_braces(&mut escaped, name, 3)
            }
            Piece::Escaped(name) => push_in_braces(&mut escaped, name, 2),
        }
    }
    escaped
}

fn push_in_braces(text: &mut String, name: &str, pairs: usize) {
    text.push_str(&"{".repeat(pairs));
    text.push_str(name);
    text.push_str(&"}".repeat(pairs));
}

/// The built-in placeholder that the unknown `name` was probably meant to be.
pub fn near_miss(name: &str) -> Option<&'static str> {
    let known = BUILT_IN.iter().chain(&[AFTER_RUN_DIR, AFTER_CHECKPOINT]);
    let built_in = nearest(name, known.copied())?;
    if letters_of(name) == letters_of(built_in) {
        return Some(built_in);
    }
    if built_in.len() >= MIN_LENGTH_FOR_TYPO && strsim::damerau_levenshtein(name, built_in) == 1 {
        return Some(built_in);
    }
    None
}

/// `name` without the differences between `run_dir`, `RUN-DIR` and `rundir`.
fn letters_of(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', '.'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_expand_and_only_once() {
        let value = |name: &str| (name == "run_dir").then(|| "/r/{run_dir}".to_owned());
        let cases = [
            ("{run_dir}/a", "/r/{run_dir}/a"),
            ("{{run_dir}}", "{run_dir}"),
            ("${run_dir}", "${run_dir}"),
            ("{epoch}-{{step}}", "{epoch}-{{step}}"),
            (
                r#"{"out":{"dir":"{run_dir}"}}"#,
                r#"{"out":{"dir":"/r/{run_dir}"}}"#,
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(expand(text, value), expected);
        }
    }

    #[test]
    fn near_misses_are_recognised() {
        let found = ["rundir", "RUN-DIR", "checkpont", "epoch", "game"].map(near_miss);
        assert_eq!(
            found,
            [
                Some("run_dir"),
                Some("run_dir"),
                Some("checkpoint"),
                None,
                None
            ]
        );
    }
}
