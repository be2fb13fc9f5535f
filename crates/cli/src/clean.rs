//! `slurm-clean`: list what no run needs, and remove it.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;
use slurmline_core::{error, paths, text};
use slurmline_jobs::clean::{Item, Plan, Scope};

use crate::selection::Selection;
use crate::{installed, output};

/// List the stored files that no live or resumable run needs; remove them with --yes
#[derive(clap::Parser)]
#[command(
    name = "slurm-clean",
    version,
    after_help = "\
A run can be resumed for as long as it has its directory. To free its snapshot, remove that first.

Example:
  slurm-clean --keep 2
  slurm-clean --keep 2 --yes"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// In every project of yours [default: in this one, or only inside the jobs that are named]
    #[arg(long, conflicts_with = "jobs")]
    all: bool,

    /// Also the older checkpoints of ended runs, but for the newest N, and best and final ones
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,

    /// Remove what is listed
    #[arg(long)]
    yes: bool,

    /// Print kind, path and bytes as JSON
    #[arg(long)]
    json: bool,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let scope = if !args.selection.jobs.is_empty() {
        Scope::Named(args.selection.jobs()?)
    } else if args.all {
        Scope::Everything
    } else {
        Scope::Project
    };
    let (mut plan, items) = Plan::new(
        &scope,
        args.keep,
        &installed::supervisor()?,
        &output::Stderr,
    )?;
    let mut listed = Vec::new();
    let mut code = ExitCode::SUCCESS;
    for item in &items {
        match if args.yes {
            plan.remove(item)
        } else {
            Ok(true)
        } {
            Ok(true) => {
                print(item, args.json)?;
                listed.push(item.bytes);
            }
            Ok(false) => output::note(format!(
                "{} is in use again, and stays",
                item.paths[0].display()
            )),
            Err(failure) => {
                output::labelled("error", error::one_line(&failure));
                code = ExitCode::FAILURE;
            }
        }
    }
    output::flush()?;
    let total = format!(
        "{}, {}",
        text::count(listed.len(), "item"),
        HumanBytes(listed.iter().sum())
    );
    output::note(match (items.is_empty(), args.yes) {
        (true, _) => "there is nothing to remove".to_owned(),
        (false, true) => format!("removed {total}"),
        (false, false) => format!("{total}; nothing is removed without --yes"),
    });
    Ok(code)
}

fn print(item: &Item, as_json: bool) -> Result<()> {
    let paths: Vec<_> = item.paths.iter().map(|path| paths::text(path)).collect();
    if as_json {
        return output::line(
            json!({"kind": item.kind, "path": paths[0], "parts": paths[1..], "bytes": item.bytes}),
        );
    }
    let size = HumanBytes(item.bytes).to_string();
    let mut line = format!("{:<11} {size:>11}  {}", item.kind.to_string(), paths[0]);
    if paths.len() > 1 {
        line += &format!(" (and {})", text::count(paths.len() - 1, "part"));
    }
    output::line(text::single_line(&line))
}
