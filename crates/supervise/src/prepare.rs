//! Getting a run directory ready for an attempt, and deciding once what all its ranks will run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use slurmline_checkpoint::{self as checkpoint, Inventory, Search};
use slurmline_core::history::History;
use slurmline_core::job::Shape;
use slurmline_core::options::{Options, Rendezvous};
use slurmline_core::run::Run;
use slurmline_core::{fail, files, output, paths, placeholder};
use slurmline_tree::code::Code;
use slurmline_tree::stage::Source;

use crate::task::Plan;
use slurmline_jobs::owner::{self, Owner};

/// A run with its options resolved.
pub struct Job {
    pub run: Run,
    pub options: Options,
    pub shape: Shape,
    pub search: Search,
}

/// An attempt that is ready to start. Dropping it removes its rendezvous file.
pub struct Prepared {
    pub plan: Plan,
    pub inventory: Inventory,
    rendezvous: Option<PathBuf>,
}

impl Job {
    pub fn new(run: Run) -> Result<Self> {
        let options = run.options()?.clone();
        Ok(Self {
            shape: Shape::of(&options)?,
            search: Search::new(&run.dir, &options)?,
            run,
            options,
        })
    }

    pub fn prepare(&self, history: &History, owner: &Owner) -> Result<Prepared> {
        let (run, options) = (&self.run, &self.options);
        let code = run
            .job
            .spec
            .snapshot
            .as_ref()
            .map(|snapshot| Code::new(snapshot, &run.dir));
        let chdir = options.chdir.as_deref().map(Path::new);
        if let Some(code) = &code {
            // A directory named through a placeholder is made when the task starts.
            let plain = chdir.and_then(|dir| {
                dir.ancestors()
                    .find(|dir| placeholder::names(&paths::text(dir)).next().is_none())
            });
            code.lay_out(
                &Vec::from_iter(plain.into_iter().chain([run.job.spec.cwd.as_path()])),
                &options.link,
            )?;
        }
        self.carry()?;
        let inventory = self.search.repair(&output::Stderr)?;
        let checkpoint = inventory.chosen().map(|chosen| chosen.path.clone());
        if let Some(init) = options
            .init
            .as_ref()
            .filter(|init| checkpoint.is_none() && !init.exists())
        {
            fail!("there is no checkpoint, and --init {} does not exist", init.display();
                "restore it, then `slurm-resume --fresh`");
        }
        let mut values = self.values(history, checkpoint.as_deref(), code.as_ref());
        let rendezvous = (options.rendezvous == Rendezvous::File)
            .then(|| self.rendezvous(owner))
            .transpose()?;
        if let Some(dir) = &rendezvous {
            values.insert(
                "dist_url".into(),
                format!("file://{}/{}_init", dir.display(), uuid::Uuid::new_v4()),
            );
        }
        let literal = |path: &Path| placeholder::escape(&paths::text(path));
        let with_params = |word: &str| {
            placeholder::expand(word, |name| run.job.spec.param(name).map(String::from))
        };
        let frozen = |word: &String| match code
            .as_ref()
            .and_then(|code| code.redirect(&with_params(word)))
        {
            Some((before, path)) => before + &literal(&path),
            None => word.clone(),
        };
        let cwd = match (chdir, &code) {
            (Some(dir), Some(code)) if !dir.starts_with(&run.dir) => paths::text(&code.map(dir)),
            (Some(dir), _) => paths::text(dir),
            (None, code) => literal(
                &code
                    .as_ref()
                    .map_or(run.job.spec.cwd.clone(), |code| code.map(&run.job.spec.cwd)),
            ),
        };
        let typed_path = options
            .env
            .iter()
            .rfind(|pair| pair.name == "PYTHONPATH")
            .map(|pair| pair.value.clone());
        let inherited = typed_path
            .or_else(|| paths::variable("PYTHONPATH"))
            .unwrap_or_default();
        let source = |unpack| {
            move |pair: &slurmline_core::options::Pair| {
                (
                    pair.name.clone(),
                    Source {
                        path: pair.value.clone().into(),
                        unpack,
                    },
                )
            }
        };
        let plan = Plan {
            command: run.job.spec.command.iter().map(frozen).collect(),
            resume_args: checkpoint
                .iter()
                .flat_map(|_| options.resume_arg.clone())
                .collect(),
            env: options.env.clone(),
            cwd,
            params: run
                .job
                .spec
                .params
                .keys()
                .map(|name| format!("{name}={}", values[name]))
                .collect(),
            run_dir: run.dir.clone(),
            attempt: history.attempts.len() as u32,
            occasion: occasion(run, history, checkpoint.as_deref()),
            checkpoint,
            per_node: options.per_node,
            python_path: code.as_ref().map(|code| code.python_path(&inherited)),
            warn_signal: options.warn_signal,
            uses_stop_file: options
                .texts(&run.job.spec.command)
                .flat_map(placeholder::names)
                .any(|name| name == "stop_file"),
            heartbeat: options
                .stall_timeout
                .and_then(|span| span.limit())
                .map(|limit| (limit / 8.0).clamp(0.2, 30.0)),
            stages: options
                .stage
                .iter()
                .map(source(false))
                .chain(options.unpack.iter().map(source(true)))
                .collect(),
            stage_dir: options.stage_dir.clone(),
            owner: owner.to_string(),
            values,
        };
        Ok(Prepared {
            plan,
            inventory,
            rendezvous,
        })
    }

    /// `slurm-resume` drops the old job's `--resume-from` once that job has a checkpoint, so one that is set wins.
    fn carry(&self) -> Result<()> {
        let run = &self.run;
        if let Some(resume) = &run.job.spec.resume
            && let Some(old) = resume.dir.as_ref().filter(|old| **old != run.dir)
            && self.options.resume_from.is_none()
        {
            let carried = checkpoint::carry_run(
                old,
                &run.dir,
                &self.options,
                &resume.carry,
                resume.checkpoint.is_some(),
            );
            return carried.with_context(|| {
                format!("cannot carry the checkpoint over from {}", old.display())
            });
        }
        if let Some(source) = &self.options.resume_from
            && !checkpoint::carry_file(source, &run.dir, &self.search)?
        {
            output::note(
                "slurmline: the run has a checkpoint of its own, which comes before --resume-from",
            );
        }
        Ok(())
    }

    fn values(
        &self,
        history: &History,
        checkpoint: Option<&Path>,
        code: Option<&Code>,
    ) -> BTreeMap<String, String> {
        let record = &self.run.job.spec;
        let path = |path: Option<&Path>| path.map(paths::text).unwrap_or_default();
        let start = checkpoint.or(self.options.init.as_deref());
        let built_in = [
            ("run_dir", paths::text(&self.run.dir)),
            ("job_id", self.run.id.to_string()),
            ("run_id", self.run.job.run_id.clone().unwrap_or_default()),
            ("name", self.run.name().to_owned()),
            ("attempt", history.attempts.len().to_string()),
            ("nodes", self.shape.nodes.to_string()),
            ("gpus_per_node", self.shape.gpus_per_node.to_string()),
            ("checkpoint", path(start)),
            ("checkpoint_parent", path(start.and_then(Path::parent))),
            ("init", path(self.options.init.as_deref())),
            (
                "resumed_dir",
                path(
                    record
                        .resume
                        .as_ref()
                        .and_then(|resume| resume.dir.as_deref()),
                ),
            ),
            (
                "code_dir",
                paths::text(&code.map_or(record.cwd.clone(), |code| code.map(&record.cwd))),
            ),
        ];
        let params = record.params.keys().map(|name| {
            (
                name.clone(),
                record.param(name).unwrap_or_default().to_owned(),
            )
        });
        params
            .chain(built_in.map(|(name, value)| (name.to_owned(), value)))
            .collect()
    }

    fn rendezvous(&self, owner: &Owner) -> Result<PathBuf> {
        let all = self.run.submission.run_root().store().join("rendezvous");
        owner::remove_stale(&all, &owner.to_string());
        let dir = all.join(owner.to_string());
        fs::create_dir_all(&dir)?;
        Ok(dir)
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // What stays is swept by the next job.
        let _ = self.rendezvous.as_deref().map(files::remove);
    }
}

fn occasion(run: &Run, history: &History, checkpoint: Option<&Path>) -> String {
    let why = match history.endings().last() {
        Some(ending) => format!("job {} restarted ({})", run.id, ending.end),
        None => format!("job {} started", run.id),
    };
    let from = checkpoint.map_or("with no checkpoint".to_owned(), |path| {
        format!("from {}", path.display())
    });
    output::single_line(&format!("{why} {from}"))
}
