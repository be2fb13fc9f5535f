//! A job as its run holds it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::resolved::Job;
use super::settings::Settings;
use super::spec::JobSpec;
use crate::options::{Layer, RunDirPattern, RunDirValues};
use crate::record::Record;

/// A [`Job`] that has been stored, perhaps by another release.
///
/// Its settings are parsed only when they are first asked for. So listing runs does not pay for
/// that, and a run whose options this release would refuse can still be listed and cancelled.
#[derive(Clone, Debug)]
pub struct StoredJob {
    /// What was asked for. Its name has the sweep parameters filled in.
    pub spec: JobSpec,
    /// The id of the training. Only a record that was edited by hand has none.
    pub run_id: Option<String>,
    layer: Layer,
    settings: OnceLock<Arc<Settings>>,
}

impl StoredJob {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.spec.size() + self.layer.size()
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        self.spec.name.as_deref().unwrap_or_default()
    }

    /// The settings in force. Fails if this release would refuse them.
    pub fn settings(&self) -> Result<&Settings> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let mut parsed = Settings::new(self.layer.clone())?;
        if let Some(index) = self.spec.options.array_index()
            && let Some(dir) = &mut parsed.options.checkpoint_dir
        {
            *dir = dir
                .to_string_lossy()
                .replace("%a", &index.to_string())
                .into();
        }
        Ok(self.settings.get_or_init(|| Arc::new(parsed)))
    }

    /// The settings as they were stored, unchecked.
    pub fn settings_layer(&self) -> &Layer {
        &self.layer
    }

    /// Whether its run directory is the same whatever id it gets.
    pub fn has_fixed_dir(&self) -> bool {
        self.run_dir_pattern().is_fixed()
    }

    /// The pattern of its run directory. It can be read even if other settings cannot.
    pub fn run_dir_pattern(&self) -> RunDirPattern {
        self.layer.run_dir().unwrap_or_default()
    }

    /// The job's record, without what its run adds.
    pub fn to_record(&self) -> Record {
        Record {
            run_id: self.run_id.clone(),
            settings: self.layer.clone(),
            ..self.spec.clone().into()
        }
    }

    /// The directory that its pattern gives for the id `job_id`.
    pub(crate) fn run_dir(&self, job_id: &str) -> PathBuf {
        self.run_dir_pattern().expand(RunDirValues {
            job_id,
            name: self.spec.name.as_deref(),
            run_id: self.run_id.as_deref(),
            params: &self.spec.params,
        })
    }
}

impl From<Job> for StoredJob {
    fn from(job: Job) -> Self {
        let layer = job.settings_to_store();
        // An element's checkpoint directory is its own.
        let settings = if layer == *job.settings.layer() && job.options().array.is_none() {
            OnceLock::from(job.settings)
        } else {
            OnceLock::new()
        };
        Self {
            spec: JobSpec {
                name: Some(job.name),
                ..job.spec
            },
            run_id: Some(job.run_id),
            layer,
            settings,
        }
    }
}

impl From<Record> for StoredJob {
    fn from(mut record: Record) -> Self {
        Self {
            run_id: record.run_id.take(),
            layer: record.settings.clone(),
            settings: OnceLock::new(),
            spec: JobSpec::part_of(record),
        }
    }
}
