//! Continuing another user's run, with what of it this user may read.

use std::path::Path;

use anyhow::Result;
use rustix::fs::Access;
use slurmline_core::config::Config;
use slurmline_core::job::JobSpec;
use slurmline_core::options::{Key, RunDirPattern};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{fail, paths};

use super::options::ResumeOptions;
use crate::label::Label;
use crate::shell;

/// Makes `spec`, which repeats another user's `run`, a job that this user can submit.
pub fn adapt(
    spec: &mut JobSpec,
    run: &Run,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<()> {
    spec.options.remove(Key::MailUser);
    spec.options.remove(Key::MailType);
    if options.name_only {
        return Ok(());
    }
    if !options.in_place {
        refuse_shared_checkpoint_dir(spec, run, options)?;
        use_own_run_root(spec, options, reporter)?;
    } else if options.from.is_none() && !paths::writable(&run.files().meta()) {
        fail!(
            "job {} is another user's, and you cannot write in {}",
            Label::of(run),
            run.dir.display(),
            hint = "leave out --in-place, to continue it in a directory of your own"
        );
    }
    use_readable_code(spec, run, reporter)
}

/// The new job would write among the other user's checkpoints.
fn refuse_shared_checkpoint_dir(spec: &JobSpec, run: &Run, options: &ResumeOptions) -> Result<()> {
    if let Some(dir) = spec.options.text(Key::CheckpointDir).map(Path::new)
        && dir.is_absolute()
        && !options.flags.layer.is_set(Key::CheckpointDir)
    {
        let label = Label::of(run);
        fail!(
            "job {label} is another user's, and saves in {}",
            dir.display(),
            hint = "save in your run directory: slurm-resume {} --from {} --checkpoint-dir . -- COMMAND",
            label.quoted(),
            shell::quoted(dir)
        );
    }
    Ok(())
}

fn use_own_run_root(
    spec: &mut JobSpec,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<()> {
    let is_shared = spec
        .options
        .run_dir()
        .is_some_and(|it| paths::writable(&it.root()));
    if !is_shared && !options.flags.layer.is_set(Key::RunDir) {
        let root = Config::load(&paths::current_dir()?, None, reporter)?.run_root()?;
        spec.options.set_run_dir(RunDirPattern::under_root(&root));
    }
    Ok(())
}

fn use_readable_code(spec: &mut JobSpec, run: &Run, reporter: &dyn Reporter) -> Result<()> {
    let snapshot = spec.snapshot.as_ref().map(|snapshot| &snapshot.path);
    if is_closed(&spec.cwd) || snapshot.is_some_and(|path| is_closed(path)) {
        spec.cwd = paths::current_dir()?;
        spec.snapshot = None;
        reporter.warn(&format!(
            "you may not read the code of job {}, so its command runs in {}",
            Label::of(run),
            spec.cwd.display()
        ));
    }
    Ok(())
}

fn is_closed(dir: &Path) -> bool {
    rustix::fs::access(dir, Access::EXEC_OK) == Err(rustix::io::Errno::ACCESS)
}
