//! The values of `{after.run_dir}` and `{after.checkpoint}`, when an attempt is about to start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use slurmline_checkpoint::{Conventions, Search};
use slurmline_core::placeholder::AFTER_CHECKPOINT;
use slurmline_core::run::Run;
use slurmline_core::{fail, paths};

use crate::label::Label;

/// The value of each of these placeholders that `run` uses. It fails if one has none.
pub fn of(run: &Run) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    // A job that an earlier release queued passes such text on as it is.
    let Some(dir) = &run.submission.after_dir else {
        return Ok(values);
    };
    for name in run.job.spec.after_placeholders(run.options()?) {
        let path = match name {
            AFTER_CHECKPOINT => checkpoint_in(dir, run)?,
            _ => dir.clone(),
        };
        values.insert(name.to_owned(), paths::text(&path));
    }
    Ok(values)
}

/// What `slurm-checkpoint` prints for `dir`, which `dependent` has waited for.
fn checkpoint_in(dir: &Path, dependent: &Run) -> Result<PathBuf> {
    let (search, whose) = match Run::open(dir)? {
        Some(run) => (
            Search::new(dir, run.options()?)?,
            format!("job {}", Label::of(&run)),
        ),
        None => {
            let conventions = Conventions::with(&dependent.options()?.convention);
            let search = Search::in_directory(dir.to_owned(), conventions);
            (search, "the job before it".to_owned())
        }
    };
    let inventory = search.inventory();
    let inventory = inventory.with_context(|| format!("cannot fill {{{AFTER_CHECKPOINT}}}"))?;
    let Some(checkpoint) = inventory.chosen() else {
        fail!(
            "{{{AFTER_CHECKPOINT}}} has no value: {whose} left no complete checkpoint in {}",
            search.dir.display(),
            hint = "if its file has an unusual name, write {{after.run_dir}}/NAME"
        );
    };
    Ok(checkpoint.path.clone())
}
