//! `slurm-stage`: copy data to node-local disk, once per node.

use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::paths;
use slurmline_jobs::staging::Stager;
use slurmline_tree::stage::Source;

use crate::output;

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
    /// Unpack SRC, which is a tar or tar.gz archive
    #[arg(long)]
    unpack: bool,
    /// Remove the copy
    #[arg(long)]
    clean: bool,
    /// Node-local directory [default: $SLURM_TMPDIR, $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    stage_dir: Option<String>,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let cwd = paths::current_dir()?;
    let stage_dir = args.stage_dir.map(|dir| paths::absolute(&dir, &cwd));
    let stager = Stager::new(stage_dir.as_deref());
    let source = Source {
        path: paths::absolute(&args.source, &cwd),
        unpack: args.unpack,
    };
    if args.clean {
        let had_copy = stager.clean(&source.path)?;
        if !had_copy {
            output::note(format!("there is no copy of {} on this node", args.source));
        }
    } else {
        output::line(
            stager
                .stage(&source, &crate::progress::StderrWithBar)?
                .display(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
