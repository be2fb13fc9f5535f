//! The options that one source set, checked, and how sources combine.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Kind, Options, SPECS, Spec};
use crate::error::suggest;
use crate::id::JobId;
use crate::units::{Size, TimeSpan, digits};
use crate::{paths, placeholder, usage_error};

/// Options keyed by long flag. An empty value unsets what a lower layer set.
///
/// The jobs of a sweep share one until it is changed.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
pub struct Layer(Arc<Map<String, Value>>);

/// Ways to ask for one thing. A layer that uses one way replaces a lower layer's use of any.
const RIVALS: &[&[&str]] = &[
    &["mem", "mem-per-gpu", "mem-per-cpu"],
    &["cpus-per-task", "cpus-per-gpu"],
    &["bin", "example"],
];

impl Layer {
    /// Checks `value` and stores it under the option that `name` means. Paths start at `base`.
    pub fn set(&mut self, name: &str, value: &Value, base: &Path) -> Result<()> {
        let Some(spec) = Spec::find(name) else {
            let keys: Vec<_> = SPECS.iter().map(Spec::key).collect();
            let hint = suggest(
                name,
                keys.iter().map(String::as_str),
                "keys are slurm-submit's long flags",
            );
            usage_error!("unknown option `{name}`"; "{hint}");
        };
        let key = spec.key();
        let value = checked(spec, value, base).with_context(|| format!("invalid --{key}"))?;
        if self.0.get(&key).is_some_and(|earlier| *earlier != value) {
            usage_error!("`{name}` sets `{key}` a second time"; "keep one");
        }
        self.own().insert(key, value);
        Ok(())
    }

    /// Stores a value that the program made itself.
    pub fn insert(&mut self, key: &str, value: impl Into<Value>) {
        self.own().insert(key.to_owned(), value.into());
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.0
            .contains_key(key)
            .then(|| self.own().shift_remove(key))?
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| *value != "")
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts `higher` on top of this layer.
    pub fn overlay(&mut self, higher: &Self) {
        for rivals in RIVALS
            .iter()
            .filter(|rivals| rivals.iter().any(|key| higher.get(key).is_some()))
        {
            self.own().retain(|key, _| !rivals.contains(&key.as_str()));
        }
        if higher.counts_gpus_in_gres() {
            self.remove("gpus-per-node");
        }
        for (key, value) in higher.iter() {
            let kind = Spec::find(key).map(|spec| spec.kind);
            match (self.own().get_mut(key), value) {
                (Some(Value::Array(lower)), Value::Array(new))
                    if !new.is_empty() && kind != Some(Kind::Arguments) =>
                {
                    let by_name = matches!(kind, Some(Kind::Variables | Kind::NamedPaths));
                    let name = |item: &Value| {
                        item.as_str()
                            .and_then(|text| text.split('=').next())
                            .map(str::to_owned)
                    };
                    if by_name {
                        lower.retain(|old| !new.iter().any(|item| name(item) == name(old)));
                    }
                    let added: Vec<_> = new
                        .iter()
                        .filter(|item| !lower.contains(item))
                        .cloned()
                        .collect();
                    lower.extend(added);
                }
                _ => drop(self.own().insert(key.clone(), value.clone())),
            }
        }
    }

    pub fn parse(&self) -> Result<Options> {
        let set: Map<_, _> = Map::clone(&self.0)
            .into_iter()
            .filter(|(_, value)| value != "")
            .collect();
        Ok(serde_json::from_value(Value::Object(set))?)
    }

    fn own(&mut self) -> &mut Map<String, Value> {
        Arc::make_mut(&mut self.0)
    }

    fn counts_gpus_in_gres(&self) -> bool {
        self.text("gres")
            .is_some_and(|gres| crate::job::gpus_in_gres(gres).is_some())
    }
}

fn checked(spec: &Spec, value: &Value, base: &Path) -> Result<Value> {
    if !spec.kind.is_list() {
        let text = scalar(value)?;
        return if text.is_empty() {
            Ok("".into())
        } else {
            checked_text(spec.kind, &text, base)
        };
    }
    let items: Vec<String> = match value {
        Value::Array(items) => items.iter().map(scalar).collect::<Result<_>>()?,
        Value::Object(table) if matches!(spec.kind, Kind::Variables | Kind::NamedPaths) => table
            .iter()
            .map(|(name, value)| Ok(format!("{name}={}", scalar(value)?)))
            .collect::<Result<_>>()?,
        Value::Null => Vec::new(),
        one => vec![scalar(one)?],
    };
    let wanted =
        |item: &&String| !item.is_empty() || matches!(spec.kind, Kind::Jobs | Kind::Arguments);
    items
        .iter()
        .filter(wanted)
        .map(|item| checked_text(spec.kind, item, base))
        .collect()
}

fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) if text.contains('\0') => {
            usage_error!("it holds a NUL byte"; "remove it")
        }
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => {
            usage_error!("expected one value, not a list or a table"; "write it as you would after the flag")
        }
    }
}

fn checked_text(kind: Kind, text: &str, base: &Path) -> Result<Value> {
    let word = text.trim();
    let number = |low: u32, high: u32| match digits::<u32>(word.strip_suffix(".0").unwrap_or(word))
    {
        Some(number) if (low..=high).contains(&number) => Ok(Value::from(number)),
        _ => {
            usage_error!("`{text}` is not a whole number from {low} to {high}"; "write one in that range")
        }
    };
    Ok(match kind {
        Kind::Text | Kind::Texts | Kind::Arguments => text.into(),
        Kind::Flag => match word.to_lowercase().as_str() {
            "true" | "yes" | "1" => true.into(),
            "false" | "no" | "0" => false.into(),
            _ => usage_error!("`{text}` is not a truth value"; "write true or false"),
        },
        Kind::Count => number(0, 1_000_000)?,
        Kind::Positive => number(1, 1_000_000)?,
        Kind::Port => number(1, 65_535)?,
        Kind::Gpus => match word.rsplit(':').next().and_then(digits::<u16>) {
            Some(_) => word.into(),
            None => usage_error!("`{text}` is not a number of GPUs"; "write it like 8 or a100:8"),
        },
        Kind::Time => word.parse::<TimeSpan>().map(|_| word.into())?,
        Kind::Bytes => word.parse::<Size>().map(|_| word.into())?,
        Kind::Choice(choices) => {
            let bare = word.strip_prefix("SIG").unwrap_or(word);
            match choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(bare))
            {
                Some(choice) => (*choice).into(),
                None => {
                    usage_error!("`{text}` is not a choice"; "write one of {}", choices.join(", "))
                }
            }
        }
        Kind::Glob => crate::glob::Pattern::new(inner(text)?)
            .and(inner(text))?
            .into(),
        Kind::OnNode if text.starts_with('$') => text.into(),
        Kind::Path | Kind::Paths | Kind::OnNode => paths::text(&paths::absolute(text, base)).into(),
        Kind::Inner => paths::expand_home(inner(text)?).into(),
        Kind::Pattern => pattern(text, base).into(),
        Kind::Jobs if word.is_empty() => {
            usage_error!("the job is empty, as it is after a failed submit"; "check the command that gave the id")
        }
        Kind::Jobs if word == "-" || word == "last" || JobId::parse_printed(word).is_some() => {
            word.into()
        }
        Kind::Jobs => paths::text(&paths::absolute(text, base)).into(),
        Kind::Variables | Kind::NamedPaths => match text.split_once('=') {
            Some((name, _)) if kind == Kind::Variables && placeholder::is_name(name) => text.into(),
            Some((name, path)) if placeholder::is_name(name) && !path.is_empty() => {
                format!("{name}={}", paths::absolute(path, base).display()).into()
            }
            _ => usage_error!("`{text}` is not NAME=VALUE"; "put a name and `=` before the value"),
        },
    })
}

/// A path or glob that is relative to the run directory, whether or not it says so.
fn inner(text: &str) -> Result<&str> {
    let text = if text == "{run_dir}" {
        "."
    } else {
        text.strip_prefix("{run_dir}/").unwrap_or(text)
    };
    match placeholder::names(text).next() {
        Some(name) => {
            usage_error!("it takes no placeholder such as {{{name}}}";
                "write it relative to the run directory, with * in a glob")
        }
        None => Ok(text),
    }
}

/// Makes a pattern absolute without letting the directory it was typed in act as a pattern.
fn pattern(text: &str, base: &Path) -> String {
    if ["{run_dir}", "{code_dir}", "{resumed_dir}", "{stage."]
        .iter()
        .any(|start| text.starts_with(start))
    {
        return text.to_owned();
    }
    let base = crate::run::literal(base);
    paths::text(&paths::absolute(text, Path::new(&base)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn layer(options: Value) -> Layer {
        let mut layer = Layer::default();
        for (key, value) in options.as_object().unwrap() {
            layer.set(key, value, Path::new("/base")).unwrap();
        }
        layer
    }

    #[test]
    fn a_higher_layer_replaces_memory_of_any_kind_and_variables_by_name() {
        let mut lower =
            layer(json!({"mem": "8G", "env": {"A": 1, "B": 2}, "setup": "one", "partition": "p"}));
        lower.overlay(&layer(
            json!({"mem_per_gpu": "4G", "env": ["A=3"], "setup": ["two"], "partition": ""}),
        ));
        let expected = json!({"env": ["B=2", "A=3"], "setup": ["one", "two"], "partition": "", "mem-per-gpu": "4G"});
        assert_eq!(json!(lower), expected);
        assert_eq!(lower.parse().unwrap().partition, None);
    }

    #[test]
    fn paths_become_absolute_where_they_are_typed() {
        let set = layer(
            json!({"init": "w/../a.pt", "chdir": "{run_dir}", "stage": "d=data", "checkpoint-dir": "o"}),
        );
        let expected = json!({"init": "/base/a.pt", "chdir": "{run_dir}", "stage": ["d=/base/data"], "checkpoint-dir": "o"});
        assert_eq!(json!(set), expected);
    }
}
