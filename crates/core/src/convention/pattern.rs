//! Patterns for the names of checkpoints. Unlike a glob, one can say where the step is.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::usage_error;

/// Matching tries every way to divide a name among the stars, so their number is limited.
const MAX_STARS: usize = 4;
/// Each choice in braces multiplies the forms of a pattern.
const MAX_FORMS: usize = 256;

/// A name with `*` for any text, `#` for a number, `{step}` for the number that orders the
/// checkpoints, and `{a,b}` for a choice.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(try_from = "String", into = "String")]
pub struct NamePattern {
    text: String,
    /// One for each combination of its choices.
    forms: Vec<Vec<Piece>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    Star,
    Number,
    Step,
}

/// A list of patterns.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct Names(Vec<NamePattern>);

impl Names {
    /// Whether the list has no pattern.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The patterns.
    pub fn iter(&self) -> impl Iterator<Item = &NamePattern> {
        self.0.iter()
    }

    /// Whether any pattern matches `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.steps(name).is_some()
    }

    /// [`NamePattern::steps`] of the first pattern that matches.
    pub fn steps(&self, name: &str) -> Option<Vec<u64>> {
        self.0.iter().find_map(|pattern| pattern.steps(name))
    }
}

impl NamePattern {
    /// Fails, with a hint, if `text` is malformed.
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() || text.contains(['?', '[', '\\', '\0']) || text.contains("**") {
            usage_error!(
                "`{text}` is not a name pattern",
                hint = "use * for any text, # for a number, {{step}} for the step, {{a,b}} for a choice"
            );
        }
        let mut forms = vec![Vec::new()];
        let mut rest = text;
        while !rest.is_empty() {
            let (choices, after) = next_choices(rest, text)?;
            rest = after;
            let mut longer = Vec::new();
            for form in &forms {
                for choice in &choices {
                    longer.push([form.as_slice(), choice].concat());
                }
            }
            forms = longer;
            let has_many_stars = |form: &Vec<Piece>| {
                form.iter().filter(|piece| **piece == Piece::Star).count() > MAX_STARS
            };
            if forms.len() > MAX_FORMS || forms.iter().any(has_many_stars) {
                usage_error!(
                    "`{text}` has too many wildcards or choices",
                    hint = "use at most {MAX_STARS} stars, or list several names"
                );
            }
        }
        let text = text.to_owned();
        Ok(Self { text, forms })
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches all of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.steps(name).is_some()
    }

    /// The numbers that `name` has in the places of `{step}`, if it matches.
    pub fn steps(&self, name: &str) -> Option<Vec<u64>> {
        let mut steps = Vec::new();
        for form in &self.forms {
            // Nearly all names differ in their last letter, which is quick to see.
            if let Some(Piece::Text(end)) = form.last()
                && name.as_bytes().last() != end.as_bytes().last()
            {
                continue;
            }
            if match_from(form, name.as_bytes(), 0, &mut steps) {
                steps.reverse();
                return Some(steps);
            }
        }
        None
    }
}

/// The ways to match the start of `rest`, and what is left of it. `whole` is for messages.
fn next_choices<'a>(rest: &'a str, whole: &str) -> Result<(Vec<Vec<Piece>>, &'a str)> {
    if !rest.starts_with(['{', '}']) {
        let (plain, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
        return Ok((vec![pieces(plain)], after));
    }
    let braces = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
    let Some((inside, after)) = braces.filter(|(inside, _)| !inside.contains('{')) else {
        usage_error!(
            "the braces in `{whole}` do not match",
            hint = "write it like save_{{step}}.dat"
        );
    };
    if inside == "step" {
        return Ok((vec![vec![Piece::Step]], after));
    }
    if !inside.contains(',') {
        usage_error!(
            "`{whole}` has the unknown placeholder {{{inside}}}",
            hint = "write {{step}} for the number that orders the checkpoints, and # for any other"
        );
    }
    Ok((inside.split(',').map(pieces).collect(), after))
}

/// The pieces of a text with no braces.
fn pieces(text: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for character in text.chars() {
        match (character, pieces.last_mut()) {
            ('*', _) => pieces.push(Piece::Star),
            // `####` is a natural way to write a number of four digits.
            ('#', Some(Piece::Number)) => {}
            ('#', _) => pieces.push(Piece::Number),
            (_, Some(Piece::Text(text))) => text.push(character),
            _ => pieces.push(Piece::Text(character.into())),
        }
    }
    pieces
}

/// Whether `form` matches `name` from `start` on. If so, its steps are added, the last one first.
fn match_from(form: &[Piece], name: &[u8], start: usize, steps: &mut Vec<u64>) -> bool {
    let Some((piece, later)) = form.split_first() else {
        return start == name.len();
    };
    let rest = &name[start..];
    match piece {
        Piece::Text(text) => {
            rest.first() == text.as_bytes().first()
                && rest.starts_with(text.as_bytes())
                && match_from(later, name, start + text.len(), steps)
        }
        Piece::Star => {
            let longest = rest.iter().take_while(|byte| **byte != b'/').count();
            (0..=longest).any(|length| match_from(later, name, start + length, steps))
        }
        Piece::Number | Piece::Step => {
            let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            if length == 0 || !match_from(later, name, start + length, steps) {
                return false;
            }
            if *piece == Piece::Step {
                let digits = String::from_utf8_lossy(&rest[..length]);
                steps.push(digits.parse().unwrap_or(u64::MAX));
            }
            true
        }
    }
}

impl TryFrom<String> for NamePattern {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        Self::new(&text)
    }
}

impl From<NamePattern> for String {
    fn from(pattern: NamePattern) -> Self {
        pattern.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_steps_are_read_whole_and_in_order(tag in "[a-zé_]{0,6}", epoch: u32, step: u64) {
            let pattern = NamePattern::new("*{step}-#-{step}.{a,b}").unwrap();
            let name = format!("{tag}{epoch}-3-{step:04}.b");
            prop_assert_eq!(pattern.steps(&name), Some(vec![epoch.into(), step]));
            let below = format!("dir/{name}");
            prop_assert!(!pattern.matches(&below));
        }

        #[test]
        fn no_pattern_panics(text in "(\\{step\\}|[{},*#aé1/]){0,10}", name in "[aé1/]{0,8}") {
            if let Ok(pattern) = NamePattern::new(&text) {
                let is_plain = !text.contains(['{', '*', '#']);
                let matches = pattern.matches(&name);
                prop_assert!(!is_plain || matches == (text == name));
            }
        }
    }
}
