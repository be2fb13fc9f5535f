//! What `slurm-submit` does with its arguments.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use slurmline_core::batch_script;
use slurmline_core::options::Key;
use slurmline_core::options::flags::Flags;
use slurmline_core::record::Record;
use slurmline_core::{paths, usage_error};
use slurmline_jobs::cargo;
use slurmline_jobs::resume::{ResumeOptions, Resumer};
use slurmline_jobs::submit::{self, Plan, SubmitOptions};
use slurmline_slurm::sbatch;

use super::args::{Args, SubmitArgs};
use super::printer::{self, Printer};
use super::summary;
use crate::selection::Selection;
use crate::{installed, output, pipe, settings, wait};

/// Runs `slurm-submit`.
pub fn run(args: Args) -> Result<ExitCode> {
    let flags = args.submit.flags.check(&paths::current_dir()?)?;
    let records = match &args.resume_job {
        Some(job) => resumed_records(job, &args.command)?,
        None => typed_or_piped_records(&args, &flags)?,
    };
    submit(records, flags, &args.submit)
}

/// Submits the records with `flags`, prints their ids, and waits if `args` say so.
pub fn submit(records: Vec<Record>, flags: Flags, args: &SubmitArgs) -> Result<ExitCode> {
    let supervisor = installed::supervisor()?;
    let options = SubmitOptions {
        overrides: args.sources.overrides(flags),
        check_level: settings::check_level(args.no_check),
        once: args.once,
        supervisor: supervisor.clone(),
        locate_elements: args.format.wants_records() || args.waits(),
        read_stdin: || pipe::stdin(false),
    };
    let plan = Plan::new(records, options, &crate::progress::StderrWithBar)?;
    printer::check_field(&args.format, plan.jobs())?;
    if args.test_only {
        for preview in submit::preview(&plan, &output::Stderr)? {
            output::note(sbatch::test_only(
                &preview.script,
                preview.first.job.options(),
            )?);
        }
        return Ok(ExitCode::SUCCESS);
    }
    if args.dry_run {
        return print_scripts(&plan);
    }

    let mut printer = Printer::new(&args.format);
    let jobs = submit::submit(plan, &mut printer, &crate::progress::StderrWithBar)?;
    printer.finish()?;
    if let Some(run) = submit::foreground_run(&jobs) {
        let log = Arc::new(output::Stderr);
        let exit_code = slurmline_supervise::run_in_foreground(run.clone(), &supervisor, log)?;
        return Ok(exit_code.into());
    }
    if !args.waits() {
        return Ok(ExitCode::SUCCESS);
    }
    if args.follow {
        return wait::follow_until_ended(jobs);
    }
    wait::until_ended(jobs)
}

fn typed_or_piped_records(args: &Args, flags: &Flags) -> Result<Vec<Record>> {
    if let Some(line) = &args.wrap {
        let mut records =
            pipe::records(!args.input.is_empty(), &["wrap".into()], args.allow_empty)?;
        for record in &mut records {
            record
                .options
                .set(Key::Script, &batch_script::wrapping(line), &record.cwd)?;
        }
        return Ok(records);
    }
    let has_dash = !args.input.is_empty();
    let has_program = !args.command.is_empty() || cargo::is_wanted(&flags.layer);
    if !has_dash && !has_program && !pipe::stdin_is_piped() {
        usage_error!(
            "there is nothing to submit",
            hint = "put the command after --, as in: slurm-submit -- python train.py"
        );
    }
    let reads_stdin = has_dash || !has_program;
    pipe::records(reads_stdin, &args.command, args.allow_empty)
}

/// What `slurm-resume JOB [-- COMMAND]` prints.
fn resumed_records(job: &str, command: &[String]) -> Result<Vec<Record>> {
    let options = ResumeOptions {
        command: command.to_vec(),
        ..ResumeOptions::default()
    };
    let selection = Selection {
        jobs: vec![job.to_owned()],
        allow_empty: false,
    };
    Resumer::new(options, &output::Stderr)?.records(selection.find()?)
}

fn print_scripts(plan: &Plan) -> Result<ExitCode> {
    for preview in submit::preview(plan, &output::Stderr)? {
        summary::print_dry_run(preview.first, preview.jobs);
        output::bytes(preview.script.as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}
