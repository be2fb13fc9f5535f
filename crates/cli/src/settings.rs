//! Putting a job's layers together: flags, profile, record, config files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use slurmline_core::config::Config;
use slurmline_core::job::Program;
use slurmline_core::options::flags::JobFlags;
use slurmline_core::options::{Layer, Options};
use slurmline_core::record::Record;
use slurmline_core::{paths, placeholder, run, usage_error};

use crate::submit::cargo;

/// The longest job name that Slurm takes, in bytes.
pub const LONGEST_NAME: usize = 1024;

#[derive(clap::Args, Default)]
pub struct Sources {
    /// Apply [profile.NAME] from the config files
    #[arg(long, value_name = "NAME", help_heading = "Of the call")]
    pub profile: Vec<String>,
    /// Read this file in place of the project's slurmline.toml
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "Of the call",
        hide_short_help = true
    )]
    pub config: Option<PathBuf>,
}

/// What the jobs with the same options in the same directory share.
pub struct Settings {
    /// What was typed or piped.
    pub typed: Layer,
    /// All that is in force.
    pub effective: Layer,
    pub options: Options,
    pub config: Rc<Config>,
    pub root: PathBuf,
}

pub struct Resolver<'a> {
    sources: &'a Sources,
    flags: &'a JobFlags,
    pub typed_now: Layer,
    /// From the system, since run ids must differ between machines too.
    entropy: u64,
    configs: HashMap<PathBuf, Rc<Config>>,
    /// The records of a sweep come one after another with the same options.
    previous: Option<((PathBuf, Layer, bool), Rc<Settings>)>,
}

impl<'a> Resolver<'a> {
    pub fn new(sources: &'a Sources, flags: &'a JobFlags) -> Result<Self> {
        Ok(Self {
            sources,
            flags,
            typed_now: flags.layer(&paths::current_dir()?)?,
            entropy: uuid::Uuid::new_v4().as_u64_pair().1,
            configs: HashMap::new(),
            previous: None,
        })
    }

    /// Fills in the record's name, options and run id, and returns all that is in force for it.
    pub fn resolve(&mut self, record: &mut Record) -> Result<Rc<Settings>> {
        record.reset();
        let piped_name = record
            .options
            .remove("job-name")
            .and_then(|name| name.as_str().map(String::from));
        let is_settled = record.resume.as_ref().is_some_and(|resume| resume.settled);
        let key = (
            record.cwd.clone(),
            std::mem::take(&mut record.options),
            is_settled,
        );
        let settings = match &self.previous {
            Some((known, settings)) if *known == key => settings.clone(),
            _ => Rc::new(self.layer(&key.0, &key.1, is_settled)?),
        };
        self.previous = Some((key, settings.clone()));
        record.name = record
            .name
            .take()
            .or(piped_name)
            .filter(|name| !name.is_empty());
        if let Some(typed) = settings.typed.text("job-name") {
            record.name = Some(typed.to_owned());
        }
        record.options = settings.typed.clone();
        record.options.remove("job-name");
        record.settings = settings.effective.clone();
        // Experiment trackers want an id that starts with a letter.
        let inherited = record
            .resume
            .as_ref()
            .and_then(|resume| resume.run_id.clone());
        record.run_id =
            inherited.or_else(|| Some(format!("r{:016x}", fastrand::u64(..) ^ self.entropy)));
        Ok(settings)
    }

    pub fn config(&mut self, cwd: &Path) -> Result<Rc<Config>> {
        if !self.configs.contains_key(cwd) {
            self.configs.insert(
                cwd.to_owned(),
                Rc::new(Config::load(cwd, self.sources.config.as_deref())?),
            );
        }
        Ok(self.configs[cwd].clone())
    }

    fn layer(&mut self, cwd: &Path, piped: &Layer, is_settled: bool) -> Result<Settings> {
        let mut config = self.config(cwd)?;
        let named = |key| self.typed_now.text(key).or(piped.text(key));
        if let Some(manifest) =
            cargo::manifest_of(named("package"), named("bin").or(named("example")), cwd)
            && self.sources.config.is_none()
        {
            config = Rc::new(Config::load(cwd, None)?.with_manifest(&manifest)?);
        }
        let mut typed = piped.clone();
        for name in &self.sources.profile {
            typed.overlay(&config.profile(name)?);
        }
        typed.overlay(&self.typed_now);
        let mut effective = if is_settled {
            Layer::default()
        } else {
            config.options()
        };
        effective.overlay(&typed);
        self.flags.apply_vram(&mut effective)?;
        let root = match effective.text("run-dir") {
            Some(pattern) => run::root(pattern),
            None => {
                let root = config.run_root()?;
                effective.insert(
                    "run-dir",
                    format!("{}/%j", run::literal(&root).trim_end_matches('/')),
                );
                root
            }
        };
        Ok(Settings {
            options: effective.parse()?,
            typed,
            effective,
            config,
            root,
        })
    }
}

/// The record's name before its parameters are filled in.
pub fn name_pattern(record: &Record, options: &Options) -> Option<String> {
    record.name.clone().or_else(|| options.job_name.clone())
}

/// The job's own name. A sweep's jobs that were given none are named for their parameters.
pub fn final_name(record: &Record, options: &Options) -> Result<String> {
    let name = match name_pattern(record, options) {
        Some(name) if record.resumed_from.is_some() => name,
        Some(pattern) => placeholder::expand(&pattern, |name| record.param(name)),
        None => {
            let params = record
                .params
                .keys()
                .map(|name| format!("-{name}={}", record.param(name).unwrap_or_default()));
            let built = options
                .bin
                .as_ref()
                .or(options.example.as_ref())
                .or(options.package.as_ref());
            let name = Program::of(built.map_or(&record.command, std::slice::from_ref))
                .default_name()
                + &params.collect::<String>();
            name[..name.floor_char_boundary(200)].replace(char::is_control, " ")
        }
    };
    if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        usage_error!("the job name is over {LONGEST_NAME} bytes or holds a newline or other control character";
            "give another with --job-name");
    }
    Ok(name)
}
