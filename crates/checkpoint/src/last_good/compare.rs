//! What a checkpoint's files show when they are compared with those of its copy.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::file_set::Stats;
use super::stored::{Contents, CopiedFile, StoredCopy};
use crate::integrity::{Checker, Finding};
use crate::names::{self, Conventions};
use crate::{checkpoint, disk};

/// The files of one save may end this many nanoseconds apart, in any order.
const MAX_DISORDER: i64 = 60 * disk::NANOSECONDS;
/// The same for files that one process writes, whose times a file server may set a little late.
const MAX_DISORDER_OF_ONE_WRITER: i64 = disk::NANOSECONDS;

/// Whether a save has rewritten or removed some of the files that every save writes, and not all.
///
/// `earlier` is a state that was found partly new before. If a file has been rewritten again since,
/// there have been two saves, so the others are just not part of every save.
pub fn is_partly_new(copy: &Contents, now: &Stats, earlier: Option<&Stats>) -> bool {
    let mut unchanged = 0;
    let mut rewritten = 0;
    let mut missing = 0;
    for (path, file) in regular_files(copy) {
        let Some(stat) = now.get(path) else {
            missing += 1;
            continue;
        };
        if *stat == file.stat {
            unchanged += 1;
            continue;
        }
        rewritten += 1;
        if let Some(then) = earlier.and_then(|earlier| earlier.get(path))
            && *then != file.stat
            && then != stat
        {
            return false;
        }
    }
    // In a directory with a fixed name, the files may be named after the step.
    let added = now.keys().filter(|path| !copy.files.contains_key(*path));
    (unchanged > 0 && rewritten > 0) || missing > added.count()
}

/// Whether each file is as it was `before` a restore, or as in the `copy`: no one else has written.
pub fn is_mix_of(before: &Stats, copy: &Contents, now: &Stats) -> bool {
    let copied = copy.stats();
    now.iter()
        .all(|(path, stat)| before.get(path) == Some(stat) || copied.get(path) == Some(stat))
}

/// Whether a file has shrunk whose format has no end mark, or any other way to show a cut.
pub fn has_shorter_unchecked_file(copy: &StoredCopy, now: &Stats) -> io::Result<bool> {
    for (path, file) in regular_files(&copy.contents) {
        if now.get(path).is_some_and(|now| now.size < file.stat.size) {
            let finding = Checker::default().check(&copy.root().join(path), file.stat);
            if matches!(disk::if_present(finding)?, Some(Finding::Unknown)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a file that a save writes late is older than one that it writes early, given that the
/// trainer was killed in a save. They are then of two saves, even if both are newer than the copy.
pub fn is_out_of_order(copy: &Contents, now: &Stats) -> bool {
    let order = Order::of(regular_files(copy), now);
    let tolerance = order.small_gap().min(MAX_DISORDER_OF_ONE_WRITER);
    order.is_broken(order.wide_gap(), |_| String::new()) || order.is_broken(tolerance, writer)
}

/// Whether the files are far out of order, and were not so in an `earlier` save too. If they were,
/// that is just how the trainer saves.
pub fn is_new_disorder(copy: &Contents, now: &Stats, earlier: Option<&Stats>) -> bool {
    let is_habit = earlier.is_some_and(|it| it != now && is_far_out_of_order(copy, it));
    !is_habit && is_far_out_of_order(copy, now)
}

/// As [`is_out_of_order`], where nothing is known of a kill. A slow rank, a file that only some
/// saves write and a last save in another order must not look like one.
fn is_far_out_of_order(copy: &Contents, now: &Stats) -> bool {
    let known = regular_files(copy).filter(|(_, file)| file.in_every_save == Some(true));
    let order = Order::of(known, now);
    order.is_broken(order.wide_gap(), writer)
}

/// What the files that one process writes have in common. Those of two ranks differ in a number.
fn writer(path: &Path) -> String {
    path.to_string_lossy().matches(char::is_numeric).collect()
}

/// Each file's time in the copy, its time now and its path, in the order of the copied save.
struct Order<'a>(Vec<(i64, i64, &'a Path)>);

impl<'a> Order<'a> {
    fn of(files: impl Iterator<Item = (&'a PathBuf, &'a CopiedFile)>, now: &Stats) -> Self {
        let mut times = Vec::new();
        for (path, file) in files {
            if let Some(stat) = now.get(path) {
                times.push((file.stat.modified, stat.modified, path.as_path()));
            }
        }
        times.sort_unstable();
        Self(times)
    }

    /// A gap that is so small beside the time since the copy is not the time between two saves.
    fn small_gap(&self) -> i64 {
        let since_copy = self.0.last().map_or(0, |it| it.1.saturating_sub(it.0));
        (since_copy / 10).clamp(0, MAX_DISORDER)
    }

    /// Files that are written side by side end in any order, but within about a save's length.
    fn wide_gap(&self) -> i64 {
        let ends = self.0.first().zip(self.0.last());
        let save_length = ends.map_or(0, |(first, last)| last.0.saturating_sub(first.0));
        save_length.saturating_mul(2).max(self.small_gap())
    }

    /// Whether a file is more than `tolerance` older than one of its `group` that came before it.
    fn is_broken(&self, tolerance: i64, group: fn(&Path) -> String) -> bool {
        let mut newest_of_group = BTreeMap::new();
        for &(_, time, path) in &self.0 {
            let newest = newest_of_group.entry(group(path)).or_insert(time);
            if time.saturating_add(tolerance) < *newest {
                return true;
            }
            *newest = time.max(*newest);
        }
        false
    }
}

/// The entries for a new copy of the files `now`, with what the `previous` copy adds to them.
pub fn learn(previous: Option<&Contents>, now: &Stats) -> BTreeMap<PathBuf, CopiedFile> {
    let is_new_save = previous.is_some_and(|previous| {
        regular_files(previous).any(|(path, file)| now.get(path) != Some(&file.stat))
    });
    let mut files = BTreeMap::new();
    for (path, &stat) in now {
        let in_every_save = match previous.and_then(|previous| previous.files.get(path)) {
            Some(old) if is_new_save => Some(old.in_every_save != Some(false) && old.stat != stat),
            Some(old) => old.in_every_save,
            None => None,
        };
        let file = CopiedFile {
            stat,
            in_every_save,
        };
        files.insert(path.clone(), file);
    }
    files
}

/// The files that every save is known or likely to write.
fn regular_files(copy: &Contents) -> impl Iterator<Item = (&PathBuf, &CopiedFile)> {
    let is_best = |path: &Path| {
        // Early in a training each save is the best one, and later it is not.
        path != copy.checkpoint() && disk::name_of(path).to_lowercase().contains("best")
    };
    let is_state = move |path: &Path| {
        let is_settings = names::may_be_written_once(&disk::name_of(path));
        path == copy.checkpoint() || !(is_settings || is_best(path))
    };
    let conventions = Conventions::default();
    let is_sidecar = move |path: &Path| {
        let name = disk::name_of(path);
        conventions.says_sidecar(&name)
            || conventions.is_namesake(&name, &disk::name_of(copy.checkpoint()))
    };
    let state = copy.files.iter().filter(|(path, _)| is_state(path));
    let start = checkpoint::start_of_last_save(state.map(|(_, file)| file.stat).collect());
    copy.files.iter().filter(move |(path, file)| {
        // A frozen network, for example, is written once.
        let is_likely = (is_state(path) || is_sidecar(path)) && Some(file.stat.modified) >= start;
        !is_best(path) && file.in_every_save.unwrap_or(is_likely)
    })
}
