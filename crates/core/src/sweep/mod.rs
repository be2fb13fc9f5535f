//! Sweeps: named lists of values, and the rows of parameters that they multiply into.

mod files;

use std::collections::HashSet;

use anyhow::Result;

pub use files::{read_list, read_table};

use crate::input::MAX_JOBS;
use crate::job::JobSpec;
use crate::params::{Params, check_name};
use crate::text::suggest;
use crate::{placeholder, usage_error};

/// Parameters in the order of their first mention.
#[derive(Default)]
pub struct Axes(Vec<(String, Vec<String>)>);

impl Axes {
    /// Adds `NAME=A,B,1..4`. A backslash before a comma, a dot or a backslash makes it plain text.
    pub fn add_typed(&mut self, argument: &str) -> Result<()> {
        let Some((name, list)) = argument.split_once('=') else {
            usage_error!("`{argument}` is not NAME=VALUES";
                "write it like lr=1e-3,3e-4, and put the command after --");
        };
        let mut values = Vec::new();
        for (item, escaped) in split(list) {
            match range(&item).filter(|_| !escaped) {
                Some((first, last, _)) if first > last => {
                    usage_error!("the range `{item}` runs backwards"; "write {last}..{first}")
                }
                Some((first, last, width)) => {
                    refuse_over(u128::from(last.abs_diff(first)) + 1 + values.len() as u128)?;
                    values.extend((first..=last).map(|number| format!("{number:0width$}")));
                }
                None if item.is_empty() => {
                    usage_error!("`{argument}` has an empty value";
                        "remove the stray comma, or check the variable that gave it")
                }
                None if item.matches('[').count() != item.matches(']').count() && !escaped => {
                    usage_error!("the commas in `{argument}` split a list in brackets";
                        "write them as \\, to keep it one value")
                }
                None if !escaped
                    && item.contains("..")
                    && item.split("..").all(|part| part.parse::<f64>().is_ok()) =>
                {
                    usage_error!("`{item}` is no range";
                        "a range is two whole numbers, as in 0..4; list other values with commas")
                }
                None => values.push(item),
            }
        }
        self.add(name, values)
    }

    /// Adds values to a parameter, which is new or not.
    pub fn add(&mut self, name: &str, values: Vec<String>) -> Result<()> {
        check_name(name)?;
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, earlier)) => earlier.extend(values),
            None => self.0.push((name.to_owned(), values)),
        }
        Ok(())
    }

    /// The factors of the sweep: one per parameter for a grid, or a single one that pairs them.
    pub fn factors(&self, zip: bool) -> Result<Vec<Vec<Params>>> {
        let column = |(name, values): &(String, Vec<String>)| -> Vec<Params> {
            values
                .iter()
                .map(|value| Params::from_iter([(name.clone(), value.as_str().into())]))
                .collect()
        };
        let Some((first, values)) = self.0.first().filter(|_| zip) else {
            return Ok(self.0.iter().map(column).collect());
        };
        let mut rows = vec![Params::new(); values.len()];
        for axis in &self.0 {
            if axis.1.len() != rows.len() {
                usage_error!("--zip needs lists of one length, but `{first}` has {} values and `{}` has {}",
                    rows.len(), axis.0, axis.1.len(); "add or remove values, or drop --zip for a grid");
            }
            rows.iter_mut()
                .zip(column(axis))
                .for_each(|(row, cell)| row.extend(cell));
        }
        Ok(vec![rows])
    }
}

/// Every record with every combination of one row from each factor, the last factor varying fastest.
pub fn multiply(records: Vec<JobSpec>, factors: &[Vec<Params>]) -> Result<Vec<JobSpec>> {
    refuse_over(factors.iter().fold(records.len() as u128, |jobs, rows| {
        jobs.saturating_mul(rows.len() as u128)
    }))?;
    let mut combinations = vec![Params::new()];
    for rows in factors {
        let extended = combinations
            .iter()
            .flat_map(|before| rows.iter().map(move |row| joined(before, row)));
        combinations = extended.collect::<Result<_>>()?;
    }
    let mut jobs = Vec::with_capacity(records.len() * combinations.len());
    for record in records {
        for combination in &combinations {
            jobs.push(JobSpec {
                params: joined(&record.params, combination)?,
                ..record.clone()
            });
        }
    }
    Ok(jobs)
}

/// Fails if one of `params` is named by none of `texts`, which would make its jobs all the same.
pub fn check_used<'a>(params: &Params, texts: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let used: HashSet<_> = texts.into_iter().flat_map(placeholder::names).collect();
    match params
        .keys()
        .find(|name| !used.contains(name.as_str()) && !used.contains("params"))
    {
        Some(name) => {
            let otherwise = format!("put {{{name}}} or {{params}} in the command");
            usage_error!("nothing uses the parameter `{name}`"; "{}", suggest(name, used, &otherwise))
        }
        None => Ok(()),
    }
}

fn joined(first: &Params, second: &Params) -> Result<Params> {
    if let Some(name) = second.keys().find(|name| first.contains_key(*name)) {
        usage_error!("the parameter `{name}` is swept twice"; "give all of its values in one place");
    }
    Ok(first
        .iter()
        .chain(second)
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect())
}

fn refuse_over(jobs: u128) -> Result<()> {
    if jobs > MAX_JOBS as u128 {
        usage_error!("the sweep has {jobs} jobs, and the limit is {MAX_JOBS}"; "sweep fewer values at a time");
    }
    Ok(())
}

/// The items of a comma list, and whether each had an escape.
fn split(list: &str) -> Vec<(String, bool)> {
    let (mut items, mut item) = (Vec::new(), (String::new(), false));
    let mut characters = list.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '\\' && matches!(next, ',' | '.' | '\\')) {
            Some(escaped) => item = (format!("{}{escaped}", item.0), true),
            None if character == ',' => items.push(std::mem::take(&mut item)),
            None => item.0.push(character),
        }
    }
    items.push(item);
    items
}

/// First, last and the width that a leading zero asks for.
fn range(item: &str) -> Option<(i64, i64, usize)> {
    let (first, last) = item.split_once("..")?;
    Some((
        first.parse().ok()?,
        last.parse().ok()?,
        if first.starts_with('0') {
            first.len()
        } else {
            0
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep(arguments: &[&str], zip: bool) -> Result<Vec<String>> {
        let mut axes = Axes::default();
        arguments
            .iter()
            .try_for_each(|argument| axes.add_typed(argument))?;
        let row = |job: JobSpec| {
            job.params
                .values()
                .map(|value| value.as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        };
        Ok(multiply(vec![JobSpec::default()], &axes.factors(zip)?)?
            .into_iter()
            .map(row)
            .collect())
    }

    #[test]
    fn values_stay_as_typed() {
        assert_eq!(
            sweep(&["lr=1e-3,0.10", "s=09..10"], false).unwrap(),
            ["1e-3 09", "1e-3 10", "0.10 09", "0.10 10"]
        );
        assert_eq!(
            sweep(&[r"a=[1\,2],1\..3", "a=../x"], false).unwrap(),
            ["[1,2]", "1..3", "../x"]
        );
        assert_eq!(
            sweep(&["a=1,2", "+b/c@d=x,y"], true).unwrap(),
            ["1 x", "2 y"]
        );
    }

    #[test]
    fn a_huge_sweep_is_refused_before_it_is_expanded() {
        for arguments in [
            &["a=0..9223372036854775807"][..],
            &["a=1..1000", "b=1..1000", "c=1..1000"],
        ] {
            assert!(
                sweep(arguments, false)
                    .unwrap_err()
                    .to_string()
                    .contains("the limit is 100000")
            );
        }
    }
}
