//! The connections between the ranks.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::floats::{from_bytes, to_bytes};

/// A rank tries to reach rank 0 this many times, for two minutes in all.
const CONNECT_TRIES: u32 = 6000;
const CONNECT_PAUSE: Duration = Duration::from_millis(20);

/// One rank's view of all the ranks.
pub struct Group {
    /// This rank's number.
    pub rank: u32,
    /// How many ranks there are.
    pub size: u32,
    /// Rank 0's connections in rank order, or another rank's one connection to it.
    peers: Vec<TcpStream>,
}

/// This rank's number and the number of ranks, which are known before they connect.
pub fn rank_and_size() -> Result<(u32, u32)> {
    Ok((variable("RANK")?.parse()?, variable("WORLD_SIZE")?.parse()?))
}

impl Group {
    /// Connects to the other ranks, as the variables of distributed training describe them.
    pub fn join() -> Result<Self> {
        let (rank, size) = rank_and_size()?;
        let host = variable("MASTER_ADDR")?;
        let port = variable("MASTER_PORT")?.parse()?;
        let peers = if rank == 0 {
            accept_other_ranks(&host, port, size)?
        } else {
            vec![connect_to_rank_0(&host, port, rank)?]
        };
        Ok(Self { rank, size, peers })
    }

    /// Returns once every rank has called this.
    pub fn barrier(&mut self) -> Result<()> {
        self.sum(&mut [0.0])
    }

    /// Replaces `values` with their sums over all ranks.
    pub fn sum(&mut self, values: &mut [f32]) -> Result<()> {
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

fn variable(name: &str) -> Result<String> {
    std::env::var(name)
        .with_context(|| format!("{name} is not set; start this with slurm-submit or slurm-env"))
}
