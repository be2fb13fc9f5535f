//! Reading the file of `--table`.

use anyhow::{Context, Result};
use serde_json::value::RawValue;

use super::csv_table;
use crate::fail;
use crate::input::{self, Budget, Input, size};
use crate::params::{Params, check_name, value_as_typed};

/// The rows of a table: CSV with a header, JSON Lines, or a JSON array of objects.
pub fn read_table(input: &Input) -> Result<Vec<Params>> {
    let rows = if input.is_json() {
        json_rows(input)?
    } else {
        csv_table::rows(input)?
    };
    if rows.is_empty() {
        fail!(
            "{} holds no rows",
            input.name,
            hint = "write a header line, then a line for each job"
        );
    }
    Ok(rows)
}

fn json_rows(input: &Input) -> Result<Vec<Params>> {
    let mut rows: Vec<Params> = Vec::new();
    let mut budget = Budget::default();
    for object in input.json_values()? {
        let mut row = json_row(object).with_context(|| input.place_of(object))?;
        if let Some(first) = rows.first() {
            let Some(ordered) = in_order_of(first, row) else {
                fail!(
                    "{}: this row has other keys than the first",
                    input.place_of(object),
                    hint = "give every row the same keys"
                );
            };
            row = ordered;
        }
        budget.add(size::object(&row))?;
        rows.push(row);
    }
    Ok(rows)
}

fn json_row(object: &RawValue) -> Result<Params> {
    let mut row = Params::new();
    for (name, value) in input::members(object)? {
        check_name(&name)?;
        row.insert(name, value_as_typed(value)?.into());
    }
    Ok(row)
}

/// `row` with its keys in the order of those of `first`. `None` if they have different keys.
fn in_order_of(first: &Params, mut row: Params) -> Option<Params> {
    if row.len() != first.len() {
        return None;
    }
    let mut ordered = Params::with_capacity(first.len());
    for name in first.keys() {
        let (name, value) = row.swap_remove_entry(name)?;
        ordered.insert(name, value);
    }
    Some(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<Params>> {
        read_table(&Input::read("f".into(), text.as_bytes(), 1 << 20)?)
    }

    #[test]
    fn tables_read_the_same_in_every_form() {
        let expected = read("lr,tag\n1e-3,\"a,b\"\n").unwrap();
        assert_eq!(expected[0]["tag"], "a,b");
        for text in [
            "\u{feff}lr;tag\r\n\r\n1e-3;a,b \r\n;\r\n",
            "lr\ttag\n# 1\t2\n1e-3\ta,b",
            "# c\n{\"lr\":1e-3,\"tag\":\"a,b\"}",
            r#"[{"lr":1e-3,"tag":"a,b"}]"#,
        ] {
            assert_eq!(read(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_wrong_row_is_refused_with_its_line() {
        for (text, start) in [
            ("a,b\n1,2\n\n3\n", "f:4: this row has 1"),
            ("# c\na,a\n1,2\n", "f:2: the column `a` appears twice"),
            (
                "a,b\n1, \"x\"\n",
                "f:2: a space comes before an opening quote",
            ),
            ("a,b\n1,\"x\n2,y\n", "f:2: a double quote is never closed"),
            ("{\"a\":1}\n{\"b\":1}", "f:2: this row has other keys"),
        ] {
            let message = read(text).unwrap_err().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
