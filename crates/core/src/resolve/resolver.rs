//! Turning a `JobSpec` into a `Job`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use uuid::Uuid;

use super::layering::{FindManifest, Layered, Layering, Overrides};
use crate::batch_script::Scripts;
use crate::config::Config;
use crate::input::{Budget, size};
use crate::job::{Job, JobSpec, Settings};
use crate::options::{Key, Layer, RunDirPattern};
use crate::placeholder;
use crate::private;
use crate::report::Reporter;

/// A job, and where it is to be submitted.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The job.
    pub job: Job,
    /// Shared by the same jobs that share [`Job::settings`].
    pub location: Arc<Location>,
}

/// The project that a job comes from, and the run root that it goes to.
#[derive(Debug)]
pub struct Location {
    /// The config files that apply to the job, and the root of its project.
    pub config: Arc<Config>,
    /// The run root that will hold its submission.
    pub run_root: PathBuf,
}

/// Resolves one job after another. It reads config files, and writes nothing.
pub struct Resolver<'a> {
    layering: Layering<'a>,
    scripts: Scripts<'a>,
    /// Seeded by the system, since run ids must differ between machines too.
    random: fastrand::Rng,
    previous: Option<Shared>,
    budget: Budget,
}

/// What the jobs with the same options share.
struct Shared {
    layered: Arc<Layered>,
    /// The `--job-name` of the flags or a profile. A record holds it as `name`, not as an option.
    name: Option<String>,
    options_without_name: Layer,
    settings: Arc<Settings>,
    location: Arc<Location>,
}

impl<'a> Resolver<'a> {
    /// `reporter` is warned of config files that are skipped.
    pub fn new(
        overrides: &'a Overrides,
        find_manifest: FindManifest,
        reporter: &'a dyn Reporter,
    ) -> Self {
        let (_, seed) = Uuid::new_v4().as_u64_pair();
        Self {
            layering: Layering::new(overrides, find_manifest, reporter),
            scripts: Scripts::new(reporter),
            random: fastrand::Rng::with_seed(seed),
            previous: None,
            budget: Budget::default(),
        }
    }

    /// Decides the job's settings, name, run id and run root.
    ///
    /// Fails once the jobs so far are too large for one call.
    pub fn resolve(&mut self, mut spec: JobSpec) -> Result<Resolved> {
        self.scripts.adopt(&mut spec)?;
        // The name is taken out first, so that jobs which differ only in it share their settings.
        let name_in_options = spec.options.take_text(Key::JobName);
        let own_name = spec.name.take().or(name_in_options);
        let own_name = own_name.filter(|name| !name.is_empty());

        let run_id = self.run_id(&spec);
        let shared = self.shared_by(&spec)?;
        spec.name = shared.name.clone().or(own_name);
        spec.options = shared.options_without_name.clone();
        let settings = shared.settings.clone();
        let location = shared.location.clone();
        // The manifest repeats the settings for each job.
        let size = spec.size() + settings.layer().size() + filled_in_size(&spec, &settings);
        self.budget.add_job(size)?;
        Ok(Resolved {
            job: Job::new(spec, settings, run_id)?,
            location,
        })
    }

    /// The element `index` of a job that has `--array`.
    pub fn element(&mut self, job: &Job, index: u32) -> Result<Job> {
        let mut element = job.clone();
        let spec = &mut element.spec;
        spec.options
            .set(Key::ArrayIndex, &index.to_string(), &spec.cwd)?;
        self.budget
            .add_job(spec.size() + job.settings.layer().size())?;
        element.run_id = self.run_id(&element.spec);
        Ok(element)
    }

    fn shared_by(&mut self, spec: &JobSpec) -> Result<&Shared> {
        let resume = spec.resume.as_ref();
        let layered = self.layering.combine(&spec.cwd, &spec.options, resume)?;
        let shared = match self.previous.take() {
            Some(previous) if Arc::ptr_eq(&previous.layered, &layered) => previous,
            _ => Shared::new(layered)?,
        };
        Ok(self.previous.insert(shared))
    }

    fn run_id(&mut self, spec: &JobSpec) -> String {
        if let Some(resume) = &spec.resume
            && let Some(run_id) = &resume.run_id
        {
            return run_id.clone();
        }
        // Experiment trackers want an id that starts with a letter.
        format!("r{:016x}", self.random.u64(..))
    }
}

impl Shared {
    fn new(layered: Arc<Layered>) -> Result<Self> {
        let run_root = layered.run_root()?;
        let mut in_force = layered.in_force.clone();
        if !in_force.is_set(Key::RunDir) {
            in_force.set_run_dir(RunDirPattern::under_root(&run_root));
        }
        let mut options_without_name = layered.asked.clone();
        options_without_name.remove(Key::JobName);
        let config = layered.config.clone();
        let mut settings = Settings::new(in_force)?;
        settings.private = private::from_config(&config, settings.layer(), &run_root);
        Ok(Self {
            name: layered.asked.text(Key::JobName).map(str::to_owned),
            options_without_name,
            settings: Arc::new(settings),
            location: Arc::new(Location { config, run_root }),
            layered,
        })
    }
}

/// The size of the parameters, once for each placeholder that they fill.
fn filled_in_size(spec: &JobSpec, settings: &Settings) -> usize {
    let patterns = [Key::JobName, Key::RunDir].map(|key| settings.layer().text(key));
    let own_texts = spec.command.iter().chain(&spec.name).map(String::as_str);
    let texts = own_texts.chain(patterns.into_iter().flatten());
    let size_of = |name| match name {
        "params" => size::object(&spec.params),
        _ => spec.param(name).map_or(0, size::text),
    };
    texts.flat_map(placeholder::names).map(size_of).sum()
}
