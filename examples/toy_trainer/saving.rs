//! The ways in which trainers lay out their checkpoints.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::archive::Archive;
use crate::group::Group;
use crate::model::{Model, WEIGHTS};
use crate::safetensors;

/// The file with the weights after the last step.
pub const FINAL_MODEL: &str = "model_final.safetensors";

const CHECKPOINT: &str = "checkpoint";
const OPTIMIZER: &str = "optimizer";

/// How the trainer saves.
#[derive(clap::Args)]
pub struct Saving {
    /// Which files a save writes
    #[arg(long, value_enum, default_value_t = Layout::Numbered)]
    layout: Layout,
    /// Milliseconds that each file of a save takes; it is incomplete meanwhile
    #[arg(long, default_value_t = 0)]
    save_time: u64,
    /// Milliseconds from the end of one file of a save to the start of the next
    #[arg(long, default_value_t = 0)]
    file_pause: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Layout {
    /// step_N.safetensors
    Numbered,
    /// checkpoint.pt, overwritten in place
    InPlace,
    /// checkpoint.pt.tmp, which is then renamed to checkpoint.pt
    Renamed,
    /// checkpoint.pt and then optimizer.pt, both overwritten in place
    Pair,
    /// step_N/shard_RANK.pt, from one rank after another
    Shards,
}

impl Saving {
    /// Does this rank's part of a save. When it returns on rank 0, the save is complete.
    pub fn save(&self, model: &Model, out: &Path, group: &mut Group) -> Result<()> {
        if group.rank != 0 && self.layout != Layout::Shards {
            return Ok(());
        }
        let file_time = Duration::from_millis(self.save_time);
        let pause = Duration::from_millis(self.file_pause);
        let fixed = out.join(file_name(CHECKPOINT));
        match self.layout {
            Layout::Numbered => {
                let path = out.join(format!("step_{}.safetensors", model.step));
                safetensors::write(model, &path, file_time)
            }
            Layout::InPlace => part(model, CHECKPOINT, 0, 1).write(&fixed, file_time),
            Layout::Renamed => {
                let temporary = fixed.with_extension("pt.tmp");
                part(model, CHECKPOINT, 0, 1).write(&temporary, file_time)?;
                Ok(fs_err::rename(temporary, fixed)?)
            }
            Layout::Pair => {
                part(model, CHECKPOINT, 0, 2).write(&fixed, file_time)?;
                sleep(pause);
                part(model, OPTIMIZER, 1, 2).write(&out.join(file_name(OPTIMIZER)), file_time)
            }
            Layout::Shards => {
                let dir = out.join(format!("step_{}", model.step));
                let name = shard_name(group.rank);
                fs_err::create_dir_all(&dir)?;
                sleep((file_time + pause) * group.rank);
                let shard = part(model, &name, group.rank, group.size);
                shard.write(&dir.join(file_name(&name)), file_time)?;
                group.barrier()
            }
        }
    }

    /// Loads a checkpoint that so many `ranks` saved. It fails unless all its files are complete,
    /// and are from one save.
    pub fn load(&self, checkpoint: &Path, ranks: u32) -> Result<Model> {
        // A resume after the last step may be offered the final model, whatever the layout.
        if checkpoint.ends_with(FINAL_MODEL) {
            return safetensors::read(checkpoint);
        }
        let mut parts = Vec::new();
        match self.layout {
            Layout::Numbered => return safetensors::read(checkpoint),
            Layout::InPlace | Layout::Renamed => parts.push(Archive::read(checkpoint, CHECKPOINT)?),
            Layout::Pair => {
                parts.push(Archive::read(checkpoint, CHECKPOINT)?);
                let optimizer = checkpoint.with_file_name(file_name(OPTIMIZER));
                parts.push(Archive::read(&optimizer, OPTIMIZER)?);
            }
            Layout::Shards => {
                for name in (0..ranks).map(shard_name) {
                    parts.push(Archive::read(&checkpoint.join(file_name(&name)), &name)?);
                }
            }
        }
        join(&parts)
    }
}

fn file_name(archive_name: &str) -> String {
    format!("{archive_name}.pt")
}

fn shard_name(rank: u32) -> String {
    format!("shard_{rank}")
}

/// Part `index` of `count`. Each has its own share of the weights, so a resume needs them all.
fn part(model: &Model, name: &str, index: u32, count: u32) -> Archive {
    let start = WEIGHTS * index as usize / count as usize;
    let end = WEIGHTS * (index as usize + 1) / count as usize;
    Archive {
        name: name.to_owned(),
        step: model.step,
        values: model.weights[start..end].to_vec(),
    }
}

fn join(parts: &[Archive]) -> Result<Model> {
    let first = &parts[0];
    let mut weights = Vec::new();
    for part in parts {
        ensure!(
            part.step == first.step,
            "{} is of step {}, but {} is of step {}",
            first.name,
            first.step,
            part.name,
            part.step
        );
        weights.extend(&part.values);
    }
    ensure!(weights.len() == WEIGHTS, "some weights are missing");
    Ok(Model {
        step: first.step,
        weights,
    })
}
