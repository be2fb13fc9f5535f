//! Whether the job will find the files that its command names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::job::{JobSpec, Program};
use slurmline_core::options::Options;
use slurmline_core::record::Snapshot;
use slurmline_core::{fail, paths, placeholder, usage_error};

use super::Checks;
use crate::submit::Planned;

impl Checks {
    /// The program and the script that it is given exist.
    pub(super) fn files(
        &mut self,
        record: &JobSpec,
        options: &Options,
        program: &Program,
    ) -> Result<()> {
        let in_container = options
            .srun
            .iter()
            .chain(&options.sbatch)
            .any(|option| option.starts_with("--container"));
        let known = |text: &str| {
            let value = |name: &str| {
                if name == "code_dir" {
                    Some(paths::text(&record.cwd))
                } else {
                    record.param(name).map(String::from)
                }
            };
            let is_known = placeholder::names(text).all(|name| {
                value(name).is_some()
                    || !placeholder::BUILT_IN.contains(&name) && !name.starts_with("stage.")
            });
            is_known.then(|| placeholder::expand(text, value))
        };
        let (first, script) = (
            known(&record.command[0]),
            program.script.filter(|_| !program.wrapped).and_then(known),
        );
        let cwd = options
            .chdir
            .as_deref()
            .map_or(Some(record.cwd.clone()), |dir| {
                known(dir).map(PathBuf::from)
            });
        if in_container
            || !self
                .seen
                .insert(format!("files {first:?} {script:?} {cwd:?}"))
        {
            return Ok(());
        }
        let seen_as = |path: &Path| {
            record
                .snapshot
                .as_ref()
                .map_or(path.to_owned(), |snapshot| {
                    frozen_view(path, snapshot, options)
                })
        };
        if let Some(dir) = cwd
            .as_ref()
            .filter(|dir| options.chdir.is_some() && !dir.is_dir() && !seen_as(dir).is_dir())
        {
            fail!("--chdir {} does not exist", dir.display(); "create it, or use {{run_dir}}");
        }
        let locate = |name: &str| match &cwd {
            _ if name.starts_with('/') => Ok(Some(seen_as(Path::new(name)))
                .filter(|path| path.exists())
                .unwrap_or(name.into())),
            Some(dir) => Ok(seen_as(&paths::absolute(&format!("./{name}"), dir))),
            None if record.cwd.join(name).exists()
                && options.chdir.as_deref() == Some("{run_dir}") =>
            {
                fail!("`{name}` will not be found from the run directory"; "write {{code_dir}}/{name}")
            }
            None => Ok(PathBuf::from("/bin/sh")),
        };
        if let Some(first) = first.filter(|_| options.setup.is_empty()) {
            let search = options
                .env
                .iter()
                .rfind(|pair| pair.name == "PATH")
                .map(|pair| pair.value.clone());
            let found = if first.contains('/') {
                which::which(locate(&first)?)
            } else {
                which::which_in(
                    &first,
                    search.or_else(|| paths::variable("PATH")),
                    &record.cwd,
                )
            };
            match found {
                Err(_) if record.cwd.join(&first).is_file() && !first.contains('/') => {
                    fail!("the program `{first}` is not on PATH";
                        "write ./{first}, or name its interpreter first")
                }
                Err(_) if first.contains('/') && locate(&first)?.is_file() => {
                    fail!("`{first}` is not executable";
                        "run `chmod +x` on it, or name its interpreter first")
                }
                Err(_) => {
                    fail!("the program `{first}` was not found";
                        "check its name; if only the job has it, load it with --setup or pass --no-check")
                }
                Ok(_) => {}
            }
        }
        match script {
            Some(script)
                if !locate(&script)?.exists()
                    && record.cwd.join(&script).exists()
                    && record.snapshot.is_some() =>
            {
                fail!("the script `{script}` is not in the snapshot";
                    "`slurm-snapshot --dry-run` says why, and --include adds it")
            }
            Some(script) if !locate(&script)?.exists() => {
                fail!("the script `{script}` does not exist"; "check its path, or pass --no-check")
            }
            _ => Ok(()),
        }
    }

    /// Once the code is frozen: says what an argument names that the job will not see.
    pub fn frozen_code(&mut self, jobs: &[Planned]) -> Result<()> {
        for Planned { job, .. } in jobs {
            let (record, settings) = (&job.spec, &job.settings);
            let Some(snapshot) = &record.snapshot else {
                continue;
            };
            if !snapshot.path.is_dir() {
                fail!("the snapshot {} does not exist", snapshot.path.display();
                    "pipe the record through `slurm-snapshot -` to freeze today's code");
            }
            if !record.cwd.starts_with(&snapshot.source) {
                fail!("the job starts in {}, outside the frozen {}", record.cwd.display(), snapshot.source.display();
                    "freeze the code from inside the project");
            }
            if let Some(outside) = settings
                .options
                .link
                .iter()
                .find(|link| !link.starts_with(&snapshot.source))
            {
                usage_error!("--link {} is outside the project", outside.display();
                    "name it by its absolute path, which needs no link");
            }
            if settings.options.cargo_target().is_none() {
                self.files(record, &settings.options, &Program::of(&record.command))?;
            }
            for word in record.command.iter().skip(1) {
                let word = placeholder::expand(word, |name| record.param(name).map(String::from));
                let named = word.split_once('=').map_or(&*word, |(_, value)| value);
                if named.is_empty() || !self.seen.insert(format!("argument {named}")) {
                    continue;
                }
                let path = paths::absolute(named, &record.cwd);
                let is_config = ["yaml", "yml", "json", "toml", "gin", "cfg", "ini"]
                    .iter()
                    .any(|kind| path.extension() == Some(kind.as_ref()));
                let is_frozen = path
                    .strip_prefix(&snapshot.source)
                    .is_ok_and(|inner| snapshot.path.join(inner).exists());
                let is_output = path.is_dir()
                    && path
                        .file_name()
                        .is_some_and(slurmline_tree::snapshot::is_output);
                let is_reached = named.starts_with('/')
                    || path.starts_with(&snapshot.source)
                        && frozen_view(&path, snapshot, &settings.options).exists();
                // Only a whole argument that names a file is sent to the frozen one.
                let pieces = word
                    .split([' ', '=', ';', '"', '\'', '\n'])
                    .filter(|piece| *piece != named || !path.is_file());
                let mut inner =
                    pieces.filter_map(|piece| Path::new(piece).strip_prefix(&snapshot.source).ok());
                if let Some(live) = inner.find(|inner| snapshot.path.join(inner).exists()) {
                    self.warn(format!(
                        "{} is the original and not the frozen copy; use a relative path or {{code_dir}}",
                        snapshot.source.join(live).display()
                    ));
                } else if path.exists() && !is_reached && !is_output {
                    self.warn(format!("the job will not see `{named}`, which is not in the snapshot; use --link or an absolute path"));
                } else if is_config && path.is_file() && !is_frozen {
                    self.warn(format!(
                        "the config `{named}` is not frozen: an edit to it will reach the job"
                    ));
                }
            }
        }
        Ok(())
    }
}

/// What a job with frozen code finds at `path` of the working tree.
fn frozen_view(path: &Path, snapshot: &Snapshot, options: &Options) -> PathBuf {
    let is_linked = |inner: &Path| {
        snapshot.links.iter().any(|link| inner.starts_with(link))
            || options.link.iter().any(|link| path.starts_with(link))
    };
    path.strip_prefix(&snapshot.source)
        .ok()
        .filter(|inner| !is_linked(inner))
        .map_or(path.to_owned(), |inner| snapshot.path.join(inner))
}
