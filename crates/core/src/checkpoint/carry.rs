//! Copying a checkpoint into a new run: once, whole, and never as a hard link, since trainers
//! overwrite in place.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;

use super::pointer::Pointer;
use super::scan::{self, name_of};
use super::{Checkpoint, Pattern, Search, Survey, names};
use crate::options::Options;
use crate::run::OURS;
use crate::{fail, files};

/// The carried checkpoints, relative to the run directory, with the time that each copy had.
/// Its presence means that the carrying is done.
type Ledger = BTreeMap<PathBuf, i64>;

/// The checkpoint that a `--resume-from` path is, points at or holds.
pub fn resolve_source(path: &Path) -> Result<Checkpoint> {
    if !path.exists() {
        fail!("--resume-from {} does not exist", path.display(); "name a checkpoint, or a pointer file such as last_checkpoint");
    }
    let mut source = path.to_owned();
    if Pointer::looks_like_one(path) {
        match Pointer::read(path)?.target.filter(|target| target.exists()) {
            Some(target) => source = target,
            None => fail!("{} names nothing that exists", path.display(); "name the checkpoint itself"),
        }
    } else if path.is_dir() && names::number(&name_of(path)).is_none() || path.join(OURS).is_dir() {
        let survey = Search { dir: path.to_owned(), pattern: None, finished: None }.survey()?;
        if let Some(chosen) = survey.chosen().filter(|chosen| chosen.is_state) {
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

/// Copies `--resume-from` into the checkpoint directory, unless the run already has its own.
pub fn carry_file(source: &Path, run_dir: &Path, search: &Search) -> Result<()> {
    once(run_dir, || {
        if search
            .survey()?
            .good
            .iter()
            .any(|good| good.is_state && good.path.file_name() != source.file_name())
        {
            return Ok(Vec::new());
        }
        let checkpoint = resolve_source(source)?;
        let copy = search.dir.join(name_of(&checkpoint.path));
        let copied = place(&checkpoint.path, &copy)?;
        files::replace(&search.dir.join("last_checkpoint"), name_of(&copy))?;
        Ok(copied.then_some(copy).into_iter().collect())
    })
}

/// Copies the old run's newest good checkpoint, its pointers and the `extra` globs to the same
/// places in `run_dir`.
pub fn carry_run(
    old_dir: &Path,
    run_dir: &Path,
    options: &Options,
    extra: &[String],
    promised: bool,
) -> Result<()> {
    once(run_dir, || {
        let survey = Search::new(old_dir, options)?.survey()?;
        if promised && survey.chosen().is_none() {
            fail!("the checkpoint in {} is gone", old_dir.display(); "restore it, or resume with --fresh");
        }
        for glob in extra {
            carry_matches(&Pattern::new(glob)?, old_dir, old_dir, run_dir)?;
        }
        Ok(carry_chosen(&survey, old_dir, run_dir, options)?.into_iter().collect())
    })
}

pub fn mark_carried(dir: &Path, checkpoints: &mut [Checkpoint]) -> Result<()> {
    let Some(run_dir) = dir.ancestors().take(6).find(|dir| dir.join(OURS).is_dir()) else { return Ok(()) };
    let ledger: Ledger = files::read_json(&ledger_path(run_dir))?.unwrap_or_default();
    for checkpoint in checkpoints {
        let copied = checkpoint.path.strip_prefix(run_dir).ok().and_then(|relative| ledger.get(relative));
        checkpoint.carried = copied == Some(&checkpoint.modified);
    }
    Ok(())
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
    reflink_copy::reflink_or_copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    fs::set_permissions(to, PermissionsExt::from_mode(metadata.permissions().mode() | 0o200))?;
    let file = std::fs::File::options().write(true).open(to)?;
    file.set_modified(metadata.modified()?)?;
    Ok(file.sync_all()?)
}

fn carry_chosen(
    survey: &Survey,
    old_dir: &Path,
    run_dir: &Path,
    options: &Options,
) -> Result<Option<PathBuf>> {
    let search = Search::new(run_dir, options)?;
    // An absolute --checkpoint-dir is the same place for both runs.
    let Some(chosen) = survey.chosen().filter(|_| search.dir.starts_with(run_dir)) else { return Ok(None) };
    let moved = |path: &Path| {
        path.strip_prefix(old_dir).map_or(search.dir.join(name_of(path)), |inner| run_dir.join(inner))
    };
    for path in chosen.shards.iter().chain([&chosen.path]) {
        place(path, &moved(path))?;
    }
    // A trainer that reads only its fixed name finds the good checkpoint under it.
    let is_fixed_name = |torn: &&Checkpoint| names::is_copy_of(&name_of(&chosen.path), &name_of(&torn.path));
    if let Some(torn) = survey.torn.iter().find(is_fixed_name) {
        place(&chosen.path, &moved(&torn.path))?;
    }
    for pointer in survey.pointers.iter().chain(&survey.broken_pointers) {
        let path = moved(&pointer.path);
        if path.parent().is_some_and(|dir| moved(&chosen.path).starts_with(dir))
            && path != moved(&chosen.path)
        {
            pointer.write_like(&path, &moved(&chosen.path))?;
        }
    }
    Ok(Some(moved(&chosen.path)))
}

fn carry_matches(pattern: &Pattern, dir: &Path, old_dir: &Path, run_dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        let relative = path.strip_prefix(old_dir)?;
        if relative == Path::new(OURS)
            || entry.file_type()?.is_symlink() && (relative.starts_with("code") || !path.is_file())
        {
            continue;
        }
        if pattern.matches(relative) && relative != Path::new("code") {
            place(&path, &run_dir.join(relative))?;
        } else if path.is_dir() {
            carry_matches(pattern, &path, old_dir, run_dir)?;
        }
    }
    Ok(())
}

fn once(run_dir: &Path, carry: impl FnOnce() -> Result<Vec<PathBuf>>) -> Result<()> {
    if ledger_path(run_dir).exists() {
        return Ok(());
    }
    let mut ledger = Ledger::new();
    for path in carry()? {
        ledger.insert(path.strip_prefix(run_dir).unwrap_or(&path).to_owned(), scan::judge(&path)?.0.modified);
    }
    files::replace(&ledger_path(run_dir), serde_json::to_vec(&ledger)?)
}

/// Copies unless `to` exists, as it does when a killed attempt got that far. True if it is there as a copy.
fn place(from: &Path, to: &Path) -> Result<bool> {
    if to.exists() {
        return Ok(scan::judge(from)?.0.modified == scan::judge(to)?.0.modified && from != to);
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    files::replace_with(to, |temporary| copy(from, temporary)).map(|()| true)
}

fn ledger_path(run_dir: &Path) -> PathBuf {
    run_dir.join(OURS).join("carried.json")
}
