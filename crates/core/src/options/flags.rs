//! The table of options as command-line flags.

use std::path::Path;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;

use super::{Kind, Layer, SPECS, Spec};
use crate::units::digits;
use crate::usage_error;

/// The options of a job as they were typed. A program that only passes them on keeps them `HIDDEN` from its help.
#[derive(Debug, Default)]
pub struct JobFlags<const HIDDEN: bool = false>(Vec<(String, Vec<String>)>);

/// The flags that `-h` shows; `--help` shows all.
const COMMON: &[&str] = &[
    "job-name",
    "partition",
    "nodes",
    "time",
    "gpus-per-node",
    "ntasks-per-node",
    "cpus-per-task",
    "mem",
    "setup",
    "env",
    "per-node",
    "run-dir",
    "backend",
    "retries",
    "resume-arg",
    "snapshot",
    "stage",
    "after",
];

/// Other launchers' flags that mean more than a different name.
const TRANSLATED: &[&str] = &["use_volta32", "vram", "mem_per_gpu", "folder"];

impl<const HIDDEN: bool> JobFlags<HIDDEN> {
    /// Checks the flags; paths start at `base`.
    pub fn layer(&self, base: &Path) -> Result<Layer> {
        let mut layer = Layer::default();
        for (key, values) in &self.0 {
            let last = values.last().map_or("", String::as_str);
            let (key, value) = match key.as_str() {
                "vram" => continue,
                "use_volta32" => ("constraint", "volta32gb".into()),
                "folder" => ("run-dir", format!("{last}/job_%j").into()),
                "mem_per_gpu" if digits::<u32>(last).is_some() => {
                    ("mem-per-gpu", format!("{last}G").into())
                }
                key if Spec::find(key).is_some_and(|spec| spec.kind.is_list()) => {
                    (key, values.clone().into())
                }
                key => (key, Value::from(last)),
            };
            layer.set(key, &value, base)?;
        }
        Ok(layer)
    }

    /// Applies `--vram`, which rewrites the GPU request of whichever layer made it.
    pub fn apply_vram(&self, settings: &mut Layer) -> Result<()> {
        let Some(vram) = self
            .0
            .iter()
            .find(|(key, _)| key == "vram")
            .and_then(|(_, values)| values.last())
        else {
            return Ok(());
        };
        if vram.contains(',') {
            usage_error!("`{vram}` is not an amount of GPU memory"; "write it like 12GB");
        }
        let gres = settings.text("gres").unwrap_or_default().to_owned();
        let mut parts: Vec<_> = gres
            .split(',')
            .filter(|part| !part.is_empty() && !part.starts_with("VRAM:"))
            .map(String::from)
            .collect();
        if let Some(gpus) = settings
            .remove("gpus-per-node")
            .as_ref()
            .and_then(Value::as_str)
        {
            parts.retain(|part| crate::job::gpus_in_gres(part).is_none());
            parts.insert(0, format!("gpu:{gpus}"));
        } else if crate::job::gpus_in_gres(&gres).is_none() {
            parts.insert(0, "gpu:1".into());
        }
        parts.push(format!("VRAM:{vram}"));
        settings.insert("gres", parts.join(","));
        Ok(())
    }
}

impl<const HIDDEN: bool> Args for JobFlags<HIDDEN> {
    fn augment_args(command: Command) -> Command {
        let translated = TRANSLATED.iter().map(|name| {
            let arg = Arg::new(name)
                .long(name)
                .hide(true)
                .action(ArgAction::Append);
            if *name == "use_volta32" {
                arg.num_args(0).default_missing_value("true")
            } else {
                arg
            }
        });
        command
            .args(SPECS.iter().map(|spec| flag(spec).hide(HIDDEN)))
            .args(translated)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const HIDDEN: bool> FromArgMatches for JobFlags<HIDDEN> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let keys = SPECS
            .iter()
            .map(Spec::key)
            .chain(TRANSLATED.iter().map(ToString::to_string));
        let typed = keys.filter_map(|key| {
            let values = matches.get_many::<String>(&key)?.cloned().collect();
            Some((key, values))
        });
        Ok(Self(typed.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn flag(spec: &Spec) -> Arg {
    let key = spec.key();
    let help = match spec.kind {
        Kind::Choice(choices) => format!("{} [{}]", spec.help.trim(), choices.join(", ")),
        _ => spec.help.trim().to_owned(),
    };
    let arg = Arg::new(key.clone())
        .hide_short_help(!COMMON.contains(&key.as_str()))
        .long(key)
        .short(spec.short())
        .aliases(spec.aliases())
        .help(help)
        .help_heading(spec.heading)
        .action(ArgAction::Append);
    match spec.kind {
        Kind::Flag => arg
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL"),
        _ => arg
            .value_name(spec.value_name)
            .allow_hyphen_values(matches!(spec.value_name, "OPT" | "ARG")),
    }
}
