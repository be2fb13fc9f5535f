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
use super::named::Named;

/// Our copies that are of no more use and, with `keep`, the older checkpoints. The run has ended in
/// `state`, and is the latest of its directory.
pub fn spare(
    run: &Run,
    state: State,
    keep: Option<NonZeroUsize>,
    named: &Named,
) -> Result<Vec<Item>> {
    let files = run.files();
    let search = || Search::new(&run.dir, &run.job.settings_layer().parse()?);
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
                kind: Kind::Checkpoint,
                paths,
                bytes: 0,
                used_at: None,
            });
        }
    }
    items.retain(|item| {
        let mut paths = item.paths.iter();
        paths.all(|path| real_path_inside(path, &run.dir).is_some_and(|it| !named.includes(&it)))
    });
    Ok(items)
}

/// The real path of `path`, if that is in `run_dir`, behind no link and in no other run.
fn real_path_inside(path: &Path, run_dir: &Path) -> Option<PathBuf> {
    let real = run_dir
        .canonicalize()
        .ok()?
        .join(path.strip_prefix(run_dir).ok()?);
    let mut dirs = path.ancestors().take_while(|dir| *dir != run_dir);
    let is_own =
        path.canonicalize().ok()? == real && !dirs.any(|dir| RunDir::new(dir).record().exists());
    is_own.then_some(real)
}
