//! The spellings that sbatch and srun take and clap does not: a long flag that is cut short, and a
//! command with no `--` before it.

use std::ffi::OsString;

use anyhow::Result;
use clap::{Arg, Command};
use slurmline_core::options::sbatch_names;
use slurmline_core::{text, usage_error};

/// The words of a call of `command`, with its program's name first.
pub fn as_clap_takes_them(
    command: &Command,
    mut words: impl Iterator<Item = OsString>,
) -> Result<Vec<OsString>> {
    let has = |id: &str| command.get_arguments().any(|arg| arg.get_id() == id);
    if !has("partition") {
        return Ok(words.collect());
    }
    // Other programs have words of their own beside their flags.
    let takes_bare_command = has("dash");
    let mut result = Vec::from_iter(words.next());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let takes_next = if text == "--" {
            result.push(word);
            break;
        } else if let Some(long) = text.strip_prefix("--") {
            let name = long.split('=').next().unwrap_or_default();
            let (full_name, takes_value) = long_flag(command, name)?;
            result.push(if full_name == name {
                word
            } else {
                text.replacen(name, &full_name, 1).into()
            });
            takes_value && !long.contains('=')
        } else if let Some(letters) = text.strip_prefix('-') {
            result.push(word);
            last_letter_takes_value(command, letters)
        } else if takes_bare_command {
            result.extend(["--".into(), word]);
            break;
        } else {
            result.push(word);
            false
        };
        if takes_next {
            result.extend(words.next());
        }
    }
    result.extend(words);
    Ok(result)
}

/// The flag that `--name` stands for, and whether the next word is its value.
fn long_flag(command: &Command, name: &str) -> Result<(String, bool)> {
    let find = |name: &str| {
        let is_named = |arg: &&Arg| {
            arg.get_long() == Some(name)
                || arg.get_all_aliases().is_some_and(|all| all.contains(&name))
        };
        command.get_arguments().find(is_named)
    };
    if let Some(arg) = find(name) {
        return Ok((name.to_owned(), takes_value(arg)));
    }
    match name {
        "help" | "usage" => return Ok(("help".to_owned(), false)),
        "version" => return Ok((name.to_owned(), false)),
        _ => {}
    }
    if let Some(full_name) = sbatch_names::long(name).map(|option| option.name())
        && let Some(arg) = find(&full_name)
    {
        return Ok((full_name, takes_value(arg)));
    }
    let longs = || command.get_arguments().filter_map(Arg::get_long);
    let started: Vec<_> = longs().filter(|long| long.starts_with(name)).collect();
    let hint = match text::nearest(name, longs()) {
        Some(near) => format!("did you mean --{near}?"),
        None if !started.is_empty() => format!("did you mean --{}?", started.join(", --")),
        None => "a trainer's own options go after its command, as in `-- python train.py --lr 1`; \
             --help lists ours"
            .to_owned(),
    };
    usage_error!(
        "there is no option --{}",
        text::single_line(name),
        hint = "{hint}"
    )
}

/// In `-Hp`, the letters up to the first that takes a value are flags. The rest is its value.
fn last_letter_takes_value(command: &Command, letters: &str) -> bool {
    let has_value = |letter: char| {
        let mut args = command.get_arguments();
        args.any(|arg| arg.get_short() == Some(letter) && takes_value(arg))
    };
    letters
        .find(has_value)
        .is_some_and(|position| position + 1 == letters.len())
}

fn takes_value(arg: &Arg) -> bool {
    let takes_none = arg
        .get_num_args()
        .is_some_and(|range| range.min_values() == 0);
    arg.get_action().takes_values() && !takes_none
}
