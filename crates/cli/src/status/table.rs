//! The table of runs.

use std::collections::BTreeMap;

use comfy_table::{ColumnConstraint, ContentArrangement, Row, Table, Width, presets};
use rayon::prelude::*;
use slurmline_core::output::single_line;
use slurmline_core::{clock, paths};
use slurmline_jobs::status::{JobRef, Status};

use super::detail::checkpoint;

const HEADINGS: [&str; 6] = ["ID", "NAME", "STATE", "ATTEMPTS", "TIME", "CHECKPOINT"];

/// With `fold`, the elements of an array share a line.
pub fn render(jobs: &[(JobRef, Status)], fold: bool) -> String {
    let array = |job: &JobRef| {
        job.run()
            .filter(|run| fold && run.submission.array)
            .map(|run| run.submission.uuid)
    };
    let groups: Vec<_> = jobs
        .chunk_by(|a, b| array(&a.0).is_some() && array(&a.0) == array(&b.0))
        .collect();
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(HEADINGS);
    let rows: Vec<_> = groups.into_par_iter().map(row).collect();
    let widest_state = rows
        .iter()
        .map(|cells| cells[2].len().min(999) as u16)
        .max()
        .unwrap_or(0);
    for cells in rows {
        let mut row = Row::from(cells);
        row.max_height(1);
        table.add_row(row);
    }
    if let Some(width) = terminal_width() {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width)
            .set_truncation_indicator("…");
    }
    for (heading, column) in HEADINGS.iter().zip(table.column_iter_mut()) {
        column.set_padding((0, 2)).set_delimiter('\0');
        if !["NAME", "STATE"].contains(heading) {
            column.set_constraint(ColumnConstraint::ContentWidth);
        } else if *heading == "STATE" {
            // A long name gives way before a count of failures does.
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(
                widest_state.min(24) + 2,
            )));
        }
    }
    table.trim_fmt()
}

fn row(group: &[(JobRef, Status)]) -> [String; 6] {
    let (job, status) = &group[0];
    let name = |job: &JobRef| {
        job.run()
            .map_or(String::new(), |run| single_line(run.name()))
    };
    let reason = group
        .iter()
        .filter(|(_, status)| status.state.is_live())
        .find_map(|(_, status)| status.reason.as_ref());
    let reason = reason.map_or(String::new(), |reason| {
        format!(" ({})", single_line(reason))
    });
    let (id, name, state) = match (group.len(), job.run()) {
        (2.., Some(run)) => {
            let mut counts = BTreeMap::<_, usize>::new();
            group
                .iter()
                .for_each(|(_, status)| *counts.entry(status.state).or_default() += 1);
            let counts: Vec<_> = counts
                .iter()
                .map(|(state, count)| format!("{count} {state}"))
                .collect();
            let (first, others) = (name(job), group.iter().map(|(job, _)| name(job)));
            let shared = others
                .map(|other| {
                    first
                        .chars()
                        .zip(other.chars())
                        .take_while(|(a, b)| a == b)
                        .count()
                })
                .min()
                .unwrap_or(0);
            let stem: String = first.chars().take(shared).collect();
            (
                run.id.whole().to_string(),
                if stem == first { stem } else { stem + "*" },
                counts.join(", ") + &reason,
            )
        }
        _ => (
            single_line(&job.label()),
            name(job),
            format!("{}{reason}", status.state),
        ),
    };
    let attempts: usize = group.iter().map(|(_, status)| status.attempts.len()).sum();
    let used: f64 = group
        .iter()
        .flat_map(|(_, status)| {
            status
                .attempts
                .iter()
                .filter_map(|attempt| status.duration_of(attempt))
        })
        .sum();
    let saved = |(job, _): &(JobRef, Status)| Some(checkpoint(job.run()?)?.time());
    // In a large sweep the newest checkpoint is that of a job which started late.
    let mut started: Vec<_> = group
        .iter()
        .filter(|(_, status)| !status.attempts.is_empty())
        .collect();
    started.sort_by_key(|(_, status)| {
        std::cmp::Reverse((
            status.state.is_live(),
            status.attempts.last().map(|last| last.started as u64),
        ))
    });
    let newest = started
        .into_iter()
        .take(16)
        .filter_map(saved)
        .reduce(f64::max);
    let age = newest.map_or("-".to_owned(), |time| {
        format!("{} ago", clock::brief(clock::now() - time))
    });
    [
        id,
        name,
        state,
        attempts.to_string(),
        if attempts == 0 {
            "-".into()
        } else {
            clock::brief(used)
        },
        age,
    ]
}

fn terminal_width() -> Option<u16> {
    let measured = rustix::termios::tcgetwinsize(std::io::stdout())
        .ok()
        .map(|size| size.ws_col)
        .filter(|width| *width > 0);
    measured.or_else(|| paths::variable("COLUMNS")?.parse().ok())
}
