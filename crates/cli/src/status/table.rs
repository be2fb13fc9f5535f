//! The table of runs.

use anyhow::Result;
use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use rayon::prelude::*;
use slurmline_core::text::single_line;
use slurmline_core::{clock, paths};
use slurmline_jobs::listing::Row;

use crate::output;

const HEADINGS: [&str; 6] = ["ID", "NAME", "STATE", "ATTEMPTS", "TIME", "CHECKPOINT"];
const NAME_COLUMN: usize = 1;
const STATE_COLUMN: usize = 2;

/// The space after each column.
const GAP: u16 = 2;
/// How much of a state is shown however narrow the terminal is.
const PROTECTED_STATE_WIDTH: usize = 24;

/// The text in each column of one row.
type Cells = [String; HEADINGS.len()];

/// Prints the table. Names and states are cut if it does not fit the terminal.
pub fn print(rows: &[Row]) -> Result<()> {
    let rows: Vec<Cells> = rows.par_iter().map(cells).collect();
    let widest_state = rows.iter().map(|cells| cells[STATE_COLUMN].len()).max();

    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(HEADINGS);
    for cells in rows {
        let mut row = comfy_table::Row::from(cells);
        row.max_height(1);
        table.add_row(row);
    }
    lay_out(&mut table, widest_state.unwrap_or(0));
    for line in table.trim_fmt().lines() {
        output::line(line)?;
    }
    Ok(())
}

fn lay_out(table: &mut Table, widest_state: usize) {
    if let Some(width) = terminal_width() {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width)
            .set_truncation_indicator("…");
    }
    for (position, column) in table.column_iter_mut().enumerate() {
        // No cell holds this delimiter, so a cell is cut at the column's edge and not at a space.
        column.set_padding((0, GAP)).set_delimiter('\0');
        if position == STATE_COLUMN {
            // A long name gives way before a count of failures does.
            let width = widest_state.min(PROTECTED_STATE_WIDTH) as u16 + GAP;
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(width)));
        } else if position != NAME_COLUMN {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
}

fn cells(row: &Row) -> Cells {
    let time = if row.attempts == 0 {
        "-".to_owned()
    } else {
        clock::brief(row.seconds)
    };
    let checkpoint_age = match row.checkpoint_time {
        Some(written) => format!("{} ago", clock::brief(clock::now() - written)),
        None => "-".to_owned(),
    };
    [
        single_line(&row.label),
        single_line(&row.name),
        state_cell(row),
        row.attempts.to_string(),
        time,
        checkpoint_age,
    ]
}

/// `running` for one job, and `3 pending, 2 running (Resources)` for an array.
fn state_cell(row: &Row) -> String {
    let mut parts = Vec::new();
    for (state, count) in &row.states {
        if row.jobs == 1 {
            parts.push(state.to_string());
        } else {
            parts.push(format!("{count} {state}"));
        }
    }
    let mut cell = parts.join(", ");
    if let Some(reason) = row.reason {
        cell += &format!(" ({})", single_line(reason));
    }
    cell
}

fn terminal_width() -> Option<u16> {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col > 0 => Some(size.ws_col),
        _ => paths::variable("COLUMNS")?.parse().ok(),
    }
}
