//! A model as one safetensors file.

use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::floats::{from_bytes, to_bytes};
use crate::model::{Model, WEIGHTS};

/// Writes a safetensors file in place, as many trainers do, and pauses after its header.
pub fn write(model: &Model, path: &Path, pause: Duration) -> Result<()> {
    let data = to_bytes(&model.weights);
    let header = json!({
        "__metadata__": {"step": model.step.to_string()},
        "weights": {"dtype": "F32", "shape": [WEIGHTS], "data_offsets": [0, data.len()]},
    });
    let header = header.to_string();
    let header_length = (header.len() as u64).to_le_bytes();

    let mut file = fs_err::File::create(path)?;
    file.write_all(&[&header_length, header.as_bytes()].concat())?;
    sleep(pause);
    file.write_all(&data)?;
    Ok(())
}

/// Reads what [`write`] wrote, and fails if it is incomplete.
pub fn read(path: &Path) -> Result<Model> {
    const INCOMPLETE: &str = "the checkpoint is incomplete";
    let bytes = fs_err::read(path)?;
    let (header_length, rest) = bytes.split_first_chunk().context(INCOMPLETE)?;
    let header_length = u64::from_le_bytes(*header_length) as usize;
    let (header, data) = rest.split_at_checked(header_length).context(INCOMPLETE)?;
    ensure!(data.len() == WEIGHTS * size_of::<f32>(), INCOMPLETE);

    let header: Value = serde_json::from_slice(header)?;
    let step = header["__metadata__"]["step"].as_str();
    Ok(Model {
        step: step.context("the checkpoint has no step")?.parse()?,
        weights: from_bytes(data),
    })
}
