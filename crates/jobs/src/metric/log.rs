//! Metrics in lines of text, such as `val_loss: 0.31` or `val_loss=0.31`.

use super::series::Series;

/// How our own lines in a log start. They name checkpoints, as in `val_loss=0.31.ckpt`.
const OWN_LINE: &str = "[slurmline] ";
const RECORD_WORDS: [&str; 5] = ["best", "min", "max", "lowest", "highest"];
const QUOTES: [char; 2] = ['"', '\''];

/// Adds each number that follows `key` and a `:` or `=`.
pub fn read(text: &str, key: &str, has_finished: bool, series: &mut Series) {
    let plain;
    let mut text = text;
    if text.contains('\x1b') {
        plain = console::strip_ansi_codes(text);
        text = &plain;
    }
    for (start, _) in text.match_indices(key) {
        let (before, after) = (&text[..start], &text[start + key.len()..]);
        if before.ends_with(is_part_of_key) || is_record(before) {
            continue;
        }
        let Some((value, rest)) = value_at(after) else {
            continue;
        };
        if before
            .rsplit(['\n', '\r'])
            .next()
            .is_some_and(|line| line.starts_with(OWN_LINE))
        {
            continue;
        }
        if rest.is_empty() {
            series.push_unterminated(value, has_finished);
        } else {
            series.push_text(with_thousands(value, rest).trim_end_matches('.'));
        }
    }
}

/// So `loss` is not found in `val_loss` or `val/loss`, nor in the name of a checkpoint.
fn is_part_of_key(character: char) -> bool {
    character.is_alphanumeric() || "_/.-".contains(character)
}

/// Whether the text before a key ends as in `best val_loss: 0.1`, which is not the latest value.
fn is_record(before: &str) -> bool {
    let word = before
        .trim_end_matches(' ')
        .rsplit(|it: char| !it.is_alphabetic())
        .next();
    word.is_some_and(|word| RECORD_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)))
}

/// `1,234.5`, given `1` and `,234.5`. Elsewhere a comma ends a value.
fn with_thousands(first: &str, rest: &str) -> String {
    let mut number = first.to_owned();
    let mut rest = rest;
    while !number.contains('.')
        && let Some((group, after)) = rest.strip_prefix(',').map(first_word)
        && group
            .split('.')
            .next()
            .is_some_and(|it| it.len() == 3 && it.parse::<u32>().is_ok())
    {
        number += group;
        rest = after;
    }
    number
}

/// The word that follows a key, without the `tensor(` or the quotes around it, and all after that.
fn value_at(text: &str) -> Option<(&str, &str)> {
    let spaces = [' ', '\t'];
    let text = text.trim_start_matches(QUOTES).trim_start_matches(spaces);
    let text = text.strip_prefix([':', '='])?.trim_start_matches(spaces);
    let (word, rest) = first_word(text.trim_start_matches(QUOTES));
    match rest.strip_prefix('(') {
        Some(inside) if word.parse::<f64>().is_err() => Some(first_word(inside)),
        _ => Some((word, rest)),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let end = text.find(|it: char| !it.is_alphanumeric() && !"_.+-".contains(it));
    text.split_at(end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(text: &str) -> Vec<f64> {
        let mut series = Series::default();
        read(text, "loss", false, &mut series);
        series.values().to_vec()
    }

    #[test]
    fn lines_are_read_as_trainers_print_them() {
        for line in [
            "loss: 0.5 (0.7)  lr: 9",
            "{'loss': '0.5', 'eval_loss': 9}",
            "\r 50%|##  | 1/2 [00:01, loss=5e-1, v_num=0]",
            "\x1b[32mloss\x1b[0m = \x1b[1m0.5\x1b[0m",
            "loss=tensor(0.5000, device='cuda:0')",
            "loss: np.float64(0.5)",
            "The final loss: 0.5.",
            "loss: 0.5, Best loss: 0.1",
            "loss=0,000.5,100",
        ] {
            assert_eq!(values(&format!("{line}\n")), [0.5], "{line}");
        }
    }

    #[test]
    fn other_keys_and_names_of_files_give_nothing() {
        let text = "val_loss: 1\nval/loss=1\nloss_scale: 1\nloss: info\nsaved loss=0.3.ckpt\n\
                    [slurmline] attempt 1 offered loss=1\nloss:\n1\nloss: 0.3";
        assert_eq!(values(text), [0.0; 0]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_value_is_found_among_any_other_text(before in "[^\x1b\u{9b}]{0,12}", value: i32, sign in ": ?| ?= ?", after in "\\PC{0,12}") {
            let value = f64::from(value) / 64.0;
            prop_assert_eq!(values(&format!("{before} loss{sign}{value:e} {after}\n")), [value]);
        }
    }
}
