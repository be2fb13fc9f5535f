//! Looking at the checkpoints of a run, or of any directory. Nothing here changes a file.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use slurmline_checkpoint::{Checkpoint, Conventions, Inventory, Pattern, Search};
use slurmline_core::config::Config;
use slurmline_core::id::JobId;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{fail, fresh, paths, text};

use crate::job_ref::JobRef;
use crate::lookup::Finder;

/// What marks a finished training, if neither the user nor the job says.
const DEFAULT_FINISHED_GLOB: &str = "*model_final*";

/// Which of the complete checkpoints are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The one at this place, counting from 1. The first is the one to resume from.
    Nth(NonZeroUsize),
    /// All, starting with the one to resume from.
    All,
}

/// The search in the directory or the job that `word` names.
///
/// A run directory is searched as its job's supervisor would, and any other by the conventions of
/// the config files. `glob` replaces the job's `--checkpoint`.
pub fn search_in(word: &str, glob: Option<&str>, reporter: &dyn Reporter) -> Result<Search> {
    let dir = paths::absolute(word, &paths::current_dir()?);
    let looks_like_job = word == "last" || JobId::parse(word).is_some();
    let run = if looks_like_job && !fresh::exists(&dir) {
        single_run(word, reporter)
    } else {
        Run::open(&dir)?
    };
    search_of(run.as_ref(), dir, glob, reporter)
}

/// The same for a job that has been found.
pub fn search_of_job(job: &JobRef, glob: Option<&str>, reporter: &dyn Reporter) -> Result<Search> {
    match job.run() {
        Some(run) => search_of(Some(run), run.dir.clone(), glob, reporter),
        None => search_in(&job.label(), glob, reporter),
    }
}

fn search_of(
    run: Option<&Run>,
    dir: PathBuf,
    glob: Option<&str>,
    reporter: &dyn Reporter,
) -> Result<Search> {
    let mut search = match run {
        Some(run) => Search::new(&run.dir, run.options()?)?,
        None if fresh::is_dir(&dir) => {
            let config = Config::load(&paths::current_dir()?, None, reporter)?;
            Search::in_directory(dir, Conventions::with(&config.conventions()?))
        }
        None => fail!(
            "{} is not a directory",
            dir.display(),
            hint = "name the directory that the trainer saves in"
        ),
    };
    if let Some(glob) = glob {
        search.pattern = Some(Pattern::new(glob)?);
    }
    Ok(search)
}

/// Whether a complete file matches `glob`, else the job's `--finished`, else the usual name.
pub fn is_finished(mut search: Search, glob: Option<&str>) -> Result<bool> {
    if let Some(glob) = glob {
        search.finished = Some(Pattern::new(glob)?);
    } else if search.finished.is_none() {
        search.finished = Some(Pattern::new(DEFAULT_FINISHED_GLOB)?);
    }
    Ok(search.finished()?.is_some())
}

/// The wanted checkpoints. It fails if there is none.
///
/// `reporter` is told of what looks like a checkpoint and cannot be used.
pub fn select(search: &Search, wanted: Wanted, reporter: &dyn Reporter) -> Result<Vec<Checkpoint>> {
    let inventory = if wanted == Wanted::Nth(NonZeroUsize::MIN) {
        search.inventory()?
    } else {
        search.full_inventory()?
    };
    report_passed_over(&inventory, reporter);
    let mut complete = inventory.complete;
    match wanted {
        Wanted::All if !complete.is_empty() => return Ok(complete),
        Wanted::Nth(place) if place.get() <= complete.len() => {
            return Ok(vec![complete.swap_remove(place.get() - 1)]);
        }
        _ => {}
    }
    let amount = match complete.len() {
        0 => "no checkpoint".to_owned(),
        number => format!("only {}", text::count(number, "complete checkpoint")),
    };
    fail!(
        "{} has {amount}",
        search.dir.display(),
        hint = "if they have unusual names, give --checkpoint GLOB"
    )
}

/// Searches, and tells `reporter` of what looks like a checkpoint and cannot be used.
pub(crate) fn inventory(search: &Search, reporter: &dyn Reporter) -> Result<Inventory> {
    let inventory = search.inventory()?;
    report_passed_over(&inventory, reporter);
    Ok(inventory)
}

fn report_passed_over(inventory: &Inventory, reporter: &dyn Reporter) {
    for unused in &inventory.passed_over {
        reporter.note(&format!("passed over {unused}"));
    }
    if let Some(chosen) = inventory.chosen()
        && chosen.may_mix_saves()
    {
        reporter.warn(&format!(
            "the files of {} were written far apart, and may be of different saves",
            chosen.path.display()
        ));
    }
}

/// The checkpoint that `run` would resume from. `None` also if its directory cannot be searched.
pub fn to_resume_from(run: &Run) -> Option<Checkpoint> {
    // `Run::options` would keep the parsed options, which a listing of many runs has no room for.
    let options = run.job.settings_layer().parse().ok()?;
    let search = Search::new(&run.dir, &options).ok()?;
    search.inventory().ok()?.chosen().cloned()
}

/// The checkpoint of another run, or of `--resume-from`, that `run` was to start from.
///
/// A job that left no checkpoint of its own passes this one on. `None` also if it cannot be read.
pub fn inherited(run: &Run) -> Option<Checkpoint> {
    let options = run.options().ok()?;
    if let Some(source) = &options.resume_from {
        let conventions = Conventions::with(&options.convention);
        return slurmline_checkpoint::resolve_source(source, &conventions).ok();
    }
    let resume = run.job.spec.resume.as_ref()?;
    // Without this, the job was resumed with --fresh.
    resume.checkpoint.as_ref()?;
    let search = Search::new(resume.dir.as_ref()?, options).ok()?;
    search.inventory().ok()?.chosen().cloned()
}

/// The run that `word` names, if it names exactly one.
fn single_run(word: &str, reporter: &dyn Reporter) -> Option<Run> {
    match Finder::new(reporter).find(word).as_deref() {
        Ok([JobRef::Run(run)]) => Some(Run::clone(run)),
        _ => None,
    }
}
