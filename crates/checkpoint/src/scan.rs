//! Walking a directory for checkpoints and pointers.
//!
//! This is no plain walk: the entries of a directory are judged together, and links are followed
//! or not by their names.

use std::collections::HashMap;
use std::fs::FileType;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use slurmline_core::files::optional;
use slurmline_core::glob::Pattern;
use slurmline_core::store::{META_DIR, RunDir};

use crate::checkpoint::{Checked, Checkpoint};
use crate::disk::{self, name_of};
use crate::flaw::Flaw;
use crate::integrity::{self, TRAINER_STATE};
use crate::pointer::Pointer;
use crate::{names, parallel, step_directory};

/// How many levels of directories below the root are searched.
const MAX_DEPTH: u32 = 6;
/// Directories that never hold a checkpoint of the run.
const SKIPPED: &[&str] = &[META_DIR, "wandb", "__pycache__"];
/// Links with these names lead to where the trainer saves.
const OUTPUT_LINKS: &[&str] = &["out", "output", "outputs", "models"];

/// What a scan found, in no particular order.
#[derive(Default)]
pub struct Found {
    /// The checkpoints with no flaw.
    pub complete: Vec<Checkpoint>,
    /// The others.
    pub incomplete: Vec<Incomplete>,
    /// The pointers, which have not been followed.
    pub pointers: Vec<Pointer>,
}

/// What is left of an interrupted save.
pub struct Incomplete {
    /// The checkpoint that it would have been.
    pub checkpoint: Checkpoint,
    /// What shows that it is incomplete.
    pub flaw: Flaw,
}

/// The checkpoints under `root`: those that `pattern` matches, or else those of a known convention.
pub fn scan(root: &Path, pattern: Option<&Pattern>) -> io::Result<Found> {
    let mut in_code = false;
    for dir in root.ancestors() {
        in_code = in_code || is_code_dir(dir)?;
    }
    let mut scan = Scan {
        root,
        pattern,
        found: Found::default(),
    };
    // The directory does not exist before the first save.
    optional(scan.directory(root, Place { depth: 0, in_code }))?;
    Ok(scan.found)
}

struct Scan<'a> {
    root: &'a Path,
    pattern: Option<&'a Pattern>,
    found: Found,
}

/// Where a directory is.
#[derive(Clone, Copy)]
struct Place {
    /// 0 for the root.
    depth: u32,
    /// It is in a run's view of its snapshot.
    in_code: bool,
}

/// What a symbolic link is to the search.
enum Link {
    Pointer,
    /// It is treated as the directory that it leads to.
    Directory,
    Unrelated,
}

impl Scan<'_> {
    fn directory(&mut self, dir: &Path, place: Place) -> io::Result<()> {
        let mut checkpoints = Vec::new();
        let mut files = Vec::new();
        let mut shards_by_index: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let path = entry.path();
            let name = name_of(&path);
            if name.starts_with('.') || SKIPPED.contains(&name.as_str()) {
                continue;
            }
            if let Some(index) = self.index_of_shard(dir, &name) {
                shards_by_index.entry(index).or_default().push(path);
                continue;
            }
            let kind = entry.file_type()?;
            if kind.is_file() && !names::is_pointer(&name) {
                if self.has_checkpoint_name(&path) {
                    files.push(path);
                }
                continue;
            }
            // A running trainer removes its old checkpoints while we look.
            match optional(self.entry(&path, kind, place)) {
                Ok(Some(Some(checked))) => checkpoints.push(checked),
                Ok(_) => {}
                Err(error) if is_someone_elses(&path, &error) && path.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        for checked in parallel::map(&files, |file| optional(self.check(file))) {
            checkpoints.extend(checked?);
        }

        check_files_of_same_step(&mut checkpoints);
        for checked in &mut checkpoints {
            if let Some(shards) = shards_by_index.remove(&checked.checkpoint.path) {
                add_shards(checked, shards)?;
            }
        }
        check_trainer_states(&mut checkpoints)?;

        for Checked { checkpoint, flaw } in checkpoints {
            match flaw {
                Some(flaw) => self.found.incomplete.push(Incomplete { checkpoint, flaw }),
                None => self.found.complete.push(checkpoint),
            }
        }
        Ok(())
    }

    /// Returns a directory that is a checkpoint, notes an entry that is a pointer, and searches any
    /// other directory.
    fn entry(&mut self, path: &Path, kind: FileType, place: Place) -> io::Result<Option<Checked>> {
        let mut is_dir = kind.is_dir();
        let mut is_pointer = kind.is_file() && names::is_pointer(&name_of(path));
        if kind.is_symlink() {
            match self.classify_link(path, place)? {
                Link::Pointer => is_pointer = true,
                Link::Directory => is_dir = true,
                Link::Unrelated => return Ok(None),
            }
        }
        if is_pointer {
            self.found.pointers.push(Pointer::read(path)?);
            return Ok(None);
        }
        if is_dir && self.has_checkpoint_name(path) {
            return self.check(path).map(Some);
        }
        if is_dir {
            return self.subdirectory(path, place);
        }
        Ok(None)
    }

    /// Checks a file or directory that has a checkpoint's name.
    fn check(&self, path: &Path) -> io::Result<Checked> {
        let mut checked = Checked::read(path)?;
        // The user's pattern outranks what we would guess from the name.
        if self.pattern.is_some() {
            checked.checkpoint.is_training_state = true;
        }
        Ok(checked)
    }

    fn subdirectory(&mut self, dir: &Path, parent: Place) -> io::Result<Option<Checked>> {
        let is_another_run = disk::exists(&RunDir::new(dir).record())?;
        if is_another_run {
            return Ok(None);
        }
        if self.pattern.is_none()
            && let Some(contents) = step_directory::recognize(dir, self.root)?
        {
            return Checked::directory(dir, &contents).map(Some);
        }
        if parent.depth < MAX_DEPTH {
            let place = Place {
                depth: parent.depth + 1,
                in_code: parent.in_code || is_code_dir(dir)?,
            };
            self.directory(dir, place)?;
        }
        Ok(None)
    }

    fn classify_link(&self, link: &Path, place: Place) -> io::Result<Link> {
        let name = name_of(link);
        let is_pointer =
            self.has_checkpoint_name(link) || names::is_pointer(&name) || name == "last";
        // Other links out of a run lead to data sets, whose `.pt` files are no checkpoints.
        let may_lead_to_output = self.pattern.is_some()
            || names::mentions_checkpoint(&name)
            || OUTPUT_LINKS.contains(&name.as_str());
        if !is_pointer && !may_lead_to_output {
            return Ok(Link::Unrelated);
        }

        let target = match disk::real_path(link) {
            // If it is a pointer, following it reports the error.
            Err(error) if is_someone_elses(link, &error) => None,
            other => other?,
        };
        let root = fs::canonicalize(self.root)?;
        let stays_near = target
            .as_ref()
            .is_some_and(|target| target.starts_with(&root) || root.starts_with(target));
        // In the view of a snapshot, absolute links lead to the snapshot and to inputs, which the
        // run did not write.
        if place.in_code && !stays_near && fs::read_link(link)?.is_absolute() {
            return Ok(Link::Unrelated);
        }
        if is_pointer {
            return Ok(Link::Pointer);
        }
        // What is below the root is searched anyway, and what is above it would lead in a circle.
        match target {
            Some(target) if !stays_near && disk::is_dir(&target)? => Ok(Link::Directory),
            _ => Ok(Link::Unrelated),
        }
    }

    fn has_checkpoint_name(&self, path: &Path) -> bool {
        match self.pattern {
            Some(pattern) => pattern.matches(disk::relative_to(path, self.root)),
            None => names::extension(&name_of(path)).is_some(),
        }
    }

    /// The index file that the entry `name` of `dir` belongs to, if it is a shard.
    ///
    /// A pattern that does not match the index means the shards themselves.
    fn index_of_shard(&self, dir: &Path, name: &str) -> Option<PathBuf> {
        let index = dir.join(names::index_of_shard(name)?);
        if self.pattern.is_some() && !self.has_checkpoint_name(&index) {
            return None;
        }
        Some(index)
    }
}

/// Whether `error` only says that `path` is no business of the run's, as `lost+found` is not.
fn is_someone_elses(path: &Path, error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && !names::mentions_checkpoint(&name_of(path))
}

/// Whether `dir` is a run's view of its snapshot.
fn is_code_dir(dir: &Path) -> io::Result<bool> {
    match RunDir::of_code(dir) {
        Some(run_dir) => disk::exists(&run_dir.code_layout()),
        None => Ok(false),
    }
}

/// What the files that one save writes into one directory have in common.
#[derive(PartialEq, Eq, Hash)]
struct Step {
    number: u64,
    extension: &'static str,
}

impl Step {
    fn of(checkpoint: &Checkpoint) -> Option<Self> {
        Some(Self {
            number: checkpoint.number?,
            extension: names::extension(&checkpoint.name())?,
        })
    }
}

/// One step may be several files: weights and optimiser, or one for each rank. If one of them is
/// incomplete, all are.
fn check_files_of_same_step(siblings: &mut [Checked]) {
    let mut incomplete_names = HashMap::new();
    for checked in siblings.iter() {
        if checked.flaw.is_some()
            && let Some(step) = Step::of(&checked.checkpoint)
        {
            incomplete_names.insert(step, checked.checkpoint.name());
        }
    }
    for checked in siblings {
        if let Some(step) = Step::of(&checked.checkpoint)
            && let Some(name) = incomplete_names.get(&step)
        {
            checked.add_flaw(Flaw::SameStep { name: name.clone() });
        }
    }
}

fn add_shards(index: &mut Checked, shards: Vec<PathBuf>) -> io::Result<()> {
    for shard in &shards {
        if let Some(Some(flaw)) = optional(integrity::check_file(shard))? {
            index.add_flaw(flaw.in_file(&name_of(shard)));
        }
    }
    index.checkpoint.shards = shards;
    Ok(())
}

/// If one `checkpoint-N` has a trainer_state.json, they come from Hugging Face's `Trainer`, and
/// those without one are incomplete.
fn check_trainer_states(siblings: &mut [Checked]) -> io::Result<()> {
    let mut any_has_state = false;
    let mut without_state = Vec::new();
    for checked in siblings {
        if names::family(&checked.checkpoint.name()) != "checkpoint-#" {
            continue;
        }
        if disk::exists(&checked.checkpoint.path.join(TRAINER_STATE))? {
            any_has_state = true;
        } else {
            without_state.push(checked);
        }
    }
    if any_has_state {
        for checked in without_state {
            checked.add_flaw(Flaw::NoTrainerState);
        }
    }
    Ok(())
}
