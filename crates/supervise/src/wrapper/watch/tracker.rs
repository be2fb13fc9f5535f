//! From the events of single files to what the supervisor is told.
//!
//! A **burst** is a time in which files of a save are written with no real pause. One save may be
//! several bursts, on several nodes, so it is the supervisor that puts saves together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use slurmline_checkpoint::{Role, SavedFile};

use super::loads::{Loads, ReadEvent};
use super::sidecars::Sidecars;
use crate::clock::{Clock, Now, Time};
use crate::protocol::{BURST_END_PAUSE, Burst, Sight};

/// A file that is open, but has had no write for this long, is no longer taken to be a save.
const MAX_IDLE_TIME: Duration = Duration::from_secs(300);

/// Something that has happened on this node.
#[derive(Clone, Debug)]
pub enum FileEvent {
    /// Time has passed.
    Tick,
    /// The file is open, and was created or written to.
    Writing(WrittenFile),
    /// The file is there with no one writing it, as after a rename.
    Appeared(WrittenFile),
    /// The file at this path was closed by a writer, or has gone.
    Closed(PathBuf),
    /// Something has happened to the file with this number, which the trainer may resume from.
    Read(i32, ReadEvent),
    /// The trainers have ended, and the supervisor waits for all that is known.
    Flush,
}

/// A file that belongs to a save.
#[derive(Clone, Debug)]
pub struct WrittenFile {
    /// Where it is.
    pub path: PathBuf,
    /// What its name says.
    pub kind: SavedFile,
}

/// One node's view of the saves and the load.
#[derive(Debug, Default)]
pub struct Tracker {
    clock: Clock,
    sights: Vec<Sight>,
    /// The slots of the checkpoint that was offered.
    offered_slots: Vec<String>,
    /// The files that are open, and since when those are that may be no part of a save.
    open: BTreeMap<PathBuf, Option<Time>>,
    /// Such files that have stayed open through a save, and so are none.
    lasting: BTreeSet<PathBuf>,
    burst: Option<OpenBurst>,
    /// The slots that the latest save has filled, before the open burst.
    filled: BTreeSet<String>,
    sidecars: Sidecars,
    has_written_checkpoint: bool,
    loads: Loads,
    has_begun_to_save: bool,
    /// The supervisor has been told whether the load or a save came first.
    has_reported_load: bool,
}

#[derive(Debug)]
struct OpenBurst {
    last_event_at: Time,
    role: Role,
    /// The path that fills each slot.
    files: BTreeMap<String, PathBuf>,
}

impl Tracker {
    /// For an attempt that `was_offered` a checkpoint, whose files have `offered_slots`.
    pub fn new(was_offered: bool, offered_slots: Vec<String>) -> Self {
        Self {
            offered_slots,
            has_reported_load: !was_offered,
            ..Self::default()
        }
    }

    /// Takes one event, and returns what to tell the supervisor.
    pub fn step(&mut self, now: Now, event: FileEvent) -> Vec<Sight> {
        self.clock.advance(now);
        let is_flush = matches!(event, FileEvent::Flush);
        match event {
            FileEvent::Tick => self.end_burst_if_quiet(),
            FileEvent::Writing(file) => self.on_write(file, true),
            FileEvent::Appeared(file) => self.on_write(file, false),
            FileEvent::Closed(path) => {
                self.lasting.remove(&path);
                if self.open.remove(&path).is_some()
                    && let Some(burst) = &mut self.burst
                {
                    burst.last_event_at = self.clock.now();
                }
            }
            FileEvent::Read(_, ReadEvent::Opened) if self.has_begun_to_save => {}
            FileEvent::Read(file, event) => self.loads.on_event(self.clock.now(), file, event),
            FileEvent::Flush => {
                self.loads.conclude();
                self.end_burst();
            }
        }
        self.report_load();
        if is_flush {
            self.sights.push(Sight::Flushed);
        }
        if let Some(end) = self.burst_end() {
            self.clock.wake_at(end);
        }
        std::mem::take(&mut self.sights)
    }

    /// How long after the latest event it needs a [`FileEvent::Tick`].
    pub fn sleep_time(&self) -> Option<Duration> {
        self.clock.sleep_time()
    }

    /// Whether events about the files that the trainer may resume from are still of use.
    pub fn is_watching_loads(&self) -> bool {
        !self.has_reported_load
    }

    fn on_write(&mut self, file: WrittenFile, is_open: bool) {
        let SavedFile { role, slot } = file.kind;
        if self.lasting.contains(&file.path) {
            return;
        }
        let is_new_write = !self.open.contains_key(&file.path);
        if role == Role::Sidecar && is_new_write && !self.sidecars.may_be_in_save(&slot) {
            return;
        }
        // Other weights, such as a vocabulary, may be written before the load.
        self.has_begun_to_save |=
            role == Role::Named || (role == Role::Possible && self.offered_slots.contains(&slot));
        if role >= Role::Possible {
            self.has_written_checkpoint = true;
            self.sidecars.on_checkpoint();
            self.ignore_lasting_files();
        }
        if self.open.is_empty() && self.starts_next_save(&slot, &file.path) {
            self.end_burst();
        }
        let now = self.clock.now();
        let is_doubtful = role < Role::Companion;
        let was_doubtful = self.burst.as_ref().map(|it| it.role < Role::Companion);
        if was_doubtful.is_none_or(|was_doubtful| was_doubtful && !is_doubtful) {
            self.sights.push(Sight::Writing { is_doubtful });
        }
        let burst = self.burst.get_or_insert(OpenBurst {
            last_event_at: now,
            role,
            files: BTreeMap::new(),
        });
        burst.last_event_at = now;
        burst.role = burst.role.max(role);
        if role != Role::Temporary {
            burst.files.insert(slot, file.path.clone());
        }
        if is_open {
            (self.open.entry(file.path)).or_insert(is_doubtful.then_some(now));
        }
    }

    /// Whether this file belongs to another save than those of the open burst, although no pause
    /// has come between them.
    fn starts_next_save(&self, slot: &str, path: &Path) -> bool {
        let Some(burst) = &self.burst else {
            return false;
        };
        if let Some(earlier_path) = burst.files.get(slot) {
            return earlier_path != path;
        }
        let continues_latest = !burst.files.keys().any(|slot| self.filled.contains(slot));
        self.filled.contains(slot) && continues_latest && !burst.files.is_empty()
    }

    /// Stops following the doubtful files that were opened well before the checkpoint that is
    /// being written, such as a `log.tmp`. Those of other ranks' saves are renamed soon, and count then.
    fn ignore_lasting_files(&mut self) {
        let now = self.clock.now();
        let is_lasting = |_: &PathBuf, since: &mut Option<Time>| {
            since.is_some_and(|since| now.since(since) > BURST_END_PAUSE)
        };
        let lasting = self.open.extract_if(.., is_lasting);
        self.lasting.extend(lasting.map(|(path, _)| path));
    }

    fn burst_end(&self) -> Option<Time> {
        let pause = if self.open.is_empty() {
            BURST_END_PAUSE
        } else {
            MAX_IDLE_TIME
        };
        Some(self.burst.as_ref()?.last_event_at + pause)
    }

    fn end_burst_if_quiet(&mut self) {
        if self.burst_end().is_some_and(|end| self.clock.is_due(end)) {
            self.end_burst();
        }
    }

    fn end_burst(&mut self) {
        let Some(burst) = self.burst.take() else {
            return;
        };
        self.open.clear();
        let repeats = burst.files.keys().any(|slot| self.filled.contains(slot));
        if repeats {
            self.filled.clear();
        }
        let is_written = |slot| self.filled.contains(slot) || burst.files.contains_key(slot);
        let offered = &self.offered_slots;
        self.sights.push(Sight::Wrote(Burst {
            matches_offered: !offered.is_empty() && offered.iter().all(is_written),
            role: burst.role,
            files: burst.files.len() as u32,
            repeats,
            ended_ago: self.clock.now().since(burst.last_event_at),
        }));
        // The settings that a trainer writes as it starts are no save.
        if self.has_written_checkpoint || burst.role > Role::Sidecar {
            self.filled.extend(burst.files.into_keys());
        }
    }

    fn report_load(&mut self) {
        if self.has_reported_load {
            return;
        }
        if self.loads.is_loaded(&mut self.clock) {
            self.sights.push(Sight::Loaded);
        } else if self.has_begun_to_save && !self.loads.is_undecided() {
            self.sights.push(Sight::SavesWithoutLoad);
        } else {
            return;
        }
        self.has_reported_load = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds events that are 1 ms apart, and returns the reports in short. `+x` writes the file x,
    /// `-x` closes it and `=x` renames a file to it; `o`, `m` and `c` open, modify and close the
    /// offered checkpoint; a number lets that many milliseconds pass.
    fn reports(was_offered: bool, script: &str) -> String {
        let mut tracker = Tracker::new(was_offered, vec!["weights".to_owned()]);
        let mut time = Duration::ZERO;
        let mut seen = Vec::new();
        for word in script.split(' ') {
            let (event, repeats) = match word.parse() {
                Ok(milliseconds) => (FileEvent::Tick, milliseconds),
                Err(_) => (event(word), 1),
            };
            for _ in 0..repeats {
                time += Duration::from_millis(1);
                let now = Now {
                    monotonic: time,
                    wall: 0.0,
                };
                seen.extend(tracker.step(now, event.clone()).iter().map(brief));
            }
        }
        seen.join(" ")
    }

    fn event(word: &str) -> FileEvent {
        let (verb, name) = word.split_at(1);
        let role = match name {
            "tmp" => Role::Temporary,
            "meta" => Role::Sidecar,
            "optim" => Role::Companion,
            "data" | "weights" => Role::Possible,
            _ => Role::Named,
        };
        let slot = name.replace(char::is_numeric, "");
        let file = WrittenFile {
            path: name.into(),
            kind: SavedFile { role, slot },
        };
        match verb {
            "+" => FileEvent::Writing(file),
            "=" => FileEvent::Appeared(file),
            "-" => FileEvent::Closed(file.path),
            "o" => FileEvent::Read(1, ReadEvent::Opened),
            "m" => FileEvent::Read(1, ReadEvent::Changed),
            "c" => FileEvent::Read(1, ReadEvent::Closed),
            _ => FileEvent::Flush,
        }
    }

    fn brief(sight: &Sight) -> String {
        match sight {
            Sight::Wrote(burst) if burst.repeats => format!("again:{}", burst.files),
            Sight::Wrote(burst) => format!("wrote:{}", burst.files),
            Sight::Writing { is_doubtful: true } => "Doubtful".to_owned(),
            Sight::Writing { .. } => "Writing".to_owned(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_burst_ends_once_its_files_are_closed_and_nothing_follows() {
        let cases = [
            ("+a 900", "Writing"),
            (
                "+a -a 200 +optim -optim +a -a 200",
                "Writing wrote:1 Writing wrote:1 Writing again:1",
            ),
            ("+a -a +meta 900 -meta 200", "Writing wrote:2"),
            (
                "+meta -meta 200 +meta -meta 200 +a -a +meta 200",
                "Doubtful wrote:1 Writing wrote:1",
            ),
            ("+a 900 -a 30 +optim -optim 200", "Writing wrote:2"),
            ("+tmp -tmp =a 200", "Doubtful Writing wrote:1"),
            (
                "+tmp 900 +a -a +tmp 200 +tmp 200",
                "Doubtful Writing wrote:1",
            ),
            (
                "+a -a 200 +optim -optim 200",
                "Writing wrote:1 Writing wrote:1",
            ),
            ("+a -a 200 +a -a 200", "Writing wrote:1 Writing again:1"),
            (
                "+a1 -a1 +a2 -a2 !",
                "Writing wrote:1 Writing again:1 Flushed",
            ),
        ];
        for (script, expected) in cases {
            assert_eq!(reports(false, script), expected, "{script}");
        }
    }

    #[test]
    fn only_an_open_for_reading_before_the_first_save_is_a_load() {
        let cases = [
            ("o c", "Loaded"),
            ("o 2100", "Loaded"),
            ("o +b 2100", "Writing Loaded"),
            ("+optim -optim o c", "Writing Loaded"),
            ("+data -data o c", "Writing Loaded"),
            ("+weights o c", "Writing SavesWithoutLoad"),
            ("c 2100", ""),
            ("o +a m", "Writing SavesWithoutLoad"),
            ("m o +a c", "Writing SavesWithoutLoad"),
            ("+b o c", "Writing SavesWithoutLoad"),
        ];
        for (script, expected) in cases {
            assert_eq!(reports(true, script), expected, "{script}");
        }
    }
}
