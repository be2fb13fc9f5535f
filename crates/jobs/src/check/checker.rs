//! Running the checks in order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::fail;
use slurmline_core::fresh;
use slurmline_core::job::{Job, JobSpec, Program, Settings};
use slurmline_core::report::Reporter;

use super::places::PlaceChecker;
use super::program::ProgramChecker;
use super::scripts::ScriptChecker;
use super::warnings::Warnings;
use super::{command, placeholders, settings};
use crate::scheduler::Scheduler;

/// How much is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CheckLevel {
    /// Also the command, its files and the run root.
    #[default]
    Full,
    /// Only what no job can be made without. This is `--no-check`.
    Essential,
}

/// Checks one job after another. It remembers what it has seen, so that the jobs of a sweep cost
/// one look at each file and give each warning once.
pub struct Checker<'a> {
    level: CheckLevel,
    warnings: Warnings<'a>,
    programs: ProgramChecker,
    scripts: ScriptChecker,
    places: PlaceChecker,
    working_dirs: HashSet<PathBuf>,
}

impl<'a> Checker<'a> {
    /// Warnings go to `reporter`.
    pub fn new(level: CheckLevel, reporter: &'a dyn Reporter) -> Self {
        Self {
            level,
            warnings: Warnings::new(reporter),
            programs: ProgramChecker::default(),
            scripts: ScriptChecker::default(),
            places: PlaceChecker::default(),
            working_dirs: HashSet::new(),
        }
    }

    /// Checks what all the jobs with these settings share.
    pub fn check_settings(
        &mut self,
        settings: &Settings,
        run_root: &Path,
        scheduler: &dyn Scheduler,
    ) -> Result<()> {
        settings::check_essentials(&settings.options, run_root, scheduler)?;
        if self.level == CheckLevel::Full {
            settings::check_the_rest(settings, run_root, scheduler, &mut self.warnings)?;
        }
        Ok(())
    }

    /// Checks what is the job's own.
    pub fn check_job(&mut self, job: &Job) -> Result<()> {
        command::check_present(job)?;
        placeholders::check(job, &mut self.warnings)?;
        let program = Program::of(&job.spec.command);
        command::check_resume_arguments(job, &program)?;
        if self.level == CheckLevel::Essential {
            return Ok(());
        }
        command::warn_of_replaced_run_dir(job, &mut self.warnings);
        self.scripts.check(job, &program, &mut self.warnings);
        let is_script = job.options().script.is_some();
        if !is_script {
            command::check_launcher(job, &program, &mut self.warnings)?;
        }
        command::check_starting_point(job)?;
        self.check_working_dir(&job.spec)?;
        self.places.check(job, &mut self.warnings)?;
        // What Cargo is going to build does not exist yet.
        if job.options().cargo_target().is_none() && !is_script {
            self.programs.check(job, &program)?;
        }
        Ok(())
    }

    fn check_working_dir(&mut self, spec: &JobSpec) -> Result<()> {
        // A job with a snapshot starts in the copy, so the original may be gone.
        if let Some(snapshot) = &spec.snapshot {
            if self.working_dirs.insert(snapshot.path.clone()) && !fresh::is_dir(&snapshot.path) {
                fail!(
                    "the snapshot {} is gone",
                    snapshot.path.display(),
                    hint = "add --snapshot to run a new copy of the code as it is now"
                );
            }
            return Ok(());
        }
        if self.working_dirs.contains(&spec.cwd) {
            return Ok(());
        }
        if !spec.cwd.is_dir() {
            fail!(
                "the working directory {} does not exist",
                spec.cwd.display(),
                hint = "set `cwd` in the record"
            );
        }
        self.working_dirs.insert(spec.cwd.clone());
        Ok(())
    }
}
