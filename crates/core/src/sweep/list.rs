//! Reading the file of `--list`.

use anyhow::Result;

use crate::fail;
use crate::input::{Input, MAX_JOBS};

/// JSON is YAML too.
const YAML_EXTENSIONS: &[&str] = &[".yaml", ".yml", ".json"];

/// The values of a list: one on each line, or a YAML or JSON list.
pub fn read_list(input: &Input) -> Result<Vec<String>> {
    let values = if is_yaml_list(input) {
        yaml_values(input)?
    } else if is_yaml_mapping(input) {
        fail!(
            "{} is a mapping, not a list",
            input.name,
            hint = "list the config files to launch, each after `- `"
        );
    } else {
        line_values(input)
    };
    input.check_entry_count(values.len())?;
    if values.is_empty() {
        fail!(
            "{} holds no values",
            input.name,
            hint = "write one value per line"
        );
    }
    Ok(values)
}

fn is_yaml_list(input: &Input) -> bool {
    let first = input.first_line();
    if first.starts_with('[') {
        // Several lines such as `[64, 64]` are a value each.
        return has_yaml_name(input) || !first.ends_with(']') || input.lines().count() == 1;
    }
    let starts = ["- ", "-\t", "---", "%YAML"];
    first == "-" || starts.iter().any(|start| first.starts_with(start))
}

/// Whether it is probably a config file that was given in place of a list of them.
fn is_yaml_mapping(input: &Input) -> bool {
    let first = input.first_line();
    if first.ends_with(':') {
        return true;
    }
    has_yaml_name(input) && (first.contains(": ") || first.starts_with('{'))
}

fn has_yaml_name(input: &Input) -> bool {
    let mut extensions = YAML_EXTENSIONS.iter();
    extensions.any(|extension| input.name.ends_with(extension))
}

fn yaml_values(input: &Input) -> Result<Vec<String>> {
    match serde_saphyr::from_str(&input.text) {
        Ok(values) => Ok(values),
        Err(error) => {
            // The other lines of the message quote the file.
            let message = error.to_string();
            fail!(
                "{}: {}",
                input.name,
                message.lines().next().unwrap_or_default(),
                hint = "write a flat list, with each value after `- ` on its own line"
            )
        }
    }
}

fn line_values(input: &Input) -> Vec<String> {
    let mut values = Vec::new();
    // One value over the limit is enough for the sweep to be refused.
    for (_, line) in input.lines().take(MAX_JOBS + 1) {
        let value = match line.split_once(" #") {
            Some((value, _comment)) => value.trim_end(),
            None => line,
        };
        values.push(value.to_owned());
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_read_the_same_in_every_form() {
        for text in [
            "1e-3 # first\n010\n",
            "\u{feff}# c\r\n\r\n1e-3  \r\n010",
            "---\n- 1e-3 # c\n- '010'\n",
            "[1e-3, 010]",
        ] {
            let input = Input::read("f".into(), text.as_bytes(), 1 << 20).unwrap();
            assert_eq!(read_list(&input).unwrap(), ["1e-3", "010"], "{text}");
        }
    }
}
