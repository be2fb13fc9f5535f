//! A run root that several users submit to.
//!
//! Whoever may write in the root may write in its store too, whatever the umask of the user who
//! made that. Everything inside the store is one user's.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;

use crate::files;
use crate::store::{self, RunRoot};

const GROUP_MAY_WRITE: u32 = 0o020;
const OTHERS_MAY_WRITE: u32 = 0o002;
const ALL_FOR_GROUP: u32 = 0o070;
const ALL_FOR_OTHERS: u32 = 0o007;
/// Only an entry's owner may then remove or rename it.
const STICKY: u32 = 0o1000;
const WHOLE_MODE: u32 = 0o7777;

/// Makes the store of `root` unless it exists, and opens it to all who may write in the root.
pub fn create_store(root: RunRoot) -> Result<()> {
    files::create_ignored(&root.store())?;
    share_like_parent(&root.store());
    Ok(())
}

/// Makes `dir`, with the directories between it and `root`. They will hold other users' runs too.
pub fn create_dirs_below(root: &Path, dir: &Path) -> io::Result<()> {
    let is_new = |dir: &&Path| dir.starts_with(root) && *dir != root && !dir.exists();
    let new_dirs: Vec<&Path> = dir.ancestors().take_while(is_new).collect();
    fs::create_dir_all(dir)?;
    for dir in new_dirs.into_iter().rev() {
        share_like_parent(dir);
    }
    Ok(())
}

/// Lets those add to our directory `dir` who may add to its parent.
///
/// If that fails, the user's own jobs still work, and a teammate is told at submit.
pub fn share_like_parent(dir: &Path) {
    let (Ok(own), Some(Ok(parent))) = (dir.metadata(), dir.parent().map(Path::metadata)) else {
        return;
    };
    if own.uid() != own_uid() {
        return;
    }
    let mut mode = own.mode() & WHOLE_MODE;
    if parent.mode() & OTHERS_MAY_WRITE != 0 {
        mode |= STICKY | ALL_FOR_GROUP | ALL_FOR_OTHERS;
    } else if parent.mode() & GROUP_MAY_WRITE != 0
        && (own.gid() == parent.gid() || chown(dir, None, Some(parent.gid())).is_ok())
    {
        mode |= STICKY | ALL_FOR_GROUP;
    }
    if mode != own.mode() & WHOLE_MODE {
        let _ = fs::set_permissions(dir, Permissions::from_mode(mode));
    }
}

/// The directory of the store that the user has for the purpose of `usual`: that one itself, unless
/// another user has made it.
///
/// So no job depends on a teammate's copy of a program or of code.
pub fn own_dir(usual: PathBuf) -> PathBuf {
    match usual.metadata() {
        Ok(metadata) if metadata.uid() != own_uid() => store::dir_of_user(&usual, own_uid()),
        _ => usual,
    }
}

fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}
