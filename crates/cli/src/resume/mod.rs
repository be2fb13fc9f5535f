//! `slurm-resume`: describe the job that continues an ended one.

mod names;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use slurmline_checkpoint::{Pattern, Search};
use slurmline_core::history::State;
use slurmline_core::index::Index;
use slurmline_core::job::JobSpec;
use slurmline_core::options::flags::JobFlags;
use slurmline_core::options::{Key, Layer, RunDirPattern};
use slurmline_core::record::{Record, Resume};
use slurmline_core::run::Run;
use slurmline_core::{error, fail, output, paths, submission, usage_error};
use slurmline_jobs::status::{self, JobRef};
use slurmline_slurm::client;

use crate::pipe::Format;
use crate::selection::Selection;
use crate::settings::Sources;
use crate::submit::{self, Call};
use slurmline_jobs::lookup::Found;
use slurmline_jobs::scheduler::{self, Description};

/// What belonged to the old job's submission, and not to its training.
const SPENT: [Key; 7] = [
    Key::JobName,
    Key::After,
    Key::Dependency,
    Key::Hold,
    Key::MaxParallel,
    Key::Snapshot,
    Key::Bin,
];

/// Print the record of the job that continues each ended one from its newest good checkpoint
#[derive(clap::Parser)]
#[command(
    name = "slurm-resume",
    version,
    args_override_self = true,
    after_help = "\
The options of slurm-submit are taken too, and go into the records.

Example:
  slurm-resume 4242 | slurm-submit -t 3d"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Another command to continue with
    #[arg(last = true)]
    command: Vec<String>,
    /// Queue the jobs at once, and print their ids
    #[arg(long)]
    submit: bool,
    #[command(flatten)]
    how: How,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: JobFlags<true>,
}

#[derive(clap::Args, Default)]
struct How {
    /// Resume a job that finished, has been resumed before, or had another Python environment
    #[arg(long)]
    force: bool,
    /// Start from zero if there is no checkpoint
    #[arg(long)]
    fresh: bool,
    /// Continue in the old run directory
    #[arg(long, conflicts_with = "carry")]
    in_place: bool,
    /// Also copy these files of the old run directory; repeatable
    #[arg(long, value_name = "GLOB")]
    carry: Vec<String>,
    /// Give one of the command's options a new value, as in --replace=--lr=0.1; repeatable
    #[arg(long, value_name = "OPTION=VALUE", allow_hyphen_values = true)]
    replace: Vec<String>,
    /// Where the checkpoints are, for a job that slurmline did not start
    #[arg(long, value_name = "DIR")]
    from: Option<String>,
}

/// What was asked for, which is the same for every job.
struct Request<'a> {
    how: &'a How,
    command: &'a [String],
    typed: Layer,
    /// Only the name is wanted, so the job need not be fit to resume.
    name_only: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.how
        .carry
        .iter()
        .try_for_each(|glob| Pattern::new(glob).map(drop))?;
    if !args.submit && (args.sources.config.is_some() || !args.sources.profile.is_empty()) {
        usage_error!("--profile and --config act when a job is submitted";
            "add --submit, or give them to slurm-submit");
    }
    let name_only = !args.submit && args.format.get.as_deref() == Some("name");
    let flags = args.flags.check(&paths::current_dir()?)?;
    let request = Request {
        how: &args.how,
        command: &args.command,
        typed: flags.layer.clone(),
        name_only,
    };
    let mut records = request.records(args.selection.find()?)?;
    for record in &mut records {
        flags.apply_vram(&mut record.options);
    }
    if args.submit {
        return submit::submit(
            records,
            &Call {
                sources: args.sources,
                format: args.format,
                ..Call::default()
            },
        );
    }
    args.format.print(&records).map(|()| ExitCode::SUCCESS)
}

/// What `slurm-resume JOB [-- COMMAND]` prints.
pub(crate) fn records_for(job: &str, command: &[String]) -> Result<Vec<Record>> {
    let found = Selection {
        jobs: vec![job.to_owned()],
        allow_empty: false,
    }
    .find()?;
    Request {
        how: &How::default(),
        command,
        typed: Layer::default(),
        name_only: false,
    }
    .records(found)
}

impl Request<'_> {
    fn records(&self, found: Vec<Found>) -> Result<Vec<Record>> {
        let ours: Vec<_> = found
            .iter()
            .map(|found| found.job.clone())
            .filter(|job| !matches!(job, JobRef::Foreign(..)))
            .collect();
        let mut states = status::of(&ours, &output::Stderr)
            .into_iter()
            .map(|status| status.state);
        let known = scheduler::describe(
            &Vec::from_iter(found.iter().map(|found| &found.job)),
            &output::Stderr,
        );
        let mut records = Vec::new();
        for (found, known) in found.iter().zip(known) {
            let state = if matches!(found.job, JobRef::Foreign(..)) {
                known.state
            } else {
                states.next()
            };
            let Some(state) = state else {
                fail!("there is no job {}", found.job.label();
                    "check the id; a run directory works in place of one");
            };
            match self.record(found, state, &known) {
                Ok(record) => records.push(record),
                // A pipeline that is run again must pass over what it has done.
                Err(refusal)
                    if !found.is_named
                        && refusal
                            .downcast_ref::<error::HintedError>()
                            .is_some_and(|advice| !advice.usage) =>
                {
                    output::warn(format!("skipped: {}", error::one_line(&refusal)));
                }
                Err(failure) => return Err(failure),
            }
        }
        if !self.name_only {
            say_which_code(&records);
        }
        Ok(records)
    }

    fn record(&self, found: &Found, state: State, known: &Description) -> Result<Record> {
        let (job, id) = (&found.job, found.job.label());
        let key = job
            .run()
            .map_or_else(|| format!("{}.{id}", client::cluster_name()), Run::key);
        if !self.name_only || job.run().is_some() {
            self.refuse_unfit(job, state, &key)?;
        }
        let (mut record, dir) = match job {
            JobRef::Run(run) => (
                continuation(run, found.piped.as_ref()),
                Some(run.dir.clone()),
            ),
            _ => (self.foreign(&id, known)?, None),
        };
        let dir = self
            .how
            .from
            .as_ref()
            .map(|from| paths::current_dir().map(|cwd| paths::absolute(from, &cwd)))
            .transpose()?
            .or(dir);
        let mut typed = self.typed.clone();
        let name = typed.take_text(Key::JobName);
        record.name =
            name.or_else(|| names::current(job, known).map(|name| names::continued(&name, &id)));
        if let Some(dir) = dir.as_ref().filter(|_| self.how.in_place) {
            record.options.set_run_dir(RunDirPattern::exactly(dir));
        }
        let inherited_start = record.options.take_text(Key::ResumeFrom);
        record.options.overlay_on_record(&[&typed]);
        if !self.command.is_empty() {
            record.command = self.command.to_vec();
        }
        self.how
            .replace
            .iter()
            .try_for_each(|option| replace(&mut record.command, option))?;
        let mut resume = Resume {
            carry: self.how.carry.clone(),
            key,
            ignores_config: job.run().is_some(),
            forced: self.how.force,
            ..Resume::default()
        };
        resume.run_id = job.run().and_then(|run| run.job.run_id.clone());
        if !self.name_only {
            resume.checkpoint = dir
                .as_ref()
                .map(|dir| self.newest(dir, &record))
                .transpose()?
                .flatten();
            resume.dir = dir.clone();
            // A job that ended before it could copy its checkpoint in hands that on.
            match (
                &resume.checkpoint,
                job.run().and_then(|run| run.job.spec.resume.clone()),
                inherited_start,
            ) {
                (Some(_), ..) => {}
                (None, _, _) if record.options.is_set(Key::ResumeFrom) => {}
                (None, _, Some(start)) if !start.is_empty() => {
                    record.options.set(Key::ResumeFrom, &start, &record.cwd)?
                }
                (None, Some(earlier), _)
                    if earlier
                        .checkpoint
                        .as_ref()
                        .is_some_and(|path| path.exists()) =>
                {
                    (resume.dir, resume.checkpoint) = (earlier.dir, earlier.checkpoint);
                    resume.carry.extend(earlier.carry);
                }
                _ if self.how.fresh => {}
                _ => fail!("job {id} left no checkpoint in {}", dir.unwrap_or_default().display();
                    "name it with `--checkpoint GLOB`, or start again with `--fresh`"),
            }
        }
        Ok(Record {
            resumed_from: Some(id),
            resume: Some(resume),
            ..record
        })
    }

    fn refuse_unfit(&self, job: &JobRef, state: State, key: &str) -> Result<()> {
        let id = job.label();
        if state.is_live() {
            fail!("job {id} is still {state}"; "wait for it, or end it with `slurm-cancel --save {id}`");
        }
        if matches!(job, JobRef::Done(_)) {
            fail!("{id} was finished before it was submitted";
                "to train on there, submit it without --finished");
        }
        if state == State::Finished && !self.how.force {
            fail!("job {id} has finished"; "--force continues it anyway");
        }
        // A script written by hand activates its own, which the resumed job has to get from this shell.
        let (had, active) = (
            job.run().map(|run| &run.submission.environment),
            submission::active_environment(),
        );
        let real = |environment: &Option<PathBuf>| {
            environment
                .as_ref()
                .map(|dir| dir.canonicalize().unwrap_or(dir.clone()))
        };
        if let Some(had) =
            had.filter(|had| real(had) != real(&active) && !self.how.force && !self.name_only)
        {
            let name = |environment: &Option<PathBuf>| {
                environment
                    .as_deref()
                    .map_or("none".to_owned(), paths::text)
            };
            fail!("job {id} had the Python environment {}, and the active one is {}", name(had), name(&active);
                "activate the same one, or pass --force");
        }
        let resumed = Index::open().ok().and_then(|index| index.resumed_as(key));
        // A fixed directory may also have been continued by submitting to it again.
        let successor = || {
            Some(Run::open(&job.run()?.dir).ok()??)
                .filter(|owner| owner.key() != key)
                .map(|owner| owner.id.to_string())
        };
        match resumed.or_else(successor).filter(|_| !self.how.force) {
            Some(new) => {
                fail!("job {id} has already been resumed as job {new}";
                    "resume that one, or make a second branch with --force")
            }
            None => Ok(()),
        }
    }

    /// For a job that plain sbatch or submitit started, Slurm knows the resources and nothing else.
    fn foreign(&self, id: &str, known: &Description) -> Result<Record> {
        if !self.name_only
            && (self.command.is_empty() || self.how.from.is_none() && !self.how.fresh)
        {
            fail!("slurmline did not start job {id}, so its command and checkpoints are not known";
                "give them: slurm-resume {id} --from DIR -- COMMAND");
        }
        let mut record = Record::from(JobSpec::new(Vec::new(), paths::current_dir()?));
        match &known.options {
            Some(options) => record.options = options.clone(),
            None if self.name_only => {}
            None => output::warn(format!(
                "sacct does not know job {id}, so its resources are not inherited; give them as flags"
            )),
        }
        Ok(record)
    }

    fn newest(&self, dir: &std::path::Path, record: &Record) -> Result<Option<PathBuf>> {
        if self.how.from.is_some() && !dir.is_dir() {
            usage_error!("--from {} is not a directory", dir.display();
                "name the directory that the old job saved in");
        }
        let inventory = Search::new(dir, &record.options.parse()?)?.inventory()?;
        inventory
            .passed_over
            .iter()
            .for_each(|unused| output::note(format!("passed over {unused}")));
        Ok(inventory.chosen().map(|chosen| chosen.path.clone()))
    }
}

/// The old job again, with all that was in force for it, so that a changed config file changes nothing.
fn continuation(run: &Run, piped: Option<&Record>) -> Record {
    // A filter may have edited the options or added keys of its own.
    let mut record = run.job.spec.clone();
    let mut options = run.job.settings_layer().clone();
    if let Some(piped) = piped {
        options.overlay_on_record(&[&piped.options]);
        record.extra.extend(piped.extra.clone());
    }
    for key in SPENT {
        options.remove(key);
    }
    let pattern = run.job.run_dir_pattern();
    options.set_run_dir(if pattern.is_fixed() {
        RunDirPattern::beside(&run.dir)
    } else {
        pattern.with_name(run.name())
    });
    record.remove_status_keys();
    JobSpec { options, ..record }.into()
}

fn say_which_code(records: &[Record]) {
    let code = |record: &Record| match &record.snapshot {
        Some(snapshot) => format!("the code as it was frozen in snapshot {}", snapshot.id),
        None => format!(
            "the code in {} as it is now: it was not frozen",
            record.cwd.display()
        ),
    };
    for same in records.chunk_by(|a, b| code(a) == code(b)) {
        let ids = output::some_of(
            same.iter()
                .filter_map(|record| record.resumed_from.as_ref()),
        );
        output::note(format!("resuming {ids} with {}", code(&same[0])));
    }
}

/// Sets `--name value`, `--name=value` or `name=value` in a command.
fn replace(command: &mut [String], option: &str) -> Result<()> {
    let Some((name, value)) = option.split_once('=') else {
        usage_error!("--replace `{option}` has no value"; "write it like --replace=--lr=0.1");
    };
    let joined = command.iter().rposition(|word| {
        word.strip_prefix(name)
            .is_some_and(|rest| rest.starts_with('='))
    });
    let apart = command
        .iter()
        .rposition(|word| word == name)
        .map(|at| at + 1)
        .filter(|at| {
            command
                .get(*at)
                .is_some_and(|value| !value.starts_with("--"))
        });
    match joined.max(apart) {
        Some(at) => command[at] = if joined == Some(at) { option } else { value }.to_owned(),
        None => {
            usage_error!("the command has no `{name}` with a value to replace";
                "give the whole new command after --")
        }
    }
    Ok(())
}
