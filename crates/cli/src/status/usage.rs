//! The tables of `--usage`.

use std::collections::BTreeMap;

use anyhow::Result;
use slurmline_core::text;
use slurmline_jobs::usage::{Hours, Sum, Usage};

use crate::{columns, output};

/// Which of a sum's hours a table shows.
type Resource = fn(&Sum) -> &Hours;

/// Prints a table for GPUs, unless no job had any, and one for CPUs.
pub fn print(usage: &Usage) -> Result<()> {
    if usage.total.gpu_hours.total() > 0.0 {
        print_table("GPU HOURS", usage, |sum| &sum.gpu_hours)?;
        output::line("")?;
    }
    print_table("CPU HOURS", usage, |sum| &sum.cpu_hours)?;
    if usage.total.unmeasured_attempts > 0 {
        let attempts = text::count(usage.total.unmeasured_attempts, "attempt");
        output::line(format!(
            "+? {attempts} ended unseen: the hours after the last save are unknown"
        ))?;
    }
    Ok(())
}

fn print_table(title: &str, usage: &Usage, resource: Resource) -> Result<()> {
    let headings = [
        title,
        "ATTEMPTS",
        "QUEUED",
        "STARTING",
        "KEPT",
        "LOST",
        "UNSAVED",
        "UNKNOWN",
        "SHARE KEPT",
    ];
    let mut rows = vec![row("total", &usage.total, resource)];
    for (heading, sums) in [("by name:", &usage.by_name), ("by cause:", &usage.by_cause)] {
        rows.push(vec![heading.to_owned()]);
        for (label, sum) in largest_first(sums, resource) {
            rows.push(row(&format!("  {label}"), sum, resource));
        }
    }
    columns::print(&headings, rows, |column| column > 0)
}

fn largest_first(sums: &BTreeMap<String, Sum>, resource: Resource) -> Vec<(&String, &Sum)> {
    let mut sums = Vec::from_iter(sums.iter().filter(|(_, sum)| resource(sum).total() > 0.0));
    sums.sort_by(|(_, first), (_, second)| {
        resource(second).total().total_cmp(&resource(first).total())
    });
    sums
}

fn row(label: &str, sum: &Sum, resource: Resource) -> Vec<String> {
    let hours = resource(sum);
    let unknown = || "unknown".to_owned();
    let unmeasured = if sum.unmeasured_attempts > 0 {
        "+?"
    } else {
        ""
    };
    vec![
        label.to_owned(),
        hours.attempts.to_string(),
        number(hours.queued),
        number(hours.starting),
        hours.kept.map_or_else(unknown, number),
        hours.lost.map_or_else(unknown, number),
        number(hours.unsaved),
        number(hours.unknown) + unmeasured,
        hours
            .kept_share
            .map_or_else(unknown, |share| format!("{:.1}%", share * 100.0)),
    ]
}

fn number(hours: f64) -> String {
    match hours {
        0.0 => "0".to_owned(),
        ..0.001 => "<0.001".to_owned(),
        ..1.0 => format!("{hours:.3}"),
        _ => format!("{hours:.1}"),
    }
}
