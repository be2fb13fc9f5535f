//! What `slurm-submit` tells the user on stderr.

use slurmline_core::clock;
use slurmline_core::job::Shape;
use slurmline_core::options::{Backend, Options};
use slurmline_core::output::{self, count, single_line, some_of};
use slurmline_core::run::Run;

use super::Planned;

pub fn queued(job: &Planned, run: &Run, jobs: usize) {
    let what = if run.submission.array {
        format!("array {} of {}", run.id.whole(), count(jobs, "job"))
    } else {
        format!("job {}", run.id)
    };
    let mut lines = describe(job, &what);
    lines.push(format!(
        "  run directory: {}{}",
        run.dir.display(),
        if jobs > 1 { ", and so on" } else { "" }
    ));
    if job.backend != Backend::Debug {
        lines.push(format!("  follow it with: slurm-logs -f {}", run.id));
    }
    show(&lines);
}

pub fn planned(job: &Planned, jobs: usize) {
    let mut lines = describe(job, &format!("dry run of {}", count(jobs, "job")));
    lines.push(format!(
        "  run directory: {}",
        job.job.run_dir("%j").display()
    ));
    show(&lines);
}

fn describe(job: &Planned, what: &str) -> Vec<String> {
    let options = &job.job.settings.options;
    let why = if options.backend == Backend::Auto && job.backend == Backend::Local {
        " (sbatch was not found)"
    } else {
        ""
    };
    let name = &job.job.name;
    let shape = if job.backend == Backend::Debug {
        "one task".to_owned()
    } else {
        shape(options)
    };
    let mut lines = vec![format!(
        "{what} ({name}) on the {} back end{why}: {shape}",
        job.backend.name()
    )];
    match &job.job.spec.snapshot {
        Some(snapshot) => {
            lines.push(format!("  code: frozen as snapshot {}", snapshot.id));
            let typed = options
                .link
                .iter()
                .filter_map(|link| link.strip_prefix(&snapshot.source).ok());
            let links: Vec<_> = snapshot
                .links
                .iter()
                .map(AsRef::as_ref)
                .chain(typed)
                .map(std::path::Path::display)
                .collect();
            lines.extend(
                (!links.is_empty())
                    .then(|| format!("  links to the originals: {}", some_of(links))),
            );
        }
        None if options.snapshot => lines.push("  code: would be frozen".into()),
        None if options.cargo_target().is_some() => {
            lines.push("  code: the executable is frozen, and the files beside it are not".into())
        }
        None => {
            lines.push("  code: not frozen, so edits reach the job (--snapshot freezes it)".into())
        }
    }
    lines
}

fn shape(options: &Options) -> String {
    let Ok(shape) = Shape::of(options) else {
        return String::new();
    };
    let memory = [
        (options.mem, "node"),
        (options.mem_per_gpu, "GPU"),
        (options.mem_per_cpu, "CPU"),
    ];
    let memory = memory
        .into_iter()
        .find_map(|(size, per)| Some(format!("{} per {per}", size?)));
    let time = options.time.map(|time| {
        time.limit().map_or("no time limit".into(), |limit| {
            format!("time {}", clock::brief(limit))
        })
    });
    let parts = [
        format!(
            "{} x {}",
            count(shape.nodes as usize, "node"),
            count(shape.tasks_per_node as usize, "task")
        ),
        if shape.gpus_per_node == 0 {
            "no GPUs".into()
        } else {
            format!("{} per node", count(shape.gpus_per_node as usize, "GPU"))
        },
        shape.cpus_per_task.map_or("default CPUs".into(), |cpus| {
            format!("{} per task", count(cpus as usize, "CPU"))
        }),
        memory.unwrap_or("default memory".into()),
        time.unwrap_or("default time".into()),
    ];
    parts.join(", ")
}

fn show(lines: &[String]) {
    output::note(
        lines
            .iter()
            .map(|line| single_line(line))
            .collect::<Vec<_>>()
            .join("\n"),
    );
}
