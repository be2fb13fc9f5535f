//! The table of options as command-line flags.

use std::path::Path;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;

use super::gres::gpus_in_gres;
use super::layer::Layer;
use super::passed;
use super::spec::{Kind, Spec};
use super::table::Key;
use crate::units::digits;
use crate::usage_error;

/// The flags that `-h` shows. `--help` shows all.
const COMMON: &[Key] = &[
    Key::JobName,
    Key::Partition,
    Key::Nodes,
    Key::Time,
    Key::GpusPerNode,
    Key::NtasksPerNode,
    Key::CpusPerTask,
    Key::Mem,
    Key::Setup,
    Key::Env,
    Key::PerNode,
    Key::RunDir,
    Key::Backend,
    Key::Retries,
    Key::ResumeArg,
    Key::Snapshot,
    Key::Stage,
    Key::After,
];

/// The options whose values are flags of another program, and so may start with a hyphen.
const TAKE_FLAGS: &[Key] = &[Key::Sbatch, Key::Srun, Key::DefaultArg, Key::ResumeArg];

// Other launchers' flags that are more than another name for one of ours.
const USE_VOLTA32: &str = "use_volta32";
const VRAM: &str = "vram";
const MEM_PER_GPU: &str = "mem_per_gpu";
const FOLDER: &str = "folder";
const TRANSLATED: [&str; 4] = [USE_VOLTA32, VRAM, MEM_PER_GPU, FOLDER];

/// The options of a job as they were typed, to flatten into a program's arguments.
///
/// A program that only passes them on keeps them `HIDDEN` from its help.
#[derive(Debug, Default)]
pub struct JobFlags<const HIDDEN: bool = false>(Vec<TypedFlag>);

/// One flag, with the value of each time that it was given.
#[derive(Debug)]
struct TypedFlag {
    name: String,
    values: Vec<String>,
}

/// The options that were typed, checked.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// All of them but `--vram`.
    pub layer: Layer,
    /// The GPU memory that `--vram` asks for.
    vram: Option<String>,
}

impl<const HIDDEN: bool> JobFlags<HIDDEN> {
    /// Checks the flags. Relative paths start at `base`.
    pub fn check(&self, base: &Path) -> Result<Flags> {
        let mut flags = Flags::default();
        for flag in &self.0 {
            if flag.name == VRAM {
                flags.vram = Some(checked_vram(flag.last_value())?);
            } else {
                let (name, value) = flag.as_option();
                flags.layer.add_written(&name, &value, base)?;
            }
        }
        Ok(flags)
    }
}

impl TypedFlag {
    fn last_value(&self) -> &str {
        self.values.last().map_or("", String::as_str)
    }

    /// The name and the value of the option that this flag sets.
    fn as_option(&self) -> (String, Value) {
        let last = self.last_value();
        match self.name.as_str() {
            USE_VOLTA32 => (Key::Constraint.spec().key(), "volta32gb".into()),
            FOLDER => (Key::RunDir.spec().key(), format!("{last}/job_%j").into()),
            // A bare number is gigabytes in this spelling, and megabytes in Slurm's.
            MEM_PER_GPU if digits::<u32>(last).is_some() => {
                (Key::MemPerGpu.spec().key(), format!("{last}G").into())
            }
            "mail-type" if !last.is_empty() => (self.name.clone(), self.values.join(",").into()),
            name if Spec::find(name).is_some_and(|spec| spec.kind.is_list()) => {
                (name.to_owned(), self.values.clone().into())
            }
            name => (name.to_owned(), last.into()),
        }
    }
}

fn checked_vram(vram: &str) -> Result<String> {
    if vram.contains(',') {
        usage_error!(
            "`{vram}` is not an amount of GPU memory",
            hint = "write it like 12GB"
        );
    }
    Ok(vram.to_owned())
}

impl Flags {
    /// Applies `--vram` to combined `options`, whichever layer their GPU request came from.
    ///
    /// GPU memory can be asked for only in `--gres`, so the request for GPUs moves there too.
    pub fn apply_vram(&self, options: &mut Layer) {
        let Some(vram) = &self.vram else {
            return;
        };
        let gres = options.text(Key::Gres).unwrap_or_default().to_owned();
        let mut items = Vec::new();
        for item in gres.split(',') {
            if !item.is_empty() && !item.starts_with("VRAM:") {
                items.push(item.to_owned());
            }
        }
        if let Some(gpus) = options.take_text(Key::GpusPerNode) {
            items.retain(|item| gpus_in_gres(item).is_none());
            items.insert(0, format!("gpu:{gpus}"));
        } else if gpus_in_gres(&gres).is_none() {
            items.insert(0, "gpu:1".to_owned());
        }
        items.push(format!("VRAM:{vram}"));
        options.insert(Key::Gres, items.join(",").into());
    }
}

impl From<Layer> for Flags {
    fn from(layer: Layer) -> Self {
        Self { layer, vram: None }
    }
}

impl<const HIDDEN: bool> Args for JobFlags<HIDDEN> {
    fn augment_args(command: Command) -> Command {
        command
            .args(
                specs_with_flags()
                    .map(option_flag)
                    .map(|flag| if HIDDEN { flag.hide(true) } else { flag }),
            )
            .args(TRANSLATED.map(translated_flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const HIDDEN: bool> FromArgMatches for JobFlags<HIDDEN> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let names = specs_with_flags().map(Spec::key);
        let mut typed = Vec::new();
        for name in names.chain(TRANSLATED.map(String::from)) {
            if let Some(values) = matches.get_many::<String>(&name) {
                let values = values.cloned().collect();
                typed.push(TypedFlag { name, values });
            }
        }
        Ok(Self(typed))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn specs_with_flags() -> impl Iterator<Item = &'static Spec> {
    Spec::all().filter(|spec| !matches!(spec.kind, Kind::Conventions | Kind::Contents))
}

fn option_flag(spec: &Spec) -> Arg {
    let name = spec.key();
    let help = match spec.kind {
        Kind::Choice(choices) => format!("{} [{}]", spec.help.trim(), choices.join(", ")),
        _ => spec.help.trim().to_owned(),
    };
    let mut flag = Arg::new(name.clone())
        .long(name)
        .short(spec.short())
        .aliases(spec.aliases())
        .help(help)
        .help_heading(spec.heading)
        .hide_short_help(!is_among(spec, COMMON))
        .action(ArgAction::Append);
    if spec.heading == passed::HEADING {
        flag = flag.hide(true);
    }
    if matches!(spec.kind, Kind::Flag | Kind::Optional) {
        return flag
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name(if spec.kind == Kind::Flag {
                "BOOL"
            } else {
                spec.value_name
            });
    }
    flag.value_name(spec.value_name)
        .allow_hyphen_values(is_among(spec, TAKE_FLAGS))
}

fn is_among(spec: &Spec, keys: &[Key]) -> bool {
    keys.iter().any(|key| key.spec().field == spec.field)
}

fn translated_flag(name: &'static str) -> Arg {
    let flag = Arg::new(name)
        .long(name)
        .hide(true)
        .action(ArgAction::Append);
    if name == USE_VOLTA32 {
        flag.num_args(0).default_missing_value("true")
    } else {
        flag
    }
}
