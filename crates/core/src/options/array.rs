//! The value of `--array`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result};
use serde::Deserialize;

use crate::input::MAX_JOBS;
use crate::units::digits;
use crate::usage_error;

/// No site can allow a higher index.
pub(super) const MAX_INDEX: u32 = 4_000_000;

/// The indices of an array, as in `1,3,10-20:5%2`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct ArrayIndices {
    /// In rising order, each once. There is at least one.
    pub indices: Vec<u32>,
    /// The number after `%`.
    pub max_parallel: Option<u32>,
}

impl ArrayIndices {
    /// The distance between neighbours, as Slurm tells it to the elements.
    pub fn step(&self) -> u32 {
        let mut steps = self.indices.windows(2).map(|pair| pair[1] - pair[0]);
        let first = steps.next().unwrap_or(1);
        if steps.all(|step| step == first) {
            first
        } else {
            1
        }
    }
}

impl FromStr for ArrayIndices {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (list, limit) = text.split_once('%').unwrap_or((text, "0"));
        let ranges: Option<Vec<_>> = list
            .trim_matches(['[', ']'])
            .split(',')
            .map(range)
            .collect();
        let (Some(ranges), Some(limit)) = (ranges, digits::<u32>(limit)) else {
            usage_error!(
                "`{text}` is no list of indices up to {MAX_INDEX}",
                hint = "write it like 0-9, 1,4,7 or 0-99:10%2"
            );
        };
        let mut indices = BTreeSet::new();
        for index in ranges.into_iter().flatten() {
            indices.insert(index);
            if indices.len() > MAX_JOBS {
                usage_error!(
                    "`{text}` has more than {MAX_JOBS} indices",
                    hint = "split it"
                );
            }
        }
        Ok(Self {
            indices: indices.into_iter().collect(),
            max_parallel: Some(limit).filter(|limit| *limit > 0),
        })
    }
}

fn range(item: &str) -> Option<impl Iterator<Item = u32> + use<>> {
    let (ends, step) = item.split_once(':').unwrap_or((item, "1"));
    let (first, last) = ends.split_once('-').unwrap_or((ends, ends));
    let [first, last, step] = [digits::<u32>(first)?, digits(last)?, digits(step)?];
    (first <= last && last <= MAX_INDEX && step > 0).then(|| (first..=last).step_by(step as usize))
}

impl TryFrom<String> for ArrayIndices {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// In ranges, since Slurm takes only 4 kB.
impl fmt::Display for ArrayIndices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.step();
        let mut items = Vec::new();
        for run in self.indices.chunk_by(|index, next| index + step == *next) {
            items.push(match (run, step) {
                ([first, .., last], 1) => format!("{first}-{last}"),
                ([first, .., last], _) => format!("{first}-{last}:{step}"),
                _ => run[0].to_string(),
            });
        }
        f.write_str(&items.join(","))?;
        self.max_parallel
            .map_or(Ok(()), |limit| write!(f, "%{limit}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn indices_are_read_as_they_are_written(
            set in prop::collection::btree_set(0u32..30, 1..12),
            max_parallel in prop::option::of(1u32..9),
        ) {
            let array = ArrayIndices { indices: set.into_iter().collect(), max_parallel };
            prop_assert_eq!(array.to_string().parse::<ArrayIndices>().unwrap(), array);
        }
    }

    #[test]
    fn a_step_need_not_reach_the_end_and_nonsense_is_refused() {
        assert_eq!(
            "0-19:5".parse::<ArrayIndices>().unwrap().to_string(),
            "0-15:5"
        );
        for text in ["3-1", "1-5:0", "a", "1,", "1%x", "0-999999"] {
            assert!(text.parse::<ArrayIndices>().is_err(), "{text}");
        }
    }
}
