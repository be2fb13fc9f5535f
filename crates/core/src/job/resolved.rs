//! A job that is ready to be submitted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::name;
use super::settings::Settings;
use super::spec::JobSpec;
use crate::options::{Key, Layer, Options, RunDirValues};
use crate::record::Record;
use crate::{paths, placeholder};

/// A job with everything decided but its id.
#[derive(Clone, Debug)]
pub struct Job {
    /// What was asked for. Its options include the flags and profiles of the submit.
    pub spec: JobSpec,
    /// Its name, with sweep parameters filled in.
    pub name: String,
    /// The id of the training, for experiment trackers. A resumed job keeps it.
    pub run_id: String,
    /// The options in force. Jobs that were resolved alike have the same pointer.
    pub settings: Arc<Settings>,
    /// Whether the command starts with a program that Cargo has built for it.
    is_built: bool,
}

impl Job {
    /// Gives the job its name, which fails if Slurm would refuse that.
    pub fn new(spec: JobSpec, settings: Arc<Settings>, run_id: String) -> Result<Self> {
        Ok(Self {
            name: name::of_job(&spec, &settings.options)?,
            spec,
            run_id,
            settings,
            is_built: false,
        })
    }

    /// The options in force.
    pub fn options(&self) -> &Options {
        &self.settings.options
    }

    /// The name that was asked for, before sweep parameters were filled in.
    pub fn name_pattern(&self) -> Option<&str> {
        name::pattern(&self.spec, self.options())
    }

    /// Its run directory, if it gets the id `job_id`.
    pub fn run_dir(&self, job_id: &str) -> PathBuf {
        self.settings.run_dir.expand(RunDirValues {
            job_id,
            name: Some(&self.name),
            run_id: Some(&self.run_id),
            params: &self.spec.params,
        })
    }

    /// Its run directory, if that is the same whatever id it gets.
    pub fn fixed_dir(&self) -> Option<PathBuf> {
        if self.settings.run_dir.is_fixed() {
            Some(self.run_dir(""))
        } else {
            None
        }
    }

    /// Puts the program that Cargo built before the job's arguments.
    ///
    /// The job's record then no longer asks for a build, so a resumed job runs the same program.
    pub fn use_built_program(&mut self, program: &Path) {
        let program = placeholder::escape(&paths::text(program));
        self.spec.command.insert(0, program);
        remove_build_options(&mut self.spec.options);
        self.is_built = true;
    }

    /// The job as a spec that can be submitted later. It keeps its name.
    pub fn to_spec(&self) -> JobSpec {
        let mut spec = self.spec.clone();
        spec.name = Some(self.name.clone());
        spec
    }

    /// The job's record, as its manifest holds it.
    pub fn to_record(&self) -> Record {
        Record {
            run_id: Some(self.run_id.clone()),
            settings: self.settings_to_store(),
            ..self.to_spec().into()
        }
    }

    pub(crate) fn settings_to_store(&self) -> Layer {
        let mut layer = self.settings.layer().clone();
        if self.is_built {
            remove_build_options(&mut layer);
        }
        layer
    }
}

fn remove_build_options(layer: &mut Layer) {
    for key in Key::CARGO_BUILD {
        layer.remove(key);
    }
}
