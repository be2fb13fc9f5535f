//! Which checkpoint to resume from, by the conventions of real trainers.

mod carry;
mod integrity;
mod names;
mod pointer;
mod repair;
mod scan;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use slurmline_core::history::ProgressMark;

use carry::Carried;
pub use carry::{carry_file, carry_run, resolve_source};
use pointer::Pointer;
use scan::name_of;
pub use slurmline_core::glob::Pattern;

use slurmline_core::options::Options;

/// Where a job's checkpoints are and what they are called.
#[derive(Clone, Debug)]
pub struct Search {
    pub dir: PathBuf,
    pub pattern: Option<Pattern>,
    pub finished: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub path: PathBuf,
    pub number: Option<u64>,
    /// Nanoseconds since the epoch.
    pub modified: i64,
    /// Copied in from another run and not written since.
    pub carried: bool,
    /// Files that belong with it.
    shards: Vec<PathBuf>,
    is_state: bool,
}

/// What a search found.
#[derive(Debug, Default)]
pub struct Inventory {
    /// The one to resume from, then the others from newest to oldest.
    pub good: Vec<Checkpoint>,
    /// Each with the reason.
    pub passed_over: Vec<(PathBuf, String)>,
    torn: Vec<Checkpoint>,
    pointers: Vec<Pointer>,
    broken_pointers: Vec<Pointer>,
}

impl Search {
    pub fn new(run_dir: &Path, options: &Options) -> Result<Self> {
        Ok(Self {
            dir: options
                .checkpoint_dir
                .as_ref()
                .map_or(run_dir.to_owned(), |dir| run_dir.join(dir))
                .components()
                .collect(),
            pattern: options
                .checkpoint
                .as_deref()
                .map(Pattern::new)
                .transpose()?,
            finished: options.finished.as_deref().map(Pattern::new).transpose()?,
        })
    }

    /// Looks, and changes nothing.
    pub fn inventory(&self) -> Result<Inventory> {
        let mut found =
            scan::scan(&self.dir, self.pattern.as_ref()).context("cannot look for checkpoints")?;
        let mut inventory = Inventory::default();
        let is_empty = found.whole.is_empty() && found.pointers.is_empty();
        let carried = if is_empty {
            Carried::default()
        } else {
            Carried::read(&self.dir)?
        };
        for pointer in std::mem::take(&mut found.pointers) {
            let names_a_copy = pointer
                .target
                .as_ref()
                .is_some_and(|target| carried.lists(target));
            inventory.follow(pointer, &mut found, self.pattern.is_some() && !names_a_copy)?;
        }
        for (checkpoint, flaw) in found.torn {
            inventory.passed_over.push((checkpoint.path.clone(), flaw));
            inventory.torn.push(checkpoint);
        }
        inventory.passed_over.sort();
        found
            .whole
            .iter_mut()
            .for_each(|whole| whole.carried = carried.has(whole));
        inventory.good = newest_first(found.whole);
        inventory.obey_pointers();
        Ok(inventory)
    }

    /// The complete file or directory that `--finished` matches, if there is one.
    pub fn finished(&self) -> Result<Option<PathBuf>> {
        let Some(pattern) = &self.finished else {
            return Ok(None);
        };
        let found =
            scan::scan(&self.dir, Some(pattern)).context("cannot look for the finished file")?;
        let carried = Carried::read(&self.dir)?;
        // `touch DONE` is whole; an empty `model_final.npz` is not.
        let is_marker = |path: &Path| {
            let kinds = [
                "done", "finished", "complete", "flag", "ok", "marker", "txt",
            ];
            path.extension()
                .is_none_or(|kind| kinds.iter().any(|known| kind == *known))
                && path
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.len() == 0)
        };
        let markers = found
            .torn
            .into_iter()
            .map(|(torn, _)| torn)
            .filter(|torn| is_marker(&torn.path));
        let has_weights = |whole: &Checkpoint| {
            whole.path.is_file()
                || integrity::Contents::read(&whole.path).is_ok_and(|contents| contents.has_state)
        };
        let is_whole = |path: &PathBuf| matches!(scan::judge(path), Ok((_, None)));
        let links = found
            .pointers
            .into_iter()
            .map(|pointer| pointer.path)
            .filter(|path| {
                path.is_symlink()
                    && pattern.matches(path.strip_prefix(&self.dir).unwrap_or(path))
                    && is_whole(path)
            });
        let own = found
            .whole
            .into_iter()
            .filter(has_weights)
            .chain(markers)
            .filter(|file| !carried.has(file));
        Ok(own.map(|file| file.path).chain(links).min())
    }
}

impl Inventory {
    pub fn chosen(&self) -> Option<&Checkpoint> {
        self.good.first()
    }

    pub fn mark(&self) -> Option<ProgressMark> {
        // A pointer may stay on the best checkpoint while training moves on.
        let newest = newest_first(self.good.clone()).into_iter().next()?;
        Some(ProgressMark {
            family: newest.family(),
            number: newest.number,
            modified: newest.modified,
        })
    }

    /// Whether there is a higher-numbered checkpoint than `before`, or a newer one where numbers don't tell.
    pub fn advanced_since(&self, before: Option<&ProgressMark>) -> bool {
        match (before, self.mark()) {
            (_, None) => false,
            (None, Some(_)) => true,
            (Some(before), Some(now)) if before.family == now.family && now.number.is_some() => {
                now.number > before.number
            }
            (Some(before), Some(now)) => now.modified > before.modified,
        }
    }

    /// When anything was last saved, whole or not, in seconds since the epoch.
    pub fn last_write(&self) -> Option<f64> {
        self.good
            .iter()
            .chain(&self.torn)
            .map(Checkpoint::time)
            .reduce(f64::max)
    }

    fn follow(
        &mut self,
        mut pointer: Pointer,
        found: &mut scan::Found,
        only_known: bool,
    ) -> Result<()> {
        let real = pointer
            .target
            .as_ref()
            .and_then(|target| target.canonicalize().ok());
        let is_target = |checkpoint: &Checkpoint| {
            checkpoint.path.file_name() == real.as_ref().and_then(|real| real.file_name())
                && checkpoint.path.canonicalize().ok() == real
        };
        let mut named = found.whole.iter().find(|whole| is_target(whole)).cloned();
        let is_torn = found.torn.iter().any(|(torn, _)| is_target(torn));
        if let Some(target) = pointer
            .target
            .as_ref()
            .filter(|_| real.is_some() && named.is_none() && !is_torn)
        {
            if only_known && !pointer.path.is_symlink() {
                return Ok(());
            }
            // A pointer makes a checkpoint of whatever it names.
            if let (checkpoint, None) = scan::judge(target)? {
                named = Some(Checkpoint {
                    is_state: true,
                    ..checkpoint
                });
                found.whole.extend(named.clone());
            }
        }
        let Some(named) = named else {
            let why = if real.is_some() {
                "it names a torn checkpoint"
            } else {
                "it names nothing that exists"
            };
            self.passed_over.push((pointer.path.clone(), why.into()));
            self.broken_pointers.push(pointer);
            return Ok(());
        };
        if pointer.commits() && named.path.is_dir() {
            let is_later = |other: &mut Checkpoint| {
                other.family() == named.family() && other.number > named.number
            };
            let why = || format!("`{}` was never pointed at it", name_of(&pointer.path));
            self.passed_over.extend(
                found
                    .whole
                    .extract_if(.., is_later)
                    .map(|later| (later.path, why())),
            );
        }
        pointer.modified = pointer.modified.max(named.modified);
        pointer.target = Some(named.path);
        self.pointers.push(pointer);
        Ok(())
    }

    /// Puts first what the latest pointer names, unless a checkpoint was written after it.
    fn obey_pointers(&mut self) {
        let Some(pointer) = self.pointers.iter().max_by_key(|pointer| pointer.modified) else {
            return;
        };
        let Some(at) = self
            .good
            .iter()
            .position(|good| Some(&good.path) == pointer.target.as_ref())
        else {
            return;
        };
        let outdates = |other: &Checkpoint| {
            !other.carried
                && (self.good[at].carried || other.is_state && other.modified > pointer.modified)
        };
        if !self.good.iter().any(outdates) {
            self.good[..=at].rotate_right(1);
        }
    }
}

impl Checkpoint {
    fn new(path: &Path, modified: i64, is_state: bool) -> Self {
        let number = names::number(&name_of(path));
        Self {
            path: path.to_owned(),
            number,
            modified,
            carried: false,
            shards: Vec::new(),
            is_state,
        }
    }

    /// When it was written, in seconds since the epoch.
    pub fn time(&self) -> f64 {
        self.modified as f64 / 1e9
    }

    /// Checkpoints of one family are ordered by number.
    fn family(&self) -> String {
        let name = name_of(&self.path);
        let name = if self.number.is_some() {
            names::family(&name)
        } else {
            name
        };
        format!(
            "{}{}",
            self.path.with_file_name(name).display(),
            if self.carried { " (carried)" } else { "" }
        )
    }
}

/// Orders each family by number, and merges the families by time.
fn newest_first(all: Vec<Checkpoint>) -> Vec<Checkpoint> {
    let mut families: BTreeMap<String, Vec<Checkpoint>> = BTreeMap::new();
    for checkpoint in all {
        families
            .entry(checkpoint.family())
            .or_default()
            .push(checkpoint);
    }
    let mut keyed = Vec::new();
    for mut family in families.into_values() {
        family
            .sort_by_key(|checkpoint| std::cmp::Reverse((checkpoint.number, checkpoint.modified)));
        let mut time = i64::MAX;
        for checkpoint in family {
            time = time.min(checkpoint.modified);
            keyed.push((time, checkpoint));
        }
    }
    // A periodic copy is saved just after the fixed name, which is what its trainer reads.
    for at in 0..keyed.len() {
        let fixed = &keyed[at].1;
        let name = name_of(&fixed.path);
        if name.starts_with("checkpoint.") || name.contains("-latest.") {
            let is_copy = |other: &Checkpoint| {
                other.path.parent() == fixed.path.parent()
                    && names::is_copy_of(&name_of(&other.path), &name)
            };
            let copies = keyed
                .iter()
                .filter(|(_, other)| is_copy(other))
                .map(|(time, _)| *time);
            keyed[at].0 = copies.fold(keyed[at].0, i64::max);
        }
    }
    keyed.sort_by_key(|(time, one)| {
        std::cmp::Reverse((
            !one.carried,
            one.is_state,
            *time,
            one.number.unwrap_or(u64::MAX),
        ))
    });
    keyed
        .into_iter()
        .map(|(_, checkpoint)| checkpoint)
        .collect()
}
