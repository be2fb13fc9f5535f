//! An attempt's saves, put together from the bursts of writes that its nodes report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slurmline_checkpoint::Role;
use slurmline_core::history::SavePattern;

use crate::clock::Time;
use crate::machine::context::Context;
use crate::machine::save_pattern::{self as pattern, DEFAULT_FILE_WAIT, remember, seconds};
use crate::protocol::Burst;

/// A file that comes after a longer pause than this starts a new save, unless saves are known to
/// have such pauses.
const MAX_PAUSE_IN_SAVE: Duration = Duration::from_secs(10);

/// The pause may also be this part of the time since the save before. A large model saves seldom,
/// and takes minutes to gather its optimizer.
const MAX_PAUSE_SHARE: u32 = 10;

/// How long a cancel waits for a file that nothing says is to come.
const BRIEF_FILE_WAIT: Duration = Duration::from_secs(1);

/// One save, which may still get more files.
#[derive(Clone, Debug)]
pub struct Save {
    pub began_at: Time,
    pub ended_at: Time,
    /// The highest role of its files. Only from [`Role::Possible`] on is it a checkpoint.
    pub role: Role,
    /// It began after the trainer was warned, so it says nothing of when the trainer saves unasked.
    pub was_asked_for: bool,
    files: u32,
    /// It has every file that the offered checkpoint has.
    matches_offered: bool,
    longest_pause: Duration,
    /// The ranks whose nodes have written to it.
    writers: BTreeSet<u32>,
}

/// The saves that are over.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub count: u32,
    /// How many of them were asked for.
    pub asked_count: u32,
    pub last: Option<Save>,
    /// What they and those of earlier attempts show.
    pub pattern: SavePattern,
    /// When the latest one that was not asked for began.
    last_periodic_at: Option<Time>,
}

/// All that is known of an attempt's saves.
#[derive(Debug, Default)]
pub struct Saves {
    /// When the trainers were started.
    pub started_at: Time,
    /// When a trainer was first told to stop.
    pub told_at: Option<Time>,
    /// Since when each node is writing, by the rank that watches it.
    writing: BTreeMap<u32, Time>,
    /// Those of them that have written only temporary files and sidecars so far.
    writing_doubtful: BTreeSet<u32>,
    has_seen_writes: bool,
    /// When the latest burst began and ended, if it wrote only temporary files.
    temporary: Option<(Time, Time)>,
    latest: Option<Save>,
    earlier: Tally,
    /// Some were forgotten when a checkpoint with a clearer name came.
    has_forgotten: bool,
    /// What was known before this attempt.
    inherited: SavePattern,
}

impl Saves {
    pub fn new(pattern: SavePattern) -> Self {
        let mut saves = Self {
            inherited: pattern,
            ..Self::default()
        };
        saves.forget_earlier();
        saves
    }

    pub fn on_writing(&mut self, now: Time, rank: u32, is_doubtful: bool) {
        self.has_seen_writes = true;
        self.writing.entry(rank).or_insert(now);
        if is_doubtful {
            self.writing_doubtful.insert(rank);
        } else {
            self.writing_doubtful.remove(&rank);
        }
    }

    /// No more will be heard of the node that `rank` watches.
    pub fn on_node_lost(&mut self, rank: u32) {
        self.writing.remove(&rank);
    }

    pub fn on_wrote(&mut self, now: Time, rank: u32, burst: Burst) {
        let mut began_at = self.writing.remove(&rank).unwrap_or(now);
        let ended_at = (now - burst.ended_ago).max(began_at);
        // A save under a temporary name begins before the rename that shows it to be one.
        if let Some((temporary_began_at, temporary_ended_at)) = self.temporary.take()
            && began_at.since(temporary_ended_at) < pattern::file_wait(&self.earlier.pattern)
        {
            began_at = began_at.min(temporary_began_at);
        }
        if burst.role == Role::Temporary {
            self.temporary = Some((began_at, ended_at));
            return;
        }
        if burst.role == Role::Named && self.best_role() == Some(Role::Possible) {
            // What came before was data with the name of a possible checkpoint.
            self.latest = None;
            self.has_forgotten = true;
            self.forget_earlier();
        }
        if !self.continues_latest(rank, burst, began_at) {
            // Settings, initial weights or the best ones, which come between saves.
            if burst.role < Role::Possible && !burst.repeats {
                return;
            }
            self.earlier = self.with_latest();
            self.latest = None;
        }
        let was_asked_for = self.told_at.is_some_and(|told_at| told_at < began_at);
        let save = self.latest.get_or_insert(Save {
            began_at,
            ended_at,
            role: burst.role,
            was_asked_for,
            files: 0,
            matches_offered: false,
            longest_pause: Duration::ZERO,
            writers: BTreeSet::new(),
        });
        save.longest_pause = save.longest_pause.max(began_at.since(save.ended_at));
        save.began_at = save.began_at.min(began_at);
        save.ended_at = save.ended_at.max(ended_at);
        save.role = save.role.max(burst.role);
        save.files += burst.files;
        save.matches_offered |= burst.matches_offered;
        save.writers.insert(rank);
    }

    /// Whether some node has a file of a save open, or has only just closed one.
    pub fn is_writing(&self) -> bool {
        !self.writing.is_empty()
    }

    /// Whether what is being written may be no save at all.
    pub fn is_writing_doubtful(&self) -> bool {
        let is_doubtful = |rank| self.writing_doubtful.contains(rank);
        self.is_writing() && self.writing.keys().all(is_doubtful)
    }

    pub fn has_seen_writes(&self) -> bool {
        self.has_seen_writes
    }

    /// Whether anything that may be a save has begun after `time`.
    pub fn has_begun_since(&self, time: Time) -> bool {
        match &self.latest {
            Some(save) => save.began_at > time,
            None => self.writing.values().any(|began_at| *began_at > time),
        }
    }

    /// Whether a periodic save was due when the latest one began.
    pub fn was_latest_due(&self) -> bool {
        let due_after = pattern::shortest_interval(&self.earlier.pattern);
        match (&self.latest, self.earlier.last_periodic_at, due_after) {
            (Some(save), Some(before), Some(interval)) => save.began_at.since(before) >= interval,
            _ => false,
        }
    }

    /// Whether a save is being written, or more of its files are to be expected.
    pub fn is_under_way(&self, context: &mut Context) -> bool {
        self.is_writing() || self.settles_at().is_some_and(|time| !context.is_due(time))
    }

    /// As [`Self::is_under_way`], but a file that nothing says is to come is waited for only briefly.
    pub fn is_evidently_under_way(&self, context: &mut Context) -> bool {
        let is_recent = |save: &Save| !context.is_due(save.ended_at + BRIEF_FILE_WAIT);
        (self.is_writing() || self.has_fewer_files() || self.latest.as_ref().is_some_and(is_recent))
            && self.is_under_way(context)
    }

    /// Whether the latest save has as many files as some whole save had, though more may come.
    pub fn has_enough_files(&self) -> bool {
        let fewest = self.earlier.pattern.files.iter().min();
        self.latest.as_ref().is_some_and(|save| {
            save.matches_offered || fewest.is_some_and(|fewest| save.files >= *fewest)
        })
    }

    /// Until when more files of the latest save are to be expected. `None` if it has all.
    pub fn settles_at(&self) -> Option<Time> {
        let save = self.latest.as_ref()?;
        let known = &self.earlier.pattern;
        let file_wait = pattern::file_wait(known);
        match pattern::usual_files(known) {
            // A save that was asked for may have other files than the periodic ones.
            _ if save.was_asked_for => Some(save.ended_at + file_wait.max(DEFAULT_FILE_WAIT)),
            Some(usual) if save.files >= usual && save.role >= Role::Possible => None,
            _ => Some(save.ended_at + file_wait),
        }
    }

    /// Whether the latest save is a periodic one with fewer files than each before it.
    pub fn lacks_files(&self) -> bool {
        self.has_fewer_files() && self.latest.as_ref().is_some_and(|it| !it.was_asked_for)
    }

    /// Whether the last thing written was not yet a checkpoint, so that a cut there spoils none.
    pub fn ends_with_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    /// Whether the forgotten ones may have been saves after all, and the only one since then the
    /// final weights.
    pub fn is_count_doubtful(&self) -> bool {
        self.has_forgotten && self.earlier.count == 0
    }

    /// The latest save that wrote a checkpoint. It may still be under way.
    pub fn last(&self) -> Option<&Save> {
        let latest = self.latest.as_ref().filter(|it| it.role >= Role::Possible);
        latest.or(self.earlier.last.as_ref())
    }

    /// The saves before the latest one.
    pub fn without_latest(&self) -> Tally {
        self.earlier.clone()
    }

    /// The saves, if the latest one is complete as it is.
    pub fn with_latest(&self) -> Tally {
        let mut tally = self.earlier.clone();
        if let Some(save) = &self.latest
            && save.role >= Role::Possible
        {
            tally.add(save.clone(), self.started_at);
        }
        tally
    }

    /// Whether the next periodic save will begin by `deadline` and end by `save_deadline`. `None` if
    /// that cannot be told, or the save is overdue.
    pub fn next_save_fits(
        &self,
        context: &mut Context,
        deadline: Time,
        save_deadline: Time,
    ) -> Option<bool> {
        let tally = self.with_latest();
        let known = &tally.pattern;
        let begins_by = match tally.last_periodic_at {
            Some(began_at) => began_at + pattern::interval(known)?,
            None => self.started_at + pattern::first_save(known)?,
        };
        let ends_by = begins_by + pattern::save_time(known);
        if context.is_due(ends_by) {
            return None;
        }
        Some(begins_by <= deadline && ends_by <= save_deadline)
    }

    fn has_fewer_files(&self) -> bool {
        let fewest = self.earlier.pattern.files.iter().min();
        (self.latest.as_ref().zip(fewest)).is_some_and(|(save, fewest)| save.files < *fewest)
    }

    fn best_role(&self) -> Option<Role> {
        let saves = self.latest.iter().chain(&self.earlier.last);
        saves.map(|save| save.role).max()
    }

    fn forget_earlier(&mut self) {
        self.earlier = Tally {
            pattern: self.inherited.clone(),
            ..Tally::default()
        };
    }

    /// Each node says so when it starts on the next save, and only the first of them is news.
    fn continues_latest(&self, rank: u32, burst: Burst, began_at: Time) -> bool {
        let Some(save) = &self.latest else {
            return false;
        };
        let before = self.earlier.last.as_ref().map(|before| before.ended_at);
        let training_time = save.began_at.since(before.unwrap_or(self.started_at));
        let longest_pause = MAX_PAUSE_IN_SAVE
            .max(training_time / MAX_PAUSE_SHARE)
            .max(pattern::file_wait(&self.earlier.pattern));
        let starts_next = burst.repeats && save.writers.contains(&rank);
        let is_in_pause = |told_at| (save.ended_at..began_at).contains(&told_at);
        let answers_warning =
            self.told_at.is_some_and(is_in_pause) && self.settles_at() < Some(began_at);
        !starts_next && !answers_warning && began_at.since(save.ended_at) <= longest_pause
    }
}

impl Tally {
    fn add(&mut self, save: Save, started_at: Time) {
        let known = &mut self.pattern;
        let duration = save.ended_at.since(save.began_at);
        remember(&mut known.durations, seconds(duration));
        remember(&mut known.pauses, seconds(save.longest_pause));
        self.count += 1;
        self.last = Some(save.clone());
        if save.was_asked_for {
            self.asked_count += 1;
            return;
        }
        remember(&mut known.files, save.files);
        match self.last_periodic_at.replace(save.began_at) {
            Some(before) => remember(&mut known.intervals, seconds(save.began_at.since(before))),
            None => remember(
                &mut known.first_saves,
                seconds(save.ended_at.since(started_at)),
            ),
        }
    }
}
