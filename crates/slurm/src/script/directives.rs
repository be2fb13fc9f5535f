//! Our options as sbatch's.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use slurmline_core::job::{self, Shape};
use slurmline_core::options::{Options, Restart};
use slurmline_core::paths;
use slurmline_core::units::TimeSpan;

use super::quoting;
use crate::pass_through::{self, Reserved};

/// The most seconds that `--signal` takes.
const MAX_WARNING_TIME: f64 = 65_535.0;

const LOGS_HINT: &str = "logs go to the run directory; choose it with --run-dir";
const RESERVED: &[Reserved] = &[
    Reserved::new("output", Some('o'), LOGS_HINT),
    Reserved::new("error", Some('e'), LOGS_HINT),
    Reserved::new("open-mode", None, "logs are always appended to"),
    Reserved::new("signal", None, "use --warn and --warn-signal"),
    Reserved::new("array", Some('a'), "pipe slurm-sweep into slurm-submit"),
    Reserved::new("wrap", None, "put the command after --"),
    Reserved::new("wait", Some('W'), "use --wait"),
    Reserved::new("test-only", None, "use --dry-run"),
    Reserved::new("quiet", Some('Q'), "leave it out"),
    Reserved::new(
        "export",
        None,
        "the environment is always passed on; add to it with --env",
    ),
    Reserved::new("chdir", Some('D'), "use --chdir"),
    Reserved::new("job-name", Some('J'), "use --job-name"),
    Reserved::new("nodes", Some('N'), "use --nodes"),
    Reserved::new("ntasks", Some('n'), "use --nodes and --ntasks-per-node"),
    Reserved::new("ntasks-per-node", None, "use --ntasks-per-node"),
    Reserved::new("cpus-per-task", Some('c'), "use --cpus-per-task"),
];

/// sbatch's arguments for the resources that were asked for, and for nothing else.
///
/// It fails if one of them cannot be written in a script.
pub fn resources(options: &Options) -> Result<Vec<String>> {
    let shape = Shape::of(options)?;
    let mut arguments = Vec::new();
    add(&mut arguments, "partition", options.partition.as_ref());
    add(&mut arguments, "account", options.account.as_ref());
    add(&mut arguments, "qos", options.qos.as_ref());
    add(&mut arguments, "nodes", Some(shape.nodes));
    // Lightning refuses several tasks unless they were asked for in this way.
    add(
        &mut arguments,
        "ntasks-per-node",
        Some(shape.tasks_per_node),
    );
    add(&mut arguments, "cpus-per-task", shape.cpus_per_task);
    if shape.gpus_per_node > 0 {
        add(
            &mut arguments,
            "gpus-per-node",
            options.gpus_per_node.as_ref(),
        );
    }
    add(&mut arguments, "gres", options.gres.as_ref());
    add(&mut arguments, "mem", options.mem.as_ref());
    add(&mut arguments, "mem-per-gpu", options.mem_per_gpu.as_ref());
    add(&mut arguments, "mem-per-cpu", options.mem_per_cpu.as_ref());
    add(&mut arguments, "time", options.time);
    add(&mut arguments, "constraint", options.constraint.as_ref());
    add(&mut arguments, "exclude", options.exclude.as_ref());
    add(&mut arguments, "nodelist", options.nodelist.as_ref());
    add(&mut arguments, "comment", options.comment.as_ref());
    add(&mut arguments, "mail-user", options.mail_user.as_ref());
    add(&mut arguments, "mail-type", mail_type(options));
    if options.hold {
        arguments.push("--hold".to_owned());
    }
    if options.exclusive {
        arguments.push("--exclusive".to_owned());
    }
    for option in &options.sbatch {
        arguments.push(pass_through::argument("sbatch", option, RESERVED)?);
    }
    for argument in &arguments {
        quoting::directive(argument)?;
    }
    Ok(arguments)
}

fn add(arguments: &mut Vec<String>, name: &str, value: Option<impl Display>) {
    if let Some(value) = value {
        arguments.push(format!("--{name}={value}"));
    }
}

/// Slurm sends no mail for an address alone.
fn mail_type(options: &Options) -> Option<&str> {
    if options.mail_type.is_none() && options.mail_user.is_some() {
        return Some("END");
    }
    options.mail_type.as_deref()
}

/// The arguments without which a run would not survive. Besides the script they go on sbatch's
/// command line, because variables outrank the script and nothing outranks the command line.
pub fn essential(options: &Options, log: &Path) -> Vec<String> {
    let limit = options
        .time
        .and_then(TimeSpan::limit)
        .map(rounded_up_to_minutes);
    let warning_time = job::warning_time(options.warn, limit).clamp(1.0, MAX_WARNING_TIME) as u32;
    // Slurm is to expand the `%a` in the file's name, and nothing in the directory's.
    let log_dir = paths::text(log.parent().unwrap_or(log)).replace('%', "%%");
    let log_name = log.file_name().unwrap_or_default().to_string_lossy();
    let mut arguments = vec![
        format!("--output={log_dir}/{log_name}"),
        "--open-mode=append".to_owned(),
    ];
    // The signal may come a minute early. Right at the start, it would kill bash before its first line.
    if limit.is_none_or(|limit| limit > f64::from(warning_time) + 60.0) {
        arguments.push(format!("--signal=B:USR1@{warning_time}"));
    }
    // A site that forbids requeueing may refuse a job that asks for it.
    if options.restart == Restart::Requeue && options.allows_requeue() {
        arguments.push("--requeue".to_owned());
    }
    arguments
}

/// What Slurm makes of a time limit.
fn rounded_up_to_minutes(seconds: f64) -> f64 {
    (seconds / 60.0).ceil() * 60.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_sbatch_option(option: &str) -> Result<Vec<String>> {
        resources(&Options {
            sbatch: vec![option.into()],
            ..Options::default()
        })
    }

    #[test]
    fn text_cannot_become_a_directive() {
        let arguments = with_sbatch_option("--nice 5 --x").unwrap();
        assert_eq!(arguments.last().unwrap(), "--nice=5 --x");
        for option in [
            "--nice=1\n#SBATCH --hold",
            "hetjob",
            "--output=x",
            "-ox",
            "--",
        ] {
            assert!(with_sbatch_option(option).is_err(), "{option}");
        }
    }
}
