//! Running `--node-check`. The supervisor keeps its time limit, since a stuck node may keep none.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Signal;
use slurmline_core::process;

use super::rank_log::RankLog;

/// How much of its output is kept.
const TAIL_BYTES: u64 = 16 * 1024;

/// Fails if `command` does. Only then does its output go to `log`, and its last line into the error.
pub fn run(mut command: Command, log: &mut RankLog) -> Result<()> {
    // The trainer's start makes this directory, or says that it is missing.
    if !command.get_current_dir().is_some_and(Path::is_dir) {
        command.current_dir(".");
    }
    // In memory, so that a full disk fails no node. A pipe would wait for what the check leaves behind.
    let mut output = File::from(memfd_create("node-check", MemfdFlags::CLOEXEC)?);
    command.stdin(Stdio::null()).process_group(0);
    command
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    process::die_with_parent(&mut command);
    let mut child = command.spawn()?;
    let status = child.wait()?;
    // It would be taken for the trainer.
    process::signal_group(child.id(), Signal::KILL);
    if status.success() {
        return Ok(());
    }
    let start = output.metadata()?.len().saturating_sub(TAIL_BYTES);
    output.seek(SeekFrom::Start(start))?;
    let mut tail = Vec::new();
    output.read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let lines = || tail.lines().filter(|line| !line.trim().is_empty());
    for line in lines() {
        // The last line also goes into the history.
        let _ = log.note(&format!("node check: {line}"));
    }
    match lines().next_back() {
        Some(last) => bail!("{status}; {last}"),
        None => bail!("{status}"),
    }
}
