//! A table whose columns are as wide as their cells.

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use slurmline_core::text::single_line;

use crate::output;

/// The space after each column.
const GAP: u16 = 2;

/// Prints `rows` below `headings`. The columns for which `is_number` is true are aligned right.
pub fn print(
    headings: &[&str],
    rows: Vec<Vec<String>>,
    is_number: impl Fn(usize) -> bool,
) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(headings.iter().map(|heading| single_line(heading)));
    for row in rows {
        table.add_row(row.iter().map(|cell| single_line(cell)));
    }
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, GAP));
        if is_number(position) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt().lines().try_for_each(output::line)
}
