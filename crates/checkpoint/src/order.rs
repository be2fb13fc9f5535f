//! Which checkpoint is the newest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::checkpoint::Checkpoint;
use crate::names;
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
    is_training_state: bool,
    time: i64,
    /// A name with no number counts as the highest.
    number: u64,
}

/// Orders each family by number, and merges the families by time.
pub fn newest_first(checkpoints: Vec<Checkpoint>) -> Vec<Checkpoint> {
    let mut families: BTreeMap<String, Vec<Checkpoint>> = BTreeMap::new();
    for checkpoint in checkpoints {
        let family = families.entry(checkpoint.family()).or_default();
        family.push(checkpoint);
    }

    let mut all = Vec::new();
    for mut family in families.into_values() {
        family.sort_by_key(|checkpoint| Reverse((checkpoint.number, checkpoint.modified)));
        // A lower number never counts as newer than a higher one, even if it was written later.
        let mut time = i64::MAX;
        for checkpoint in family {
            time = time.min(checkpoint.modified);
            all.push(Timed { checkpoint, time });
        }
    }
    for index in 0..all.len() {
        all[index].time = time_with_copies(&all[index], &all);
    }

    all.sort_by_key(|timed| Reverse(rank(timed)));
    all.into_iter().map(|timed| timed.checkpoint).collect()
}

/// Moves what the latest pointer names to the front, unless a checkpoint was written after it.
pub fn obey_latest_pointer(checkpoints: &mut [Checkpoint], pointers: &[Pointer]) {
    let Some(pointer) = pointers.iter().max_by_key(|pointer| pointer.modified) else {
        return;
    };
    let Some(index) = checkpoints
        .iter()
        .position(|checkpoint| Some(&checkpoint.path) == pointer.target.as_ref())
    else {
        return;
    };
    let target = &checkpoints[index];
    for own in checkpoints.iter().filter(|other| !other.carried) {
        let is_later_save = own.is_training_state && own.modified > pointer.modified;
        if target.carried || is_later_save {
            return;
        }
    }
    checkpoints[..=index].rotate_right(1);
}

/// A periodic copy is saved just after the fixed name, but the fixed name is what the trainer
/// reads. So a fixed name counts as being as new as its newest copy.
fn time_with_copies(fixed: &Timed, all: &[Timed]) -> i64 {
    let name = fixed.checkpoint.name();
    let mut time = fixed.time;
    if !names::has_numbered_copies(&name) {
        return time;
    }
    for other in all {
        if other.checkpoint.is_beside(&fixed.checkpoint)
            && names::is_copy_of(&other.checkpoint.name(), &name)
        {
            time = time.max(other.time);
        }
    }
    time
}

fn rank(timed: &Timed) -> Rank {
    Rank {
        is_own: !timed.checkpoint.carried,
        is_training_state: timed.checkpoint.is_training_state,
        time: timed.time,
        number: timed.checkpoint.number.unwrap_or(u64::MAX),
    }
}
