//! Making a view on disk, in such a way that the next attempt can go on after a kill.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use serde::{Deserialize, Serialize};
use slurmline_core::audience::Audience;
use slurmline_core::files::optional;
use slurmline_core::record::Snapshot;
use slurmline_core::store::RunDir;
use slurmline_core::{fail, files};

use super::plan::{self, Link};

/// What [`RunDir::code_layout`] holds.
#[derive(Deserialize, Serialize)]
struct Layout {
    /// The snapshot that the view shows. `None` while the view is being made.
    snapshot: Option<PathBuf>,
    /// The links that are ours, as opposed to those that the run made.
    links: Vec<Link>,
    /// The files that were copied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    copies: Vec<PathBuf>,
}

/// Does the work of [`super::Code::lay_out`].
pub fn lay_out(
    snapshot: &Snapshot,
    run_dir: RunDir,
    working_dirs: &[&Path],
    scripts: &[PathBuf],
    extra_links: &[PathBuf],
) -> Result<()> {
    let view = run_dir.code();
    let layout_file = run_dir.code_layout();
    let earlier: Option<Layout> = files::read_json(&layout_file)?;
    if !is_dir(&snapshot.path)? {
        fail!(
            "the snapshot {} is gone",
            snapshot.path.display(),
            hint = "continue with today's code: slurm-resume JOB | slurm-snapshot - | slurm-submit"
        );
    }
    if let Some(earlier) = earlier {
        if earlier.snapshot.as_ref() == Some(&snapshot.path) && is_dir(&view)? {
            return Ok(());
        }
        remove_links(&view, &earlier.links)?;
        for copy in &earlier.copies {
            files::remove(&view.join(copy))?;
        }
    } else if optional(fs::metadata(&view))?.is_some() {
        fail!(
            "{} exists, and slurmline did not make it",
            view.display(),
            hint = "move it, or use another --run-dir"
        );
    }

    let plan = plan::plan(&view, snapshot, working_dirs, scripts, extra_links)?;
    // The links are listed before they are made, so that they are known to be ours after a kill.
    let mut layout = Layout {
        snapshot: None,
        links: plan.links,
        copies: plan.programs,
    };
    let audience = Audience::for_copy(&snapshot.path, run_dir.path())?;
    write(&layout, &layout_file, audience)?;
    fs::create_dir_all(&view)?;
    // The view shows the names of the snapshot's files.
    audience.restrict(&view)?;
    for dir in &plan.dirs {
        fs::create_dir_all(view.join(dir))?;
    }
    create_links(&view, &layout.links)?;
    for copy in &layout.copies {
        if optional(fs::symlink_metadata(view.join(copy)))?.is_none() {
            fs::copy(snapshot.path.join(copy), view.join(copy))?;
        }
    }
    layout.snapshot = Some(snapshot.path.clone());
    write(&layout, &layout_file, audience)
}

fn write(layout: &Layout, path: &Path, audience: Audience) -> Result<()> {
    let json = serde_json::to_vec(layout)?;
    match audience {
        Audience::Everyone => files::replace(path, json),
        Audience::Owner | Audience::Group(_) => files::replace_private(path, json),
    }
}

/// Removes those of `links` that the run has not replaced with something of its own.
fn remove_links(view: &Path, links: &[Link]) -> io::Result<()> {
    for link in links {
        let path = view.join(&link.path);
        let is_link = optional(fs::symlink_metadata(&path))?.is_some_and(|file| file.is_symlink());
        if is_link && fs::read_link(&path)? == link.target {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Creates `links`, except where the run has put something of its own.
fn create_links(view: &Path, links: &[Link]) -> io::Result<()> {
    for link in links {
        match fs::os::unix::fs::symlink(&link.target, view.join(&link.path)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            other => other?,
        }
    }
    Ok(())
}

/// Unlike [`Path::is_dir`], this does not take a read error for "no".
fn is_dir(path: &Path) -> io::Result<bool> {
    Ok(optional(fs::metadata(path))?.is_some_and(|file| file.is_dir()))
}
