//! Walking a directory for checkpoints, pointers and what is left of interrupted saves.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::integrity::{self, Contents, Flaw, TRAINER_STATE};
use super::pointer::Pointer;
use super::{Checkpoint, Pattern, names};
use slurmline_core::files::optional;
use slurmline_core::store::META_DIR;

const DEPTH: u32 = 6;

#[derive(Default)]
pub struct Found {
    pub whole: Vec<Checkpoint>,
    pub torn: Vec<(Checkpoint, Flaw)>,
    pub pointers: Vec<Pointer>,
}

pub struct Scan<'a> {
    root: &'a Path,
    pattern: Option<&'a Pattern>,
    found: Found,
}

/// Checkpoints under `root`: those that `pattern` matches, or else those of a known convention.
pub fn scan(root: &Path, pattern: Option<&Pattern>) -> io::Result<Found> {
    let mut scan = Scan {
        root,
        pattern,
        found: Found::default(),
    };
    let in_code = root.ancestors().any(is_frozen_code);
    optional(scan.directory(root, 0, in_code))?;
    Ok(scan.found)
}

/// Judges one file or directory as a checkpoint.
pub fn judge(path: &Path) -> io::Result<(Checkpoint, Option<Flaw>)> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        let contents = Contents::read(path)?;
        return Ok((
            Checkpoint::new(path, contents.modified, true),
            contents.flaw(path),
        ));
    }
    let is_state = names::is_training_state(&name_of(path));
    Ok((
        Checkpoint::new(path, integrity::modified(&metadata), is_state),
        integrity::file_flaw(path)?,
    ))
}

impl Scan<'_> {
    fn directory(&mut self, dir: &Path, depth: u32, in_code: bool) -> io::Result<()> {
        let mut shards: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        let mut here = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let (path, name) = (
                entry.path(),
                entry.file_name().to_string_lossy().into_owned(),
            );
            if name.starts_with('.') || [META_DIR, "wandb", "__pycache__"].contains(&name.as_str())
            {
                continue;
            }
            if let Some(index) = names::index_of_shard(&name).filter(|_| !self.wants_shards(&path))
            {
                shards.entry(dir.join(index)).or_default().push(path);
                continue;
            }
            // A live trainer rotates its checkpoints away while we look.
            match optional(self.entry(&path, entry.file_type()?, depth, in_code)) {
                Ok(judged) => here.extend(judged.flatten()),
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && !names::mentions_checkpoint(&name)
                        && path.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        let has_state = |checkpoint: &Checkpoint| checkpoint.path.join(TRAINER_STATE).exists();
        let is_step =
            |checkpoint: &Checkpoint| names::family(&name_of(&checkpoint.path)) == "checkpoint-#";
        let hugging_face = here
            .iter()
            .any(|(checkpoint, _)| is_step(checkpoint) && has_state(checkpoint));
        // One step may be several files: weights and optimiser, or one for each rank.
        let step = |file: &Checkpoint| file.number.zip(names::extension(&name_of(&file.path)));
        let torn_steps: HashMap<_, _> = here
            .iter()
            .filter(|(_, flaw)| flaw.is_some())
            .filter_map(|(torn, _)| Some((step(torn)?, name_of(&torn.path))))
            .collect();
        for (mut checkpoint, mut flaw) in here {
            flaw = flaw.or_else(|| {
                torn_steps
                    .get(&step(&checkpoint)?)
                    .map(|name| format!("{name} of the same step is torn"))
            });
            checkpoint.shards = shards.remove(&checkpoint.path).unwrap_or_default();
            for shard in &checkpoint.shards {
                let shard_flaw = optional(integrity::file_flaw(shard))?.flatten();
                flaw = flaw.or(shard_flaw.map(|flaw| format!("{}: {flaw}", name_of(shard))));
            }
            if hugging_face && is_step(&checkpoint) && !has_state(&checkpoint) {
                flaw = flaw.or(Some(format!("it has no {TRAINER_STATE}")));
            }
            match flaw {
                Some(flaw) => self.found.torn.push((checkpoint, flaw)),
                None => self.found.whole.push(checkpoint),
            }
        }
        Ok(())
    }

    fn entry(
        &mut self,
        path: &Path,
        kind: std::fs::FileType,
        depth: u32,
        in_code: bool,
    ) -> io::Result<Option<(Checkpoint, Option<Flaw>)>> {
        let name = name_of(path);
        let matches = self
            .pattern
            .map(|pattern| pattern.matches(path.strip_prefix(self.root).unwrap_or(path)));
        let is_file_name = matches.unwrap_or_else(|| names::extension(&name).is_some());
        let mut is_dir = kind.is_dir();
        if kind.is_symlink() {
            let (target, root) = (path.canonicalize().ok(), self.root.canonicalize()?);
            let leaves = target
                .as_ref()
                .is_some_and(|target| !target.starts_with(&root) && !root.starts_with(target));
            // In frozen code, links lead to the snapshot and to inputs, which the run did not write.
            if in_code && fs::read_link(path)?.is_absolute() && (leaves || target.is_none()) {
                return Ok(None);
            }
            if is_file_name || names::is_pointer(&name) || name == "last" {
                self.found.pointers.push(Pointer::read(path)?);
                return Ok(None);
            }
            // Other links out of a run lead to data sets, whose `.pt` files are no checkpoints.
            let is_output = names::mentions_checkpoint(&name)
                || ["out", "output", "outputs", "models"].contains(&name.as_str());
            is_dir = leaves && (is_output || self.pattern.is_some()) && path.is_dir();
        } else if kind.is_file() && names::is_pointer(&name) {
            self.found.pointers.push(Pointer::read(path)?);
            return Ok(None);
        }
        if (kind.is_file() || is_dir) && is_file_name {
            let (mut checkpoint, flaw) = judge(path)?;
            checkpoint.is_state |= matches.is_some();
            return Ok(Some((checkpoint, flaw)));
        }
        if !is_dir
            || path.join(META_DIR).is_dir() && path.join(META_DIR).join("record.json").exists()
        {
            return Ok(None);
        }
        if matches.is_none()
            && let Some(contents) = step_directory(path, depth)?
        {
            return Ok(Some((
                Checkpoint::new(path, contents.modified, true),
                contents.flaw(path),
            )));
        }
        if depth < DEPTH {
            self.directory(path, depth + 1, in_code || is_frozen_code(path))?;
        }
        Ok(None)
    }

    /// A pattern that matches shards and not their index means the shards themselves.
    fn wants_shards(&self, shard: &Path) -> bool {
        let index =
            shard.with_file_name(names::index_of_shard(&name_of(shard)).unwrap_or_default());
        self.pattern.is_some_and(|pattern| {
            !pattern.matches(index.strip_prefix(self.root).unwrap_or(&index))
        })
    }
}

/// The contents of `dir`, if it is one checkpoint rather than a place for them.
fn step_directory(dir: &Path, depth: u32) -> io::Result<Option<Contents>> {
    let name = name_of(dir);
    let family = names::family(&name);
    let prefix = family
        .strip_suffix('#')
        .map(|prefix| prefix.trim_end_matches(['_', '-', '=']));
    let certain = name.contains(".orbax-checkpoint-tmp")
        || matches!(
            prefix,
            Some("checkpoint" | "tmp-checkpoint" | "ckpt" | "global_step")
        )
        || family == "iter_#" && name.len() == 12;
    let among_checkpoints = depth == 0
        || dir
            .parent()
            .is_some_and(|parent| names::mentions_checkpoint(&name_of(parent)));
    let likely = matches!(prefix, Some("step" | "iter" | "epoch"))
        || prefix == Some("") && among_checkpoints;
    let shows = |name: &str| {
        name.ends_with(".distcp")
            || prefix.is_some() && ["_CHECKPOINT_METADATA", "commit_success.txt"].contains(&name)
    };
    if certain
        || fs::read_dir(dir)?
            .flatten()
            .any(|entry| shows(&entry.file_name().to_string_lossy()))
    {
        return Contents::read(dir).map(Some);
    }
    // A bare number may also be a seed or a job, with checkpoints of its own inside.
    let holds_steps = |contents: &Contents| {
        let is_step =
            |name: &String| names::extension(name).is_some() && names::is_training_state(name);
        prefix == Some("")
            && contents.names.iter().any(|name| {
                is_step(name) || name == "checkpoints" || name.starts_with("checkpoint-")
            })
    };
    Ok(likely
        .then(|| Contents::read(dir))
        .transpose()?
        .filter(|contents| contents.has_state && !holds_steps(contents)))
}

fn is_frozen_code(dir: &Path) -> bool {
    dir.ends_with("code") && dir.with_file_name(META_DIR).join("code.json").exists()
}

pub fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
