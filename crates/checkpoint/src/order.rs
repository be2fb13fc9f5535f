//! Which checkpoint is the newest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::checkpoint::Checkpoint;
use crate::names::{Conventions, Tier};
use crate::pointer::Pointer;

/// A checkpoint with the time by which it is compared with those of other families.
struct Timed {
    checkpoint: Checkpoint,
    time: i64,
}

/// The greater rank is preferred. The fields are compared from first to last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_own: bool,
    is_whole_state: bool,
    tier: Tier,
    time: i64,
    /// A name with no number counts as the highest.
    number: u64,
}

/// Orders each family by number, and merges the families by what their names say and by time.
pub fn newest_first(checkpoints: Vec<Checkpoint>, conventions: &Conventions) -> Vec<Checkpoint> {
    let mut families: BTreeMap<_, Vec<Checkpoint>> = BTreeMap::new();
    for checkpoint in checkpoints {
        let family = families.entry(checkpoint.family()).or_default();
        family.push(checkpoint);
    }

    let mut all = Vec::new();
    for mut family in families.into_values() {
        let by_time = family.iter().any(|one| one.parsed.by_time);
        family.sort_by_cached_key(|one| {
            let time_first = if by_time { one.modified } else { 0 };
            Reverse((time_first, one.parsed.counters.clone(), one.modified))
        });
        // A lower number never counts as newer than a higher one, even if it was written later.
        let mut time = i64::MAX;
        for checkpoint in family {
            time = time.min(checkpoint.modified);
            all.push(Timed { checkpoint, time });
        }
    }
    for index in 0..all.len() {
        all[index].time = time_with_copies(&all[index], &all, conventions);
    }

    all.sort_by_key(|timed| Reverse(rank(timed)));
    all.into_iter().map(|timed| timed.checkpoint).collect()
}

/// Moves what the latest pointer names to the front, unless a checkpoint was written after it.
pub fn obey_latest_pointer(
    checkpoints: &mut [Checkpoint],
    pointers: &[Pointer],
    conventions: &Conventions,
) {
    let to_latest = pointers.iter().filter(|it| !it.is_to_best(conventions));
    let Some(pointer) = to_latest.max_by_key(|pointer| pointer.modified) else {
        return;
    };
    let Some(index) = checkpoints
        .iter()
        .position(|checkpoint| Some(&checkpoint.path) == pointer.target.as_ref())
    else {
        return;
    };
    let target = &checkpoints[index];
    for other in &checkpoints[..index] {
        if other.carried != target.carried {
            return;
        }
        let is_later_save = other.is_training_state && other.modified > pointer.modified;
        if is_later_save || is_copy_of(target, other, conventions) {
            return;
        }
    }
    checkpoints[..=index].rotate_right(1);
}

/// A periodic copy is saved just after the fixed name, but the fixed name is what the trainer
/// reads. So a fixed name counts as being as new as its newest copy or export.
fn time_with_copies(fixed: &Timed, all: &[Timed], conventions: &Conventions) -> i64 {
    let mut time = fixed.time;
    if fixed.checkpoint.is_fixed {
        for other in all {
            let (numbered, fixed) = (&other.checkpoint, &fixed.checkpoint);
            if other.time > time
                && (is_copy_of(numbered, fixed, conventions)
                    || is_export_of(numbered, fixed, conventions))
            {
                time = other.time;
            }
        }
    }
    time
}

fn is_copy_of(numbered: &Checkpoint, fixed: &Checkpoint, conventions: &Conventions) -> bool {
    fixed.is_fixed
        && numbered.is_beside(fixed)
        && conventions.is_copy_of(&numbered.name(), &fixed.name())
}

/// Whether `numbered` is only weights, as `policy_45.pt` is beside `checkpoint.pth`. It is not if
/// `fixed` has not been saved since the numbered file before it.
fn is_export_of(numbered: &Checkpoint, fixed: &Checkpoint, conventions: &Conventions) -> bool {
    let words = conventions.words();
    let says_checkpoint =
        |one: &Checkpoint| one.parsed.has(&words.checkpoint) || one.parsed.has(&words.latest);
    let is_only_weights = numbered.number.is_some()
        && numbered.parsed.says_model(words)
        && !says_checkpoint(numbered)
        && !numbered.is_directory
        && numbered.parts.is_empty()
        && conventions.of_file(&numbered.name()).next().is_none();
    is_only_weights
        && says_checkpoint(fixed)
        && numbered.is_beside(fixed)
        && numbered.previous_modified < Some(fixed.modified)
}

fn rank(timed: &Timed) -> Rank {
    let checkpoint = &timed.checkpoint;
    // The numbers of a family that is ordered by time must not undo that order.
    let number = checkpoint.number.map(|number| {
        let is_plain = checkpoint.parsed.counters.len() == 1 && !checkpoint.parsed.by_time;
        if is_plain { number } else { 0 }
    });
    Rank {
        is_own: !checkpoint.carried,
        is_whole_state: checkpoint.tier >= Tier::Possible && !checkpoint.is_mixed,
        tier: checkpoint.tier,
        time: timed.time,
        number: number.unwrap_or(u64::MAX),
    }
}
