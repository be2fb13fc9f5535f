//! The caller's end of rank 0's streams, under `--here`.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::mpsc::Sender;
use std::time::Duration;

use rustix::{process, termios};

use crate::plan::ToWrapper;

/// Passes stdin on until it ends.
pub fn relay_input(wrappers: &Sender<ToWrapper>) {
    let mut buffer = [0; 200];
    loop {
        // Reading the terminal from the background would stop this process.
        while termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != process::getpgrp()) {
            std::thread::sleep(Duration::from_millis(200));
        }
        let length = io::stdin().read(&mut buffer).unwrap_or(0);
        let is_sent = wrappers
            .send(ToWrapper::Typed(buffer[..length].to_vec()))
            .is_ok();
        if length == 0 || !is_sent {
            return;
        }
    }
}

/// Shows what rank 0 has printed. In a pipe, stdout is for the job's id.
pub fn show(bytes: &[u8]) {
    let mut stream: Box<dyn Write> = if io::stdout().is_terminal() {
        Box::new(io::stdout())
    } else {
        Box::new(io::stderr())
    };
    // The rank's log has it all the same.
    let _ = stream.write_all(bytes).and_then(|()| stream.flush());
}
