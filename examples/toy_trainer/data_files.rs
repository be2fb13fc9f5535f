//! Files that look like checkpoints and are none.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::archive::Archive;

/// Predictions are written this many steps after a periodic save, as an evaluation takes a while.
const STEPS_UNTIL_PREDICTIONS: u64 = 2;

/// Which data files the trainer writes, and reads back.
#[derive(clap::Args)]
pub struct DataFiles {
    /// Write and read eval/preds_epochN.pt shortly after each periodic save
    #[arg(long)]
    predictions: bool,
    /// Write and read this many files such as 00017.pt in each step
    #[arg(long, default_value_t = 0)]
    cache_files: u64,
    /// The directory of those files, relative to --out
    #[arg(long, default_value = "cache")]
    cache_dir: PathBuf,
}

impl DataFiles {
    /// Writes and reads the files of `step`, which counts from 1.
    pub fn write_and_read(&self, out: &Path, step: u64, save_every: u64) -> Result<()> {
        for number in (step - 1) * self.cache_files..step * self.cache_files {
            write_and_read_one(&out.join(&self.cache_dir), &format!("{number:05}"), step)?;
        }
        let epoch = step / save_every;
        if self.predictions
            && epoch > 0
            && step % save_every == STEPS_UNTIL_PREDICTIONS % save_every
        {
            write_and_read_one(&out.join("eval"), &format!("preds_epoch{epoch}"), step)?;
        }
        Ok(())
    }
}

fn write_and_read_one(dir: &Path, name: &str, step: u64) -> Result<()> {
    let archive = Archive {
        name: name.to_owned(),
        step,
        values: vec![0.0],
    };
    let path = dir.join(format!("{name}.pt"));
    fs_err::create_dir_all(dir)?;
    archive.write(&path, Duration::ZERO)?;
    fs_err::read(&path)?;
    Ok(())
}
