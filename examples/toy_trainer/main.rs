//! A small data-parallel training that needs only Rust: a two-layer network learns a curve.
//!
//! Ranks average their gradients through rank 0, at `MASTER_ADDR:MASTER_PORT`. Every batch depends
//! only on its step and rank, so a run that was interrupted ends with the same weights as one that
//! was not. Its options make it save and listen in the ways that real trainers do.

mod archive;
mod data_files;
mod floats;
mod group;
mod journal;
mod listening;
mod model;
mod safetensors;
mod saving;

use std::io::Write;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use data_files::DataFiles;
use group::Group;
use journal::Journal;
use listening::Listening;
use model::Model;
use saving::Saving;

/// Trains a tiny network on all ranks
#[derive(Parser)]
struct Args {
    /// Directory for checkpoints and the final model
    #[arg(long)]
    out: PathBuf,
    /// Steps to train for
    #[arg(long, default_value_t = 100)]
    steps: u64,
    /// Milliseconds that a step takes, as if the model were large
    #[arg(long, default_value_t = 0)]
    step_time: u64,
    /// Steps from one checkpoint to the next
    #[arg(long, default_value_t = 20)]
    save_every: u64,
    /// A checkpoint to continue from
    #[arg(long)]
    resume: Option<PathBuf>,
    /// Append a line of JSON to this file for each load, step and save
    #[arg(long)]
    journal: Option<PathBuf>,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    data_files: DataFiles,
}

fn main() -> Result<()> {
    let args = Args::parse();
    args.listening.start()?;
    let (rank, size) = group::rank_and_size()?;
    let mut journal = Journal::open(args.journal.as_deref(), &args.out, rank)?;
    let mut model = first_model(&args, size, &mut journal)?;
    journal.note("start", model.step)?;
    // Joining after the load means that rank 0 saves nothing while another rank still reads.
    let mut group = Group::join()?;
    say(&format!(
        "rank {rank} of {size} starts at step {}",
        model.step
    ))?;

    while model.step < args.steps {
        let result = model.train_one_step(&mut group, args.listening.was_told())?;
        let step = model.step;
        journal.note("step", step)?;
        if rank == 0 {
            args.data_files
                .write_and_read(&args.out, step, args.save_every)?;
        }
        sleep(Duration::from_millis(args.step_time));

        if result.stop || step % args.save_every == 0 {
            journal.note("saving", step)?;
            args.saving.save(&model, &args.out, &mut group)?;
            journal.note("saved", step)?;
            if rank == 0 {
                say(&format!("step {step}: loss {:.5}, saved", result.loss))?;
            }
        }
        if result.stop {
            return say(&format!("told to stop at step {step}"));
        }
    }
    journal.note("done", model.step)?;
    if rank == 0 {
        let path = args.out.join(saving::FINAL_MODEL);
        safetensors::write(&model, &path, Duration::ZERO)?;
    }
    say(&format!("done at step {}", model.step))
}

/// The model of `--resume`, or else a new one.
fn first_model(args: &Args, ranks: u32, journal: &mut Journal) -> Result<Model> {
    let Some(checkpoint) = &args.resume else {
        return Ok(Model::new());
    };
    journal.note_loading()?;
    let loaded = args
        .saving
        .load(checkpoint, ranks)
        .with_context(|| format!("cannot resume from {}", checkpoint.display()));
    if let Err(error) = &loaded {
        journal.note_refusal(error)?;
    }
    loaded
}

/// Prints a line. Unlike `println!`, it does not panic when the disk is full.
fn say(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{line}")?;
    Ok(())
}
