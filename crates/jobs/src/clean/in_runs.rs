//! What can go from the directory of an ended run.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_checkpoint::Search;
use slurmline_core::history::State;
use slurmline_core::run::Run;
use slurmline_core::store::RunDir;
use slurmline_core::{files, fresh};

use super::item::{Item, Kind};

/// Our copies that are of no more use and, with `keep`, the older checkpoints. The run has ended in
/// `state`, and is the latest of its directory.
pub fn spare(run: &Run, state: State, keep: Option<NonZeroUsize>) -> Result<Vec<Item>> {
    let run_dir = fs_err::canonicalize(&run.dir)?;
    let files = RunDir::new(&run_dir);
    let search = || Search::new(&run_dir, &run.job.settings_layer().parse()?);
    let mut items = Vec::new();
    if fresh::exists(&files.last_good()) && search()?.last_good().is_redundant()? {
        items.push(Item::new(Kind::KeptCopy, files.last_good()));
    }
    if state == State::Finished {
        let kept = files::list(&files.all_not_loaded())?.into_iter();
        items.extend(kept.map(|dir| Item::new(Kind::KeptCopy, dir)));
    }
    if let Some(keep) = keep {
        for paths in search()?.surplus(keep)? {
            items.push(Item {
                paths,
                ..Item::new(Kind::Checkpoint, PathBuf::new())
            });
        }
    }
    items.retain(|item| item.paths.iter().all(|path| is_own(path, &run_dir)));
    for item in &mut items {
        item.run_dir = Some(run_dir.clone());
    }
    Ok(items)
}

/// Whether `path` is in `run_dir`, behind no link and in no other run.
fn is_own(path: &Path, run_dir: &Path) -> bool {
    let mut dirs = path.ancestors().take_while(|dir| *dir != run_dir);
    path.starts_with(run_dir)
        && path.canonicalize().is_ok_and(|real| real == path)
        && !dirs.any(|dir| RunDir::new(dir).record().exists())
}
