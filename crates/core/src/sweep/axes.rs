//! The parameters of a sweep, each with its values.

use anyhow::Result;

use super::grid::check_job_count;
use super::interval::Interval;
use super::random::Source;
use super::values::{self, Values};
use crate::input::{Budget, size};
use crate::params::{Params, check_name};
use crate::usage_error;

/// The parameters of a sweep, in the order in which they were first named.
#[derive(Default)]
pub struct Axes {
    axes: Vec<Axis>,
    budget: Budget,
    is_random: bool,
}

struct Axis {
    name: String,
    values: Vec<String>,
    intervals: Vec<Interval>,
}

impl Axes {
    /// No parameters yet. Those of a random sweep may have intervals.
    pub fn new(is_random: bool) -> Self {
        Self {
            is_random,
            ..Self::default()
        }
    }

    /// Adds an argument of the form `NAME=A,B,1..4`.
    pub fn add_typed(&mut self, argument: &str) -> Result<()> {
        let Some((name, list)) = argument.split_once('=') else {
            usage_error!(
                "`{argument}` is not NAME=VALUES",
                hint = "write it like lr=1e-3,3e-4, and put the command after --"
            );
        };
        self.add_values(name, values::parse(list, argument, self.is_random)?)
    }

    /// Adds values to the parameter `name`, which may have some already.
    pub fn add(&mut self, name: &str, plain: Vec<String>) -> Result<()> {
        self.add_values(
            name,
            Values {
                plain,
                intervals: Vec::new(),
            },
        )
    }

    fn add_values(&mut self, name: &str, Values { plain, intervals }: Values) -> Result<()> {
        check_name(name)?;
        for value in &plain {
            self.budget.add(size::parameter(name, value))?;
        }
        match self.axes.iter_mut().find(|axis| axis.name == name) {
            Some(axis) => {
                axis.values.extend(plain);
                axis.intervals.extend(intervals);
            }
            None => self.axes.push(Axis {
                name: name.to_owned(),
                values: plain,
                intervals,
            }),
        }
        Ok(())
    }

    /// A value that would be an interval in a random sweep, and is text in this one.
    pub fn undrawn_interval(&self) -> Option<&str> {
        let mut values = self
            .axes
            .iter()
            .flat_map(|axis| &axis.values)
            .map(String::as_str);
        values.find(|value| !self.is_random && matches!(Interval::parse(value), Some(Ok(_))))
    }

    /// What a random sweep draws from.
    pub fn into_sources(self) -> impl Iterator<Item = Source> {
        self.axes.into_iter().map(
            |Axis {
                 name,
                 values,
                 intervals,
             }| Source::Axis {
                name,
                values,
                intervals,
            },
        )
    }

    /// The factors of the sweep: one for each parameter, or with `--zip` one that pairs them all.
    pub fn factors(&self, zip: bool) -> Result<Vec<Vec<Params>>> {
        let lengths = self.axes.iter().map(|axis| axis.values.len() as u128);
        if zip && !self.axes.is_empty() {
            check_job_count(lengths.max().unwrap_or(0))?;
            return Ok(vec![zipped(&self.axes)?]);
        }
        check_job_count(lengths.fold(1, u128::saturating_mul))?;
        self.axes.chunks(1).map(zipped).collect()
    }
}

/// A row with the first value of each axis, a row with the second, and so on. There is at least one
/// axis.
fn zipped(axes: &[Axis]) -> Result<Vec<Params>> {
    let first = &axes[0];
    let mut rows = vec![Params::new(); first.values.len()];
    for axis in axes {
        if axis.values.len() != first.values.len() {
            usage_error!(
                "--zip needs lists of one length, but `{}` has {} values and `{}` has {}",
                first.name,
                first.values.len(),
                axis.name,
                axis.values.len(),
                hint = "add or remove values, or drop --zip for a grid"
            );
        }
        for (row, value) in rows.iter_mut().zip(&axis.values) {
            row.insert(axis.name.clone(), value.as_str().into());
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobSpec;
    use crate::sweep::grid::multiply;

    fn axes(arguments: &[&str]) -> Result<Axes> {
        let mut axes = Axes::default();
        for argument in arguments {
            axes.add_typed(argument)?;
        }
        Ok(axes)
    }

    /// The values of each job, with spaces between them.
    fn jobs(factors: &[Vec<Params>]) -> Result<Vec<String>> {
        let mut rows = Vec::new();
        for job in multiply(vec![JobSpec::default()], factors)? {
            let values = job.params.values().map(|value| value.as_str().unwrap());
            rows.push(Vec::from_iter(values).join(" "));
        }
        Ok(rows)
    }

    fn grid(arguments: &[&str]) -> Result<Vec<String>> {
        jobs(&axes(arguments)?.factors(false)?)
    }

    #[test]
    fn values_stay_as_typed() {
        assert_eq!(
            grid(&["lr=1e-3,0.10", "s=09..10"]).unwrap(),
            ["1e-3 09", "1e-3 10", "0.10 09", "0.10 10"]
        );
        assert_eq!(
            grid(&[r"a=[1\,2],1\..3", "a=../x"]).unwrap(),
            ["[1,2]", "1..3", "../x"]
        );
    }

    #[test]
    fn zip_pairs_the_values() {
        let factors = axes(&["a=1,2", "+b/c@d=x,y"]).unwrap().factors(true);
        assert_eq!(jobs(&factors.unwrap()).unwrap(), ["1 x", "2 y"]);
    }

    #[test]
    fn a_huge_sweep_is_refused_before_it_is_expanded() {
        for arguments in [
            &["a=0..9223372036854775807"][..],
            &["a=1..1000", "b=1..1000", "c=1..1000"],
        ] {
            let error = grid(arguments).unwrap_err();
            assert!(error.to_string().contains("the limit is 100000"));
        }
    }
}
