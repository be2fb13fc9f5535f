//! Getting a hand-written job ready for its supervisor.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::job::JobSpec;
use slurmline_core::options::Key;
use slurmline_core::process::Process;
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{paths, usage_error};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::environment;
use slurmline_tree::executable;

use super::adopt::{AdoptOptions, adopt, join};
use super::earlier;

/// What Slurm calls its copy of a batch script.
const SCRIPT_COPY_NAME: &str = "slurm_script";

/// What the supervisor of a hand-written job needs.
pub struct Prepared {
    /// The run.
    pub run: Run,
    /// The copy of `slurm-run` that each task starts.
    pub wrapper: PathBuf,
}

/// The allocation whose batch script started this process. Fails if none did, or srun did.
pub fn current_allocation() -> Result<Allocation> {
    let Some(allocation) = Allocation::from_environment() else {
        usage_error!(
            "slurm-run works inside an sbatch script",
            hint = "outside one, use `slurm-submit -- COMMAND`"
        );
    };
    if slurmline_slurm::task::is_inside_srun() {
        usage_error!(
            "slurm-run starts srun itself",
            hint = "remove the `srun` before it"
        );
    }
    Ok(allocation)
}

/// Makes a run for `spec` in the allocation, or finds the one from before a requeue.
///
/// `program` is `slurm-run` itself.
pub fn prepare(
    allocation: &Allocation,
    spec: JobSpec,
    options: &AdoptOptions,
    program: &Path,
    reporter: &dyn Reporter,
) -> Result<Prepared> {
    let run = match paths::variable(environment::SUBMISSION) {
        Some(dir) if !names_own_place(options) => {
            join(Path::new(&dir), allocation, spec, options, reporter)?
        }
        _ => find_or_adopt(allocation, spec, options, reporter)?,
    };
    // With a copy, a container needs to mount only the run root, and an upgrade changes nothing.
    let wrapper = executable::place(program, run.submission.run_root())?;
    executable::ensure_copy(program, &wrapper)?;
    Ok(Prepared { run, wrapper })
}

/// Such a run needs a record of its own, which says where its checkpoints are.
fn names_own_place(options: &AdoptOptions) -> bool {
    let keys = [
        Key::RunDir,
        Key::CheckpointDir,
        Key::Checkpoint,
        Key::Finished,
        Key::Until,
    ];
    keys.iter()
        .any(|key| options.overrides.flags.layer.is_set(*key))
}

fn find_or_adopt(
    allocation: &Allocation,
    spec: JobSpec,
    options: &AdoptOptions,
    reporter: &dyn Reporter,
) -> Result<Run> {
    // The script is only looked at and kept, so the job can do without it.
    let script = allocation.script().unwrap_or_default();
    warn_of_missing_directives(allocation, &script, reporter);
    let mut earlier_run = None;
    if allocation.restart > 0 || options.follows_killed_supervisor {
        earlier_run = earlier::find(allocation, &spec)?;
    }
    match earlier_run {
        Some(run) => Ok(run),
        None => adopt(allocation, spec, &script, options, reporter),
    }
}

fn warn_of_missing_directives(allocation: &Allocation, script: &str, reporter: &dyn Reporter) {
    let missing = allocation.missing_directives(script).unwrap_or_default();
    if !missing.is_empty() && !script.is_empty() {
        reporter.warn(&format!("the script lacks:\n{}", missing.join("\n")));
    }
}

/// Warns if the batch script has started this process without `exec`, or none has.
pub fn warn_unless_executed(reporter: &dyn Reporter) {
    if paths::variable("ENVIRONMENT").as_deref() != Some("BATCH") {
        reporter.warn("slurm-run is for batch scripts; under salloc, use `slurm-submit --here`");
    } else if paths::variable("SLURMLINE_RUN_DIR").is_none() && is_child_of_batch_script() {
        reporter.warn(
            "write `exec slurm-run …`, or Slurm's signals end the script's shell and never reach \
             slurm-run",
        );
    }
}

fn is_child_of_batch_script() -> bool {
    let Some(parent) = Process::find(std::os::unix::process::parent_id() as i32) else {
        return false;
    };
    let command = parent.command();
    command.iter().any(|word| word.contains(SCRIPT_COPY_NAME))
}
