//! A small data-parallel training that needs only Rust: a two-layer network learns a curve.
//!
//! Ranks average their gradients through rank 0, at `MASTER_ADDR:MASTER_PORT`. Every batch depends
//! only on its step and rank, so a run that was interrupted ends with the same weights as one that was not.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

const HIDDEN: usize = 16;
const WEIGHTS: usize = 3 * HIDDEN;
const BATCH: usize = 32;

#[derive(Parser)]
struct Args {
    /// Directory for checkpoints and the final model
    #[arg(long)]
    out: PathBuf,
    #[arg(long, default_value_t = 100)]
    steps: u64,
    /// Milliseconds that a step takes, as if the model were large
    #[arg(long, default_value_t = 0)]
    step_time: u64,
    /// Milliseconds that a save takes; its file is torn meanwhile
    #[arg(long, default_value_t = 0)]
    save_time: u64,
    #[arg(long, default_value_t = 20)]
    save_every: u64,
    /// A checkpoint to continue from
    #[arg(long)]
    resume: Option<PathBuf>,
    /// Save and exit on SIGUSR1
    #[arg(long)]
    handler: bool,
    /// Save and exit once this file exists
    #[arg(long)]
    stop_file: Option<PathBuf>,
}

/// Rank 0's connections in rank order, or another rank's one connection to it.
struct Group {
    rank: usize,
    peers: Vec<TcpStream>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let warned = Arc::new(AtomicBool::new(false));
    if args.handler {
        signal_hook::flag::register(signal_hook::consts::SIGUSR1, warned.clone())?;
    }
    let (rank, size) = (variable("RANK")?.parse()?, variable("WORLD_SIZE")?.parse()?);
    let fresh = || (0, (0..WEIGHTS).map(|at| noise(at as u64)).collect());
    let (mut step, mut weights): (u64, Vec<f32>) = args
        .resume
        .as_deref()
        .map(load)
        .transpose()?
        .unwrap_or_else(fresh);
    // Joining after the load means that rank 0 saves nothing while another rank still reads.
    let mut group = Group::join(rank, size)?;
    say(format!("rank {rank} of {size} starts at step {step}"))?;
    while step < args.steps {
        let wants_to_stop =
            warned.load(Ordering::Relaxed) || args.stop_file.as_deref().is_some_and(Path::exists);
        // The wish to stop travels with the gradients, so that all ranks stop at the same step.
        let mut shared = gradient_and_loss(&weights, step * size as u64 + rank as u64);
        shared.push(f32::from(wants_to_stop));
        group.sum(&mut shared)?;
        weights
            .iter_mut()
            .zip(&shared)
            .for_each(|(weight, slope)| *weight -= 0.2 * slope / size as f32);
        step += 1;
        sleep(Duration::from_millis(args.step_time));
        let stops = shared[WEIGHTS + 1] > 0.0;
        if rank == 0 && (stops || step % args.save_every == 0) {
            save(
                &args.out.join(format!("step_{step}.safetensors")),
                step,
                &weights,
                args.save_time,
            )?;
            say(format!(
                "step {step}: loss {:.5}, saved",
                shared[WEIGHTS] / size as f32
            ))?;
        }
        if stops {
            return say(format!("told to stop at step {step}"));
        }
    }
    if rank == 0 {
        save(&args.out.join("model_final.safetensors"), step, &weights, 0)?;
    }
    say(format!("done at step {step}"))
}

/// The gradient of the squared error on one batch of `sin(3x)`, then the error itself.
fn gradient_and_loss(weights: &[f32], batch: u64) -> Vec<f32> {
    let mut result = vec![0.0; WEIGHTS + 1];
    for sample in 0..BATCH as u64 {
        let x = noise(1000 + batch * BATCH as u64 + sample);
        let hidden: Vec<f32> = weights
            .chunks(3)
            .map(|unit| (unit[0] * x + unit[1]).tanh())
            .collect();
        let error = weights
            .chunks(3)
            .zip(&hidden)
            .map(|(unit, h)| unit[2] * h)
            .sum::<f32>()
            - (3.0 * x).sin();
        let scale = error / BATCH as f32;
        for ((slopes, unit), h) in result
            .chunks_exact_mut(3)
            .zip(weights.chunks(3))
            .zip(&hidden)
        {
            let inner = scale * unit[2] * (1.0 - h * h);
            slopes
                .iter_mut()
                .zip([inner * x, inner, scale * h])
                .for_each(|(slope, part)| *slope += part);
        }
        result[WEIGHTS] += error * scale;
    }
    result
}

/// A number from -1 to 1 that depends only on `seed`.
fn noise(seed: u64) -> f32 {
    let mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f32 / (1 << 23) as f32
        - 1.0
}

impl Group {
    fn join(rank: usize, size: usize) -> Result<Self> {
        let (host, port) = (
            variable("MASTER_ADDR")?,
            variable("MASTER_PORT")?.parse::<u16>()?,
        );
        let mut peers = Vec::new();
        if rank == 0 {
            let listener = TcpListener::bind((host, port))?;
            for _ in 1..size {
                let (mut peer, mut number) = (listener.accept()?.0, [0; 4]);
                peer.read_exact(&mut number)?;
                peers.push((u32::from_le_bytes(number), peer));
            }
        } else {
            let connect = |_| {
                TcpStream::connect((&*host, port))
                    .inspect_err(|_| sleep(Duration::from_millis(20)))
                    .ok()
            };
            let mut master = (0..6000)
                .find_map(connect)
                .context("rank 0 does not answer")?;
            master.write_all(&(rank as u32).to_le_bytes())?;
            peers.push((0, master));
        }
        // Floating-point sums depend on their order.
        peers.sort_by_key(|(rank, _)| *rank);
        Ok(Self {
            rank,
            peers: peers.into_iter().map(|(_, peer)| peer).collect(),
        })
    }

    fn sum(&mut self, values: &mut [f32]) -> Result<()> {
        let mut received = vec![0; 4 * values.len()];
        for peer in &mut self.peers {
            if self.rank != 0 {
                peer.write_all(&to_bytes(values))?;
                values.fill(0.0);
            }
            peer.read_exact(&mut received).context("a peer has gone")?;
            values
                .iter_mut()
                .zip(from_bytes(&received))
                .for_each(|(value, other)| *value += other);
        }
        for peer in self.peers.iter_mut().filter(|_| self.rank == 0) {
            peer.write_all(&to_bytes(values))?;
        }
        Ok(())
    }
}

/// Writes a safetensors file in place, as many trainers do.
fn save(path: &Path, step: u64, weights: &[f32], milliseconds: u64) -> Result<()> {
    let tensor =
        serde_json::json!({"dtype": "F32", "shape": [WEIGHTS], "data_offsets": [0, 4 * WEIGHTS]});
    let header = serde_json::json!({"__metadata__": {"step": step.to_string()}, "weights": tensor})
        .to_string();
    let mut file = fs_err::File::create(path)?;
    file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat())?;
    sleep(Duration::from_millis(milliseconds));
    Ok(file.write_all(&to_bytes(weights))?)
}

fn load(path: &Path) -> Result<(u64, Vec<f32>)> {
    let bytes = fs_err::read(path)?;
    let (length, rest) = bytes
        .split_first_chunk()
        .context("the checkpoint is torn")?;
    let (header, data) = rest
        .split_at_checked(u64::from_le_bytes(*length) as usize)
        .context("the checkpoint is torn")?;
    anyhow::ensure!(data.len() == 4 * WEIGHTS, "the checkpoint is torn");
    let header: serde_json::Value = serde_json::from_slice(header)?;
    Ok((
        header["__metadata__"]["step"]
            .as_str()
            .context("the checkpoint has no step")?
            .parse()?,
        from_bytes(data),
    ))
}

fn to_bytes(values: &[f32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn from_bytes(bytes: &[u8]) -> Vec<f32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|chunk| f32::from_le_bytes(*chunk))
        .collect()
}

fn variable(name: &str) -> Result<String> {
    std::env::var(name)
        .with_context(|| format!("{name} is not set; start this with slurm-submit or slurm-env"))
}

fn say(line: String) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}
