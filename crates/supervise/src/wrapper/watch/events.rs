//! From inotify's reports to events about checkpoints.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use rustix::io::Errno;
use slurmline_checkpoint::{Classifier, Role, WatchList};
use slurmline_core::files;

use super::directories::{Directories, Kind};
use super::loads::ReadEvent;
use super::tracker::{FileEvent, WrittenFile};

/// How many entries of a new directory are looked at. One that comes with more holds data.
const MAX_LISTED_ENTRIES: usize = 1000;

const MAX_UNRELATED: usize = 1000;

const BUFFER_BYTES: usize = 16 * 1024;

const LOAD_EVENTS: WatchFlags = WatchFlags::OPEN
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE);

/// What has happened since the last look.
#[derive(Default)]
pub struct News {
    pub events: Vec<FileEvent>,
    /// The directories that this node has made. Other nodes may write there, and cannot see that.
    pub directories: Vec<PathBuf>,
}

/// The watches of one node.
pub struct Events<'a> {
    inotify: BorrowedFd<'a>,
    root: PathBuf,
    classifier: Classifier,
    directories: Directories<'a>,
    /// The watches on the files that the trainer may resume from.
    loadable: HashSet<i32>,
    /// There is a checkpoint whose name says so. Files that merely might be one are then data.
    knows_named: bool,
    /// The paths, without their digits, of files that belong to no save. To judge a name takes
    /// longer than all else, and data files differ only in their numbers.
    unrelated: HashSet<Vec<u8>>,
}

impl<'a> Events<'a> {
    /// Starts to watch what `list` names.
    pub fn start(inotify: BorrowedFd<'a>, list: &WatchList) -> Result<Self> {
        let mut events = Self {
            inotify,
            root: list.root.clone(),
            classifier: list.classifier()?,
            directories: Directories::new(inotify),
            loadable: HashSet::new(),
            knows_named: list.offered_role == Some(Role::Named),
            unrelated: HashSet::new(),
        };
        // The trainer may have yet to make the checkpoint directory.
        for dir in list.root.ancestors() {
            if events.watch(dir)? {
                break;
            }
        }
        for dir in &list.directories {
            events.watch(dir)?;
        }
        events.directories.keep_way_to(&list.root);
        for file in &list.loadable {
            let watch = inotify::add_watch(inotify, file, LOAD_EVENTS);
            let watch = watch.with_context(|| format!("cannot watch {}", file.display()))?;
            events.loadable.insert(watch);
            events.directories.keep_way_to(file);
        }
        Ok(events)
    }

    /// Starts to watch `dir`. False if it is not there or not ours to read, or there is no room.
    pub fn watch(&mut self, dir: &Path) -> Result<bool> {
        let mut kind = Kind::Container;
        let inside = dir.strip_prefix(&self.root).map(|dir| dir.join("file"));
        if inside.is_ok_and(|file| self.classifier.file(&file).is_some()) {
            kind = Kind::Checkpoint;
        }
        match self.directories.add(dir, kind) {
            Err(error) if is_out_of_reach(&error) => Ok(false),
            result => result.with_context(|| format!("cannot watch {}", dir.display())),
        }
    }

    pub fn stop_watching_loads(&mut self) {
        for watch in self.loadable.drain() {
            let _ = inotify::remove_watch(self.inotify, watch);
        }
    }

    /// Takes all that inotify has to report. It fails if events were lost.
    pub fn read(&mut self) -> Result<News> {
        let mut news = News::default();
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(self.inotify, &mut buffer);
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return Ok(news),
                Err(Errno::INTR) => continue,
                Err(error) => return Err(error.into()),
            };
            let (watch, flags) = (event.wd(), event.events());
            ensure!(
                !flags.contains(ReadFlags::QUEUE_OVERFLOW),
                "files changed faster than they could be followed"
            );
            if flags.contains(ReadFlags::IGNORED) {
                self.directories.remove(watch);
            } else if self.loadable.contains(&watch) {
                news.events.push(FileEvent::Read(watch, read_event(flags)));
            } else if let Some(dir) = self.directories.path(watch)
                && let Some(name) = event.file_name()
            {
                let path = dir.join(OsStr::from_bytes(name.to_bytes()));
                self.on_entry(watch, path, flags, &mut news)?;
            }
        }
    }

    fn on_entry(
        &mut self,
        watch: i32,
        path: PathBuf,
        flags: ReadFlags,
        news: &mut News,
    ) -> Result<()> {
        let is_new = flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
        if flags.contains(ReadFlags::ISDIR) {
            if is_new {
                self.directories.on_noise(watch);
                self.on_new_directory(path, news)?;
            }
            return Ok(());
        }
        if !is_new && !flags.contains(ReadFlags::MODIFY) {
            news.events.push(FileEvent::Closed(path));
            return Ok(());
        }
        let file = self.classify(&path);
        if is_new {
            match &file {
                Some(file) if file.kind.role == Role::Named => self.directories.keep_way_to(&path),
                _ => self.directories.on_noise(watch),
            }
        }
        let Some(file) = file else {
            if is_new && self.is_link_to_saves(&path) {
                self.on_new_link(path, news)?;
            }
            return Ok(());
        };
        news.events.push(if flags.contains(ReadFlags::MODIFY) {
            FileEvent::Writing(file)
        } else if flags.contains(ReadFlags::CREATE)
            && (file.kind.role == Role::Sidecar || is_empty_file(&path))
        {
            // A link is created too, and is never closed.
            FileEvent::Writing(file)
        } else {
            FileEvent::Appeared(file)
        });
        Ok(())
    }

    /// Whether `path` is a link such as `checkpoints`, to a directory somewhere else.
    fn is_link_to_saves(&self, path: &Path) -> bool {
        let has_right_name = self.root.starts_with(path)
            || (path.extension().is_none()
                && (path.strip_prefix(&self.root))
                    .is_ok_and(|relative| self.classifier.may_lead_to_saves(relative)));
        if !has_right_name || !path.is_symlink() {
            return false;
        }
        // One that leads to a directory beside or above it would show that a second time.
        match (path.canonicalize(), path.with_file_name("").canonicalize()) {
            (Ok(target), Ok(parent)) => {
                self.root.starts_with(path)
                    || !(target.starts_with(&parent) || parent.starts_with(&target))
            }
            _ => false,
        }
    }

    /// Watches what `link` leads to. The files there are not new, and so are no save.
    fn on_new_link(&mut self, link: PathBuf, news: &mut News) -> Result<()> {
        let mut behind = News::default();
        self.on_new_directory(link, &mut behind)?;
        news.directories.append(&mut behind.directories);
        Ok(())
    }

    /// Watches `dir`, and makes up for what has happened in it before that.
    fn on_new_directory(&mut self, dir: PathBuf, news: &mut News) -> Result<()> {
        let is_wanted = match dir.strip_prefix(&self.root) {
            Ok(relative) => dir == self.root || self.classifier.may_hold_saves(relative),
            Err(_) => self.root.starts_with(&dir),
        };
        if !is_wanted || !self.watch(&dir)? {
            return Ok(());
        }
        self.directories.keep_way_to(&self.root);
        let Some(entries) = files::optional(fs_err::read_dir(&dir))? else {
            return Ok(());
        };
        news.directories.push(dir);
        for entry in entries.take(MAX_LISTED_ENTRIES).flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.on_new_directory(entry.path(), news)?;
            } else if self.is_link_to_saves(&entry.path()) {
                self.on_new_link(entry.path(), news)?;
            } else if let Some(file) = self.classify(&entry.path()) {
                news.events.push(FileEvent::Appeared(file));
            }
        }
        Ok(())
    }

    fn classify(&mut self, path: &Path) -> Option<WrittenFile> {
        let shape = without_numbers(path);
        if self.unrelated.contains(&shape) {
            return None;
        }
        match self.classifier.file(path.strip_prefix(&self.root).ok()?) {
            Some(kind) if kind.role != Role::Possible || !self.knows_named => {
                self.knows_named |= kind.role == Role::Named;
                let path = path.to_owned();
                Some(WrittenFile { path, kind })
            }
            _ => {
                if self.unrelated.len() < MAX_UNRELATED {
                    self.unrelated.insert(shape);
                }
                None
            }
        }
    }
}

fn without_numbers(path: &Path) -> Vec<u8> {
    let mask = |byte: &u8| if byte.is_ascii_digit() { b'0' } else { *byte };
    path.as_os_str().as_bytes().iter().map(mask).collect()
}

fn read_event(flags: ReadFlags) -> ReadEvent {
    if flags.contains(ReadFlags::OPEN) {
        ReadEvent::Opened
    } else if flags.contains(ReadFlags::MODIFY) {
        ReadEvent::Changed
    } else {
        ReadEvent::Closed
    }
}

fn is_empty_file(path: &Path) -> bool {
    let metadata = path.symlink_metadata();
    metadata.is_ok_and(|it| it.is_file() && it.len() == 0)
}

fn is_out_of_reach(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
}
