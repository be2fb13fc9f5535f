//! Reading one config file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::input::{CONFIG_LIMIT, Input};
use crate::options::{Layer, Spec};
use crate::text::nearest;
use crate::units::{Size, digits};
use crate::{fail, usage_error};

/// The name of a Cargo manifest, whose `metadata.slurmline` tables are read as a config file.
pub(super) const CARGO_MANIFEST: &str = "Cargo.toml";

const CONVENTION: &str = "convention";

// The keys that are no options of a job.
const PROFILE: &str = "profile";
const RUN_ROOTS: &str = "run-roots";
const SNAPSHOT_MAX_SIZE: &str = "snapshot-max-size";
const SNAPSHOT_MAX_FILES: &str = "snapshot-max-files";
const CONFIG_ONLY_KEYS: [&str; 4] = [PROFILE, RUN_ROOTS, SNAPSHOT_MAX_SIZE, SNAPSHOT_MAX_FILES];

/// What one config file sets.
#[derive(Clone, Debug, Default)]
pub struct File {
    /// Where it is.
    pub path: PathBuf,
    /// The options that it sets outside profiles.
    pub options: Layer,
    /// Its `[profile.NAME]` tables, by name.
    pub profiles: BTreeMap<String, Layer>,
    /// `run-roots`, before variables are expanded.
    pub run_roots: Option<Vec<String>>,
    /// `snapshot-max-size`.
    pub snapshot_max_size: Option<Size>,
    /// `snapshot-max-files`.
    pub snapshot_max_files: Option<u64>,
}

impl File {
    /// Reads and checks the file. `None` for a Cargo manifest with no table of ours.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        Self::parse(path, &Input::file(path, CONFIG_LIMIT)?)
    }

    /// As [`Self::read`], for a file whose text is `input`.
    pub(super) fn parse(path: &Path, input: &Input) -> Result<Option<Self>> {
        let is_cargo_manifest = path.ends_with(CARGO_MANIFEST);
        if is_cargo_manifest && !input.text.contains("slurmline") {
            return Ok(None);
        }
        let document = parse_toml(input)?;
        let tables = if is_cargo_manifest {
            our_tables_in_manifest(&document)
        } else {
            vec![&document]
        };
        if tables.is_empty() {
            return Ok(None);
        }
        let mut file = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        for table in tables {
            file.add_table(table, input)?;
        }
        Ok(Some(file))
    }

    /// The directory at which the file's relative paths start.
    pub(super) fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    fn add_table(&mut self, table: &DeTable, input: &Input) -> Result<()> {
        let mut options = Layer::default();
        for (key, value) in table {
            let offset = key.span().start;
            if key.get_ref() == CONVENTION
                && let Some(tables) = value.get_ref().as_table()
            {
                options.overlay(&self.conventions(tables, input)?);
                continue;
            }
            if key.get_ref() != PROFILE {
                self.add_key(&mut options, key.get_ref(), &to_json(value))
                    .with_context(|| input.place(offset))?;
                continue;
            }
            let Some(profiles) = named_tables(value.get_ref()) else {
                fail!(
                    "{}: a profile needs a name",
                    input.place(offset),
                    hint = "write [profile.NAME], and choose it with --profile NAME"
                );
            };
            for (name, profile) in profiles {
                self.add_profile(name, profile, input)?;
            }
        }
        self.options.overlay(&options);
        Ok(())
    }

    /// Checks the `[convention.NAME]` tables one by one, so that an error has its table's line.
    fn conventions(&self, tables: &DeTable, input: &Input) -> Result<Layer> {
        let mut all = Layer::default();
        for (name, table) in tables {
            let named = Map::from_iter([(name.get_ref().to_string(), to_json(table))]);
            let mut one = Layer::default();
            one.add_written(CONVENTION, &named.into(), self.dir())
                .with_context(|| input.place(name.span().start))?;
            all.overlay(&one);
        }
        Ok(all)
    }

    fn add_profile(&mut self, name: &str, table: &DeTable, input: &Input) -> Result<()> {
        let mut options = Layer::default();
        for (key, value) in table {
            options
                .add_written(key.get_ref(), &to_json(value), self.dir())
                .with_context(|| input.place(key.span().start))?;
        }
        let profile = self.profiles.entry(name.to_owned()).or_default();
        profile.overlay(&options);
        Ok(())
    }

    /// Stores a key that only config files have in `self`, and any other in `options`.
    fn add_key(&mut self, options: &mut Layer, key: &str, value: &Value) -> Result<()> {
        match key.replace('_', "-").as_str() {
            RUN_ROOTS => self.run_roots = Some(directories(key, value)?),
            SNAPSHOT_MAX_SIZE => self.snapshot_max_size = Some(as_text(value).parse()?),
            SNAPSHOT_MAX_FILES => {
                let count = digits(&as_text(value)).context("expected a number of files")?;
                self.snapshot_max_files = Some(count);
            }
            other => {
                if Spec::find(key).is_none()
                    && let Some(meant) = nearest(other, CONFIG_ONLY_KEYS)
                {
                    usage_error!("unknown key `{key}`", hint = "did you mean `{meant}`?");
                }
                options.add_written(key, value, self.dir())?;
            }
        }
        Ok(())
    }
}

fn parse_toml(input: &Input) -> Result<DeTable<'_>> {
    match DeTable::parse(&input.text) {
        Ok(document) => Ok(document.into_inner()),
        Err(error) => {
            let place = input.place(error.span().unwrap_or_default().start);
            fail!(
                "{place}: {}",
                error.message(),
                hint = "it must be TOML, with text in quotes, such as: time = \"2d\""
            )
        }
    }
}

/// `[workspace.metadata.slurmline]` and `[package.metadata.slurmline]`, if they are there.
fn our_tables_in_manifest<'a, 'i>(manifest: &'a DeTable<'i>) -> Vec<&'a DeTable<'i>> {
    let mut tables = Vec::new();
    for section in ["workspace", "package"] {
        if let Some(section) = subtable(manifest, section)
            && let Some(metadata) = subtable(section, "metadata")
            && let Some(ours) = subtable(metadata, "slurmline")
        {
            tables.push(ours);
        }
    }
    tables
}

fn subtable<'a, 'i>(table: &'a DeTable<'i>, name: &str) -> Option<&'a DeTable<'i>> {
    let (_, value) = table.iter().find(|(key, _)| key.get_ref() == name)?;
    value.get_ref().as_table()
}

/// The members of `value` with their names, if it is a table that holds only tables.
fn named_tables<'a, 'i>(value: &'a DeValue<'i>) -> Option<Vec<(&'a str, &'a DeTable<'i>)>> {
    let mut tables = Vec::new();
    for (name, member) in value.as_table()? {
        tables.push((name.get_ref().as_ref(), member.get_ref().as_table()?));
    }
    Some(tables)
}

/// One directory, or a list of them.
fn directories(key: &str, value: &Value) -> Result<Vec<String>> {
    let items = match value {
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    if !items.iter().all(Value::is_string) {
        fail!(
            "`{key}` is not a list of directories",
            hint = "write run-roots = [\"$SCRATCH/runs\"]"
        );
    }
    Ok(items.iter().map(as_text).collect())
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Numbers become text as they were typed, so that `time = 90` and `time = "90"` mean the same.
fn to_json(value: &Spanned<DeValue>) -> Value {
    match value.get_ref() {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => number.to_string().into(),
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Boolean(boolean) => (*boolean).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(to_json).collect(),
        DeValue::Table(table) => {
            let mut object = Map::new();
            for (key, member) in table {
                object.insert(key.get_ref().to_string(), to_json(member));
            }
            object.into()
        }
    }
}
