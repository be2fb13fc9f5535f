//! Cells that a spreadsheet may have put into a table, and that are no parameters.

use crate::params::Params;
use crate::text;

/// What spreadsheets call the row below the data.
const TOTALS: [&str; 7] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "average",
    "mean",
    "summe",
];

/// A warning for each kind of doubtful cell in `rows`, which are those of the table `name`.
pub fn doubts(name: &str, rows: &[Params]) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(cell) = first_cell(name, rows, 0, has_decimal_comma) {
        warnings.push(format!(
            "{cell} is passed on with its comma; for a number, write a point"
        ));
    }
    let is_total =
        |value: &str| TOTALS.contains(&value.trim_end_matches(':').to_lowercase().as_str());
    // `mean` and `sum` are also reductions, and then other rows have such words too.
    if rows.len() > 1
        && first_cell(name, &rows[..rows.len() - 1], 0, is_total).is_none()
        && let Some(cell) = first_cell(name, rows, rows.len() - 1, is_total)
    {
        warnings.push(format!(
            "{cell} becomes a job; if it is a row of totals, remove it"
        ));
    }
    warnings
}

fn first_cell(
    name: &str,
    rows: &[Params],
    from: usize,
    is_meant: impl Fn(&str) -> bool,
) -> Option<String> {
    for (number, row) in (1..).zip(rows).skip(from) {
        for (column, value) in row {
            if let Some(value) = value.as_str().filter(|value| is_meant(value)) {
                let value = text::single_line(value);
                return Some(format!(
                    "{name}: `{value}` in row {number}, column `{column}`,"
                ));
            }
        }
    }
    None
}

/// `0,001` and `1,5E-03`.
fn has_decimal_comma(value: &str) -> bool {
    value.contains(',')
        && !value.contains('.')
        && !value.ends_with(',')
        && value.replacen(',', ".", 1).parse::<f64>().is_ok()
}
