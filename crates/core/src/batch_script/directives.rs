//! A script's `#SBATCH` lines as a layer of options.

use std::path::Path;
use std::vec::IntoIter;

use anyhow::{Context, Result};

use super::words::{self, Word};
use crate::options::sbatch_names::{self, Arity, SbatchOption};
use crate::options::{Key, Layer};
use crate::report::Reporter;
use crate::units::digits;
use crate::{text, usage_error};

/// Reads the directives of `script`, which is called `name`. Relative paths start at `base`.
pub fn read(script: &str, name: &str, base: &Path, reporter: &dyn Reporter) -> Result<Layer> {
    let mut words = Vec::new();
    for (line, text) in words::directive_lines(script) {
        let Some(on_line) = words::split(text) else {
            usage_error!("{name}:{line}: a quote is not closed", hint = "close it");
        };
        words.extend(on_line.into_iter().map(|word| (line, word)));
    }
    let mut layer = Layer::default();
    let mut words = words.into_iter();
    while let Some((line, word)) = words.next() {
        let place = || format!("{name}:{line}");
        for (option, value) in options_in(&word, &mut words).with_context(place)? {
            let flag = option.name();
            if matches!(&*flag, "wait" | "test-only" | "wrap") {
                reporter.warn(&format!(
                    "{}: --{flag} has an effect only as a flag",
                    place()
                ));
            } else {
                add(&mut layer, &flag, value, base).with_context(place)?;
            }
        }
    }
    Ok(layer)
}

/// The options in `word`, each with its value. One may take the next of `rest`.
fn options_in(word: &str, rest: &mut IntoIter<Word>) -> Result<Vec<(SbatchOption, String)>> {
    if let Some(long) = word.strip_prefix("--") {
        let (name, attached) = match long.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (long, None),
        };
        let Some(option) = sbatch_names::long(name) else {
            let names: Vec<_> = sbatch_names::all()
                .map(|it| format!("--{}", it.name()))
                .collect();
            let flag = format!("--{name}");
            let hint = text::suggest(&flag, names.iter().map(String::as_str), "see `man sbatch`");
            usage_error!("sbatch has no option {flag}", hint = "{hint}");
        };
        let value = value_of(&option, attached, rest)?;
        return Ok(vec![(option, value)]);
    }
    let Some(letters) = word.strip_prefix('-') else {
        if word.eq_ignore_ascii_case("hetjob") || word.eq_ignore_ascii_case("packjob") {
            usage_error!(
                "heterogeneous jobs are not supported",
                hint = "submit it with sbatch"
            );
        }
        usage_error!(
            "`{word}` is no option",
            hint = "quote a value that holds spaces"
        );
    };
    let mut options = Vec::new();
    for (position, letter) in letters.char_indices() {
        let Some(option) = sbatch_names::short(letter) else {
            usage_error!("sbatch has no option -{letter}", hint = "see `man sbatch`");
        };
        let takes_value = option.arity != Arity::None;
        let attached = Some(&letters[position + 1..]).filter(|it| takes_value && !it.is_empty());
        let value = value_of(&option, attached, rest)?;
        options.push((option, value));
        if takes_value {
            break;
        }
    }
    Ok(options)
}

fn value_of(
    option: &SbatchOption,
    attached: Option<&str>,
    rest: &mut IntoIter<Word>,
) -> Result<String> {
    match (attached, option.arity) {
        (Some(value), _) => Ok(value.to_owned()),
        (None, Arity::None | Arity::Optional) => Ok("true".to_owned()),
        (None, Arity::Required) => match rest.next() {
            Some((_, value)) => Ok(value),
            None => usage_error!("--{} lacks its value", option.name(), hint = "add one"),
        },
    }
}

/// A later directive replaces an earlier one, but the kinds of mail add up.
fn add(layer: &mut Layer, mut name: &str, mut value: String, base: &Path) -> Result<()> {
    if name == "profile" {
        // Our own flag of that name means something else.
        (name, value) = ("sbatch", format!("--profile={value}"));
    } else if matches!(name, "mem" | "mem-per-cpu" | "mem-per-gpu")
        && digits::<u64>(&value).is_some()
    {
        // As a flag, a small number with no unit is taken for a mistake.
        value.push('M');
    } else if name == "mail-type"
        && let Some(earlier) = layer.text(Key::MailType)
    {
        value = format!("{earlier},{value}");
    }
    layer.remove_named(name);
    layer.add_written(name, &value.into(), base)
}
