//! Staging data on a node's own disk: once per node, never used half-made, and removed afterwards.

mod copy;
mod unpack;

use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use slurmline_core::{fail, files, paths};

/// Something to stage.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Source {
    pub path: PathBuf,
    /// It is a tar or tar.gz archive, whose contents are wanted.
    pub unpack: bool,
}

/// One owner's directory on a node's disk: `<stage dir>/slurmline-<uid>-<host>/<owner>`.
#[derive(Clone, Debug)]
pub struct Scratch {
    base: PathBuf,
    dir: PathBuf,
}

impl Source {
    /// Fails if the source cannot be staged, as far as that shows without reading it all.
    pub fn check(&self) -> Result<()> {
        let readable = rustix::fs::access(&self.path, rustix::fs::Access::READ_OK).is_ok();
        if !readable || !(self.path.is_file() || self.path.is_dir()) {
            fail!("cannot stage {}: it is missing or unreadable", self.path.display();
                "name a file or directory that the nodes can read");
        }
        if self.unpack {
            unpack::check(&self.path)
        } else {
            Ok(())
        }
    }

    fn key(&self) -> String {
        let hash = blake3::hash(self.path.as_os_str().as_bytes()).to_hex();
        format!(
            "{}{}",
            &hash[..12],
            if self.unpack { "-unpacked" } else { "" }
        )
    }

    fn name(&self) -> &std::ffi::OsStr {
        let archive = self
            .path
            .file_name()
            .and_then(|name| name.to_str()?.split('.').next())
            .filter(|stem| !stem.is_empty());
        archive
            .filter(|_| self.unpack)
            .map(AsRef::as_ref)
            .or(self.path.file_name())
            .unwrap_or("data".as_ref())
    }
}

impl Scratch {
    pub fn new(stage_dir: Option<&Path>, owner: &str) -> Self {
        let usual = ["SLURM_TMPDIR", "TMPDIR"]
            .into_iter()
            .filter_map(paths::variable)
            .map(PathBuf::from)
            .find(|dir| dir.is_dir());
        let disk = stage_dir
            .map(Path::to_owned)
            .or(usual)
            .unwrap_or_else(|| "/tmp".into());
        // Ranks take turns within a node only, so nodes keep apart even where the disk is shared after all.
        let base = disk.join(format!(
            "slurmline-{}-{}",
            rustix::process::geteuid().as_raw(),
            paths::hostname()
        ));
        Self {
            dir: base.join(owner),
            base,
        }
    }

    /// The directory whose entries are named for their owners, if it is there and ours.
    pub fn base(&self) -> Option<&Path> {
        let is_ours = |dir: std::fs::Metadata| {
            dir.is_dir() && dir.uid() == rustix::process::geteuid().as_raw()
        };
        self.base
            .symlink_metadata()
            .is_ok_and(is_ours)
            .then_some(&self.base)
    }

    pub fn create(&self) -> Result<&Path> {
        fs::create_dir_all(self.base.parent().unwrap_or(&self.base))
            .context("choose another directory with --stage-dir")?;
        let made = std::fs::DirBuilder::new().mode(0o700).create(&self.base);
        if self.base().is_none() {
            let why = made
                .err()
                .map_or(String::new(), |error| format!(": {error}"));
            fail!("cannot make {} this user's own{why}", self.base.display();
                "choose another directory with --stage-dir");
        }
        fs::create_dir_all(&self.dir)?;
        Ok(&self.dir)
    }

    /// The path of the copy, which is made unless it is there. Of several callers one copies and the
    /// others wait; if that one dies, the next takes over.
    pub fn stage(&self, source: &Source) -> Result<PathBuf> {
        let ready = self.create()?.join(source.key());
        if !ready.exists() {
            let _turn = take_turn(&ready)?;
            if !ready.exists() {
                self.make(source, &ready)
                    .with_context(|| format!("cannot stage {}", source.path.display()))?;
            }
        }
        Ok(ready.join(source.name()))
    }

    /// Whether anything in `source` has changed since it was copied.
    pub fn is_outdated(&self, source: &Source) -> bool {
        fn changed_since(path: &Path, file: &std::fs::Metadata, time: (i64, i64)) -> bool {
            let inside = || std::fs::read_dir(path).into_iter().flatten().flatten();
            (file.ctime(), file.ctime_nsec()) > time
                || file.is_dir()
                    && inside().any(|entry| {
                        entry
                            .metadata()
                            .is_ok_and(|file| changed_since(&entry.path(), &file, time))
                    })
        }
        // The copy's directory was last written to when the copying began.
        let began = self
            .dir
            .join(source.key())
            .metadata()
            .map(|dir| (dir.mtime(), dir.mtime_nsec()));
        let is_repointed = |began| {
            source.path.ancestors().any(|path| {
                path.symlink_metadata()
                    .is_ok_and(|link| link.is_symlink() && changed_since(path, &link, began))
            })
        };
        began.is_ok_and(|began| {
            is_repointed(began)
                || source
                    .path
                    .metadata()
                    .is_ok_and(|file| changed_since(&source.path, &file, began))
        })
    }

    /// Removes the copy of `source`, or the copy that `source` is. False if there was none.
    pub fn clean(&self, source: &Source) -> Result<bool> {
        let copy = source
            .path
            .parent()
            .filter(|dir| dir.parent() == Some(&self.dir));
        let ready = copy.map_or(self.dir.join(source.key()), Path::to_owned);
        if self.base().is_none() || !ready.exists() {
            return Ok(false);
        }
        let _turn = take_turn(&ready)?;
        discard(&ready)?;
        // It stays while it holds other copies.
        let _ = std::fs::remove_dir(&self.dir);
        Ok(true)
    }

    /// Removes all that this owner has on the node.
    pub fn remove(&self) -> Result<()> {
        self.base().map_or(Ok(()), |_| discard(&self.dir))
    }

    fn make(&self, source: &Source, ready: &Path) -> Result<()> {
        source.check()?;
        let partial = ready.with_extension("partial");
        discard(&partial)?;
        fs::create_dir(&partial)?;
        let target = partial.join(source.name());
        let made = if source.unpack {
            unpack::unpack(&source.path, &target)
        } else {
            copy::copy(&source.path, &target)
        };
        let placed = made.and_then(|()| Ok(fs::rename(&partial, ready)?));
        discard(&partial).and(placed)
    }
}

/// Removes a tree of ours. It is renamed first, so that a kill halfway leaves nothing that looks whole.
pub fn discard(dir: &Path) -> Result<()> {
    let doomed = PathBuf::from(format!("{}{DOOMED}", dir.display()));
    files::remove(&doomed)?;
    if files::optional(fs::rename(dir, &doomed))?.is_some() {
        files::remove(&doomed)?;
    }
    Ok(())
}

/// Ends the name of a directory that is being removed.
pub const DOOMED: &str = ".removing";

/// Waits until no other process on this node works on `path`.
///
/// The turn is an abstract socket: it is in no file system, and the kernel frees it however its holder dies.
fn take_turn(path: &Path) -> Result<UnixListener> {
    let name = format!(
        "slurmline-{}",
        blake3::hash(path.as_os_str().as_bytes()).to_hex()
    );
    let address = SocketAddr::from_abstract_name(name)?;
    loop {
        match UnixListener::bind_addr(&address) {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                // The holder accepts no one, so this read ends when the holder does.
                let _ = UnixStream::connect_addr(&address)
                    .and_then(|mut waiting| std::io::copy(&mut waiting, &mut std::io::sink()));
            }
            other => return other.context("cannot coordinate with the other ranks of this node"),
        }
    }
}

fn check_space(target: &Path, bytes: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(paths::existing(target))?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if bytes > free && disk.f_blocks > 0 {
        fail!("it needs {} of space, and {} has {} free", HumanBytes(bytes), paths::existing(target).display(), HumanBytes(free);
            "choose a larger disk with --stage-dir, or read the data where it is");
    }
    Ok(())
}
