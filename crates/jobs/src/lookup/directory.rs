//! The job that a directory names.

use std::path::Path;

use anyhow::Result;
use slurmline_core::run::Run;
use slurmline_core::store::RunDir;
use slurmline_core::{fail, files, fresh, paths, text, usage_error};

use crate::job_ref::JobRef;

/// The job whose run directory `word` is. A relative path starts at the working directory.
pub(super) fn find(word: &str) -> Result<JobRef> {
    if word.trim().is_empty() {
        usage_error!(
            "the job is empty, as it is after a failed submit",
            hint = "check the command that gave the id"
        );
    }
    let dir = paths::absolute(word, &paths::current_dir()?);
    let run = Run::open(&dir)?;
    if is_marked_done(&dir, run.as_ref()) {
        return Ok(JobRef::Done(dir));
    }
    if let Some(run) = run {
        return Ok(run.into());
    }
    if dir.is_dir() {
        fail!(
            "{} is not a run directory",
            dir.display(),
            hint = "a run directory has the file {}",
            RunDir::new(Path::new("")).record().display()
        );
    }
    let id_hint = "ids look like 4242, 4242_7 or local-3; `slurm-status` lists them";
    fail!(
        "`{word}` is neither a job id nor a directory",
        hint = "{}",
        text::suggest(word, ["last"], id_hint)
    )
}

/// Notes that the training in `dir` was found finished, whatever became of its last job.
pub fn mark_done(dir: &Path) -> Result<()> {
    let run_dir = RunDir::new(dir);
    fs_err::create_dir_all(run_dir.meta())?;
    let run = Run::open(dir)?;
    files::replace(&run_dir.already_finished(), done_mark(run.as_ref()))
}

fn is_marked_done(dir: &Path, run: Option<&Run>) -> bool {
    let mark = fresh::read(&RunDir::new(dir).already_finished());
    mark.is_ok_and(|mark| mark == done_mark(run).as_bytes())
}

/// The mark names the directory's run, so it stops counting when a later job takes the directory.
fn done_mark(run: Option<&Run>) -> String {
    run.map(Run::key).unwrap_or_default()
}
