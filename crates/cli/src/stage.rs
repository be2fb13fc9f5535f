//! `slurm-stage`: copy data to node-local disk, once per node.

use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::{output, paths};
use slurmline_jobs::owner::{self, Owner};
use slurmline_tree::stage::{Scratch, Source};

/// Copy a file or tree to this node's own disk, once however many ranks ask, and print the copy's path
#[derive(clap::Parser)]
#[command(
    name = "slurm-stage",
    version,
    after_help = "\
Example:
  data=$(slurm-stage --unpack /datasets/imagenet.tar)"
)]
pub struct Args {
    /// The file or directory
    #[arg(value_name = "SRC", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    source: String,
    /// It is a tar or tar.gz archive: stage its contents
    #[arg(long)]
    unpack: bool,
    /// Remove the copy
    #[arg(long)]
    clean: bool,
    /// Node-local directory [default: $SLURM_TMPDIR, $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    stage_dir: Option<String>,
}

/// Owns what is staged outside any job. It never dies, so only `--clean` removes its copies.
const BY_HAND: &str = "by-hand";

pub fn run(args: Args) -> Result<ExitCode> {
    let cwd = paths::current_dir()?;
    let owner = Owner::current().map_or(BY_HAND.to_owned(), |owner| owner.to_string());
    let scratch = Scratch::new(
        args.stage_dir
            .map(|dir| paths::absolute(&dir, &cwd))
            .as_deref(),
        &owner,
    );
    let source = |unpack| Source {
        path: paths::absolute(&args.source, &cwd),
        unpack,
    };
    if args.clean {
        if !(scratch.clean(&source(false))? | scratch.clean(&source(true))?) {
            output::note(format!("there is no copy of {} on this node", args.source));
        }
        return Ok(ExitCode::SUCCESS);
    }
    let source = source(args.unpack);
    source.check()?;
    scratch
        .base()
        .into_iter()
        .for_each(|base| owner::remove_stale(base, &owner));
    // A job's data holds still for as long as the job; a copy made by hand may be months old.
    if owner == BY_HAND && scratch.is_outdated(&source) {
        scratch.clean(&source)?;
    }
    output::line(scratch.stage(&source, &output::Stderr)?.display()).map(|()| ExitCode::SUCCESS)
}
