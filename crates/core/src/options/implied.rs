//! Options that stand for others.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::check::stored_form;
use super::table::{Key, Options};
use super::values::WarnSignal;
use crate::units::TimeSpan;

/// These decide the number of ranks, so they count also when they come through `--sbatch`.
const LIFTED: [Key; 4] = [
    Key::Gpus,
    Key::GpusPerNode,
    Key::GpusPerTask,
    Key::NtasksPerGpu,
];

/// Moves the [`LIFTED`] options out of the list of `--sbatch`.
pub(super) fn lift_gpu_options(values: &mut Map<String, Value>) -> Result<()> {
    let Some(Value::Array(items)) = values.get_mut("sbatch") else {
        return Ok(());
    };
    let mut lifted = Map::new();
    for item in std::mem::take(items) {
        match item.as_str().and_then(lifted_option) {
            Some((key, value)) => {
                let value = stored_form(key.spec().kind, &value.into(), Path::new("/"))?;
                lifted.insert(key.spec().key(), value);
            }
            None => items.push(item),
        }
    }
    values.extend(lifted);
    Ok(())
}

fn lifted_option(item: &str) -> Option<(Key, &str)> {
    let item = item.trim();
    if let Some(value) = item.strip_prefix("-G") {
        return Some((Key::Gpus, value));
    }
    let (name, value) = item.strip_prefix("--")?.split_once(['=', ' '])?;
    let key = LIFTED.into_iter().find(|key| key.spec().key() == name)?;
    Some((key, value))
}

impl Options {
    /// Sets what `--signal` and `--array` imply, unless that is set.
    pub(super) fn apply_implied(&mut self) {
        if let Some(request) = self.signal {
            if self.warn_signal == WarnSignal::Auto {
                self.warn_signal = request.signal;
            }
            // sbatch takes a time that does not fit into the limit.
            let limit = self.time.and_then(TimeSpan::limit).unwrap_or(f64::MAX);
            if request.seconds > 0 && f64::from(request.seconds) < limit {
                self.warn.get_or_insert(TimeSpan(request.seconds.into()));
            }
        }
        if let Some(array) = &self.array {
            self.max_parallel = self.max_parallel.or(array.max_parallel);
        }
    }
}
