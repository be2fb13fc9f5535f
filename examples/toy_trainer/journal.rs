//! The trainer's own account of what it did, against which slurmline's can be checked.
//!
//! Each line is a JSON object with `time` (seconds since the epoch), `out`, `attempt`, `event` and
//! `step`, and `error` if a load failed.
//!
//! | `event` | Written by | When |
//! |---|---|---|
//! | `loading` | Every rank | Before it opens a checkpoint |
//! | `refused` | Every rank | It cannot resume from that checkpoint |
//! | `start` | Rank 0 | It has its weights, loaded or new |
//! | `step` | Rank 0 | It begins to spend the time of that step |
//! | `saving`, `saved` | Rank 0 | Before the first file of a save, and after the last |
//! | `done` | Rank 0 | It has trained every step, and writes the final model |

use std::io::Write;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use fs_err::{File, OpenOptions};
use serde_json::{Value, json};

/// One rank's end of the journal.
pub struct Journal {
    /// `None` if no journal was asked for.
    file: Option<File>,
    rank: u32,
    /// The keys that are the same in all of this process's lines.
    common: Value,
}

impl Journal {
    /// Opens the file at `path` to append to it, as all ranks and all attempts do.
    pub fn open(path: Option<&Path>, out: &Path, rank: u32) -> Result<Self> {
        let file = match path {
            Some(path) => Some(OpenOptions::new().create(true).append(true).open(path)?),
            None => None,
        };
        let attempt: u32 = match std::env::var("SLURMLINE_ATTEMPT") {
            Ok(number) => number.parse()?,
            Err(_) => 0,
        };
        let common = json!({"out": out.to_string_lossy(), "attempt": attempt});
        Ok(Self { file, rank, common })
    }

    /// Notes an event of the whole training, if this is rank 0.
    pub fn note(&mut self, event: &str, step: u64) -> Result<()> {
        if self.rank == 0 {
            self.append(event, step, None)?;
        }
        Ok(())
    }

    /// Notes that this rank is about to open a checkpoint.
    pub fn note_loading(&mut self) -> Result<()> {
        self.append("loading", 0, None)
    }

    /// Notes why this rank cannot resume from it.
    pub fn note_refusal(&mut self, error: &anyhow::Error) -> Result<()> {
        self.append("refused", 0, Some(format!("{error:#}")))
    }

    fn append(&mut self, event: &str, step: u64, error: Option<String>) -> Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        let mut line = self.common.clone();
        line["time"] = json!(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64());
        line["event"] = json!(event);
        line["step"] = json!(step);
        if let Some(error) = error {
            line["error"] = json!(error);
        }
        // One write, so that the lines of several ranks do not mix.
        file.write_all(format!("{line}\n").as_bytes())?;
        Ok(())
    }
}
