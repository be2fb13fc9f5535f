//! Letting the processes of one node take turns.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;

use anyhow::{Context, Result};

/// The right to work on a path, until this is dropped.
///
/// It is an abstract socket: that is in no file system, and the kernel frees it however its holder
/// dies.
pub struct Turn {
    _socket: UnixListener,
}

impl Turn {
    /// Waits until no other process on this node has the turn for `path`, and takes it.
    pub fn take(path: &Path) -> Result<Self> {
        let hash = blake3::hash(path.as_os_str().as_bytes());
        let address = SocketAddr::from_abstract_name(format!("slurmline-{hash}"))?;
        loop {
            match UnixListener::bind_addr(&address) {
                Ok(socket) => return Ok(Self { _socket: socket }),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => wait_for_holder(&address),
                Err(error) => {
                    return Err(error)
                        .context("cannot take turns with the other ranks of this node");
                }
            }
        }
    }
}

/// The holder accepts no connection, so reading from one ends, with an error, when the holder does.
fn wait_for_holder(address: &SocketAddr) {
    if let Ok(mut connection) = UnixStream::connect_addr(address) {
        let _ = io::copy(&mut connection, &mut io::sink());
    }
}
