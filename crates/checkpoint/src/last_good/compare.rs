//! What a checkpoint's files show when they are compared with those of its copy.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::file_set::Stats;
use super::stored::{Contents, CopiedFile, StoredCopy};
use crate::integrity::{Checker, Finding};
use crate::{checkpoint, disk};

/// Files with these extensions may be written by a trainer's first save only.
const SETTINGS_EXTENSIONS: &[&str] = &[
    "json", "yaml", "yml", "toml", "txt", "md", "log", "csv", "py", "model", "jinja",
];

/// The files of one save may end this many nanoseconds apart, in any order.
const MAX_DISORDER: i64 = 60 * disk::NANOSECONDS;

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

/// Whether a file that a save writes late is much older than one that it writes early. They are
/// then of two saves, even if both are newer than the copy.
pub fn is_out_of_order(copy: &Contents, now: &Stats) -> bool {
    let mut times = Vec::new();
    for (path, file) in regular_files(copy) {
        if let Some(stat) = now.get(path) {
            times.push((file.stat.modified, stat.modified));
        }
    }
    times.sort_unstable();
    let (Some(first), Some(last)) = (times.first(), times.last()) else {
        return false;
    };
    // Ranks that write side by side end in any order, but within about the length of a save.
    let save_length = last.0.saturating_sub(first.0);
    // They may have ended together by chance. A gap that is small beside the time since then is
    // not the time between two saves.
    let since_copy = last.1.saturating_sub(last.0);
    let small_gap = MAX_DISORDER.min(since_copy / 10);
    let tolerance = save_length.saturating_mul(2).max(small_gap);
    let mut newest = i64::MIN;
    for (_, time) in times {
        if time.saturating_add(tolerance) < newest {
            return true;
        }
        newest = newest.max(time);
    }
    false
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
        let extension = path.extension().unwrap_or_default();
        let is_settings = SETTINGS_EXTENSIONS.iter().any(|known| extension == *known);
        path == copy.checkpoint() || !(is_settings || is_best(path))
    };
    let state = copy.files.iter().filter(|(path, _)| is_state(path));
    let start = checkpoint::start_of_last_save(state.map(|(_, file)| file.stat).collect());
    copy.files.iter().filter(move |(path, file)| {
        // A frozen network, for example, is written once.
        let is_likely = is_state(path) && Some(file.stat.modified) >= start;
        !is_best(path) && file.in_every_save.unwrap_or(is_likely)
    })
}
