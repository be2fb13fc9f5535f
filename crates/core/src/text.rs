//! Pieces of messages: counts, short lists, safe text and spelling suggestions.

use std::fmt::Display;

/// How many items [`short_list`] shows.
const MAX_LISTED: usize = 8;

/// How much of a word is compared when looking for a misspelling. Comparing takes quadratic time.
const MAX_COMPARED_BYTES: usize = 200;

/// A number with its noun: "1 job", "2 jobs".
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 {
        format!("1 {noun}")
    } else {
        format!("{number} {noun}s")
    }
}

/// The first few items with commas between them, and how many more there are.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let mut shown = Vec::new();
    for item in items.by_ref().take(MAX_LISTED) {
        shown.push(item.to_string());
    }
    let shown = shown.join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `text` with every control character but newline and tab escaped, so that it is safe to show on
/// a terminal.
pub fn printable(text: &str) -> String {
    escape_control_characters(text, &['\n', '\t'])
}

/// `text` with every control character escaped, for a table cell or a log header.
pub fn single_line(text: &str) -> String {
    escape_control_characters(text, &[])
}

fn escape_control_characters(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !kept.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The candidate that `word` is most likely a misspelling of, if any is close enough.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word[..word.floor_char_boundary(MAX_COMPARED_BYTES)].to_lowercase();
    let mut best = None;
    let mut best_distance = usize::MAX;
    for candidate in candidates {
        let distance = strsim::damerau_levenshtein(&word, candidate);
        let allowed_distance = (candidate.len() / 3).max(1);
        if distance <= allowed_distance && distance < best_distance {
            best = Some(candidate);
            best_distance = distance;
        }
    }
    best
}

/// A hint for a misspelled `word`: "did you mean `x`?" if a candidate is close, else `otherwise`.
pub fn suggest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    match nearest(word, candidates) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None => otherwise.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_never_reach_a_terminal() {
        assert_eq!(printable("a\x1b[31m\u{9b}é\n"), "a\\u{1b}[31m\\u{9b}é\n");
        assert_eq!(single_line("a\nb"), "a\\nb");
    }

    #[test]
    fn a_long_list_is_cut() {
        assert_eq!(short_list(1..=2), "1, 2");
        assert_eq!(short_list(1..=10), "1, 2, 3, 4, 5, 6, 7, 8 and 2 more");
    }
}
