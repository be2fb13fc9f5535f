//! Reading the values of `NAME=A,B,1..4`.

use anyhow::Result;

use super::grid::check_job_count;
use super::interval::Interval;
use crate::usage_error;

/// A backslash before one of these makes it plain text.
const ESCAPABLE: [char; 3] = [',', '.', '\\'];
/// The most digits that the numbers of a range are padded to.
const MAX_WIDTH: usize = 100;

/// What one `NAME=…` holds.
#[derive(Default)]
pub struct Values {
    /// The values, with the numbers of each range.
    pub plain: Vec<String>,
    /// What a random sweep draws from besides.
    pub intervals: Vec<Interval>,
}

/// The values in `list`, which is the part of `argument` after the `=`. Only a random sweep has
/// intervals.
pub fn parse(list: &str, argument: &str, is_random: bool) -> Result<Values> {
    let mut values = Values::default();
    for item in split_at_commas(list) {
        // Whoever wrote a backslash knows the rules, and means the text as it is.
        if item.has_escape {
            values.plain.push(item.text);
        } else if is_random && let Some(interval) = Interval::parse(&item.text) {
            values.intervals.push(interval?);
        } else if let Some(range) = Range::parse(&item.text) {
            range.add_to(&mut values.plain, &item.text)?;
        } else {
            check_plain_value(&item.text, argument)?;
            values.plain.push(item.text);
        }
    }
    Ok(values)
}

/// What is between two commas.
#[derive(Default)]
struct Item {
    /// Without the backslashes that were escapes.
    text: String,
    has_escape: bool,
}

fn split_at_commas(list: &str) -> Vec<Item> {
    let mut items = Vec::new();
    let mut item = Item::default();
    let mut characters = list.chars().peekable();
    while let Some(character) = characters.next() {
        if character == ',' {
            items.push(item);
            item = Item::default();
        } else if character == '\\'
            && let Some(escaped) = characters.next_if(|next| ESCAPABLE.contains(next))
        {
            item.text.push(escaped);
            item.has_escape = true;
        } else {
            item.text.push(character);
        }
    }
    items.push(item);
    items
}

/// `FIRST..LAST`, which includes both.
struct Range {
    first: i64,
    last: i64,
    /// To how many digits the numbers are padded. A leading zero, as in `08..10`, asks for that.
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once("..")?;
        let width = if first.starts_with('0') {
            first.len()
        } else {
            0
        };
        Some(Self {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            width,
        })
    }

    /// Adds its numbers to `values`. `text` is how it was written.
    fn add_to(self, values: &mut Vec<String>, text: &str) -> Result<()> {
        let Self { first, last, width } = self;
        if first > last {
            usage_error!(
                "the range `{text}` runs backwards",
                hint = "write {last}..{first}"
            );
        }
        if width > MAX_WIDTH {
            usage_error!(
                "a range has numbers of {width} digits, and the limit is {MAX_WIDTH}",
                hint = "remove leading zeros"
            );
        }
        let count = u128::from(last.abs_diff(first)) + 1;
        check_job_count(values.len() as u128 + count)?;
        for number in first..=last {
            values.push(format!("{number:0width$}"));
        }
        Ok(())
    }
}

/// Fails if `value` is probably not what the user meant by `argument`.
fn check_plain_value(value: &str, argument: &str) -> Result<()> {
    if value.is_empty() {
        usage_error!(
            "`{argument}` has an empty value",
            hint = "remove the stray comma, or check the variable that gave it"
        );
    }
    if value.matches('[').count() != value.matches(']').count() {
        usage_error!(
            "the commas in `{argument}` split a list in brackets",
            hint = "write them as \\, to keep it one value"
        );
    }
    if value.contains("..") && value.split("..").all(|part| part.parse::<f64>().is_ok()) {
        usage_error!(
            "`{value}` is not a range",
            hint = "a range is two whole numbers, as in 0..4; list other values with commas, or with --random write uniform:{value}"
        );
    }
    Ok(())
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
        fn escaped_values_come_back(values in prop::collection::vec(r"[0-9é,.\\]{1,6}", 1..5)) {
            let mut escaped = Vec::new();
            for value in &values {
                escaped.push(value.replace('\\', r"\\").replace(',', r"\,").replace('.', r"\."));
            }
            prop_assert_eq!(parse(&escaped.join(","), "x=", false).unwrap().plain, values);
        }
    }
}
