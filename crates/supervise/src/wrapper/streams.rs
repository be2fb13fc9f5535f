//! A trainer's standard streams.
//!
//! Usually they are its log, and nothing of ours stands between. With `--output`, `--error` or
//! `--here`, threads copy them to the log and to the other place.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes};

use crate::inbox::spawn_thread;
use crate::plan::{Console, Outputs, Plan};
use crate::protocol::Report;

/// How long the wrapper's exit waits for what is still being copied.
const MAX_DRAIN_TIME: Duration = Duration::from_secs(2);

/// So many bytes fit into a report.
const REPORTED_BYTES: usize = 200;

const END_OF_INPUT: u8 = 4;

type Sink = Box<dyn Write + Send>;

/// The streams of one wrapper's trainer.
pub struct Streams {
    typed: Sender<Vec<u8>>,
    /// What was typed, until there is a trainer to take it.
    unread: Mutex<Option<Receiver<Vec<u8>>>>,
    /// Each thread that copies holds a clone.
    copiers: Arc<()>,
}

/// Reports what is written to it.
struct ToSupervisor;

impl Streams {
    pub fn new() -> Self {
        let (typed, unread) = mpsc::channel();
        Self {
            typed,
            unread: Mutex::new(Some(unread)),
            copiers: Arc::default(),
        }
    }

    /// Passes `bytes` to the trainer's stdin. None mean its end.
    pub fn type_in(&self, bytes: Vec<u8>) {
        // The trainer may have closed it.
        let _ = self.typed.send(bytes);
    }

    /// Sets the streams of `command`, which is the trainer of `rank`.
    pub fn connect(&self, command: &mut Command, log: File, plan: &Plan, rank: u32) -> Result<()> {
        let console = if rank == 0 { plan.console } else { None };
        let sinks = |path: &Option<std::path::PathBuf>| -> Result<Vec<Sink>> {
            let mut sinks: Vec<Sink> = vec![Box::new(log.try_clone()?)];
            if let Some(path) = path {
                sinks.push(Box::new(Outputs::open(path)?));
            }
            if console.is_some() {
                sinks.push(Box::new(ToSupervisor));
            }
            Ok(sinks)
        };
        let Outputs { stdout, stderr } = &plan.outputs;
        if console == Some(Console::Terminal) {
            let (ours, theirs) = terminal()?;
            command
                .stdin(theirs.try_clone()?)
                .stdout(theirs.try_clone()?)
                .stderr(theirs);
            self.feed(ours.try_clone()?, Some(END_OF_INPUT));
            self.copy(ours, sinks(stdout)?);
            return Ok(());
        }
        command.stdin(Stdio::null());
        if console.is_some() {
            let (theirs, ours) = io::pipe()?;
            command.stdin(theirs);
            self.feed(ours, None);
        }
        let open = |path: &Option<_>| -> Result<File> {
            if path.is_none() && console.is_none() {
                return Ok(log.try_clone()?);
            }
            let (ours, theirs) = io::pipe()?;
            self.copy(ours, sinks(path)?);
            Ok(std::os::fd::OwnedFd::from(theirs).into())
        };
        let out = open(stdout)?;
        // One pipe keeps the order of the two.
        let error = if stderr == stdout {
            out.try_clone()?
        } else {
            open(stderr)?
        };
        command.stdout(out).stderr(error);
        Ok(())
    }

    /// Waits until all that the trainer has printed is copied.
    pub fn drain(&self) {
        let deadline = Instant::now() + MAX_DRAIN_TIME;
        while Arc::strong_count(&self.copiers) > 1 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn copy(&self, mut source: impl Read + Send + 'static, mut sinks: Vec<Sink>) {
        let copier = Arc::clone(&self.copiers);
        spawn_thread(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                for sink in &mut sinks {
                    // A full disk must not block the trainer, or cost it the other copy.
                    let _ = sink.write_all(&buffer[..length]);
                }
            }
            drop(copier);
        });
    }

    fn feed(&self, mut stdin: impl Write + Send + 'static, end_mark: Option<u8>) {
        let unread = self
            .unread
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        spawn_thread(move || {
            for bytes in unread.into_iter().flatten().take_while(|it| !it.is_empty()) {
                let _ = stdin.write_all(&bytes);
            }
            let _ = stdin.write_all(end_mark.as_slice());
        });
    }
}

impl Write for ToSupervisor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(REPORTED_BYTES)];
        io::stdout().write_all(Report::Printed(part.to_vec()).to_line(0).as_bytes())?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Our end of a new pseudo-terminal, and the trainer's.
fn terminal() -> Result<(File, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    // The caller's own terminal echoes, and ends the lines.
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.local_modes.remove(LocalModes::ECHO);
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours.into(), theirs.into()))
}
