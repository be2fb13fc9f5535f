//! `{name}` placeholders: expanded once, per argument, with no shell.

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

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// `{name}`
    Named(&'a str),
    /// `{{name}}`
    Escaped(&'a str),
}

/// Whether `name` can stand between braces. The punctuation is what Hydra's overrides use.
pub fn is_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./+@".contains(c))
}

/// Splits `text` at its placeholders. `${x}` is the shell's or Hydra's, and is text.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let (mut start, mut from) = (0, 0);
    while let Some(open) = text[from..].find('{').map(|at| from + at) {
        from = open + 1;
        let Some(close) = text[from..].find(['{', '}']).map(|at| from + at) else {
            break;
        };
        let name = &text[from..close];
        if !text[close..].starts_with('}') || !is_name(name) || text[..open].ends_with('$') {
            continue;
        }
        if text[start..open].ends_with('{') && text[close + 1..].starts_with('}') {
            pieces.extend([Piece::Text(&text[start..open - 1]), Piece::Escaped(name)]);
            start = close + 2;
        } else {
            pieces.extend([Piece::Text(&text[start..open]), Piece::Named(name)]);
            start = close + 1;
        }
        from = start;
    }
    pieces.push(Piece::Text(&text[start..]));
    pieces
}

/// The names that `text` asks for, known or not.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    // Most arguments have no braces, and a sweep has many.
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

/// Replaces the names that `value` knows, and leaves all other braces as they are.
pub fn expand(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    expand_with(text, value, |text, expanded| expanded.push_str(text))
}

/// As [`expand`], with `literal` appending the text between placeholders.
pub fn expand_with(
    text: &str,
    value: impl Fn(&str) -> Option<String>,
    literal: impl Fn(&str, &mut String),
) -> String {
    let mut expanded = String::with_capacity(text.len());
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => literal(text, &mut expanded),
            Piece::Named(name) => expanded += &value(name).unwrap_or_else(|| format!("{{{name}}}")),
            Piece::Escaped(name) if BUILT_IN.contains(&name) || value(name).is_some() => {
                expanded += &format!("{{{name}}}");
            }
            Piece::Escaped(name) => expanded += &format!("{{{{{name}}}}}"),
        }
    }
    expanded
}

/// Text that expands to `text` itself, as long as no sweep parameter is named in it.
pub fn escape(text: &str) -> String {
    let escape = |piece| match piece {
        Piece::Text(text) => text.to_owned(),
        Piece::Named(name) if BUILT_IN.contains(&name) => format!("{{{{{name}}}}}"),
        Piece::Named(name) => format!("{{{name}}}"),
        Piece::Escaped(name) if BUILT_IN.contains(&name) => format!("{{{{{{{name}}}}}}}"),
        Piece::Escaped(name) => format!("{{{{{name}}}}}"),
    };
    pieces(text).into_iter().map(escape).collect()
}

/// The built-in that an unknown `name` was probably meant to be.
pub fn near_miss(name: &str) -> Option<&'static str> {
    let near = nearest(name, BUILT_IN.iter().copied())?;
    let letters = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    (letters(name) == letters(near)
        || (near.len() > 5 && strsim::damerau_levenshtein(name, near) == 1))
        .then_some(near)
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
