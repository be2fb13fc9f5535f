//! Metrics in a column of CSV.

use csv::ReaderBuilder;

use super::series::{self, Series};

const DELIMITERS: [char; 3] = [',', ';', '\t'];

/// Adds the values in the column `key`. False if no line has that heading.
pub fn read(text: &str, key: &str, has_finished: bool, series: &mut Series) -> bool {
    let Some((start, delimiter)) = find_heading(text, key) else {
        return false;
    };
    let mut column = None;
    let mut width = 0;
    // Each line by itself, so that a quote which a kill left open cannot swallow the others.
    for line in text[start..].split_inclusive(['\n', '\r']) {
        let cells = cells(line, delimiter);
        // A trainer that resumes may write its heading again, and with other columns.
        if let Some(position) = cells.iter().position(|cell| cell == key) {
            (column, width) = (Some(position), cells.len());
        } else if cells.len() > 1 && cells.iter().all(|cell| is_heading(cell)) {
            column = None;
        }
        let Some(position) = column else {
            continue;
        };
        // A row that a kill has cut may have the next one joined to it.
        if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            continue;
        }
        let Some(mut cell) = cells.get(position).cloned() else {
            continue;
        };
        if delimiter != ',' && !cell.contains('(') {
            cell = cell.replace(',', ".");
        }
        let is_terminated = line.ends_with(['\n', '\r']);
        if position + 1 < cells.len() || (is_terminated && cells.len() >= width) {
            series.push_text(&cell);
        } else if cells.len() >= width {
            series.push_unterminated(&cell, has_finished);
        }
    }
    true
}

/// The headings in the first line, to help with a key that is misspelled.
pub fn keys(text: &str) -> Vec<String> {
    let line = text.lines().next().unwrap_or_default();
    let delimiter = DELIMITERS.into_iter().find(|it| line.contains(*it));
    let mut cells = delimiter.map(|it| cells(line, it)).unwrap_or_default();
    cells.retain(|cell| is_heading(cell));
    cells
}

/// Where the first line starts that has the cell `key`, and its delimiter.
fn find_heading(text: &str, key: &str) -> Option<(usize, char)> {
    let position = text.find(key)?;
    let mut start = text[..position].rfind(['\n', '\r']).map_or(0, |it| it + 1);
    for line in text[start..].split_inclusive(['\n', '\r']) {
        let has_key = |it: &char| cells(line, *it).iter().any(|cell| cell == key);
        if line.contains(key)
            && let Some(delimiter) = DELIMITERS.into_iter().find(has_key)
        {
            return Some((start, delimiter));
        }
        start += line.len();
    }
    None
}

fn cells(line: &str, delimiter: char) -> Vec<String> {
    let trimmed = |cell: &str| cell.trim().to_owned();
    // Setting up a reader costs more than all else, and most lines need none.
    if !line.contains('"') {
        return line.split(delimiter).map(trimmed).collect();
    }
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .delimiter(delimiter as u8)
        .buffer_capacity(line.len());
    let record = builder.from_reader(line.as_bytes()).into_records().next();
    let record = record.and_then(Result::ok).unwrap_or_default();
    record.iter().map(trimmed).collect()
}

fn is_heading(cell: &str) -> bool {
    cell.starts_with(char::is_alphabetic) && series::number(cell).is_none()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(text: &str, has_finished: bool) -> String {
        let mut series = Series::default();
        assert!(read(text, "loss", has_finished, &mut series));
        format!("{:?}", series.values())
    }

    #[test]
    fn tables_are_read_as_trainers_write_them() {
        for (text, expected) in [
            (
                "# loss, by epoch\n  epoch,  loss\n  1,  0.5\n  2,\n  3,  nan\n",
                "[0.5, NaN]",
            ),
            (
                "val_loss,loss\r\n9,1\r\nloss,lr\r\n2,9\r\nstep,lr\r\n9,9\r\n",
                "[1.0, 2.0]",
            ),
            ("n;loss\n1;0,5\n", "[0.5]"),
            (
                "\"a,b\",\"loss\"\n\"cut\n1,\"tensor(0.5, device='cuda:0')\"\n",
                "[0.5]",
            ),
            ("loss\n0.5\n", "[0.5]"),
            (
                "n,loss,lr\n1,0.25,9\n2,0.1\n3,0.75,9\n4,0.4,0.5,9\n",
                "[0.25, 0.75]",
            ),
        ] {
            assert_eq!(values(text, true), expected, "{text}");
        }
    }

    #[test]
    fn a_last_line_with_no_newline_counts_if_it_is_whole_and_the_job_has_finished() {
        assert_eq!(values("n,loss\n1,0.25\n2,0.75", true), "[0.25, 0.75]");
        assert_eq!(values("n,loss\n1,0.25\n2,0.75", false), "[0.25]");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_table_that_is_cut_anywhere_gives_no_false_value(
            numbers in prop::collection::vec(1..999_u32, 2..6), delimiter in "[,;\t]", tail in "|,x", cut in 0..9_usize, has_finished: bool,
        ) {
            let mut text = format!("n,loss{tail}\n");
            for number in &numbers {
                text += &format!("1,0.{number:03}{tail}\n");
            }
            let mut series = Series::default();
            read(&text[..text.len() - cut].replace(',', &delimiter), "loss", has_finished, &mut series);
            let whole = Vec::from_iter(numbers.iter().map(|it| f64::from(*it) / 1000.0));
            prop_assert!(whole.starts_with(series.values()));
            prop_assert!(series.values().len() + 2 >= whole.len());
        }
    }
}
