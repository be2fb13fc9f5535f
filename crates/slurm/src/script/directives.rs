//! Our options as sbatch's.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use slurmline_core::job::{self, Shape};
use slurmline_core::options::{self, Fate, Options, Restart, Switch};
use slurmline_core::paths;
use slurmline_core::units::TimeSpan;

use super::quoting;
use crate::pass_through::{self, Reserved};

/// The most seconds that `--signal` takes.
const MAX_WARNING_TIME: f64 = 65_535.0;

const OWN_FLAG: &str = "give it as a flag of its own";
const RESERVED: &[Reserved] = &[
    Reserved::new("output", Some('o'), OWN_FLAG),
    Reserved::new("error", Some('e'), OWN_FLAG),
    Reserved::new("open-mode", None, OWN_FLAG),
    Reserved::new("signal", None, OWN_FLAG),
    Reserved::new("array", Some('a'), OWN_FLAG),
    Reserved::new("wrap", None, OWN_FLAG),
    Reserved::new("wait", Some('W'), OWN_FLAG),
    Reserved::new("test-only", None, OWN_FLAG),
    Reserved::new("quiet", Some('Q'), OWN_FLAG),
    Reserved::new("export", None, OWN_FLAG),
    Reserved::new("chdir", Some('D'), OWN_FLAG),
    Reserved::new("job-name", Some('J'), OWN_FLAG),
    Reserved::new("nodes", Some('N'), OWN_FLAG),
    Reserved::new("ntasks", Some('n'), OWN_FLAG),
    Reserved::new("ntasks-per-node", None, OWN_FLAG),
    Reserved::new("cpus-per-task", Some('c'), OWN_FLAG),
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
    if shape.is_fixed {
        add_fixed_shape(&mut arguments, &shape);
    } else {
        add_shape_as_asked(&mut arguments, options, &shape);
    }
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
    add_switch(&mut arguments, "exclusive", &options.exclusive);
    for (name, switch) in &options.passed {
        if options::fate(name, switch.value()) == Fate::PassedOn {
            add_switch(&mut arguments, name, switch);
        }
    }
    for option in &options.sbatch {
        arguments.push(pass_through::argument("sbatch", option, RESERVED)?);
    }
    for argument in &arguments {
        quoting::directive(argument)?;
    }
    Ok(arguments)
}

fn add_fixed_shape(arguments: &mut Vec<String>, shape: &Shape) {
    add(arguments, "nodes", Some(shape.nodes));
    // Lightning refuses several tasks unless they were asked for in this way.
    add(arguments, "ntasks-per-node", Some(shape.tasks_per_node));
    add(arguments, "cpus-per-task", shape.cpus_per_task);
}

/// A script gets what it would get from sbatch. A command also needs room for its ranks.
fn add_shape_as_asked(arguments: &mut Vec<String>, options: &Options, shape: &Shape) {
    let mut options = options.clone();
    let counts_tasks = options.script.is_none() && !options.omits_task_count;
    let has_count = options.ntasks_per_node.is_some() || options.ntasks_per_gpu.is_some();
    if counts_tasks && options.per_node {
        options.ntasks_per_node = Some(1);
    } else if counts_tasks
        && !has_count
        && let Some(gpus) = &options.gpus
    {
        let tasks = *options.ntasks.get_or_insert(shape.tasks());
        // Or Slurm could put the tasks on one node, and their GPUs on another.
        if tasks == shape.gpus && options.gpus_per_task.is_none() && !gpus.contains([':', ',']) {
            options.gpus_per_task = Some("1".to_owned());
        }
    } else if counts_tasks && !has_count && options.ntasks.is_none() {
        options.ntasks_per_node = Some(shape.tasks_per_node);
    }
    add(arguments, "nodes", options.nodes);
    add(arguments, "ntasks", options.ntasks);
    add(arguments, "ntasks-per-node", options.ntasks_per_node);
    add(arguments, "ntasks-per-gpu", options.ntasks_per_gpu);
    add(arguments, "cpus-per-task", options.cpus_per_task);
    add(arguments, "cpus-per-gpu", options.cpus_per_gpu);
    add(arguments, "gpus", options.gpus);
    add(arguments, "gpus-per-task", options.gpus_per_task);
}

fn add_switch(arguments: &mut Vec<String>, name: &str, switch: &Switch) {
    match switch {
        Switch::Plain(false) => {}
        Switch::Plain(true) => arguments.push(format!("--{name}")),
        Switch::With(value) => arguments.push(format!("--{name}={value}")),
    }
}

fn add(arguments: &mut Vec<String>, name: &str, value: Option<impl Display>) {
    if let Some(value) = value {
        arguments.push(format!("--{name}={value}"));
    }
}

/// Slurm sends no mail for an address alone, and none for a failure with END alone.
fn mail_type(options: &Options) -> Option<&str> {
    if options.mail_type.is_none() && options.mail_user.is_some() {
        return Some("END,FAIL");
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
    if options.restart == Restart::Requeue
        && options.allows_requeue()
        && options
            .passed
            .get("requeue")
            .and_then(Switch::value)
            .is_none()
    {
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
