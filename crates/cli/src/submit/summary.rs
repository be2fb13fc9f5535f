//! What `slurm-submit` tells the user on stderr.

use slurmline_core::clock;
use slurmline_core::job::{Job, Settings};
use slurmline_core::options::Options;
use slurmline_core::record::Snapshot;
use slurmline_core::run::Run;
use slurmline_core::text::{count, short_list, single_line};
use slurmline_jobs::label::Label;
use slurmline_jobs::submit::PlannedJob;

use crate::output;

/// Describes a submission of `jobs` jobs, of which `first` became `run`.
pub fn print_queued(first: &PlannedJob, run: &Run, jobs: usize) {
    let label = Label::of(run);
    let quoted = label.quoted();
    let title = if run.submission.array {
        format!("array {} of {}", label.whole(), count(jobs, "job"))
    } else {
        format!("job {label}")
    };
    let mut lines = describe(first, &title);
    let others = if jobs > 1 { ", and so on" } else { "" };
    lines.push(format!("  run directory: {}{others}", run.dir.display()));
    if !first.scheduler().properties().runs_in_foreground {
        lines.push(format!("  follow it with: slurm-logs -f {quoted}"));
    }
    print(&lines);
}

/// Describes a submission of `jobs` jobs that is not made.
pub fn print_dry_run(first: &PlannedJob, jobs: usize) {
    let mut lines = describe(first, &format!("dry run of {}", count(jobs, "job")));
    let run_dir = first.job.run_dir("%j");
    lines.push(format!("  run directory: {}", run_dir.display()));
    print(&lines);
}

fn describe(planned: &PlannedJob, title: &str) -> Vec<String> {
    let job = &planned.job;
    let properties = planned.scheduler().properties();
    let mut place = format!("the {} back end", planned.backend.name());
    if planned.is_local_for_lack_of_slurm() {
        place += " (sbatch was not found)";
    }
    let resources = if job.options().here {
        place = "this allocation".to_owned();
        count(job.settings.shape.nodes as usize, "node")
    } else if properties.runs_in_foreground {
        "one task".to_owned()
    } else {
        describe_resources(&job.settings)
    };
    let mut lines = vec![
        format!("{title} ({}) on {place}: {resources}", job.name),
        format!("  code: {}", describe_code(job)),
    ];
    if job.options().script.is_some() {
        lines.push("  script: copied as it is now, and run once on the first node".to_owned());
    }
    if let Some(snapshot) = &job.spec.snapshot {
        lines.extend(describe_links(snapshot, job.options()));
    }
    lines
}

fn describe_code(job: &Job) -> String {
    if let Some(snapshot) = &job.spec.snapshot {
        format!("copied as snapshot {}", snapshot.id)
    } else if job.options().snapshot {
        "would be copied".to_owned()
    } else if job.options().cargo_target().is_some() {
        "the executable is copied, and the files beside it are not".to_owned()
    } else {
        "not copied, so edits reach the job (--snapshot copies it)".to_owned()
    }
}

fn describe_links(snapshot: &Snapshot, options: &Options) -> Option<String> {
    let mut links = Vec::new();
    for link in &snapshot.links {
        links.push(link.display());
    }
    for link in &options.link {
        if let Ok(relative) = link.strip_prefix(&snapshot.source) {
            links.push(relative.display());
        }
    }
    if links.is_empty() {
        return None;
    }
    Some(format!("  links to the originals: {}", short_list(links)))
}

fn describe_resources(settings: &Settings) -> String {
    let shape = &settings.shape;
    let nodes = count(shape.nodes as usize, "node");
    let tasks = count(shape.tasks_per_node as usize, "task");
    let all_tasks = count(shape.tasks() as usize, "task");
    let size = match &settings.options.nodes {
        _ if shape.is_fixed => format!("{nodes} x {tasks}"),
        Some(range) if range.min < range.max => {
            let at_least = if settings.options.ntasks.is_some() {
                ""
            } else {
                "at least "
            };
            format!("{at_least}{all_tasks} on {range} nodes")
        }
        Some(_) => format!("{all_tasks} on {nodes}"),
        None => all_tasks,
    };
    let options = &settings.options;
    let is_per_node = shape.is_fixed
        || (options.gpus.is_none() && (options.gres.is_some() || options.gpus_per_node.is_some()));
    let gpus = match shape.gpus_per_node {
        0 if options.passes("gpus-per-socket") || options.passes("tres-per-task") => {
            "GPUs as asked".to_owned()
        }
        0 => "no GPUs".to_owned(),
        _ if !is_per_node => count(shape.gpus as usize, "GPU"),
        gpus => format!("{} per node", count(gpus as usize, "GPU")),
    };
    let cpus = match shape.cpus_per_task {
        Some(cpus) => format!("{} per task", count(cpus as usize, "CPU")),
        None => "default CPUs".to_owned(),
    };
    let memory = describe_memory(&settings.options);
    let time = describe_time(&settings.options);
    format!("{size}, {gpus}, {cpus}, {memory}, {time}")
}

fn describe_memory(options: &Options) -> String {
    if let Some(size) = options.mem {
        format!("{size} per node")
    } else if let Some(size) = options.mem_per_gpu {
        format!("{size} per GPU")
    } else if let Some(size) = options.mem_per_cpu {
        format!("{size} per CPU")
    } else {
        "default memory".to_owned()
    }
}

fn describe_time(options: &Options) -> String {
    let Some(time) = options.time else {
        return "default time".to_owned();
    };
    match time.limit() {
        Some(limit) => format!("time {}", clock::brief(limit)),
        None => "no time limit".to_owned(),
    }
}

/// Prints the lines in one write. A name or a path cannot add lines of its own.
fn print(lines: &[String]) {
    let lines: Vec<String> = lines.iter().map(|line| single_line(line)).collect();
    output::note(lines.join("\n"));
}
