//! Reading a table in CSV, as spreadsheets save it and as people type it.

use std::collections::HashSet;

use anyhow::{Context, Result};
use csv::StringRecord;

use crate::fail;
use crate::input::{Budget, ENTRY_LIMIT, Input, check_size, size};
use crate::params::{Params, check_name};

/// If the header has several of these, the first in this list is the separator.
const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];

/// The rows below the header, with the header's names as keys.
pub fn rows(input: &Input) -> Result<Vec<Params>> {
    let table = Table::new(input);
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(table.separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(table.text.as_bytes());

    let mut names = Vec::new();
    let mut rows = Vec::new();
    let mut budget = Budget::default();
    for record in reader.records() {
        let record = record.with_context(|| input.name.clone())?;
        // Here a comment needs the space, since a value such as a colour may start with `#`.
        if used_columns(&record) == 0 || record[0].starts_with("# ") {
            continue;
        }
        if names.is_empty() {
            names = table.column_names(&record)?;
            continue;
        }
        table.check_row(&record, names.len())?;
        let mut row = Params::with_capacity(names.len());
        for (name, value) in names.iter().zip(&record) {
            row.insert(name.clone(), value.into());
        }
        input.check_entry_count(rows.len() + 1)?;
        budget.add(size::object(&row))?;
        rows.push(row);
    }
    Ok(rows)
}

struct Table<'a> {
    input: &'a Input,
    /// The input's text from the header on.
    text: &'a str,
    separator: u8,
    /// The text has an odd number of double quotes.
    has_odd_quotes: bool,
}

impl<'a> Table<'a> {
    fn new(input: &'a Input) -> Self {
        let mut text = input.text.as_str();
        for line in input.text.split_inclusive('\n') {
            // Excel may name its separator in a line `sep=;`.
            if !(line.trim().is_empty() || line.starts_with('#') || line.starts_with("sep=")) {
                break;
            }
            text = &text[line.len()..];
        }
        // No name can hold a separator, so the header shows which one is in use.
        let header = text.lines().next().unwrap_or_default().trim();
        let separator = SEPARATORS
            .into_iter()
            .find(|byte| header.as_bytes().contains(byte));
        Self {
            input,
            text,
            separator: separator.unwrap_or(b','),
            has_odd_quotes: !text.matches('"').count().is_multiple_of(2),
        }
    }

    fn column_names(&self, header: &StringRecord) -> Result<Vec<String>> {
        let length = header.as_slice().len() + header.len();
        check_size("the header", length as u64, ENTRY_LIMIT).with_context(|| self.place(header))?;
        let mut names: Vec<String> = Vec::new();
        let mut seen = HashSet::new();
        for name in header.iter().take(used_columns(header)) {
            check_name(name).with_context(|| {
                let place = self.place(header);
                format!("{place}: in the header, which has to come first")
            })?;
            if !seen.insert(name) {
                fail!(
                    "{}: the column `{name}` appears twice",
                    self.place(header),
                    hint = "keep one"
                );
            }
            names.push(name.to_owned());
        }
        Ok(names)
    }

    /// Fails on the mistakes that the CSV reader would silently turn into wrong values.
    fn check_row(&self, row: &StringRecord, columns: usize) -> Result<()> {
        let line = self.text_from(row).lines().next().unwrap_or_default();
        if has_space_before_quote(line, self.separator) {
            fail!(
                "{}: a space comes before an opening quote, which makes the quote part of the \
                 value",
                self.place(row),
                hint = "remove the space"
            );
        }
        if row.len() < columns || used_columns(row) > columns {
            fail!(
                "{}: this row has {} values for {columns} columns",
                self.place(row),
                row.len(),
                hint = "put a value that holds the separator in double quotes"
            );
        }
        if self.has_odd_quotes && row.iter().any(|value| value.contains('\n')) {
            fail!(
                "{}: a double quote is never closed",
                self.place(row),
                hint = "close it, or double it inside a quoted value"
            );
        }
        Ok(())
    }

    /// The text from the start of `record` to the end of the table.
    fn text_from(&self, record: &StringRecord) -> &'a str {
        let offset = record.position().map_or(0, csv::Position::byte);
        // A record's position is before any blank lines that the reader skipped.
        self.text[offset as usize..].trim_start_matches('\n')
    }

    /// `name:line` of `record`.
    fn place(&self, record: &StringRecord) -> String {
        let offset = self.input.text.len() - self.text_from(record).len();
        self.input.place(offset)
    }
}

/// The number of values up to the last one that is not empty. Spreadsheets add empty ones.
fn used_columns(record: &StringRecord) -> usize {
    let trailing = record.iter().rev().take_while(|value| value.is_empty());
    record.len() - trailing.count()
}

/// Whether a value in `line` is written as `, "x"`.
fn has_space_before_quote(line: &str, separator: u8) -> bool {
    let mut is_in_quotes = false;
    for (offset, _) in line.match_indices('"') {
        let before = &line[..offset];
        let without_spaces = before.trim_end_matches(' ');
        if !is_in_quotes && before.ends_with(' ') && without_spaces.ends_with(char::from(separator))
        {
            return true;
        }
        is_in_quotes = !is_in_quotes;
    }
    false
}
