//! Combining the layers of a job's options.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::config::Config;
use crate::input::Budget;
use crate::options::flags::Flags;
use crate::options::{Key, Layer};
use crate::record::Resume;
use crate::report::Reporter;

/// What a program's own command line says about the options of all its jobs.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The options that were typed.
    pub flags: Flags,
    /// Each `--profile`, lowest first.
    pub profiles: Vec<String>,
    /// `--config`: a file to read in place of the project's.
    pub config_file: Option<PathBuf>,
}

/// What a job asks Cargo to build.
#[derive(Clone, Copy, Debug)]
pub enum CargoTarget<'a> {
    /// Something in the package with this name.
    Package(&'a str),
    /// The binary or example with this name, in whichever package has it.
    Executable(&'a str),
}

/// Finds the `Cargo.toml` of a target, in the workspace that the directory belongs to.
///
/// It is passed in because it has to run Cargo, of which this crate knows nothing.
pub type FindManifest = fn(CargoTarget, &Path) -> Option<PathBuf>;

/// The options of one job, combined.
#[derive(Debug)]
pub struct Layered {
    /// The job's own options under the profiles and the flags. A record keeps these as `options`.
    pub asked: Layer,
    /// Those over the config files: all that is in force.
    pub in_force: Layer,
    /// The config files that apply to the job.
    pub config: Arc<Config>,
}

impl Layered {
    /// The run root of `--run-dir`, or else the best one that the config files allow.
    pub fn run_root(&self) -> Result<PathBuf> {
        match self.in_force.run_dir() {
            Some(pattern) => Ok(pattern.root()),
            None => self.config.run_root(),
        }
    }
}

/// Combines the options of one job after another. It reads each directory's config files once.
pub struct Layering<'a> {
    overrides: &'a Overrides,
    find_manifest: FindManifest,
    reporter: &'a dyn Reporter,
    configs: HashMap<PathBuf, Arc<Config>>,
    /// Each working directory has its own copy of the config files.
    budget: Budget,
    /// The jobs of a sweep come one after another with the same options.
    previous: Option<Previous>,
}

struct Previous {
    cwd: PathBuf,
    options: Layer,
    ignores_config: bool,
    result: Arc<Layered>,
}

impl<'a> Layering<'a> {
    /// `reporter` is warned of config files that are skipped.
    pub fn new(
        overrides: &'a Overrides,
        find_manifest: FindManifest,
        reporter: &'a dyn Reporter,
    ) -> Self {
        Self {
            overrides,
            find_manifest,
            reporter,
            configs: HashMap::new(),
            budget: Budget::default(),
            previous: None,
        }
    }

    /// Combines the layers for a job with this `cwd`, these `options` and this `resume`.
    ///
    /// A job that is like the one before it gets the same pointer.
    pub fn combine(
        &mut self,
        cwd: &Path,
        options: &Layer,
        resume: Option<&Resume>,
    ) -> Result<Arc<Layered>> {
        let ignores_config = resume.is_some_and(|resume| resume.ignores_config);
        if let Some(previous) = &self.previous
            && previous.cwd == cwd
            && previous.options == *options
            && previous.ignores_config == ignores_config
        {
            return Ok(previous.result.clone());
        }

        let config = self.config_of_job(cwd, options)?;
        let asked = self.apply_overrides(options, &config)?;
        let mut in_force = if ignores_config {
            Layer::default()
        } else {
            config.options()
        };
        in_force.overlay(&asked);
        self.overrides.flags.apply_vram(&mut in_force);

        let result = Arc::new(Layered {
            asked,
            in_force,
            config,
        });
        self.previous = Some(Previous {
            cwd: cwd.to_owned(),
            options: options.clone(),
            ignores_config,
            result: result.clone(),
        });
        Ok(result)
    }

    fn apply_overrides(&self, options: &Layer, config: &Config) -> Result<Layer> {
        let mut profiles = Vec::new();
        for name in &self.overrides.profiles {
            profiles.push(config.profile(name)?);
        }
        let mut higher = Vec::from_iter(&profiles);
        higher.push(&self.overrides.flags.layer);
        let mut asked = options.clone();
        asked.overlay_on_record(&higher);
        Ok(asked)
    }

    /// The config files of `cwd`, and that of the Cargo package which the job builds.
    fn config_of_job(&mut self, cwd: &Path, options: &Layer) -> Result<Arc<Config>> {
        let mut config = self.config_in(cwd)?;
        if self.overrides.config_file.is_none()
            && let Some(target) = cargo_target(&self.overrides.flags.layer, options)
            && let Some(manifest) = (self.find_manifest)(target, cwd)
        {
            Arc::make_mut(&mut config).add_manifest(&manifest, self.reporter)?;
        }
        Ok(config)
    }

    fn config_in(&mut self, cwd: &Path) -> Result<Arc<Config>> {
        if let Some(config) = self.configs.get(cwd) {
            return Ok(config.clone());
        }
        let named = self.overrides.config_file.as_deref();
        let config = Arc::new(Config::load(cwd, named, self.reporter)?);
        // These come on top of the jobs, so they get only a quarter of the room.
        self.budget.add(4 * config.size())?;
        self.configs.insert(cwd.to_owned(), config.clone());
        Ok(config)
    }
}

/// Only the flags and the job's own options are asked, since the answer decides which config files
/// there are.
fn cargo_target<'a>(flags: &'a Layer, options: &'a Layer) -> Option<CargoTarget<'a>> {
    let value_of = |key| flags.text(key).or(options.text(key));
    if let Some(package) = value_of(Key::Package) {
        return Some(CargoTarget::Package(package));
    }
    let executable = value_of(Key::Bin).or(value_of(Key::Example))?;
    Some(CargoTarget::Executable(executable))
}
