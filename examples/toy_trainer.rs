//! A small data-parallel training that needs only Rust: a two-layer network learns a curve.
//!
//! Ranks average their gradients through rank 0, at `MASTER_ADDR:MASTER_PORT`. Every batch depends
//! only on its step and rank, so a run that was interrupted ends with the same weights as one that
//! was not.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use serde_json::{Value, json};

const HIDDEN_UNITS: usize = 16;
/// Each hidden unit has an input weight, a bias and an output weight, in that order.
const WEIGHTS_PER_UNIT: usize = 3;
const WEIGHTS: usize = WEIGHTS_PER_UNIT * HIDDEN_UNITS;
const BATCH_SIZE: u64 = 32;
const LEARNING_RATE: f32 = 0.2;
/// The seeds below this one are for the initial weights.
const FIRST_SAMPLE_SEED: u64 = 1000;

/// A rank tries to reach rank 0 this many times, for two minutes in all.
const CONNECT_TRIES: u32 = 6000;
const CONNECT_PAUSE: Duration = Duration::from_millis(20);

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
    /// Milliseconds that a save takes; its file is incomplete meanwhile
    #[arg(long, default_value_t = 0)]
    save_time: u64,
    /// Steps from one checkpoint to the next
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

/// All that a checkpoint holds.
struct Model {
    step: u64,
    weights: Vec<f32>,
}

/// What the ranks learned in one step, together.
struct StepResult {
    loss: f32,
    /// Whether any rank was told to stop.
    stop: bool,
}

/// One rank's view of all the ranks.
struct Group {
    rank: u32,
    size: u32,
    /// Rank 0's connections in rank order, or another rank's one connection to it.
    peers: Vec<TcpStream>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let warned = Arc::new(AtomicBool::new(false));
    if args.handler {
        signal_hook::flag::register(signal_hook::consts::SIGUSR1, warned.clone())?;
    }
    let mut model = match &args.resume {
        Some(checkpoint) => Model::load(checkpoint)?,
        None => Model::new(),
    };
    // Joining after the load means that rank 0 saves nothing while another rank still reads.
    let mut group = Group::join()?;
    let Group { rank, size, .. } = group;
    say(&format!(
        "rank {rank} of {size} starts at step {}",
        model.step
    ))?;

    while model.step < args.steps {
        let has_stop_file = args.stop_file.as_deref().is_some_and(Path::exists);
        let wants_to_stop = warned.load(Ordering::Relaxed) || has_stop_file;
        let result = model.train_one_step(&mut group, wants_to_stop)?;
        sleep(Duration::from_millis(args.step_time));

        let step = model.step;
        if rank == 0 && (result.stop || step % args.save_every == 0) {
            let checkpoint = args.out.join(format!("step_{step}.safetensors"));
            model.save(&checkpoint, Duration::from_millis(args.save_time))?;
            say(&format!("step {step}: loss {:.5}, saved", result.loss))?;
        }
        if result.stop {
            return say(&format!("told to stop at step {step}"));
        }
    }
    if rank == 0 {
        model.save(&args.out.join("model_final.safetensors"), Duration::ZERO)?;
    }
    say(&format!("done at step {}", model.step))
}

impl Model {
    fn new() -> Self {
        Self {
            step: 0,
            weights: (0..WEIGHTS as u64).map(noise).collect(),
        }
    }

    fn train_one_step(&mut self, group: &mut Group, wants_to_stop: bool) -> Result<StepResult> {
        let batch = self.step * u64::from(group.size) + u64::from(group.rank);
        let (mut message, loss) = self.gradient_and_loss(batch);
        // The wish to stop travels with the gradient, so that all ranks stop at the same step.
        message.push(loss);
        message.push(f32::from(wants_to_stop));
        group.sum(&mut message)?;

        let ranks = group.size as f32;
        for (weight, slope) in self.weights.iter_mut().zip(&message[..WEIGHTS]) {
            *weight -= LEARNING_RATE * slope / ranks;
        }
        self.step += 1;
        Ok(StepResult {
            loss: message[WEIGHTS] / ranks,
            stop: message[WEIGHTS + 1] > 0.0,
        })
    }

    /// The gradient of the squared error on one batch of `sin(3x)`, and the error itself.
    fn gradient_and_loss(&self, batch: u64) -> (Vec<f32>, f32) {
        let (units, _) = self.weights.as_chunks::<WEIGHTS_PER_UNIT>();
        let mut gradient = [[0.0; WEIGHTS_PER_UNIT]; HIDDEN_UNITS];
        let mut loss = 0.0;
        for sample in 0..BATCH_SIZE {
            let x = noise(FIRST_SAMPLE_SEED + batch * BATCH_SIZE + sample);
            let mut activations = [0.0; HIDDEN_UNITS];
            let mut prediction = 0.0;
            for (unit, [input_weight, bias, output_weight]) in units.iter().enumerate() {
                activations[unit] = (input_weight * x + bias).tanh();
                prediction += output_weight * activations[unit];
            }

            let error = prediction - (3.0 * x).sin();
            let scaled_error = error / BATCH_SIZE as f32;
            loss += error * scaled_error;
            for (unit, [_, _, output_weight]) in units.iter().enumerate() {
                let activation = activations[unit];
                let bias_slope = scaled_error * output_weight * (1.0 - activation * activation);
                gradient[unit][0] += bias_slope * x;
                gradient[unit][1] += bias_slope;
                gradient[unit][2] += scaled_error * activation;
            }
        }
        (gradient.concat(), loss)
    }

    /// Writes a safetensors file in place, as many trainers do, and pauses after its header.
    fn save(&self, path: &Path, pause: Duration) -> Result<()> {
        let data = to_bytes(&self.weights);
        let header = json!({
            "__metadata__": {"step": self.step.to_string()},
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

    fn load(path: &Path) -> Result<Self> {
        const INCOMPLETE: &str = "the checkpoint is incomplete";
        let bytes = fs_err::read(path)?;
        let (header_length, rest) = bytes.split_first_chunk().context(INCOMPLETE)?;
        let header_length = u64::from_le_bytes(*header_length) as usize;
        let (header, data) = rest.split_at_checked(header_length).context(INCOMPLETE)?;
        ensure!(data.len() == WEIGHTS * size_of::<f32>(), INCOMPLETE);

        let header: Value = serde_json::from_slice(header)?;
        let step = header["__metadata__"]["step"].as_str();
        Ok(Self {
            step: step.context("the checkpoint has no step")?.parse()?,
            weights: from_bytes(data),
        })
    }
}

impl Group {
    /// Connects to the other ranks, as the variables of distributed training describe them.
    fn join() -> Result<Self> {
        let rank = variable("RANK")?.parse()?;
        let size = variable("WORLD_SIZE")?.parse()?;
        let host = variable("MASTER_ADDR")?;
        let port = variable("MASTER_PORT")?.parse()?;
        let peers = if rank == 0 {
            accept_other_ranks(&host, port, size)?
        } else {
            vec![connect_to_rank_0(&host, port, rank)?]
        };
        Ok(Self { rank, size, peers })
    }

    /// Replaces `values` with their sums over all ranks.
    fn sum(&mut self, values: &mut [f32]) -> Result<()> {
        if self.rank != 0 {
            let rank_0 = &mut self.peers[0];
            rank_0.write_all(&to_bytes(values))?;
            values.copy_from_slice(&receive(rank_0, values.len())?);
            return Ok(());
        }
        for peer in &mut self.peers {
            let received = receive(peer, values.len())?;
            for (value, other) in values.iter_mut().zip(received) {
                *value += other;
            }
        }
        for peer in &mut self.peers {
            peer.write_all(&to_bytes(values))?;
        }
        Ok(())
    }
}

fn accept_other_ranks(host: &str, port: u16, size: u32) -> Result<Vec<TcpStream>> {
    let listener = TcpListener::bind((host, port))?;
    let mut peers = Vec::new();
    for _ in 1..size {
        let (mut peer, _address) = listener.accept()?;
        let mut rank = [0; size_of::<u32>()];
        peer.read_exact(&mut rank)?;
        peers.push((u32::from_le_bytes(rank), peer));
    }
    // Floating-point sums depend on their order.
    peers.sort_by_key(|(rank, _)| *rank);
    Ok(peers.into_iter().map(|(_, peer)| peer).collect())
}

fn connect_to_rank_0(host: &str, port: u16, rank: u32) -> Result<TcpStream> {
    for _ in 0..CONNECT_TRIES {
        if let Ok(mut connection) = TcpStream::connect((host, port)) {
            connection.write_all(&rank.to_le_bytes())?;
            return Ok(connection);
        }
        sleep(CONNECT_PAUSE);
    }
    bail!("rank 0 does not answer")
}

fn receive(peer: &mut TcpStream, count: usize) -> Result<Vec<f32>> {
    let mut bytes = vec![0; count * size_of::<f32>()];
    peer.read_exact(&mut bytes).context("a peer has gone")?;
    Ok(from_bytes(&bytes))
}

/// A number from -1 to 1 that depends only on `seed`.
fn noise(seed: u64) -> f32 {
    // The multipliers are those of the SplitMix64 generator.
    let mut mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let top_24_bits = mixed >> 40;
    top_24_bits as f32 / (1 << 23) as f32 - 1.0
}

fn to_bytes(values: &[f32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn from_bytes(bytes: &[u8]) -> Vec<f32> {
    let (chunks, _) = bytes.as_chunks();
    chunks.iter().copied().map(f32::from_le_bytes).collect()
}

fn variable(name: &str) -> Result<String> {
    std::env::var(name)
        .with_context(|| format!("{name} is not set; start this with slurm-submit or slurm-env"))
}

/// Prints a line. Unlike `println!`, it does not panic when the disk is full.
fn say(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{line}")?;
    Ok(())
}
