//! Putting runs in the order of a number that they wrote.

use std::cmp::Ordering;
use std::collections::HashSet;

use rayon::prelude::*;
use slurmline_core::history::State;
use slurmline_core::record::{METRIC_KEY, METRIC_SOURCE_KEY, Record};
use slurmline_core::report::Reporter;
use slurmline_core::{error, text};

use crate::job_ref::JobRef;
use crate::metric::{Metric, Series};
use crate::records;
use crate::status::Status;

/// A trend has at most this many points.
const TREND_POINTS: usize = 20;

/// How to rank.
#[derive(Clone, Debug)]
pub struct Order {
    /// By which number.
    pub metric: Metric,
    /// The greatest is the best.
    pub is_descending: bool,
    /// Keep only this many of the runs that have a value.
    pub top: Option<usize>,
}

/// A job with its number.
pub struct Ranked {
    /// The job.
    pub job: JobRef,
    /// Its status.
    pub status: Status,
    /// The value that it is ranked by.
    pub value: Option<f64>,
    /// Some of its values at even distances, with the first and the last. They need not be finite.
    pub trend: Vec<f64>,
}

/// `jobs` from best to worst, and then those with no value. `reporter` is told how many those are.
pub fn rank(jobs: Vec<(JobRef, Status)>, order: &Order, reporter: &dyn Reporter) -> Vec<Ranked> {
    let mut ranked: Vec<Ranked> = one_for_each_dir(jobs)
        .into_par_iter()
        .map(|(job, status)| Ranked::read(job, status, &order.metric, reporter))
        .collect();
    ranked.sort_by(|first, second| match (first.value, second.value) {
        (Some(first), Some(second)) if order.is_descending => second.total_cmp(&first),
        (Some(first), Some(second)) => first.total_cmp(&second),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => Ordering::Equal,
    });
    let with_value = ranked.partition_point(|it| it.value.is_some());
    if with_value < ranked.len() {
        reporter.note(&describe_missing(&ranked, with_value, &order.metric));
    }
    if let Some(top) = order.top {
        ranked.truncate(top.min(with_value));
    }
    ranked
}

impl Ranked {
    /// Its record, with its status and its value.
    pub fn record(&self, metric: &Metric) -> Record {
        let mut record = records::record_with_status(&self.job, &self.status);
        record
            .extra
            .insert(METRIC_KEY.to_owned(), self.value.into());
        record
            .extra
            .insert(METRIC_SOURCE_KEY.to_owned(), metric.to_string().into());
        record
    }

    fn read(job: JobRef, status: Status, metric: &Metric, reporter: &dyn Reporter) -> Self {
        let mut series = Series::default();
        if let Some(run) = job.run() {
            match metric.read(run, status.state == State::Finished) {
                Ok(read) => series = read,
                Err(failure) => reporter.warn(&error::one_line(&failure)),
            }
        }
        let values = series.values();
        let points = values.len().min(TREND_POINTS);
        let at = |point: usize| values[point * (values.len() - 1) / (points - 1).max(1)];
        Self {
            job,
            status,
            value: series.last(),
            trend: (0..points).map(at).collect(),
        }
    }
}

/// Jobs that have had one directory share its files, so only the latest of them is ranked.
fn one_for_each_dir(mut jobs: Vec<(JobRef, Status)>) -> Vec<(JobRef, Status)> {
    let mut dirs = HashSet::new();
    jobs.reverse();
    jobs.retain(|(job, _)| job.run().is_none_or(|run| dirs.insert(run.dir.clone())));
    jobs.reverse();
    jobs
}

fn describe_missing(ranked: &[Ranked], with_value: usize, metric: &Metric) -> String {
    let missing = &ranked[with_value..];
    let mut message = format!(
        "no value for {metric} in {} of {}",
        missing.len(),
        text::count(ranked.len(), "run")
    );
    let diverged = missing.iter().filter(|it| !it.trend.is_empty()).count();
    if diverged > 0 {
        message += &format!("; in {diverged} the last is NaN or infinite");
    } else if with_value == 0 {
        let mut runs = missing.iter().rev().filter_map(|it| it.job.run());
        match runs.find_map(|run| metric.keys_in(run)) {
            None => message += &format!("; none has {} in its run directory", metric.file_name()),
            Some(keys) if keys.is_empty() => {}
            Some(keys) => {
                let all = format!("the file has {}", text::short_list(&keys));
                message += &format!(
                    "; {}",
                    text::suggest(metric.key(), keys.iter().map(String::as_str), &all)
                );
            }
        }
    }
    message
}
