//! The options that only a job's owner may read.
//!
//! A manifest or a record that has any is stored twice: whole, in a file that only the owner can
//! open, and without them under its usual name.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::audience::Audience;
use crate::config::Config;
use crate::job::Job;
use crate::options::{Key, Layer};
use crate::record::Record;
use crate::store::RunDir;
use crate::{files, fresh};

/// They hold tokens and passwords, wherever they were written.
pub const ALWAYS: [&str; 5] = ["env", "export", "notify", "script", "setup"];

/// A run directory shows these by its name and its files, and cannot be read without them.
const NEVER: [Key; 20] = [
    Key::RunDir,
    Key::JobName,
    Key::Backend,
    Key::Snapshot,
    Key::Nodes,
    Key::NtasksPerNode,
    Key::PerNode,
    Key::GpusPerNode,
    Key::Gres,
    Key::Ntasks,
    Key::Gpus,
    Key::GpusPerTask,
    Key::NtasksPerGpu,
    Key::Array,
    Key::ArrayIndex,
    Key::CheckpointDir,
    Key::Checkpoint,
    Key::Convention,
    Key::Finished,
    Key::Until,
];

/// The names of the options in `in_force` which may be from a config file that not everyone can
/// read who can get into `run_root`.
pub(crate) fn from_config(config: &Config, in_force: &Layer, run_root: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for file in &config.files {
        let audience = Audience::for_copy(&file.path, run_root).unwrap_or(Audience::Owner);
        if audience.includes_visitors_of(run_root) {
            continue;
        }
        let layers = file.profiles.values().chain([&file.options]);
        for (name, value) in layers.flat_map(Layer::entries) {
            // The lists of several layers are merged.
            let is_in_force = value.is_array() || in_force.entries().get(name) == Some(value);
            if is_in_force && !NEVER.iter().any(|key| key.spec().key() == *name) {
                names.push(name.clone());
            }
        }
    }
    names
}

/// The names of the options that some of `jobs` has, and that only its owner may read.
pub(crate) fn of_jobs(jobs: &[&Job]) -> Vec<String> {
    let mut names = BTreeSet::new();
    for job in jobs {
        let inherited = job.spec.resume.iter().flat_map(|resume| &resume.private);
        let others = job.settings.private.iter().chain(inherited);
        for name in others.map(String::as_str).chain(ALWAYS) {
            if has_value(job.settings.layer(), name) || has_value(&job.spec.options, name) {
                names.insert(name);
            }
        }
    }
    names.into_iter().map(str::to_owned).collect()
}

fn has_value(layer: &Layer, name: &str) -> bool {
    match layer.entries().get(name) {
        Some(Value::Array(items)) => !items.is_empty(),
        Some(value) => value != "",
        None => false,
    }
}

/// Writes the record of a submitted job into its run directory.
pub(crate) fn write_record(mut record: Record, dir: RunDir) -> Result<()> {
    let has_private = record
        .submission
        .as_ref()
        .is_some_and(|it| !it.private.is_empty());
    if !has_private {
        files::replace(&dir.record(), record.to_line()? + "\n")?;
        // An earlier job of a fixed directory may have left one.
        return Ok(files::remove(&dir.private_record())?);
    }
    files::replace_private(&dir.private_record(), record.to_line()? + "\n")?;
    withhold(&mut record);
    files::replace(&dir.record(), record.to_line()? + "\n")
}

/// Takes the private options out of a submitted job's record, for others to read it.
pub fn withhold(record: &mut Record) {
    if let Some(submission) = &mut record.submission
        && !submission.private.is_empty()
    {
        record.options = record.options.without(&submission.private);
        record.settings = record.settings.without(&submission.private);
        submission.withheld = true;
    }
}

/// Gives `record` back the options that it was stored without, if the user may read them in the
/// run directory `dir`. Any other record stays as it is.
pub fn restore(record: &mut Record, dir: &Path) -> Result<()> {
    let Some(submission) = record.submission.as_mut().filter(|it| it.withheld) else {
        return Ok(());
    };
    let path = RunDir::new(dir).private_record();
    let Some(json) = if_readable(fresh::read(&path))? else {
        return Ok(());
    };
    let whole: Record =
        serde_json::from_slice(&json).with_context(|| format!("{} is damaged", path.display()))?;
    // A later job may be taking the directory over.
    if whole
        .submission
        .is_some_and(|it| it.uuid == submission.uuid)
    {
        record.options = record
            .options
            .completed(&submission.private, &whole.options);
        record.settings = whole.settings;
        submission.withheld = false;
    }
    Ok(())
}

/// `None` for a file that is not the user's to read, or that was left out of a copy for that reason.
fn if_readable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        other => files::optional(other),
    }
}
