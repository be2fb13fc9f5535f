//! What is checked before a job is queued, where a mistake costs a second and not a day in the queue.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::job::{Program, Shape};
use slurmline_core::options::{Backend, Options, Rendezvous};
use slurmline_core::record::{Record, Snapshot};
use slurmline_core::{checkpoint, fail, misuse, output, paths, placeholder, run, sweep};
use slurmline_slurm::{script, srun};
use slurmline_supervise::local::gpus;
use slurmline_tree::stage::Source;

use super::{Planned, cargo};
use crate::settings::Settings;

/// Placeholders that differ between ranks, or are known only on the nodes.
const OF_A_TASK: &[&str] = &[
    "rank",
    "local_rank",
    "node_rank",
    "world_size",
    "master_addr",
    "master_port",
    "dist_url",
    "stop_file",
    "resume_args",
    "params",
];
const TMPFS: i64 = 0x0102_1994;

/// Remembers what it has seen, so that a sweep is checked, and warned about, once.
#[derive(Default)]
pub struct Checks {
    seen: HashSet<String>,
}

impl Checks {
    /// `thorough` is unset by `--no-check`, which leaves only what a job cannot be built without.
    pub fn options(&mut self, settings: &Settings, backend: Backend, thorough: bool) -> Result<()> {
        let (options, root) = (&settings.options, &settings.root);
        let shape = Shape::of(options)?;
        script::resources(options)?;
        options.srun.iter().try_for_each(|option| srun::option(option).map(drop))?;
        let text = paths::text(root);
        if backend == Backend::Slurm && text.contains(|c: char| c == '\\' || c.is_control()) {
            misuse!("Slurm cannot write a log under `{text}`, which holds a backslash or a control character"; "choose another --run-dir");
        }
        if options.rendezvous == Rendezvous::File && text.contains(['?', '#']) {
            misuse!("a file:// URL cannot name `{text}`, which holds ? or #"; "choose another --run-dir, or --rendezvous tcp");
        }
        if options
            .stage
            .iter()
            .any(|staged| options.unpack.iter().any(|unpacked| unpacked.name == staged.name))
        {
            misuse!("--stage and --unpack use the same name"; "give each its own");
        }
        if backend != Backend::Slurm && (options.hold || options.dependency.is_some()) {
            misuse!("--hold and --dependency need Slurm"; "--after works on every back end");
        }
        if !thorough {
            return Ok(());
        }
        if !paths::writable(root) {
            fail!("cannot write in {}", paths::existing(root).display(); "choose a --run-dir that you can write to");
        }
        let limit = options.time.and_then(|time| time.limit());
        if options.warn.zip(limit).is_some_and(|(warn, limit)| warn.0 as f64 >= limit) {
            misuse!("--warn is not shorter than the time limit"; "shorten it, and mind that a bare number is minutes: write 120s");
        }
        let needed = if backend == Backend::Local {
            shape.nodes * shape.gpus_per_node
        } else {
            shape.gpus_per_node.min(1)
        };
        if backend != Backend::Slurm && needed > 0 && gpus::visible().len() < needed as usize {
            fail!("the job needs {}, and this machine shows {}", output::count(needed as usize, "GPU"), gpus::visible().len();
                "ask for fewer, or run on CPUs with --gpus-per-node 0 --ntasks-per-node N");
        }
        for (pairs, unpack) in [(&options.stage, false), (&options.unpack, true)] {
            pairs.iter().try_for_each(|pair| Source { path: pair.value.clone().into(), unpack }.check())?;
        }
        options.resume_from.as_deref().map(checkpoint::resolve_source).transpose()?;
        if let Some(missing) = options.link.iter().find(|link| !link.exists()) {
            fail!("--link {} does not exist", missing.display(); "check the path");
        }
        if backend == Backend::Slurm {
            let is_in_memory =
                rustix::fs::statfs(paths::existing(root)).is_ok_and(|disk| disk.f_type == TMPFS);
            if is_in_memory
                || ["/tmp", "/dev/shm", "/local", "/scratch/local"].iter().any(|dir| root.starts_with(dir))
            {
                self.warn(format!(
                    "{text} looks node-local, where other nodes cannot see it; choose a shared --run-dir"
                ));
            }
            if shape.gpus_per_node > 0 && shape.cpus_per_task.is_none() && !options.exclusive {
                self.warn(
                    "the job has GPUs but asks for no CPUs, so each task may get one; add --cpus-per-gpu"
                        .into(),
                );
            }
        }
        Ok(())
    }

    pub fn job(
        &mut self,
        record: &Record,
        settings: &Settings,
        name: Option<&str>,
        thorough: bool,
    ) -> Result<()> {
        let options = &settings.options;
        let is_built = cargo::is_wanted(&settings.effective);
        if record.command.first().is_none_or(String::is_empty) && !is_built {
            misuse!("the job has no command"; "add one after --, as in: slurm-submit - -- python train.py");
        }
        self.placeholders(record, settings, name)?;
        let program = Program::of(&record.command);
        let places_arguments = || {
            record.command.iter().flat_map(|word| placeholder::names(word)).any(|name| name == "resume_args")
        };
        if program.inline_shell && !options.resume_arg.is_empty() && !places_arguments() {
            misuse!("--resume-arg would go to the shell and not to the trainer"; "put {{resume_args}} where it belongs in the -c string");
        }
        if !thorough {
            return Ok(());
        }
        let tasks = Shape::of(options)?.tasks_per_node;
        if let Some(launcher) = program.launcher.filter(|_| tasks > 1) {
            misuse!("{launcher} starts its own workers, and would be run {tasks} times on each node"; "add --per-node");
        }
        self.starting_point(record, options)?;
        if !record.cwd.is_dir() && record.snapshot.is_none() {
            fail!("the working directory {} does not exist", record.cwd.display(); "set `cwd` in the record");
        }
        if is_built { Ok(()) } else { self.files(record, options, &program) }
    }

    /// Once the code is frozen: says what an argument names that the job will not see.
    pub fn frozen_code(&mut self, jobs: &[Planned]) -> Result<()> {
        for Planned { record, settings, .. } in jobs {
            let Some(snapshot) = &record.snapshot else { continue };
            if !snapshot.path.is_dir() {
                fail!("the snapshot {} does not exist", snapshot.path.display(); "pipe the record through `slurm-snapshot -` to freeze today's code");
            }
            if !record.cwd.starts_with(&snapshot.source) {
                fail!("the job starts in {}, outside the frozen {}", record.cwd.display(), snapshot.source.display(); "freeze the code from inside the project");
            }
            if let Some(outside) =
                settings.options.link.iter().find(|link| !link.starts_with(&snapshot.source))
            {
                misuse!("--link {} is outside the project", outside.display(); "name it by its absolute path, which needs no link");
            }
            if !cargo::is_wanted(&settings.effective) {
                self.files(record, &settings.options, &Program::of(&record.command))?;
            }
            for word in record.command.iter().skip(1) {
                let word = placeholder::expand(word, |name| record.param(name));
                let named = word.split_once('=').map_or(&*word, |(_, value)| value);
                if named.is_empty() || !self.seen.insert(format!("argument {named}")) {
                    continue;
                }
                let path = paths::absolute(named, &record.cwd);
                let is_config = ["yaml", "yml", "json", "toml", "gin", "cfg", "ini"]
                    .iter()
                    .any(|kind| path.extension() == Some(kind.as_ref()));
                let is_frozen =
                    path.strip_prefix(&snapshot.source).is_ok_and(|inner| snapshot.path.join(inner).exists());
                let is_output =
                    path.is_dir() && path.file_name().is_some_and(slurmline_tree::snapshot::is_output);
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

    fn placeholders(&mut self, record: &Record, settings: &Settings, name: Option<&str>) -> Result<()> {
        let options = &settings.options;
        let run_dir = settings.effective.text("run-dir").unwrap_or_default();
        // A resumed job's name has had its parameters filled in.
        if record.resumed_from.is_none() && !record.params.is_empty() {
            sweep::check_used(&record.params, options.texts(&record.command).chain(name).chain([run_dir]))?;
        }
        let is_known_early =
            |name: &str| ["name", "job_id", "run_id"].contains(&name) || record.params.contains_key(name);
        if let Some(late) = placeholder::names(run_dir).find(|name| !is_known_early(name)) {
            misuse!("--run-dir cannot use {{{late}}}"; "it takes %j, {{name}}, {{run_id}} and sweep parameters");
        }
        let mut for_all = options.srun.iter().flat_map(|option| placeholder::names(option));
        if let Some(late) = for_all.find(|name| OF_A_TASK.contains(name) || name.starts_with("stage.")) {
            misuse!("--srun cannot use {{{late}}}, which is known only once the tasks run"; "use it in the command or in --env");
        }
        for name in options.texts(&record.command).flat_map(placeholder::names) {
            let is_staged =
                |stage: &str| options.stage.iter().chain(&options.unpack).any(|pair| pair.name == stage);
            if let Some(stage) = name.strip_prefix("stage.").filter(|stage| !is_staged(stage)) {
                misuse!("nothing is staged as `{stage}`"; "add --stage {stage}=PATH");
            }
            let is_unknown = !placeholder::BUILT_IN.contains(&name) && !record.params.contains_key(name);
            if let Some(near) = is_unknown.then(|| placeholder::near_miss(name)).flatten() {
                self.warn(format!(
                    "{{{name}}} is no placeholder and stays as it is; did you mean {{{near}}}?"
                ));
            }
        }
        Ok(())
    }

    /// What the first attempt will start from has to be there.
    fn starting_point(&mut self, record: &Record, options: &Options) -> Result<()> {
        let carried = record.resume.as_ref().and_then(|resume| resume.checkpoint.as_ref());
        if let Some(gone) = carried.filter(|checkpoint| !checkpoint.exists()) {
            fail!("the checkpoint {} is gone", gone.display(); "run slurm-resume again");
        }
        let Some(init) = options
            .init
            .as_ref()
            .filter(|init| carried.is_none() && options.resume_from.is_none() && !init.exists())
        else {
            return Ok(());
        };
        if !run::is_fixed(record)
            || checkpoint::Search::new(&run::directory(record, ""), options)?.survey()?.chosen().is_none()
        {
            fail!("--init {} does not exist, and there is no checkpoint", init.display(); "check the path");
        }
        Ok(())
    }

    /// The program and the script that it is given exist.
    fn files(&mut self, record: &Record, options: &Options, program: &Program) -> Result<()> {
        let in_container =
            options.srun.iter().chain(&options.sbatch).any(|option| option.starts_with("--container"));
        let known = |text: &str| {
            let value = |name: &str| {
                if name == "code_dir" { Some(paths::text(&record.cwd)) } else { record.param(name) }
            };
            let is_known = placeholder::names(text).all(|name| {
                value(name).is_some() || !placeholder::BUILT_IN.contains(&name) && !name.starts_with("stage.")
            });
            is_known.then(|| placeholder::expand(text, value))
        };
        let (first, script) =
            (known(&record.command[0]), program.script.filter(|_| !program.wrapped).and_then(known));
        let cwd =
            options.chdir.as_deref().map_or(Some(record.cwd.clone()), |dir| known(dir).map(PathBuf::from));
        if in_container || !self.seen.insert(format!("files {first:?} {script:?} {cwd:?}")) {
            return Ok(());
        }
        let seen_as = |path: &Path| {
            record.snapshot.as_ref().map_or(path.to_owned(), |snapshot| frozen_view(path, snapshot, options))
        };
        if let Some(dir) =
            cwd.as_ref().filter(|dir| options.chdir.is_some() && !dir.is_dir() && !seen_as(dir).is_dir())
        {
            fail!("--chdir {} does not exist", dir.display(); "create it, or use {{run_dir}}");
        }
        let locate = |name: &str| match &cwd {
            _ if name.starts_with('/') => {
                Ok(Some(seen_as(Path::new(name))).filter(|path| path.exists()).unwrap_or(name.into()))
            }
            Some(dir) => Ok(seen_as(&paths::absolute(&format!("./{name}"), dir))),
            None if record.cwd.join(name).exists() && options.chdir.as_deref() == Some("{run_dir}") => {
                fail!("`{name}` will not be found from the run directory"; "write {{code_dir}}/{name}")
            }
            None => Ok(PathBuf::from("/bin/sh")),
        };
        if let Some(first) = first.filter(|_| options.setup.is_empty()) {
            let search = options.env.iter().rfind(|pair| pair.name == "PATH").map(|pair| pair.value.clone());
            let found = if first.contains('/') {
                which::which(locate(&first)?)
            } else {
                which::which_in(&first, search.or_else(|| paths::variable("PATH")), &record.cwd)
            };
            match found {
                Err(_) if record.cwd.join(&first).is_file() && !first.contains('/') => {
                    fail!("the program `{first}` is not on PATH"; "write ./{first}, or name its interpreter first")
                }
                Err(_) if first.contains('/') && locate(&first)?.is_file() => {
                    fail!("`{first}` is not executable"; "run `chmod +x` on it, or name its interpreter first")
                }
                Err(_) => {
                    fail!("the program `{first}` was not found"; "check its name; if only the job has it, load it with --setup or pass --no-check")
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
                fail!("the script `{script}` is not in the snapshot"; "`slurm-snapshot --dry-run` says why, and --include adds it")
            }
            Some(script) if !locate(&script)?.exists() => {
                fail!("the script `{script}` does not exist"; "check its path, or pass --no-check")
            }
            _ => Ok(()),
        }
    }

    fn warn(&mut self, warning: String) {
        if self.seen.insert(warning.clone()) {
            output::warn(warning);
        }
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
