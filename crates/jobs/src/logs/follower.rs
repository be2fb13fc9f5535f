//! Copying what is new in some logs.

use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::{files, fresh};

const BLOCK_BYTES: usize = 1 << 16;

/// Takes the next piece of the logs, and says whether it wants more.
pub type Sink<'a> = dyn FnMut(&[u8]) -> Result<ControlFlow<()>> + 'a;

/// Merges some logs into one stream, and remembers how far it has read each.
pub struct Follower {
    logs: Vec<Log>,
    merger: LineMerger,
}

/// One log, which need not exist yet.
pub(super) struct Log {
    pub path: PathBuf,
    /// What is put before each of its lines.
    pub prefix: String,
    /// The bytes that are still to be copied.
    pub unread: Range<u64>,
}

impl Follower {
    pub(super) fn new(logs: Vec<Log>) -> Self {
        Self {
            logs,
            merger: LineMerger::default(),
        }
    }

    /// Follows what is added to the log at `path` from now on.
    pub fn from_end(path: &Path) -> Self {
        let size = fresh::metadata(path).map_or(0, |metadata| metadata.len());
        Self::new(vec![Log {
            path: path.to_owned(),
            prefix: String::new(),
            unread: size..u64::MAX,
        }])
    }

    /// Whether any of its logs exists yet.
    pub fn has_log(&self) -> bool {
        self.logs.iter().any(|log| fresh::exists(&log.path))
    }

    /// Gives `sink` all that has been written since the last call.
    pub fn copy_new(&mut self, sink: &mut Sink) -> Result<()> {
        let mut block = vec![0; BLOCK_BYTES];
        for (number, log) in self.logs.iter_mut().enumerate() {
            // NFS shows another client's writes only to a file that is opened anew.
            let Some(file) = files::optional(fresh::open(&log.path))? else {
                continue;
            };
            let end = file.metadata()?.len().min(log.unread.end);
            while log.unread.start < end {
                let wanted = (end - log.unread.start).min(BLOCK_BYTES as u64) as usize;
                let length = file
                    .file()
                    .read_at(&mut block[..wanted], log.unread.start)?;
                if length == 0 {
                    // The file has been cut since it was measured.
                    log.unread.start = end;
                    break;
                }
                log.unread.start += length as u64;
                let text = self.merger.add(number, &log.prefix, &block[..length]);
                if sink(&text)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// Keeps the text of two logs from sharing a line.
#[derive(Default)]
struct LineMerger {
    /// The log whose last line has been passed on without its end.
    unfinished_log: Option<usize>,
}

impl LineMerger {
    /// The text to pass on for the next `bytes` of the log with this number.
    fn add(&mut self, log: usize, prefix: &str, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(2 * bytes.len());
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.unfinished_log != Some(log) {
                if self.unfinished_log.is_some() {
                    text.push(b'\n');
                }
                text.extend_from_slice(prefix.as_bytes());
            }
            text.extend_from_slice(line);
            self.unfinished_log = if line.ends_with(b"\n") {
                None
            } else {
                Some(log)
            };
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_continued_by_its_own_log_and_ended_by_another() {
        let mut merger = LineMerger::default();
        let mut text = merger.add(0, "[a] ", b"one\ntw");
        text.extend(merger.add(0, "[a] ", b"o"));
        text.extend(merger.add(1, "[b] ", b"three\n"));
        assert_eq!(text, b"[a] one\n[a] two\n[b] three\n");
    }
}
