//! The table of ranked runs.

use std::io::IsTerminal;

use anyhow::Result;
use slurmline_core::params::{self, Params};
use slurmline_jobs::metric::Metric;
use slurmline_jobs::ranking::Ranked;

use crate::columns;

const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Beyond this many different parameters, the runs are not of one sweep and share one column.
const MAX_PARAMETER_COLUMNS: usize = 12;
const SIGNIFICANT_DIGITS: usize = 6;

/// Prints each run with its parameters and its value, and on a terminal with its trend.
pub fn print(ranked: &[Ranked], metric: &Metric) -> Result<()> {
    if ranked.is_empty() {
        return Ok(());
    }
    let mut names: Vec<&str> = Vec::new();
    for name in ranked.iter().filter_map(params_of).flat_map(Params::keys) {
        if names.len() <= MAX_PARAMETER_COLUMNS && !names.contains(&name.as_str()) {
            names.push(name);
        }
    }
    let has_columns = names.len() <= MAX_PARAMETER_COLUMNS;
    let mut headings = vec!["ID", "NAME", "STATE"];
    headings.extend(if has_columns {
        &names[..]
    } else {
        &["PARAMETERS"]
    });
    headings.push(metric.key());
    let is_terminal = std::io::stdout().is_terminal();
    if is_terminal {
        headings.push("TREND");
    }

    let none = Params::new();
    let mut rows = Vec::with_capacity(ranked.len());
    for one in ranked {
        let name = one.job.run().map_or("", |run| run.name());
        let mut row = vec![
            one.job.label(),
            name.to_owned(),
            one.status.state.to_string(),
        ];
        let params = params_of(one).unwrap_or(&none);
        let value_of = |name: &str| params::get(params, name).unwrap_or("-").to_owned();
        if has_columns {
            row.extend(names.iter().map(|name| value_of(name)));
        } else {
            let pairs = params
                .keys()
                .map(|name| format!("{name}={}", value_of(name)));
            row.push(Vec::from_iter(pairs).join(" "));
        }
        row.push(
            one.trend
                .last()
                .map_or("-".to_owned(), |value| number(*value)),
        );
        if is_terminal {
            row.push(sparkline(&one.trend));
        }
        rows.push(row);
    }
    columns::print(&headings, rows, |_| false)
}

fn params_of(ranked: &Ranked) -> Option<&Params> {
    Some(&ranked.job.run()?.job.spec.params)
}

fn number(value: f64) -> String {
    let decimals = SIGNIFICANT_DIGITS - 1;
    let rounded: f64 = format!("{value:.decimals$e}").parse().unwrap_or(value);
    // Unlike `{}`, this has an exponent for very small and very large numbers.
    format!("{rounded:?}").trim_end_matches(".0").to_owned()
}

/// The values between their own least and greatest. One that is not finite leaves a gap.
fn sparkline(values: &[f64]) -> String {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let low = finite().fold(f64::INFINITY, f64::min);
    let high = finite().fold(f64::NEG_INFINITY, f64::max);
    let top = LEVELS.len() - 1;
    let level = |value: f64| ((value - low) / (high - low) * top as f64).round() as usize;
    let symbol = |value: &f64| {
        if value.is_finite() {
            LEVELS[level(*value).min(top)]
        } else {
            '·'
        }
    };
    values.iter().map(symbol).collect()
}
