//! The files that a sweep reads: lists of values and tables of rows.

use anyhow::{Context, Result};

use crate::fail;
use crate::input::{self, Input, MAX_JOBS};
use crate::params::{Params, check_name, value_as_typed};

/// One value per line, or a YAML (and so a JSON) list.
pub fn read_list(input: &Input) -> Result<Vec<String>> {
    let first = input.lines().next().map_or("", |(_, line)| line);
    let named_yaml = [".yaml", ".yml", ".json"]
        .iter()
        .any(|extension| input.name.ends_with(extension));
    let is_item = first
        .strip_prefix('-')
        .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t']));
    let is_flow = first.starts_with('[')
        && (named_yaml || input.lines().count() == 1 || !first.ends_with(']'));
    let values: Vec<String> = if is_item
        || is_flow
        || first.starts_with("---")
        || first.starts_with("%YAML")
    {
        match serde_saphyr::from_str(&input.text) {
            Ok(values) => values,
            Err(error) => {
                fail!("{}: {}", input.name, error.to_string().lines().next().unwrap_or_default();
                "write a flat list, with each value after `- ` on its own line")
            }
        }
    } else if first.ends_with(':') || named_yaml && (first.contains(": ") || first.starts_with('{'))
    {
        fail!("{} is a mapping, not a list", input.name; "list the config files to launch, each after `- `");
    } else {
        input
            .lines()
            .take(MAX_JOBS + 1)
            .map(|(_, line)| {
                line.split(" #")
                    .next()
                    .unwrap_or(line)
                    .trim_end()
                    .to_owned()
            })
            .collect()
    };
    if values.is_empty() {
        fail!("{} holds no values", input.name; "write one value per line");
    }
    Ok(values)
}

/// CSV with a header (comma, semicolon or tab), JSON Lines, or a JSON array of objects.
pub fn read_table(input: &Input) -> Result<Vec<Params>> {
    let rows = if input.is_json() {
        json_rows(input)?
    } else {
        csv_rows(input)?
    };
    if rows.is_empty() {
        fail!("{} holds no rows", input.name; "write a header line, then a line for each job");
    }
    Ok(rows)
}

fn json_rows(input: &Input) -> Result<Vec<Params>> {
    let member = |(name, value): (String, _)| {
        check_name(&name).and_then(|()| Ok((name, value_as_typed(value)?.into())))
    };
    let mut rows: Vec<Params> = Vec::new();
    for object in input.json_values()? {
        let row =
            input::members(object).and_then(|members| members.into_iter().map(member).collect());
        let mut row: Params = row.with_context(|| input.place_of(object))?;
        if let Some(first) = rows.first() {
            if row.len() != first.len() || !first.keys().all(|name| row.contains_key(name)) {
                fail!("{}: this row has other keys than the first", input.place_of(object);
                    "give every row the same keys");
            }
            row = first
                .keys()
                .filter_map(|name| row.swap_remove_entry(name))
                .collect();
        }
        rows.push(row);
    }
    Ok(rows)
}

fn csv_rows(input: &Input) -> Result<Vec<Params>> {
    // Before the header, `#` starts a comment and Excel may name its separator; below it, only `# ` does, since a
    // value such as a colour may start with `#`.
    let preamble =
        |line: &&str| line.trim().is_empty() || line.starts_with('#') || line.starts_with("sep=");
    let start: usize = input
        .text
        .split_inclusive('\n')
        .take_while(preamble)
        .map(str::len)
        .sum();
    let text = &input.text[start..];
    let header = text.lines().next().unwrap_or_default().trim();
    // No name can hold a separator, so the header shows which one is in use.
    let separator = [b',', b';', b'\t']
        .into_iter()
        .find(|byte| header.as_bytes().contains(byte))
        .unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);
    let mut names: Vec<String> = Vec::new();
    let mut rows = Vec::new();
    for line in reader
        .from_reader(text.as_bytes())
        .records()
        .take(2 * MAX_JOBS)
    {
        let line = line.with_context(|| input.name.clone())?;
        let offset = line
            .position()
            .map_or(0, |position| position.byte() as usize);
        let place =
            || input.place(input.text.len() - text[offset..].trim_start_matches('\n').len());
        let used = line.len()
            - line
                .iter()
                .rev()
                .take_while(|value| value.is_empty())
                .count();
        if used == 0 || line[0].starts_with("# ") {
            continue;
        }
        if names.is_empty() {
            for name in line.iter().take(used) {
                check_name(name).with_context(|| {
                    format!("{}: in the header, which has to come first", place())
                })?;
                if names.iter().any(|earlier| earlier == name) {
                    fail!("{}: the column `{name}` appears twice", place(); "keep one");
                }
                names.push(name.to_owned());
            }
        } else if text[offset..]
            .trim_start_matches('\n')
            .lines()
            .next()
            .is_some_and(|raw| opens_late(raw, separator))
        {
            fail!("{}: a space comes before an opening quote, which makes the quote part of the value", place();
                "remove the space");
        } else if line.len() < names.len() || used > names.len() {
            fail!("{}: this row has {} values for {} columns", place(), line.len(), names.len();
                "put a value that holds the separator in double quotes");
        } else if line.iter().any(|value| value.contains('\n'))
            && !text.matches('"').count().is_multiple_of(2)
        {
            fail!("{}: a double quote is never closed", place();
                "close it, or double it inside a quoted value");
        } else {
            rows.push(
                names
                    .iter()
                    .cloned()
                    .zip(line.iter().map(Into::into))
                    .collect(),
            );
        }
    }
    Ok(rows)
}

/// Whether a value in `row` is written as `, "x"`.
fn opens_late(row: &str, separator: u8) -> bool {
    let mut outside = row
        .split('"')
        .step_by(2)
        .take(row.matches('"').count().div_ceil(2));
    outside.any(|before| {
        before.ends_with(' ')
            && before
                .trim_end_matches(' ')
                .ends_with(char::from(separator))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input(text: &str) -> Input {
        Input::read("f".into(), text.as_bytes(), 1 << 20).unwrap()
    }

    #[test]
    fn lists_read_the_same_in_every_form() {
        for text in [
            "1e-3 # first\n010\n",
            "\u{feff}# c\r\n\r\n1e-3  \r\n010",
            "---\n- 1e-3 # c\n- '010'\n",
            "[1e-3, 010]",
        ] {
            assert_eq!(read_list(&input(text)).unwrap(), ["1e-3", "010"], "{text}");
        }
    }

    #[test]
    fn tables_read_the_same_in_every_form() {
        let expected = read_table(&input("lr,tag\n1e-3,\"a,b\"\n")).unwrap();
        assert_eq!(expected[0]["tag"], "a,b");
        for text in [
            "\u{feff}lr;tag\r\n\r\n1e-3;a,b \r\n;\r\n",
            "lr\ttag\n# 1\t2\n1e-3\ta,b",
            "# c\n{\"lr\":1e-3,\"tag\":\"a,b\"}",
            r#"[{"lr":1e-3,"tag":"a,b"}]"#,
        ] {
            assert_eq!(read_table(&input(text)).unwrap(), expected, "{text}");
        }
        assert!(
            read_table(&input("a,b\n1,2\n\n3\n"))
                .unwrap_err()
                .to_string()
                .starts_with("f:4: this row has 1")
        );
    }
}
