//! The `%` patterns in the names of `--output` and `--error`.

use slurmline_core::id::JobId;

/// What Slurm puts for `%a` outside an array.
const NO_INDEX: u32 = 4_294_967_294;
const MAX_WIDTH: usize = 10;

/// What the patterns stand for.
pub struct Values<'a> {
    /// The id that names the run.
    pub id: JobId,
    /// The job's own number. An element's is not its array's.
    pub raw_id: u64,
    /// How often it was restarted.
    pub restart: u32,
    /// Its name.
    pub name: &'a str,
    /// Its user's name.
    pub user: &'a str,
    /// Its first node.
    pub host: &'a str,
}

/// The name that sbatch would make of `pattern`.
pub fn expand(pattern: &str, values: &Values) -> String {
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }
    let index = values.id.index.unwrap_or(NO_INDEX);
    let mut name = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        name += before;
        let (width, after_width) =
            after.split_at(after.find(|it: char| !it.is_ascii_digit()).unwrap_or(0));
        let width = width.parse().unwrap_or(0).min(MAX_WIDTH);
        let padded = |number: u64| format!("{number:0width$}");
        name += &match after_width.chars().next() {
            Some('%') => "%".to_owned(),
            Some('A') => padded(values.id.number),
            Some('a') => padded(index.into()),
            Some('b') => padded((index % 10).into()),
            Some('j' | 'J') => padded(values.raw_id),
            Some('n' | 't') => padded(0),
            Some('r') => padded(values.restart.into()),
            Some('N') => values.host.to_owned(),
            Some('s') => "batch".to_owned(),
            Some('u') => values.user.to_owned(),
            Some('x') => values.name.to_owned(),
            _ => {
                name.push('%');
                rest = after;
                continue;
            }
        };
        rest = &after_width[1..];
    }
    name + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expanded(pattern: &str) -> String {
        let values = Values {
            id: JobId::parse("40_7").unwrap(),
            raw_id: 47,
            restart: 1,
            name: "a%j",
            user: "ada",
            host: "n1",
        };
        expand(pattern, &values)
    }

    #[test]
    fn patterns_mean_what_they_do_in_sbatch() {
        assert_eq!(
            expanded("%x/%u-%A_%3a.%j.%N%%j%q%5"),
            "a%j/ada-40_007.47.n1%j%q%5"
        );
        assert_eq!(expanded("a\\%j"), "a%j");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn a_text_with_its_percent_signs_doubled_stands_for_itself(text in "[%jx3é/]{0,12}") {
            prop_assert_eq!(expanded(&text.replace('%', "%%")), text);
        }
    }
}
