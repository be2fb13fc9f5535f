//! Telling a directory that is one checkpoint from a directory that holds checkpoints.

use std::io;
use std::path::Path;

use fs_err as fs;

use crate::disk::{name_of, parent_of};
use crate::integrity::Contents;
use crate::names;

/// A directory named by one of these and a number is always a checkpoint.
const CERTAIN_PREFIXES: &[&str] = &["checkpoint", "tmp-checkpoint", "ckpt", "global_step"];
/// A directory named by one of these and a number may also hold only samples or logs.
const LIKELY_PREFIXES: &[&str] = &["step", "iter", "epoch"];
/// The files by which Orbax marks its checkpoints.
const ORBAX_MARKERS: &[&str] = &["_CHECKPOINT_METADATA", "commit_success.txt"];

/// The contents of `dir`, if it is one checkpoint. It is somewhere below `root`, where the search
/// began.
pub fn recognize(dir: &Path, root: &Path) -> io::Result<Option<Contents>> {
    let name = name_of(dir);
    if has_certain_name(&name) || has_telling_file(dir)? {
        return Contents::read(dir).map(Some);
    }
    let Some(prefix) = prefix_of_number(&name) else {
        return Ok(None);
    };
    let is_bare_number = prefix.is_empty();
    let is_likely = if is_bare_number {
        let parent = parent_of(dir);
        parent == root || names::mentions_checkpoint(&name_of(parent))
    } else {
        LIKELY_PREFIXES.contains(&prefix.as_str())
    };
    if !is_likely {
        return Ok(None);
    }

    let contents = Contents::read(dir)?;
    if !contents.has_state {
        return Ok(None);
    }
    // A bare number may also be a seed or a job, with checkpoints of its own inside.
    if is_bare_number && holds_checkpoints(&contents) {
        return Ok(None);
    }
    Ok(Some(contents))
}

/// What comes before the number that ends `name`, without separators: `step` for `step_100`.
fn prefix_of_number(name: &str) -> Option<String> {
    let family = names::family(name);
    let prefix = family.strip_suffix('#')?;
    Some(prefix.trim_end_matches(['_', '-', '=']).to_owned())
}

fn has_certain_name(name: &str) -> bool {
    let is_megatron = names::family(name) == "iter_#" && name.len() == "iter_0000000".len();
    if is_megatron || name.contains(names::ORBAX_TEMPORARY) {
        return true;
    }
    prefix_of_number(name).is_some_and(|prefix| CERTAIN_PREFIXES.contains(&prefix.as_str()))
}

/// Whether `dir` holds a file that only a checkpoint of PyTorch Distributed or Orbax has.
fn has_telling_file(dir: &Path) -> io::Result<bool> {
    let is_numbered = prefix_of_number(&name_of(dir)).is_some();
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name();
        let name = name.to_string_lossy();
        if name.ends_with(".distcp") || (is_numbered && ORBAX_MARKERS.contains(&&*name)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn holds_checkpoints(contents: &Contents) -> bool {
    contents.names.iter().any(|name| {
        let is_state_file = names::extension(name).is_some() && names::is_training_state(name);
        is_state_file || name == "checkpoints" || name.starts_with("checkpoint-")
    })
}
