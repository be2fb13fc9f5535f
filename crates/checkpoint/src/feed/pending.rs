//! Deciding when a checkpoint's save is over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_core::store::RunDir;

use super::destination::{Destination, HiddenCopy};
use super::shape::Shape;
use crate::checkpoint::Checkpoint;
use crate::last_good::{FileSet, Stats};
use crate::order;
use crate::search::Search;

/// A save is compared with this many before it, since one of them may have been cut.
const COMPARED_SAVES: usize = 2;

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
    /// The last whole saves of each family.
    earlier: HashMap<Family, Vec<Shape>>,
}

struct Pending {
    checkpoint: Checkpoint,
    stats: Stats,
    shape: Shape,
    unchanged_since: Instant,
    /// It is made at once, since the trainer may not leave the original for long.
    copy: Option<HiddenCopy>,
}

/// Whoever takes a feed's checkpoints.
pub trait Taker {
    /// Takes the next one.
    fn take(&mut self, checkpoint: &Checkpoint) -> Result<()>;
    /// Whether no more are wanted. A copy that is under way is then given up.
    fn has_left(&self) -> bool;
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
            earlier: HashMap::new(),
        }
    }

    /// Looks once, and gives the new checkpoints to `taker`, oldest first. An error loses none.
    ///
    /// With `has_ended`, no trainer is running, so whatever passes its checks is ready.
    pub fn poll(&mut self, now: Instant, has_ended: bool, taker: &mut dyn Taker) -> Result<()> {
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
        self.settle_replaced(&found, taker)?;
        let mut latest = HashMap::new();
        for (position, checkpoint) in found.iter().enumerate() {
            latest.insert(checkpoint.family(), position);
        }
        for (position, checkpoint) in found.iter().enumerate() {
            if !self.given.contains(&save_id(checkpoint)) && !taker.has_left() {
                let has_successor = latest[&checkpoint.family()] > position;
                self.consider(checkpoint, now, has_ended || has_successor, taker)?;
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
    fn settle_replaced(&mut self, found: &[Checkpoint], taker: &mut dyn Taker) -> Result<()> {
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
                old.checkpoint.has_fixed_name() && old.shape.is_followed_by_another(&stats)
            };
            let was_rewritten = stats != old.stats && old.checkpoint.has_fixed_name();
            let quiet_time = self.quiet_time(old);
            let was_whole = (is_replaced && quiet_time.is_some())
                || (was_rewritten && quiet_time == Some(Duration::ZERO));
            if was_whole && old.copy.is_some() {
                self.give(&path, taker)?;
            } else if let Some(old) = self.pending.remove(&path)
                && was_whole
            {
                self.remember(old);
            }
        }
        Ok(())
    }

    /// `is_over` says that the trainer has gone on to a later save, or has ended.
    fn consider(
        &mut self,
        checkpoint: &Checkpoint,
        now: Instant,
        is_over: bool,
        taker: &mut dyn Taker,
    ) -> Result<()> {
        let path = &checkpoint.path;
        let files = checkpoint.file_set()?;
        let is_new = self
            .pending
            .get(path)
            .is_none_or(|it| it.stats != files.stats());
        if is_new {
            self.pending.remove(path);
            let pending = self.start_pending(checkpoint, files, now, taker)?;
            self.pending.extend(pending.map(|it| (path.clone(), it)));
        }
        if let Some(pending) = self.pending.get(path)
            && let Some(quiet_time) = self.quiet_time(pending)
            && (is_over || (!is_new && now >= pending.unchanged_since + quiet_time))
        {
            self.give(path, taker)?;
        }
        Ok(())
    }

    /// `None` if it has been written to since it was checked.
    fn start_pending(
        &self,
        checkpoint: &Checkpoint,
        mut files: FileSet,
        now: Instant,
        taker: &dyn Taker,
    ) -> Result<Option<Pending>> {
        let stats = files.stats();
        let shape = Shape::of(checkpoint, &stats, &self.search.conventions);
        if stats.is_empty() || shape.is_later_than(checkpoint.modified) {
            return Ok(None);
        }
        let mut copy = None;
        if let Some(destination) = &self.destination {
            match destination.copy(checkpoint, &mut files, &|| taker.has_left()) {
                Err(_) if taker.has_left() || checkpoint.file_set()?.stats() != stats => {
                    return Ok(None);
                }
                copied => copy = Some(copied?),
            }
        }
        Ok(Some(Pending {
            checkpoint: checkpoint.clone(),
            stats,
            shape,
            unchanged_since: now,
            copy,
        }))
    }

    fn quiet_time(&self, pending: &Pending) -> Option<Duration> {
        let earlier = self.earlier.get(&pending.checkpoint.family());
        pending.shape.quiet_time(earlier.map_or(&[], Vec::as_slice))
    }

    fn give(&mut self, path: &Path, taker: &mut dyn Taker) -> Result<()> {
        let Pending {
            checkpoint, copy, ..
        } = &self.pending[path];
        match copy {
            Some(copy) => taker.take(&checkpoint.as_copy_in(copy.reveal()?))?,
            None => taker.take(checkpoint)?,
        }
        self.given.insert(save_id(checkpoint));
        if let Some(whole) = self.pending.remove(path) {
            self.remember(whole);
        }
        Ok(())
    }

    fn remember(&mut self, whole: Pending) {
        let earlier = self.earlier.entry(whole.checkpoint.family()).or_default();
        earlier.push(whole.shape);
        if earlier.len() > COMPARED_SAVES {
            earlier.remove(0);
        }
    }
}

fn save_id(checkpoint: &Checkpoint) -> SaveId {
    (
        checkpoint.path.clone(),
        checkpoint.has_fixed_name().then_some(checkpoint.modified),
    )
}
