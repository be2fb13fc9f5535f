//! What sbatch would do for a job, and we do in its place.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slurmline_core::options::Options;
use slurmline_core::run::Run;
use slurmline_core::{files, paths};
use slurmline_slurm::allocation::Allocation;
use slurmline_slurm::file_pattern;

/// The files of `--output` and `--error`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Outputs {
    pub stdout: Option<PathBuf>,
    pub stderr: Option<PathBuf>,
}

impl Outputs {
    /// Relative names start at `cwd`.
    pub fn of(run: &Run, options: &Options, cwd: &Path, restart: u32) -> Self {
        let own_id = Allocation::from_environment().filter(|it| it.id == run.id);
        let values = file_pattern::Values {
            id: run.id,
            raw_id: own_id.map_or(run.id.number, |it| it.raw_id),
            restart,
            name: run.name(),
            user: &paths::variable("SLURM_JOB_USER")
                .or(paths::variable("USER"))
                .unwrap_or_default(),
            host: &paths::variable("SLURMD_NODENAME").unwrap_or_else(paths::hostname),
        };
        let default = match (&options.script, run.id.index) {
            _ if run.submission.rehearsal || run.id.local => None,
            (Some(_), Some(_)) => Some("slurm-%A_%a.out"),
            (Some(_), None) => Some("slurm-%j.out"),
            (None, _) => None,
        };
        let path = |pattern: &str| cwd.join(file_pattern::expand(pattern, &values));
        let stdout = options.output.as_deref().or(default).map(path);
        let stderr = options.error.as_deref().map(path).or(stdout.clone());
        Self { stdout, stderr }
    }

    /// Opens one of them for appending, and makes its directory.
    pub fn open(path: &Path) -> Result<std::fs::File> {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        Ok(files::appender(path)?.into())
    }
}

/// Puts the text of the job's batch script where [`script_command`] expects it.
pub fn store_script(run: &Run, text: &str) -> Result<()> {
    files::replace_private(&run.files().users_script(), text)
}

/// The words that run the script with `text`, without its arguments.
///
/// The interpreter is named, since the run directory may be on a disk that executes nothing.
pub fn script_command(run: &Run, text: &str) -> Vec<String> {
    let first_line = text.lines().next().unwrap_or_default();
    let interpreter = first_line.strip_prefix("#!").unwrap_or("bash").trim();
    let mut words = match interpreter.split_once([' ', '\t']) {
        Some((program, argument)) => vec![program.to_owned(), argument.trim().to_owned()],
        None => vec![interpreter.to_owned()],
    };
    words.push(paths::text(&run.files().users_script()));
    words
}
