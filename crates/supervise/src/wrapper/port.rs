//! Finding a port for the ranks to meet at.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use slurmline_core::world::FIRST_PORT;

/// Where Linux's ephemeral ports start, unless a site moved them.
const DEFAULT_EPHEMERAL_START: u16 = 32_768;

const FIRST_UNPRIVILEGED_PORT: u16 = 1025;

/// A smaller range is not worth choosing from.
const MIN_CHOICES: u16 = 500;

const MAX_TRIES: usize = 1000;

/// A free TCP port that other jobs of ours leave alone for as long as this lives.
///
/// It holds the UDP port of the same number, so the TCP port stays free for the trainer to bind.
pub struct ReservedPort(UdpSocket);

impl ReservedPort {
    /// Reserves a port below the ephemeral range, from which any outgoing connection could take it.
    pub fn find() -> Option<Self> {
        let ports = candidates();
        (0..MAX_TRIES).find_map(|_| Self::reserve(fastrand::u16(ports.clone())).ok())
    }

    pub fn number(&self) -> Option<u16> {
        Some(self.0.local_addr().ok()?.port())
    }

    fn reserve(port: u16) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?;
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?;
        Ok(Self(socket))
    }
}

fn candidates() -> Range<u16> {
    let end = ephemeral_start().unwrap_or(DEFAULT_EPHEMERAL_START);
    for start in [FIRST_PORT, FIRST_UNPRIVILEGED_PORT] {
        if end > start + MIN_CHOICES {
            return start..end;
        }
    }
    FIRST_PORT..DEFAULT_EPHEMERAL_START
}

fn ephemeral_start() -> Option<u16> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    range.split_whitespace().next()?.parse().ok()
}
