//! The record of the job that continues an old one.

use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::job::JobSpec;
use slurmline_core::options::{Key, Options, RunDirPattern};
use slurmline_core::record::{Record, Resume};
use slurmline_core::report::Reporter;
use slurmline_core::run::Run;
use slurmline_core::{batch_script, ownership, private};
use slurmline_core::{fail, paths};
use slurmline_slurm::hostlist;

use super::old_job::OldJob;
use super::options::ResumeOptions;
use super::replace::replace_option;
use super::start::Start;
use super::{names, start, teammate};
use crate::label::Label;
use crate::not_loaded;

/// The options that belonged to the old job's submission, and not to its training.
const NOT_INHERITED: [Key; 8] = [
    Key::JobName,
    Key::After,
    Key::Dependency,
    Key::Hold,
    Key::Here,
    Key::MaxParallel,
    Key::Snapshot,
    Key::Bin,
];

/// Describes the job that continues `old`.
pub fn continuing(
    old: &OldJob,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<Record> {
    let run = old.run();
    let mut spec = match run {
        Some(run) => spec_of_run(run, old.found.piped.as_ref()),
        None => spec_of_foreign_job(old, options, reporter)?,
    };
    if let Some(run) = run {
        keep_exclusions(&mut spec, run, options)?;
        if ownership::is_someone_elses(run) {
            teammate::adapt(&mut spec, run, options, reporter)?;
        }
        warn_of_withheld(old, run, reporter);
    }
    let old_dir = options.from.as_ref().or(run.map(|run| &run.dir));
    if let Some(dir) = old_dir
        && options.in_place
    {
        spec.options.set_run_dir(RunDirPattern::exactly(dir));
    }
    let kept = match (&options.from, run) {
        (None, Some(run)) if !options.in_place => not_loaded::still_to_put_back(run)?,
        _ => None,
    };
    let old_dir = kept.as_ref().or(old_dir);
    // Where the old job started from counts only if it left no checkpoint.
    let old_resume_from = spec.options.take_text(Key::ResumeFrom);
    apply_changes(&mut spec, old, options, reporter)?;

    let mut resume = Resume {
        carry: options.carry.clone(),
        key: old.key(),
        run_id: run.and_then(|run| run.job.run_id.clone()),
        // The user's own config files make up for what is withheld.
        ignores_config: run.is_some_and(|run| !run.submission.withheld),
        private: run.map(private_from_config).unwrap_or_default(),
        forced: options.force,
        after_dir: run.and_then(after_dir_in_use),
        ..Resume::default()
    };
    if !options.name_only {
        resume.dir = old_dir.cloned();
        match start::choose(old, &spec, old_dir, old_resume_from, options, reporter)? {
            Start::Checkpoint(checkpoint) => resume.checkpoint = Some(checkpoint),
            Start::OldResumeFrom(source) => {
                spec.options.set(Key::ResumeFrom, &source, &spec.cwd)?;
            }
            Start::OldResume(earlier) => {
                resume.dir = earlier.dir.clone();
                resume.checkpoint = earlier.checkpoint.clone();
                resume.carry.extend_from_slice(&earlier.carry);
            }
            Start::AsOptionsSay => {}
        }
    }
    options.flags.apply_vram(&mut spec.options);
    spec.resumed_from = Some(old.label.clone());
    spec.resume = Some(resume);
    Ok(spec.into())
}

/// Describes `run`, which never started, once more. It is to wait for the jobs `after`.
pub fn repeating(run: &Run, after: &[String], options: &ResumeOptions) -> Result<Record> {
    let mut spec = spec_of_run(run, None);
    if run.job.has_fixed_dir() {
        spec.options.set_run_dir(RunDirPattern::exactly(&run.dir));
    }
    if let Some(limit) = run.options()?.max_parallel {
        spec.options
            .set(Key::MaxParallel, &limit.to_string(), &spec.cwd)?;
    }
    spec.options.set_list(Key::After, after, &spec.cwd)?;
    spec.resumed_from = Some(Label::of(run).to_string());
    spec.resume = Some(Resume {
        key: run.key(),
        run_id: run.job.run_id.clone(),
        ignores_config: true,
        private: private_from_config(run),
        forced: options.force,
        // If it was to continue another run, it still is.
        ..spec.resume.unwrap_or_default()
    });
    Ok(spec.into())
}

fn after_dir_in_use(run: &Run) -> Option<PathBuf> {
    if run
        .job
        .spec
        .after_placeholders(run.options().ok()?)
        .is_empty()
    {
        return None;
    }
    run.submission.after_dir.clone()
}

/// Adds the nodes that the old job has found to be bad to `--exclude`, unless they are asked for.
fn keep_exclusions(spec: &mut JobSpec, run: &Run, options: &ResumeOptions) -> Result<()> {
    let asked_for = options.flags.layer.text(Key::Nodelist).unwrap_or_default();
    let asked_for = hostlist::expand(asked_for).unwrap_or_default();
    let exclusions = run.history()?.exclusions.into_iter();
    let mut nodes: Vec<_> = exclusions.map(|exclusion| exclusion.node).collect();
    nodes.retain(|node| !asked_for.contains(node));
    if nodes.is_empty() {
        return Ok(());
    }
    let old = spec.options.parse()?;
    nodes.splice(..0, old.excluded_hosts().map(str::to_owned));
    let mut passed_on = old.sbatch.clone();
    passed_on.retain(|option| Options::hosts_excluded_by(option).is_none());
    if passed_on != old.sbatch {
        spec.options.set_list(Key::Sbatch, &passed_on, &spec.cwd)?;
    }
    spec.options.set(Key::Exclude, &nodes.join(","), &spec.cwd)
}

fn warn_of_withheld(old: &OldJob, run: &Run, reporter: &dyn Reporter) {
    if let Some(flags) = run.submission.withheld_flags() {
        reporter.warn(&format!(
            "only the owner of job {} may read its {flags}; give your own, as flags or in a config file",
            old.label
        ));
    }
}

/// The options that stay private in the new job, although their config file may be gone.
fn private_from_config(run: &Run) -> Vec<String> {
    let mut names = run.submission.private.clone();
    names.retain(|name| !run.submission.withheld && !private::ALWAYS.contains(&name.as_str()));
    names
}

/// The old job again. All that was in force for it becomes its own options, so that a changed
/// config file changes nothing.
fn spec_of_run(run: &Run, piped: Option<&Record>) -> JobSpec {
    let mut spec = run.job.spec.clone();
    spec.options = run.job.settings_layer().clone();
    // A filter may have edited the options or added keys of its own.
    if let Some(piped) = piped {
        spec.options.overlay_on_record(&[&piped.options]);
        spec.extra.extend(piped.extra.clone());
    }
    spec.remove_status_keys();
    if spec.options.is_set(Key::Here) && spec.options.is_unset(Key::NtasksPerNode) {
        // That only kept a config file's value away.
        spec.options.remove(Key::NtasksPerNode);
    }
    for key in NOT_INHERITED {
        spec.options.remove(key);
    }
    for name in ["begin", "deadline"] {
        spec.options.remove_named(name);
    }
    if let Some(index) = run.job.spec.options.array_index() {
        // That cannot fail for an index that a run has.
        let _ = spec
            .options
            .set(Key::ArrayIndex, &index.to_string(), &spec.cwd);
    }
    // A command stays one, whatever its file holds by now. A teammate has to read the script anew.
    if !spec.options.is_set(Key::Script) && !run.submission.withheld && names_file(&spec) {
        spec.options.unset(Key::Script);
    }
    let old_pattern = run.job.run_dir_pattern();
    let pattern = if old_pattern.is_fixed() {
        RunDirPattern::beside(&run.dir)
    } else {
        old_pattern.with_name(run.name())
    };
    spec.options.set_run_dir(pattern);
    spec
}

fn names_file(spec: &JobSpec) -> bool {
    let program = spec.command.first();
    program.is_some_and(|program| batch_script::has_directives(&spec.cwd.join(program)))
}

/// For a job that plain sbatch or submitit started, Slurm knows the resources and nothing else.
fn spec_of_foreign_job(
    old: &OldJob,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<JobSpec> {
    let id = &old.label;
    let has_start = options.from.is_some() || options.fresh;
    let is_described = has_start && !options.command.is_empty();
    if !is_described && !options.name_only {
        fail!(
            "slurmline did not start job {id}, so its command and checkpoints are not known",
            hint = "give them: slurm-resume {} --from DIR -- COMMAND",
            old.found.job.quoted_label()
        );
    }
    let mut spec = JobSpec::new(Vec::new(), paths::current_dir()?);
    if let Some(resources) = &old.description.options {
        spec.options = resources.clone();
    } else if !options.name_only {
        reporter.warn(&format!(
            "sacct does not know job {id}, so its resources are not inherited; give them as flags"
        ));
    }
    Ok(spec)
}

/// Gives the spec its new name, and the options and command that the user asked for.
fn apply_changes(
    spec: &mut JobSpec,
    old: &OldJob,
    options: &ResumeOptions,
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut typed = options.flags.layer.clone();
    spec.name = typed.take_text(Key::JobName);
    if spec.name.is_none()
        && let Some(old_name) = names::current(&old.label, &old.description, reporter)
    {
        // A name may become part of a path, where the `;` before a cluster would be a nuisance.
        spec.name = Some(names::continued(&old_name, &old.label.replace(';', "_")));
    }
    if !options.command.is_empty() {
        batch_script::forget(&mut spec.options, &spec.cwd);
    }
    spec.options.overlay_on_record(&[&typed]);
    if typed.is_set(Key::Snapshot) {
        spec.snapshot = None;
    }
    if !options.command.is_empty() {
        spec.command = options.command.clone();
    }
    for replacement in &options.replace {
        let words = spec.command.len();
        replace_option(&mut spec.command, replacement, options.force)?;
        if spec.command.len() > words {
            reporter.note(&format!(
                "the command of job {} had no such option, so {replacement} is added",
                old.label
            ));
        }
    }
    Ok(())
}
