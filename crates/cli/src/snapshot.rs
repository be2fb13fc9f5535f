//! `slurm-snapshot`: freeze the code of a project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use slurmline_core::config::Config;
use slurmline_core::options::{Key, Layer, Options};
use slurmline_core::record::Snapshot;
use slurmline_core::resolve::Layering;
use slurmline_core::store::STORE_DIR as STORE;
use slurmline_core::{fail, files, output, paths, usage_error};
use slurmline_tree::snapshot::{Kind, Limits, Request};

use crate::pipe::{self, Format};
use crate::settings::Sources;
use crate::submit::{Planned, cargo};
use slurmline_jobs::lookup::Finder;

/// Freeze a project's working tree, and print records of jobs that run the frozen code
#[derive(clap::Parser)]
#[command(
    name = "slurm-snapshot",
    version,
    after_help = "\
Example:
  slurm-snapshot -- python train.py --out {run_dir} | slurm-submit -t 2d"
)]
pub struct Args {
    /// A directory of the project [default: this one]; - extends the records on stdin
    #[arg(value_name = "DIR|-", num_args = 0..=2)]
    inputs: Vec<String>,
    /// The training command
    #[arg(last = true)]
    command: Vec<String>,
    /// Leave out what matches, as in .gitignore; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Freeze what matches, whatever would leave it out; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// A path that the job reaches through a link to the original; repeatable
    #[arg(long, value_name = "PATH")]
    link: Vec<String>,
    /// Where snapshots are kept [default: ROOT/.slurmline/snapshots]
    #[arg(long, value_name = "DIR")]
    store: Option<String>,
    /// List what is in, and what is out and why; write nothing
    #[arg(long)]
    dry_run: bool,
    /// List the files that differ between a job's code and the working tree
    #[arg(long, value_name = "JOB", conflicts_with_all = ["dry_run", "command"])]
    diff: Option<String>,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    format: Format,
}

/// What decides a snapshot. Records that agree on it share one.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Order {
    source: PathBuf,
    store: PathBuf,
    rules: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cwd = paths::current_dir()?;
    let dir = args
        .inputs
        .iter()
        .find(|word| *word != "-")
        .map(|dir| paths::absolute(dir, &cwd));
    if let Some(missing) = dir.as_ref().filter(|dir| !dir.is_dir()) {
        usage_error!("{} is not a directory", missing.display();
            "name the project's directory, and put the command after --");
    }
    let dir = dir.map(fs_err::canonicalize).transpose()?;
    if let Some(job) = &args.diff {
        return diff(job, dir.as_deref());
    }
    let mut records = pipe::records(
        args.inputs.iter().any(|word| word == "-"),
        &args.command,
        args.allow_empty,
    )?;
    let (mut frozen, mut links) = (HashMap::new(), Layer::default());
    if !args.link.is_empty() {
        links.set_list(Key::Link, &args.link, &cwd)?;
    }
    let overrides = args.sources.overrides(links.clone().into());
    let mut layering = Layering::new(&overrides, cargo::manifest_of, &output::Stderr);
    for record in &mut records {
        let earlier = record.snapshot.take().unwrap_or_default();
        let source = paths::project_root(dir.as_ref().unwrap_or(&record.cwd));
        if !record.cwd.starts_with(&source) {
            record.cwd = match record.cwd.strip_prefix(&earlier.source) {
                Ok(inner) if !earlier.source.as_os_str().is_empty() => source.join(inner),
                _ => dir.clone().unwrap_or(source.clone()),
            };
        }
        record.options.overlay(&links);
        let layered = layering.combine(&record.cwd, &record.options, record.resume.as_ref())?;
        let config = &layered.config;
        let store = match &args.store {
            Some(store) => paths::absolute(store, &cwd),
            None => default_store(&layered.run_root()?),
        };
        let excluded = args
            .exclude
            .iter()
            .map(|glob| anchored(glob, &cwd, &source));
        let included = args
            .include
            .iter()
            .map(|glob| format!("!{}", anchored(glob, &cwd, &source)));
        let rules = earlier
            .rules
            .into_iter()
            .chain(excluded)
            .chain(included)
            .collect();
        let order = Order {
            source,
            store,
            rules,
        };
        let order = order.without_links(&layered.in_force.parse()?);
        if args.dry_run {
            return dry_run(&order.request(config));
        }
        record.snapshot = Some(order.freeze(config, &mut frozen)?);
    }
    pipe::remind_of_dash(if args.format.get.is_some() {
        &[]
    } else {
        &records
    });
    args.format.print(&records).map(|()| ExitCode::SUCCESS)
}

/// Freezes the code of the jobs that ask for it and have no snapshot.
pub(crate) fn freeze_for<'a>(jobs: impl Iterator<Item = &'a mut Planned>) -> Result<()> {
    let mut frozen = HashMap::new();
    for Planned { job, location, .. } in
        jobs.filter(|job| job.job.options().snapshot && job.job.spec.snapshot.is_none())
    {
        let order = Order {
            source: location.config.project.clone(),
            store: default_store(&location.run_root),
            rules: Vec::new(),
        };
        job.spec.snapshot = Some(
            order
                .without_links(job.options())
                .freeze(&location.config, &mut frozen)?,
        );
    }
    Ok(())
}

impl Order {
    /// What the job reaches through `--link` need not be frozen, and is often large.
    fn without_links(mut self, options: &Options) -> Self {
        for inner in options
            .link
            .iter()
            .filter_map(|link| link.strip_prefix(&self.source).ok())
        {
            let line = format!("/{}", globset::escape(&paths::text(inner)));
            if !self.rules.contains(&line) && line != "/" {
                self.rules.push(line);
            }
        }
        self
    }

    fn request(&self, config: &Config) -> Request<'_> {
        let usual = Limits::default();
        let bytes = config
            .snapshot_max_size()
            .map_or(usual.bytes, |size| size.0);
        let limits = Limits {
            bytes,
            files: config.snapshot_max_files().unwrap_or(usual.files),
        };
        Request {
            source: &self.source,
            store: &self.store,
            rules: &self.rules,
            limits,
        }
    }

    fn freeze(self, config: &Config, done: &mut HashMap<Self, Snapshot>) -> Result<Snapshot> {
        if let Some(snapshot) = done.get(&self) {
            return Ok(snapshot.clone());
        }
        let runs = config.project.join("runs");
        let makes_runs = self.store.starts_with(&runs) && !runs.exists();
        let frozen = self.request(config).take(&output::Stderr)?;
        if makes_runs {
            files::replace(&runs.join(".gitignore"), "*\n")?;
        }
        let (size, age) = (
            HumanBytes(frozen.bytes),
            if frozen.is_new { "new" } else { "unchanged" },
        );
        output::note(format!(
            "snapshot {} ({age}): {}, {size}",
            frozen.snapshot.id,
            output::count(frozen.files as usize, "file")
        ));
        Ok(done.entry(self).or_insert(frozen.snapshot).clone())
    }
}

fn default_store(root: &Path) -> PathBuf {
    root.join(STORE).join("snapshots")
}

/// A path as a shell completes it, as a line of an ignore file at `source`.
fn anchored(glob: &str, cwd: &Path, source: &Path) -> String {
    let is_path = ["./", "../", "/"]
        .iter()
        .any(|start| glob.starts_with(start));
    let path = paths::absolute(glob, cwd);
    path.strip_prefix(source)
        .ok()
        .filter(|_| is_path)
        .map_or(glob.to_owned(), |inner| format!("/{}", inner.display()))
}

fn dry_run(request: &Request) -> Result<ExitCode> {
    let listing = request.list()?;
    for entry in listing
        .entries
        .iter()
        .filter(|entry| !matches!(entry.kind, Kind::Dir))
    {
        output::line(format!(
            "in   {}",
            output::single_line(&paths::text(&entry.path))
        ))?;
    }
    for left_out in &listing.left_out {
        let (path, out) = (&left_out.path, left_out.exclusion);
        let linked = if out.linked { "; linked" } else { "" };
        output::line(format!(
            "out  {} ({}{linked})",
            output::single_line(&paths::text(path)),
            out.reason
        ))?;
    }
    output::note(format!(
        "{}, {}",
        output::count(listing.files as usize, "file"),
        HumanBytes(listing.bytes)
    ));
    Ok(ExitCode::SUCCESS)
}

fn diff(word: &str, dir: Option<&Path>) -> Result<ExitCode> {
    let jobs = Finder::new(&output::Stderr).find(word)?;
    let record = jobs.first().and_then(|job| Some(&job.run()?.job.spec));
    let Some(snapshot) = record.and_then(|record| record.snapshot.as_ref()) else {
        fail!("job {word} has no snapshot"; "its code was not frozen; submit with --snapshot next time");
    };
    let source = dir.map_or(snapshot.source.clone(), paths::project_root);
    let order = Order {
        store: snapshot.path.parent().unwrap_or(&snapshot.path).to_owned(),
        source,
        rules: snapshot.rules.clone(),
    };
    let differences = order
        .request(&Config::load(&order.source, None, &output::Stderr)?)
        .differences(&snapshot.path)?;
    for (path, change) in &differences {
        output::line(format!(
            "{change} {}",
            output::single_line(&paths::text(path))
        ))?;
    }
    output::flush()?;
    output::note(format!(
        "{} changed since {}",
        output::count(differences.len(), "file"),
        snapshot.path.display()
    ));
    Ok(ExitCode::SUCCESS)
}
