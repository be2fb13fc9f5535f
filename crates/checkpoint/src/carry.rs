//! Copying a checkpoint into a new run: once, whole, and never as a hard link, since trainers
//! overwrite in place.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;

use super::pointer::Pointer;
use super::repair::restorer;
use super::scan::{self, name_of};
use super::{Checkpoint, Inventory, Pattern, Search, names};
use slurmline_core::options::Options;
use slurmline_core::store::META_DIR;
use slurmline_core::{fail, files};

/// `carried.json`: what was copied in, relative to the run directory, with the time that each copy had.
#[derive(Default)]
pub struct Carried {
    run_dir: PathBuf,
    ledger: BTreeMap<PathBuf, i64>,
}

impl Carried {
    /// Of the run that `dir` is in, if any.
    pub fn read(dir: &Path) -> Result<Self> {
        let Some(run_dir) = dir
            .ancestors()
            .take(6)
            .find(|dir| dir.join(META_DIR).is_dir())
        else {
            return Ok(Self::default());
        };
        Ok(Self {
            run_dir: run_dir.to_owned(),
            ledger: files::read_json(&ledger_path(run_dir))?.unwrap_or_default(),
        })
    }

    pub fn lists(&self, path: &Path) -> bool {
        self.ledger.contains_key(self.key(path))
    }

    /// Whether it is a copy that has not been written to since.
    pub fn has(&self, checkpoint: &Checkpoint) -> bool {
        self.ledger.get(self.key(&checkpoint.path)) == Some(&checkpoint.modified)
    }

    /// Copies unless `to` exists, as it does when a killed attempt got that far.
    fn place(&mut self, from: &Path, to: &Path) -> Result<()> {
        if !to.exists() {
            fs::create_dir_all(to.parent().unwrap_or(to))?;
            files::replace_with(to, |temporary| copy(from, temporary))?;
        }
        let modified = scan::judge(to)?.0.modified;
        if from != to && modified == scan::judge(from)?.0.modified {
            self.ledger.insert(self.key(to).to_owned(), modified);
        }
        Ok(())
    }

    fn write(&self) -> Result<()> {
        files::replace(
            &ledger_path(&self.run_dir),
            serde_json::to_vec(&self.ledger)?,
        )
    }

    fn key<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.run_dir).unwrap_or(path)
    }
}

/// The checkpoint that a `--resume-from` path is, points at or holds.
pub fn resolve_source(path: &Path) -> Result<Checkpoint> {
    if !path.exists() {
        fail!("--resume-from {} does not exist", path.display();
            "name a checkpoint, or a pointer file such as last_checkpoint");
    }
    let mut source = path.to_owned();
    if Pointer::looks_like_one(path) {
        match Pointer::read(path)?.target.filter(|target| target.exists()) {
            Some(target) => source = target,
            None => {
                fail!("{} names nothing that exists", path.display(); "name the checkpoint itself")
            }
        }
    } else if path.is_dir() && names::number(&name_of(path)).is_none()
        || path.join(META_DIR).is_dir()
    {
        let inventory = Search {
            dir: path.to_owned(),
            pattern: None,
            finished: None,
        }
        .inventory()?;
        if let Some(chosen) = inventory.chosen().filter(|chosen| chosen.is_state) {
            return Ok(chosen.clone());
        }
    }
    match scan::judge(&source)? {
        (checkpoint, None) => Ok(checkpoint),
        (_, Some(flaw)) => {
            fail!("{} is torn: {flaw}", source.display(); "`slurm-checkpoint --all DIR` lists the good ones")
        }
    }
}

/// Copies `--resume-from` into the checkpoint directory. False if the run has a checkpoint of its own instead.
pub fn carry_file(source: &Path, run_dir: &Path, search: &Search) -> Result<bool> {
    let mut carried = Carried::read(run_dir)?;
    let is_own = |good: &Checkpoint| {
        good.is_state
            && !good.carried
            && (good.path.file_name() != source.file_name() || carried.lists(&good.path))
    };
    if search.inventory()?.good.iter().any(is_own) {
        return Ok(false);
    }
    let checkpoint = match resolve_source(source) {
        Err(_) if !carried.ledger.is_empty() => return Ok(true),
        other => other?,
    };
    let name = name_of(&checkpoint.path);
    if !carried.lists(&search.dir.join(&name)) {
        let beside = fs::read_dir(checkpoint.path.parent().unwrap_or(source))?
            .flatten()
            .map(|entry| entry.path());
        let shards =
            beside.filter(|path| names::index_of_shard(&name_of(path)).as_ref() == Some(&name));
        for path in shards.chain([checkpoint.path.clone()]) {
            carried.place(&path, &search.dir.join(name_of(&path)))?;
        }
        files::replace(&search.dir.join("last_checkpoint"), name)?;
        carried.write()?;
    }
    Ok(true)
}

/// Copies the old run's newest good checkpoint, its pointers and the `extra` globs to the same
/// places in `run_dir`, unless that has been done.
pub fn carry_run(
    old_dir: &Path,
    run_dir: &Path,
    options: &Options,
    extra: &[String],
    promised: bool,
) -> Result<()> {
    if ledger_path(run_dir).exists() {
        return Ok(());
    }
    let (inventory, mut carried) = (
        Search::new(old_dir, options)?.inventory()?,
        Carried::read(run_dir)?,
    );
    if promised && inventory.chosen().is_none() {
        fail!("the checkpoint in {} is gone", old_dir.display(); "restore it, or resume with --fresh");
    }
    carry_chosen(
        &inventory,
        old_dir,
        &Search::new(run_dir, options)?,
        &mut carried,
    )?;
    for glob in extra {
        carry_matches(&Pattern::new(glob)?, old_dir, old_dir, &mut carried)?;
    }
    carried.write()
}

/// A reflink or a copy of a file or tree, writable, with the times of the original.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let metadata = fs::metadata(from)?;
    if metadata.is_dir() {
        fs::create_dir(to)?;
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))
        });
    }
    reflink_copy::reflink_or_copy(from, to)
        .with_context(|| format!("cannot copy {}", from.display()))?;
    fs::set_permissions(
        to,
        PermissionsExt::from_mode(metadata.permissions().mode() | 0o200),
    )?;
    let file = std::fs::File::options().write(true).open(to)?;
    file.set_modified(metadata.modified()?)?;
    Ok(file.sync_all()?)
}

fn carry_chosen(
    inventory: &Inventory,
    old_dir: &Path,
    search: &Search,
    carried: &mut Carried,
) -> Result<()> {
    let run_dir = carried.run_dir.clone();
    // An absolute --checkpoint-dir is the same place for both runs.
    let Some(chosen) = inventory
        .chosen()
        .filter(|_| search.dir.starts_with(&run_dir))
    else {
        return Ok(());
    };
    let moved = |path: &Path| {
        path.strip_prefix(old_dir)
            .map_or(search.dir.join(name_of(path)), |inner| run_dir.join(inner))
    };
    // A trainer may read nothing but its fixed name, so that comes along, restored if it is torn.
    let is_fixed_name = |good: &&Checkpoint| {
        good.path.parent() == chosen.path.parent() && names::is_fixed(&name_of(&good.path))
    };
    let fixed = inventory
        .good
        .iter()
        .find(is_fixed_name)
        .map(|fixed| &fixed.path);
    for path in chosen.shards.iter().chain([&chosen.path]).chain(fixed) {
        carried.place(path, &moved(path))?;
    }
    for torn in inventory
        .torn
        .iter()
        .filter(|torn| restorer(torn, std::slice::from_ref(chosen)).is_some())
    {
        carried.place(&chosen.path, &moved(&torn.path))?;
    }
    for pointer in inventory.pointers.iter().chain(&inventory.broken_pointers) {
        let path = moved(&pointer.path);
        if path
            .parent()
            .is_some_and(|dir| moved(&chosen.path).starts_with(dir))
            && path != moved(&chosen.path)
        {
            pointer.write_like(&path, &moved(&chosen.path))?;
        }
    }
    Ok(())
}

fn carry_matches(
    pattern: &Pattern,
    dir: &Path,
    old_dir: &Path,
    carried: &mut Carried,
) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        let relative = path.strip_prefix(old_dir)?;
        if relative == Path::new(META_DIR)
            || entry.file_type()?.is_symlink() && (relative.starts_with("code") || !path.is_file())
        {
            continue;
        }
        if pattern.matches(relative) && relative != Path::new("code") {
            carried.place(&path, &carried.run_dir.join(relative))?;
        } else if path.is_dir() {
            carry_matches(pattern, &path, old_dir, carried)?;
        }
    }
    Ok(())
}

fn ledger_path(run_dir: &Path) -> PathBuf {
    run_dir.join(META_DIR).join("carried.json")
}
