//! Making a run directory ready for an attempt. Every step can be repeated after an error.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use slurmline_checkpoint::{self as checkpoint, Inventory, NoCheckpoint, Search, WatchList};
use slurmline_core::job::Settings;
use slurmline_core::options::{Options, Rendezvous};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::sharing;
use slurmline_core::store::WriterMark;
use slurmline_core::{fail, files, fresh, paths, placeholder, store, text};
use slurmline_jobs::after_values;
use slurmline_jobs::owner::{self, Owner};
use slurmline_tree::code::Code;

use super::keeper::{Keeper, Offer};
use super::repairs::Repairs;
use crate::machine::{PrepareRequest, ReadyAttempt};
use crate::plan::{self, Plan, PlanInputs};

/// What preparing an attempt needs.
pub struct Preparer<'a> {
    pub run: &'a Run,
    pub settings: &'a Settings,
    pub search: &'a Search,
    pub owner: &'a Owner,
    pub writer_mark: WriterMark,
    pub log: &'a dyn Reporter,
    pub keeper: &'a Keeper,
}

/// The directory for the file that a job's ranks meet at. `None` unless they meet at a file.
pub fn rendezvous_dir(run: &Run, options: &Options, owner: &Owner) -> Option<PathBuf> {
    match options.rendezvous {
        Rendezvous::File => {
            let of_all_jobs = sharing::own_dir(run.submission.run_root().rendezvous());
            Some(of_all_jobs.join(owner.to_string()))
        }
        Rendezvous::Tcp => None,
    }
}

impl Preparer<'_> {
    /// Lays out the code, chooses the checkpoint, and makes the plan.
    pub fn prepare(&self, request: PrepareRequest) -> Result<(ReadyAttempt, Plan)> {
        let snapshot = self.run.job.spec.snapshot.as_ref();
        let code = snapshot.map(|snapshot| Code::new(snapshot, &self.run.dir));
        if let Some(code) = &code {
            self.lay_out(code)?;
        }
        if let Some(text) = &self.settings.options.script {
            plan::store_script(self.run, text)?;
        }
        self.keeper.before_prepare();
        self.carry_checkpoint()?;
        let repairs = Repairs::new(self.log);
        let inventory = self.repair(request, &repairs)?;
        self.hold_offered(request, &inventory);
        // A full disk must not keep the attempt from starting.
        if let Err(error) = self.search.remember_loadable(&inventory) {
            self.log
                .warn(&format!("cannot store what was checked: {error:#}"));
        }
        let checkpoint = inventory.chosen().map(|chosen| chosen.path.as_path());
        if checkpoint.is_none() {
            self.check_init()?;
        }
        let ready = ReadyAttempt {
            checkpoint: checkpoint.map(Path::to_owned),
            mark: inventory.mark(),
            description: self.describe(request, checkpoint),
        };
        let glob = self.settings.options.checkpoint.as_deref();
        let plan = plan::build(PlanInputs {
            run: self.run,
            settings: self.settings,
            code: code.as_ref(),
            attempt: request.attempt,
            writer_mark: self.writer_mark,
            checkpoint,
            after_values: after_values::of(self.run)?,
            watch_list: WatchList::new(&self.search.dir, glob, &inventory),
            rendezvous_file: self.new_rendezvous_file()?.as_deref(),
            description: repairs.added_to(&ready.description),
            owner: self.owner.to_string(),
        });
        Ok((ready, plan))
    }

    fn repair(&self, request: PrepareRequest, log: &dyn Reporter) -> Result<Inventory> {
        match self.search.repair(log) {
            Err(failure)
                if request.may_start_over
                    && failure.downcast_ref() == Some(&NoCheckpoint::OnlyIncomplete) =>
            {
                log.note("the first save was cut, so the training starts from zero");
                self.search.start_over(log)?;
                self.search.repair(log)
            }
            other => other,
        }
    }

    /// Opens the checkpoint's files now. After the launch, that would look like the trainer's load.
    fn hold_offered(&self, request: PrepareRequest, inventory: &Inventory) {
        let Some(chosen) = inventory.chosen() else {
            return;
        };
        self.keeper.hold(Offer {
            attempt: request.attempt,
            checkpoint: chosen.path.clone(),
            files: self.search.last_good().offer(inventory),
        });
    }

    fn lay_out(&self, code: &Code<'_>) -> Result<()> {
        let options = &self.settings.options;
        let mut working_dirs = Vec::new();
        if let Some(chdir) = &options.chdir {
            // The part that is named through a placeholder is made when the task starts.
            let is_plain = |dir: &&Path| placeholder::names(&paths::text(dir)).next().is_none();
            working_dirs.extend(Path::new(chdir).ancestors().find(is_plain));
        }
        working_dirs.push(&self.run.job.spec.cwd);
        let spec = &self.run.job.spec;
        let scripts = spec.command.iter().filter(|word| word.ends_with(".py"));
        let scripts: Vec<_> = scripts
            .map(|word| paths::absolute(word, &spec.cwd))
            .collect();
        code.lay_out(&working_dirs, &scripts, &options.link)
    }

    /// Copies in the checkpoint of `--resume-from`, or else that of the job that this one resumes.
    ///
    /// `slurm-resume` drops the old job's `--resume-from` once that job has a checkpoint of its
    /// own, so one that is still set comes first.
    fn carry_checkpoint(&self) -> Result<()> {
        let run_dir = &self.run.dir;
        let options = &self.settings.options;
        if let Some(source) = &options.resume_from {
            if !checkpoint::carry_file(source, run_dir, self.search)? {
                let note = "the run has a checkpoint of its own, which comes before --resume-from";
                self.log.note(note);
            }
        } else if let Some(resume) = &self.run.job.spec.resume
            && let Some(old_dir) = &resume.dir
            && old_dir != run_dir
        {
            let had_checkpoint = resume.checkpoint.is_some();
            checkpoint::carry_run(old_dir, run_dir, options, &resume.carry, had_checkpoint)
                .with_context(|| {
                    format!("cannot copy the checkpoint from {}", old_dir.display())
                })?;
        }
        Ok(())
    }

    fn check_init(&self) -> Result<()> {
        if let Some(init) = &self.settings.options.init
            && files::optional(fresh::metadata(init))?.is_none()
        {
            fail!(
                "there is no checkpoint, and --init {} does not exist",
                init.display(),
                hint = "restore it, then `slurm-resume --fresh`"
            );
        }
        Ok(())
    }

    fn new_rendezvous_file(&self) -> Result<Option<PathBuf>> {
        let Some(dir) = rendezvous_dir(self.run, &self.settings.options, self.owner) else {
            return Ok(None);
        };
        let of_all_jobs = sharing::own_dir(self.run.submission.run_root().rendezvous());
        owner::remove_stale(&of_all_jobs, &self.owner.to_string());
        fs::create_dir_all(&dir)?;
        Ok(Some(store::new_rendezvous_file(&dir)))
    }

    fn describe(&self, request: PrepareRequest, checkpoint: Option<&Path>) -> String {
        let id = self.run.id;
        let why = match request.previous_end {
            Some(cause) => format!("job {id} restarted ({cause})"),
            None => format!("job {id} started"),
        };
        match checkpoint {
            Some(path) => text::single_line(&format!("{why}, offered {}", path.display())),
            None => format!("{why} with no checkpoint"),
        }
    }
}
