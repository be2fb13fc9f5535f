//! What is checked before a job is queued, where a mistake costs a second and not a day in the queue.

mod files;

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use slurmline_checkpoint as checkpoint;
use slurmline_core::job::{Job, Program, Settings};
use slurmline_core::options::{Backend, Rendezvous};

use slurmline_core::{fail, output, paths, placeholder, sweep, usage_error};
use slurmline_jobs::scheduler;
use slurmline_slurm::{script, srun};
use slurmline_tree::stage::Source;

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
    pub fn options(
        &mut self,
        settings: &Settings,
        root: &Path,
        backend: Backend,
        thorough: bool,
    ) -> Result<()> {
        let options = &settings.options;
        let shape = settings.shape;
        script::resources(options)?;
        options
            .srun
            .iter()
            .try_for_each(|option| srun::option(option).map(drop))?;
        let text = paths::text(root);
        let scheduler = scheduler::here(backend);
        scheduler.check_options(options, root)?;
        if options.rendezvous == Rendezvous::File && text.contains(['?', '#']) {
            usage_error!("a file:// URL cannot name `{text}`, which holds ? or #";
                "choose another --run-dir, or --rendezvous tcp");
        }
        if options.stage.iter().any(|staged| {
            options
                .unpack
                .iter()
                .any(|unpacked| unpacked.name == staged.name)
        }) {
            usage_error!("--stage and --unpack use the same name"; "give each its own");
        }
        if !thorough {
            return Ok(());
        }
        if !paths::writable(root) {
            fail!("cannot write in {}", paths::existing(root).display();
                "choose a --run-dir that you can write to");
        }
        let limit = options.time.and_then(|time| time.limit());
        if options
            .warn
            .zip(limit)
            .is_some_and(|(warn, limit)| warn.0 as f64 >= limit)
        {
            usage_error!("--warn is not shorter than the time limit";
                "shorten it, and mind that a bare number is minutes: write 120s");
        }
        scheduler.check_resources(&shape)?;
        for (pairs, unpack) in [(&options.stage, false), (&options.unpack, true)] {
            pairs.iter().try_for_each(|pair| {
                Source {
                    path: pair.value.clone().into(),
                    unpack,
                }
                .check()
            })?;
        }
        options
            .resume_from
            .as_deref()
            .map(checkpoint::resolve_source)
            .transpose()?;
        if let Some(missing) = options.link.iter().find(|link| !link.exists()) {
            fail!("--link {} does not exist", missing.display(); "check the path");
        }
        if scheduler.properties().runs_on_other_nodes {
            let is_in_memory =
                rustix::fs::statfs(paths::existing(root)).is_ok_and(|disk| disk.f_type == TMPFS);
            if is_in_memory
                || ["/tmp", "/dev/shm", "/local", "/scratch/local"]
                    .iter()
                    .any(|dir| root.starts_with(dir))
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

    pub fn job(&mut self, job: &Job, name: Option<&str>, thorough: bool) -> Result<()> {
        let (record, options) = (&job.spec, job.options());
        let is_built = options.cargo_target().is_some();
        if record.command.first().is_none_or(String::is_empty) && !is_built {
            usage_error!("the job has no command"; "add one after --, as in: slurm-submit - -- python train.py");
        }
        self.placeholders(job, name)?;
        let program = Program::of(&record.command);
        let places_arguments = || {
            record
                .command
                .iter()
                .flat_map(|word| placeholder::names(word))
                .any(|name| name == "resume_args")
        };
        if program.inline_shell && !options.resume_arg.is_empty() && !places_arguments() {
            usage_error!("--resume-arg would go to the shell and not to the trainer";
                "put {{resume_args}} where it belongs in the -c string");
        }
        if !thorough {
            return Ok(());
        }
        let tasks = job.settings.shape.tasks_per_node;
        if let Some(launcher) = program.launcher.filter(|_| tasks > 1) {
            usage_error!("{launcher} starts its own workers, and would be run {tasks} times on each node";
                "add --per-node");
        }
        self.starting_point(job)?;
        if record.snapshot.is_none()
            && self.seen.insert(paths::text(&record.cwd))
            && !record.cwd.is_dir()
        {
            fail!("the working directory {} does not exist", record.cwd.display(); "set `cwd` in the record");
        }
        if is_built {
            Ok(())
        } else {
            self.files(record, options, &program)
        }
    }

    fn placeholders(&mut self, job: &Job, name: Option<&str>) -> Result<()> {
        let (record, options) = (&job.spec, job.options());
        let run_dir = job.settings.run_dir.as_str();
        // A resumed job's name has had its parameters filled in.
        if record.resumed_from.is_none() && !record.params.is_empty() {
            sweep::check_used(
                &record.params,
                options.texts(&record.command).chain(name).chain([run_dir]),
            )?;
        }
        let is_known_early = |name: &str| {
            ["name", "job_id", "run_id"].contains(&name) || record.params.contains_key(name)
        };
        if let Some(late) = placeholder::names(run_dir).find(|name| !is_known_early(name)) {
            usage_error!("--run-dir cannot use {{{late}}}";
                "it takes %j, {{name}}, {{run_id}} and sweep parameters");
        }
        let mut for_all = options
            .srun
            .iter()
            .flat_map(|option| placeholder::names(option));
        if let Some(late) =
            for_all.find(|name| OF_A_TASK.contains(name) || name.starts_with("stage."))
        {
            usage_error!("--srun cannot use {{{late}}}, which is known only once the tasks run";
                "use it in the command or in --env");
        }
        for name in options.texts(&record.command).flat_map(placeholder::names) {
            let is_staged = |stage: &str| {
                options
                    .stage
                    .iter()
                    .chain(&options.unpack)
                    .any(|pair| pair.name == stage)
            };
            if let Some(stage) = name
                .strip_prefix("stage.")
                .filter(|stage| !is_staged(stage))
            {
                usage_error!("nothing is staged as `{stage}`"; "add --stage {stage}=PATH");
            }
            let is_unknown =
                !placeholder::BUILT_IN.contains(&name) && !record.params.contains_key(name);
            if let Some(near) = is_unknown.then(|| placeholder::near_miss(name)).flatten() {
                self.warn(format!(
                    "{{{name}}} is no placeholder and stays as it is; did you mean {{{near}}}?"
                ));
            }
        }
        Ok(())
    }

    /// What the first attempt will start from has to be there.
    fn starting_point(&mut self, job: &Job) -> Result<()> {
        let (record, options) = (&job.spec, job.options());
        let carried = record
            .resume
            .as_ref()
            .and_then(|resume| resume.checkpoint.as_ref());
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
        if !job.settings.run_dir.is_fixed()
            || checkpoint::Search::new(&job.run_dir(""), options)?
                .inventory()?
                .chosen()
                .is_none()
        {
            fail!("--init {} does not exist, and there is no checkpoint", init.display(); "check the path");
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if self.seen.insert(warning.clone()) {
            output::warn(warning);
        }
    }
}
