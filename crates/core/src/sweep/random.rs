//! Drawing the rows of a random sweep.
//!
//! A draw is a hash of the seed, the parameter's name and the row's number. So a seed gives the same
//! rows in every release, a larger sweep starts with those of a smaller one, and a new parameter
//! leaves the values of the others alone.

use std::collections::HashSet;

use anyhow::Result;

use super::grid::check_job_count;
use super::interval::Interval;
use crate::input::{Budget, size};
use crate::params::Params;
use crate::usage_error;

/// There are taken to be no more rows after this many repeated draws in a row, and
/// [`MISSES_PER_ROW`] more for each row so far.
const MIN_MISSES: usize = 1000;
const MISSES_PER_ROW: usize = 20;

/// What a row takes one choice from. All choices are equally likely.
pub enum Source {
    /// One parameter.
    Axis {
        /// Its name.
        name: String,
        /// Its plain values.
        values: Vec<String>,
        /// Its intervals.
        intervals: Vec<Interval>,
    },
    /// The rows of a table. There is at least one.
    Table(Vec<Params>),
}

/// `count` rows that all differ, or as many as `sources` allow.
pub fn draw(sources: &[Source], count: usize, seed: u64) -> Result<Vec<Params>> {
    check_job_count(count as u128)?;
    let mut budget = Budget::default();
    let mut seen = HashSet::new();
    let mut rows = Vec::new();
    let mut misses = 0;
    let mut number = 0;
    while rows.len() < count && misses < MIN_MISSES + MISSES_PER_ROW * rows.len() {
        let row = row(sources, seed, number)?;
        number += 1;
        if seen.insert(blake3::hash(&serde_json::to_vec(&row)?)) {
            budget.add(size::object(&row))?;
            rows.push(row);
            misses = 0;
        } else {
            misses += 1;
        }
    }
    Ok(rows)
}

fn row(sources: &[Source], seed: u64, number: u64) -> Result<Params> {
    let mut row = Params::new();
    for source in sources {
        for (name, value) in source.choose(seed, number) {
            if row.insert(name.clone(), value).is_some() {
                usage_error!(
                    "the parameter `{name}` is swept twice",
                    hint = "give all of its values in one place"
                );
            }
        }
    }
    Ok(row)
}

impl Source {
    fn choose(&self, seed: u64, number: u64) -> Params {
        let pick = |name: &str, choices: usize| {
            (fraction(seed, name, number, "choice") * choices as f64) as usize
        };
        match self {
            Self::Table(rows) => {
                let name = rows[0].keys().next().map_or("", String::as_str);
                rows[pick(name, rows.len())].clone()
            }
            Self::Axis {
                name,
                values,
                intervals,
            } => {
                let choice = pick(name, values.len() + intervals.len());
                let value = match values.get(choice) {
                    Some(value) => value.clone(),
                    None => {
                        intervals[choice - values.len()].at(fraction(seed, name, number, "value"))
                    }
                };
                Params::from_iter([(name.clone(), value.into())])
            }
        }
    }
}

/// A number from 0 up to, but not including, 1.
fn fraction(seed: u64, name: &str, number: u64, purpose: &str) -> f64 {
    let mut bytes = [0; 8];
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("{seed} {number} {purpose} {name}").as_bytes());
    hasher.finalize_xof().fill(&mut bytes);
    let bits = f64::MANTISSA_DIGITS;
    (u64::from_le_bytes(bytes) >> (u64::BITS - bits)) as f64 / (1_u64 << bits) as f64
}
