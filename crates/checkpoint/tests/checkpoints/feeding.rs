//! When a feed takes a save to be over.

use std::fs;
use std::time::{Duration, Instant};

use slurmline_checkpoint::{Checkpoint, Destination, Feed, Taker};
use tempfile::TempDir;

use crate::fixture::{COMPLETE, CUT, new_run, search, write};

/// A run that is followed with copies. Its clock stands still but for [`Self::wait`].
struct Followed {
    run: TempDir,
    copies: TempDir,
    feed: Feed,
    now: Instant,
}

#[derive(Default)]
struct Taken(Vec<Checkpoint>);

impl Taker for Taken {
    fn take(&mut self, checkpoint: &Checkpoint) -> anyhow::Result<()> {
        self.0.push(checkpoint.clone());
        Ok(())
    }

    fn has_left(&self) -> bool {
        false
    }
}

impl Followed {
    fn new() -> Self {
        let (run, copies) = (new_run(), tempfile::tempdir().unwrap());
        let destination = Destination {
            dir: copies.path().to_owned(),
            prefix: "1".to_owned(),
        };
        Self {
            feed: Feed::new(search(&run), Some(destination)),
            run,
            copies,
            now: Instant::now(),
        }
    }

    /// Writes a file at `second`, and returns what two looks then give out.
    fn write(&mut self, name: &str, contents: &str, second: u64) -> String {
        write(&self.run.path().join(name), contents, second);
        self.wait(0) + &self.wait(0)
    }

    /// The files of each copy that is given out after `seconds`, with their times.
    fn wait(&mut self, seconds: u64) -> String {
        self.now += Duration::from_secs(seconds);
        let mut ready = Taken::default();
        self.feed.poll(self.now, false, &mut ready).unwrap();
        let mut files = Vec::new();
        for checkpoint in ready.0 {
            for entry in fs::read_dir(checkpoint.path.parent().unwrap())
                .unwrap()
                .flatten()
            {
                let time = entry.metadata().unwrap().modified().unwrap();
                let second = time
                    .duration_since(std::time::UNIX_EPOCH)
                    .unwrap()
                    .as_secs();
                files.push(format!("{}@{second}", entry.file_name().display()));
            }
        }
        files.sort();
        files.join(" ")
    }
}

#[test]
fn a_save_in_two_files_under_fixed_names_is_never_mixed() {
    let mut followed = Followed::new();
    for (name, contents, second, expected) in [
        ("checkpoint.pt", COMPLETE, 100, ""),
        ("optimizer.pt", COMPLETE, 101, ""),
        (
            "checkpoint.pt",
            CUT,
            104,
            "checkpoint.pt@100 optimizer.pt@101",
        ),
        ("checkpoint.pt", COMPLETE, 105, ""),
        ("optimizer.pt", CUT, 106, ""),
        (
            "optimizer.pt",
            COMPLETE,
            107,
            "checkpoint.pt@105 optimizer.pt@107",
        ),
    ] {
        assert_eq!(followed.write(name, contents, second), expected, "{second}");
    }
    assert_eq!(followed.wait(60), "");
    assert_eq!(followed.write("checkpoint.pt", COMPLETE, 110), "");
    assert_eq!(followed.wait(3600), "");
}

#[test]
fn a_file_with_no_check_is_over_when_it_is_quiet_or_as_large_as_the_last() {
    let mut followed = Followed::new();
    assert_eq!(followed.write("step_1.ckpt", "weig", 100), "");
    assert_eq!(followed.wait(4), "");
    assert_eq!(followed.write("step_1.ckpt", "weights", 104), "");
    assert_eq!(followed.wait(4), "");
    assert_eq!(followed.wait(1), "step_1.ckpt@104");
    assert_eq!(followed.write("step_2.ckpt", "weig", 200), "");
    assert_eq!(followed.wait(60), "");
    assert_eq!(
        followed.write("step_2.ckpt", "weights", 201),
        "step_2.ckpt@201"
    );
}

#[test]
fn no_hidden_copy_stays_behind() {
    let mut followed = Followed::new();
    followed.write("step_1.ckpt", COMPLETE, 100);
    assert_eq!(fs::read_dir(followed.copies.path()).unwrap().count(), 1);
    drop(followed.feed);
    assert_eq!(fs::read_dir(followed.copies.path()).unwrap().count(), 0);
}
