//! Config files: the layers under a job's own options.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{nearest, suggest};
use crate::input::{CONFIG_LIMIT, Input};
use crate::options::{Layer, Spec};
use crate::units::{Size, digits};
use crate::{fail, files, output, paths, usage_error};

/// Every config file that applies in one directory, lowest first.
#[derive(Debug)]
pub struct Config {
    pub project: PathBuf,
    pub files: Vec<File>,
}

#[derive(Debug, Default)]
pub struct File {
    pub path: PathBuf,
    pub options: Layer,
    pub profiles: BTreeMap<String, Layer>,
    pub run_roots: Option<Vec<String>>,
    pub snapshot_max_size: Option<Size>,
    pub snapshot_max_files: Option<u64>,
}

/// Keys that only config files have.
const OWN_KEYS: [&str; 4] = [
    "profile",
    "run-roots",
    "snapshot-max-size",
    "snapshot-max-files",
];

impl Config {
    /// The layers for a job in `cwd`. `named` stands in for the project's file.
    pub fn load(cwd: &Path, named: Option<&Path>) -> Result<Self> {
        let project = paths::project_root(cwd);
        let system = paths::variable("SLURMLINE_SYSTEM_CONFIG")
            .unwrap_or_else(|| "/etc/slurmline.toml".into());
        let user =
            paths::xdg("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("slurmline/config.toml"));
        let mut files = Vec::new();
        for path in [Some(PathBuf::from(system)), user].into_iter().flatten() {
            if files::optional(fs_err::metadata(&path))?.is_some() {
                files.extend(File::read(&path)?);
            }
        }
        if let Some(named) = named {
            files.extend(File::read(&paths::absolute(
                &paths::text(named),
                &paths::current_dir()?,
            ))?);
            return Ok(Self { project, files });
        }
        let mut dirs: Vec<_> = cwd
            .ancestors()
            .take_while(|dir| dir.starts_with(&project))
            .collect();
        dirs.reverse();
        for path in dirs
            .iter()
            .flat_map(|dir| [dir.join("Cargo.toml"), dir.join("slurmline.toml")])
        {
            if trusted(&path)? {
                files.extend(File::read(&path)?);
            }
        }
        Ok(Self { project, files })
    }

    /// Adds the settings of a Cargo package that is built from elsewhere in its workspace.
    pub fn with_manifest(mut self, manifest: &Path) -> Result<Self> {
        if !self.files.iter().any(|file| file.path == manifest) && trusted(manifest)? {
            self.files.extend(File::read(manifest)?);
        }
        Ok(self)
    }

    /// The options that the files set, combined.
    pub fn options(&self) -> Layer {
        let mut combined = Layer::default();
        self.files
            .iter()
            .for_each(|file| combined.overlay(&file.options));
        combined
    }

    pub fn profile(&self, name: &str) -> Result<Layer> {
        let mut parts = self
            .files
            .iter()
            .filter_map(|file| file.profiles.get(name))
            .peekable();
        if parts.peek().is_none() {
            let known = self
                .files
                .iter()
                .flat_map(|file| file.profiles.keys().map(String::as_str));
            let otherwise = format!(
                "add [profile.{name}] to slurmline.toml; `cargo slurm config` lists the files"
            );
            usage_error!("there is no profile `{name}`"; "{}", suggest(name, known, &otherwise));
        }
        let mut combined = Layer::default();
        parts.for_each(|part| combined.overlay(part));
        Ok(combined)
    }

    /// The value from the highest file that has one.
    pub fn highest<'a, T>(&'a self, value: impl Fn(&'a File) -> Option<T>) -> Option<T> {
        self.files.iter().rev().find_map(value)
    }

    /// The directories that may hold runs, best first.
    pub fn run_roots(&self) -> Vec<PathBuf> {
        let configured = self.highest(|file| Some((file.run_roots.as_ref()?, file.path.parent()?)));
        if let Some((roots, base)) = configured {
            return roots
                .iter()
                .filter_map(|root| Some(paths::absolute(&paths::expand_variables(root)?, base)))
                .collect();
        }
        let sites = [
            ("/checkpoint", "$USER/experiments"),
            ("/storage/slurm", "$USER/runs"),
        ];
        let sites = sites
            .iter()
            .filter(|(site, _)| Path::new(site).is_dir())
            .map(|(site, rest)| format!("{site}/{rest}"));
        let roots = sites.chain(["$SCRATCH/runs".to_owned(), "runs".to_owned()]);
        roots
            .filter_map(|root| {
                Some(paths::absolute(
                    &paths::expand_variables(&root)?,
                    &self.project,
                ))
            })
            .collect()
    }

    /// The first usable run root.
    pub fn run_root(&self) -> Result<PathBuf> {
        let roots = self.run_roots();
        match roots.iter().find(|root| paths::writable(root)) {
            Some(root) => Ok(root.clone()),
            None => {
                fail!("no run root is writable (tried: {})", output::some_of(roots.iter().map(|root| root.display()));
                "give --run-dir DIR/%j, or set `run-roots` in slurmline.toml")
            }
        }
    }
}

impl File {
    /// `None` for a Cargo manifest with no table of ours.
    fn read(path: &Path) -> Result<Option<Self>> {
        let input = Input::file(path, CONFIG_LIMIT)?;
        let is_cargo = path.ends_with("Cargo.toml");
        if is_cargo && !input.text.contains("slurmline") {
            return Ok(None);
        }
        let top = match DeTable::parse(&input.text) {
            Ok(top) => top.into_inner(),
            Err(error) => {
                fail!("{}: {}", input.place(error.span().unwrap_or_default().start), error.message();
                "it must be TOML, with text in quotes, such as: time = \"2d\"")
            }
        };
        let tables: Vec<&DeTable> = if is_cargo {
            let ours = |section| {
                [section, "metadata", "slurmline"]
                    .iter()
                    .try_fold(&top, |table, key| child(table, key))
            };
            ["workspace", "package"]
                .into_iter()
                .filter_map(ours)
                .collect()
        } else {
            vec![&top]
        };
        let mut file = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        for table in &tables {
            file.add(table, &input)?;
        }
        Ok((!tables.is_empty()).then_some(file))
    }

    fn add(&mut self, table: &DeTable, input: &Input) -> Result<()> {
        let base = self.path.parent().unwrap_or(Path::new("/")).to_owned();
        let mut options = Layer::default();
        for (key, value) in table {
            let place = || input.place(key.span().start);
            if key.get_ref() != "profile" {
                self.set(&mut options, key.get_ref(), &json(value), &base)
                    .with_context(place)?;
                continue;
            }
            let profiles = value
                .get_ref()
                .as_table()
                .filter(|all| all.values().all(|one| one.get_ref().is_table()));
            let Some(profiles) = profiles else {
                fail!("{}: a profile needs a name", place();
                    "write [profile.NAME], and choose it with --profile NAME");
            };
            for (name, profile) in profiles {
                let mut layer = Layer::default();
                for (key, value) in profile.get_ref().as_table().into_iter().flatten() {
                    layer
                        .set(key.get_ref(), &json(value), &base)
                        .with_context(|| input.place(key.span().start))?;
                }
                self.profiles
                    .entry(name.get_ref().to_string())
                    .or_default()
                    .overlay(&layer);
            }
        }
        self.options.overlay(&options);
        Ok(())
    }

    fn set(&mut self, options: &mut Layer, key: &str, value: &Value, base: &Path) -> Result<()> {
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        match key.replace('_', "-").as_str() {
            "run-roots" => {
                let roots = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice);
                if !roots.iter().all(Value::is_string) {
                    fail!("`{key}` is not a list of directories"; "write run-roots = [\"$SCRATCH/runs\"]");
                }
                self.run_roots = Some(roots.iter().map(text).collect());
            }
            "snapshot-max-size" => self.snapshot_max_size = Some(text(value).parse()?),
            "snapshot-max-files" => {
                self.snapshot_max_files =
                    Some(digits(&text(value)).context("expected a number of files")?);
            }
            other => match nearest(other, OWN_KEYS) {
                Some(near) if Spec::find(key).is_none() => {
                    usage_error!("unknown key `{key}`"; "did you mean `{near}`?")
                }
                _ => options.set(key, value, base)?,
            },
        }
        Ok(())
    }
}

/// Whether `path` exists and may be obeyed: its `setup` lines would run as the user.
fn trusted(path: &Path) -> Result<bool> {
    let Some(metadata) = files::optional(fs_err::metadata(path))? else {
        return Ok(false);
    };
    let trusted = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
    let concerns_us =
        || !path.ends_with("Cargo.toml") || File::read(path).is_ok_and(|file| file.is_some());
    if !trusted && concerns_us() {
        output::warn(format!(
            "skipping {}, which belongs to another user; name it with --config",
            path.display()
        ));
    }
    Ok(trusted)
}

fn child<'a, 'i>(table: &'a DeTable<'i>, key: &str) -> Option<&'a DeTable<'i>> {
    table
        .iter()
        .find(|(name, _)| name.get_ref() == key)?
        .1
        .get_ref()
        .as_table()
}

/// Numbers become text as typed, so that `time = 90` and `time = "90"` are one thing.
fn json(value: &Spanned<DeValue>) -> Value {
    match value.get_ref() {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => number.to_string().into(),
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Boolean(truth) => (*truth).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(json).collect(),
        DeValue::Table(table) => table
            .iter()
            .map(|(key, value)| (key.get_ref().to_string(), json(value)))
            .collect(),
    }
}
