//! Deciding when a checkpoint's save is over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_core::store::RunDir;

use super::destination::{Destination, HiddenCopy};
use crate::checkpoint::{Checkpoint, Verdict};
use crate::last_good::Stats;
use crate::order;
use crate::search::Search;

/// With nothing else to go by, a save is over when it has not been written to for this long.
const QUIET_TIME: Duration = Duration::from_secs(5);

type Family = (PathBuf, String, bool);
/// A path, and for a fixed name also the time of the save.
type SaveId = (PathBuf, Option<i64>);

/// The checkpoints of one job, each given out once.
pub struct Feed {
    search: Search,
    destination: Option<Destination>,
    /// The newest checkpoint of each family at the last look.
    heads: Vec<(PathBuf, i64)>,
    pending: BTreeMap<PathBuf, Pending>,
    given: HashSet<SaveId>,
    /// What the last whole save of each family was like.
    usual: HashMap<Family, Extent>,
}

struct Pending {
    checkpoint: Checkpoint,
    stats: Stats,
    unchanged_since: Instant,
    /// It is made at once, since the trainer may not leave the original for long.
    copy: Option<HiddenCopy>,
}

#[derive(Clone, Copy)]
struct Extent {
    files: usize,
    bytes: u64,
    /// When its last file was written.
    ended: i64,
}

impl Feed {
    /// Starts with the checkpoints that are there already. With `destination`, it gives out copies.
    pub fn new(search: Search, destination: Option<Destination>) -> Self {
        Self {
            search,
            destination,
            heads: Vec::new(),
            pending: BTreeMap::new(),
            given: HashSet::new(),
            usual: HashMap::new(),
        }
    }

    /// Looks once, and adds the new checkpoints to `ready`, oldest first. An error loses none.
    ///
    /// With `has_ended`, no trainer is running, so whatever passes its checks is ready.
    pub fn poll(
        &mut self,
        now: Instant,
        has_ended: bool,
        ready: &mut Vec<Checkpoint>,
    ) -> Result<()> {
        let newest = self.search.inventory()?;
        let heads: Vec<_> = newest
            .complete
            .iter()
            .map(|it| (it.path.clone(), it.modified))
            .collect();
        if heads == self.heads && self.pending.is_empty() && !has_ended {
            return Ok(());
        }
        let mut found = self.own(self.search.full_inventory()?.complete);
        // Best or exported weights count only for a training that leaves nothing else.
        if !has_ended || !self.given.is_empty() || found.iter().any(|it| it.is_training_state) {
            found.retain(|it| it.is_training_state);
        }
        self.settle_replaced(&found, ready)?;
        let mut latest = HashMap::new();
        for (position, checkpoint) in found.iter().enumerate() {
            latest.insert(checkpoint.family(), position);
        }
        for (position, checkpoint) in found.iter().enumerate() {
            if !self.given.contains(&save_id(checkpoint)) {
                let has_successor = latest[&checkpoint.family()] > position;
                self.consider(checkpoint, now, has_ended || has_successor, ready)?;
            }
        }
        self.heads = heads;
        Ok(())
    }

    /// Those that the job has saved itself, oldest first.
    fn own(&self, mut checkpoints: Vec<Checkpoint>) -> Vec<Checkpoint> {
        // A last good copy stands in for an original that is being overwritten.
        let ours = self
            .search
            .run_dir
            .as_deref()
            .map(|dir| RunDir::new(dir).meta());
        checkpoints
            .retain(|it| !it.carried && !ours.as_ref().is_some_and(|dir| it.path.starts_with(dir)));
        let mut checkpoints = order::newest_first(checkpoints, &self.search.conventions);
        checkpoints.reverse();
        checkpoints
    }

    /// Deals with the pending checkpoints that the trainer has overwritten or removed. It would not
    /// have done so in the middle of their save, so their copies are whole.
    fn settle_replaced(&mut self, found: &[Checkpoint], ready: &mut Vec<Checkpoint>) -> Result<()> {
        for path in Vec::from_iter(self.pending.keys().cloned()) {
            let old = &self.pending[&path];
            let stats = old.checkpoint.file_set()?.stats();
            let is_found = found.iter().any(|it| it.path == path);
            if stats == old.stats && is_found {
                continue;
            }
            let family = old.checkpoint.family();
            let is_replaced = if stats.is_empty() {
                found
                    .iter()
                    .any(|it| it.family() == family && it.modified >= old.checkpoint.modified)
            } else {
                old.checkpoint.has_fixed_name() && has_begun_again(&old.stats, &stats)
            };
            let was_whole = is_replaced
                || (stats != old.stats
                    && old.checkpoint.has_fixed_name()
                    && self.is_like_usual(old));
            if was_whole && old.copy.is_some() {
                self.give(&path, ready)?;
            } else if let Some(old) = self.pending.remove(&path)
                && was_whole
            {
                self.usual.insert(family, Extent::of(&old.stats));
            }
        }
        Ok(())
    }

    fn consider(
        &mut self,
        checkpoint: &Checkpoint,
        now: Instant,
        is_over: bool,
        ready: &mut Vec<Checkpoint>,
    ) -> Result<()> {
        let path = &checkpoint.path;
        let mut files = checkpoint.file_set()?;
        let stats = files.stats();
        let is_ready = match self.pending.get(path) {
            Some(pending) if pending.stats == stats => {
                is_over
                    || self.is_like_usual(pending)
                    || now >= pending.unchanged_since + QUIET_TIME
            }
            _ => {
                self.pending.remove(path);
                // What was checked must be what is copied.
                if stats
                    .values()
                    .any(|stat| stat.modified > checkpoint.modified)
                    || stats.is_empty()
                {
                    return Ok(());
                }
                let copy = match self
                    .destination
                    .as_ref()
                    .map(|it| it.copy(checkpoint, &mut files))
                    .transpose()
                {
                    Err(_) if checkpoint.file_set()?.stats() != stats => return Ok(()),
                    copy => copy?,
                };
                let pending = Pending {
                    checkpoint: checkpoint.clone(),
                    stats,
                    unchanged_since: now,
                    copy,
                };
                self.pending.insert(path.clone(), pending);
                is_over
            }
        };
        if is_ready {
            self.give(path, ready)?;
        }
        Ok(())
    }

    /// Whether it has all that the last whole save of its family had.
    fn is_like_usual(&self, pending: &Pending) -> bool {
        let extent = Extent::of(&pending.stats);
        self.usual
            .get(&pending.checkpoint.family())
            .is_some_and(|usual| {
                let is_checked = pending.checkpoint.verdict == Verdict::Complete;
                // Under a fixed name, the files that a save has yet to write are there already.
                let is_all_new = pending
                    .stats
                    .values()
                    .all(|stat| stat.modified > usual.ended);
                is_all_new
                    && extent.files >= usual.files
                    && (is_checked || extent.bytes >= usual.bytes)
            })
    }

    fn give(&mut self, path: &PathBuf, ready: &mut Vec<Checkpoint>) -> Result<()> {
        let Pending {
            checkpoint,
            stats,
            copy,
            ..
        } = &self.pending[path];
        ready.push(match copy {
            Some(copy) => checkpoint.as_copy_in(copy.reveal()?),
            None => checkpoint.clone(),
        });
        self.given.insert(save_id(checkpoint));
        self.usual.insert(checkpoint.family(), Extent::of(stats));
        self.pending.remove(path);
        Ok(())
    }
}

impl Extent {
    fn of(stats: &Stats) -> Self {
        Self {
            files: stats.len(),
            bytes: stats.values().map(|stat| stat.size).sum(),
            ended: stats.values().map(|stat| stat.modified).max().unwrap_or(0),
        }
    }
}

fn save_id(checkpoint: &Checkpoint) -> SaveId {
    (
        checkpoint.path.clone(),
        checkpoint.has_fixed_name().then_some(checkpoint.modified),
    )
}

/// Whether what has been written since `old` belongs to another save. It does if it replaces a file,
/// and is further from the files of `old` in time than those are from each other.
fn has_begun_again(old: &Stats, new: &Stats) -> bool {
    let times = || old.values().map(|stat| stat.modified);
    let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
    let changed = || {
        old.iter()
            .filter_map(|(path, old)| Some((old, new.get(path).filter(|new| *new != old)?)))
    };
    changed().next().is_some()
        && changed().all(|(old, new)| new.size <= old.size && new.modified - last > last - first)
}
