//! Whether a job will find its program, and the script that the program is given.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::job::{Job, JobSpec, Program};
use slurmline_core::options::Options;
use slurmline_core::{fail, paths, placeholder};

/// Looks for the files of one job after another, and for the same files only once.
#[derive(Default)]
pub struct ProgramChecker {
    checked: HashSet<NamedFiles>,
}

/// The files that a command names. Each is `None` if it is not known before the job runs.
#[derive(PartialEq, Eq, Hash)]
struct NamedFiles {
    program: Option<String>,
    script: Option<String>,
    /// Where the tasks start.
    start_dir: Option<PathBuf>,
}

impl ProgramChecker {
    /// Checks that the files exist, as the job will see them.
    pub fn check(&mut self, job: &Job, program: &Program) -> Result<()> {
        // A container has files of its own.
        if uses_container(job.options()) {
            return Ok(());
        }
        let files = NamedFiles::of(job, program);
        if self.checked.contains(&files) {
            return Ok(());
        }
        files.check_start_dir(job)?;
        files.check_program(job)?;
        files.check_script(job)?;
        self.checked.insert(files);
        Ok(())
    }
}

impl NamedFiles {
    fn of(job: &Job, program: &Program) -> Self {
        let spec = &job.spec;
        let script = match program.script {
            Some(script) if !program.wrapped => expand_now(script, spec),
            _ => None,
        };
        let start_dir = match &job.options().chdir {
            Some(dir) => expand_now(dir, spec).map(PathBuf::from),
            None => Some(spec.cwd.clone()),
        };
        Self {
            program: spec.command.first().and_then(|word| expand_now(word, spec)),
            script,
            start_dir,
        }
    }

    fn check_start_dir(&self, job: &Job) -> Result<()> {
        if let Some(dir) = &self.start_dir
            && job.options().chdir.is_some()
            && !dir.is_dir()
            && !as_seen_by(job, dir).is_dir()
        {
            fail!(
                "--chdir {} does not exist",
                dir.display(),
                hint = "create it, or use {{run_dir}}"
            );
        }
        Ok(())
    }

    fn check_program(&self, job: &Job) -> Result<()> {
        let Some(program) = &self.program else {
            return Ok(());
        };
        // A set-up line may load the program, or even make it.
        if !job.options().setup.is_empty() {
            return Ok(());
        }
        if program.contains('/') {
            let Some(path) = self.locate(program, job)? else {
                return Ok(());
            };
            if which::which(&path).is_ok() {
                return Ok(());
            }
            if path.is_file() {
                fail!(
                    "`{program}` is not executable",
                    hint = "run `chmod +x` on it, or name its interpreter first"
                );
            }
        } else {
            if which::which_in(program, search_path(job.options()), &job.spec.cwd).is_ok() {
                return Ok(());
            }
            if job.spec.cwd.join(program).is_file() {
                fail!(
                    "the program `{program}` is not on PATH",
                    hint = "write ./{program}, or name its interpreter first"
                );
            }
        }
        fail!(
            "the program `{program}` was not found",
            hint =
                "check its name; if only the job has it, load it with --setup or pass --no-check"
        );
    }

    fn check_script(&self, job: &Job) -> Result<()> {
        let Some(script) = &self.script else {
            return Ok(());
        };
        if self.locate(script, job)?.is_none_or(|path| path.exists()) {
            return Ok(());
        }
        if job.spec.snapshot.is_some() && job.spec.cwd.join(script).exists() {
            fail!(
                "the script `{script}` is not in the snapshot",
                hint = "`slurm-snapshot --dry-run` says why, and --include adds it"
            );
        }
        fail!(
            "the script `{script}` does not exist",
            hint = "check its path, or pass --no-check"
        );
    }

    /// The file that the job will open for `name`. `None` if that is not known yet.
    fn locate(&self, name: &str, job: &Job) -> Result<Option<PathBuf>> {
        if name.starts_with('/') {
            // An absolute path that the snapshot lacks still leads to the original.
            let copy = as_seen_by(job, Path::new(name));
            return Ok(Some(if copy.exists() { copy } else { name.into() }));
        }
        if let Some(dir) = &self.start_dir {
            // No shell will expand a leading `~`, and the `./` keeps us from doing so.
            let path = paths::absolute(&format!("./{name}"), dir);
            return Ok(Some(as_seen_by(job, &path)));
        }
        let starts_in_run_dir = job.options().chdir.as_deref() == Some("{run_dir}");
        if starts_in_run_dir && job.spec.cwd.join(name).exists() {
            fail!(
                "`{name}` will not be found from the run directory",
                hint = "write {{code_dir}}/{name}"
            );
        }
        Ok(None)
    }
}

/// What the job finds at `path`: the copy in its snapshot, unless a link leads to the original.
pub fn as_seen_by(job: &Job, path: &Path) -> PathBuf {
    let Some(snapshot) = &job.spec.snapshot else {
        return path.to_owned();
    };
    let Ok(relative) = path.strip_prefix(&snapshot.source) else {
        return path.to_owned();
    };
    let is_linked = snapshot.links.iter().any(|link| relative.starts_with(link))
        || job.options().link.iter().any(|link| path.starts_with(link));
    if is_linked {
        path.to_owned()
    } else {
        snapshot.path.join(relative)
    }
}

fn uses_container(options: &Options) -> bool {
    let mut passed_on = options.srun.iter().chain(&options.sbatch);
    passed_on.any(|option| option.starts_with("--container"))
}

/// The `PATH` that the job will have.
fn search_path(options: &Options) -> Option<String> {
    match options.env.iter().rfind(|pair| pair.name == "PATH") {
        Some(pair) => Some(pair.value.clone()),
        None => paths::variable("PATH"),
    }
}

/// Fills in the placeholders of `text`. `None` if one gets its value only when the job runs.
fn expand_now(text: &str, spec: &JobSpec) -> Option<String> {
    for name in placeholder::names(text) {
        if placeholder::is_reserved(name) && value_now(name, spec).is_none() {
            return None;
        }
    }
    Some(placeholder::expand(text, |name| value_now(name, spec)))
}

fn value_now(placeholder: &str, spec: &JobSpec) -> Option<String> {
    if placeholder == "code_dir" {
        Some(paths::text(&spec.cwd))
    } else {
        spec.param(placeholder).map(String::from)
    }
}
