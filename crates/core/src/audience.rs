//! Who may read a file, so that a copy of it can be kept from everyone else.

use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use fs_err as fs;

use crate::paths;

// Permission bits, in the place that they have for "others".
const READ: u32 = 0o4;
const ENTER: u32 = 0o1;

const OF_GROUP: u32 = 0o070;
const OF_OTHERS: u32 = 0o007;
const WHOLE_MODE: u32 = 0o7777;

/// The extended attribute that holds an access control list.
const ACL_ATTRIBUTE: &str = "system.posix_acl_access";

/// Those who may read something. Where permissions say more than this can, it names fewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Its owner alone.
    Owner,
    /// Also the group with this number.
    Group(u32),
    /// Every user.
    Everyone,
}

impl Audience {
    /// Who may read `path` by its own permissions, whatever directory it is in.
    pub fn of_entry(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let needed = if metadata.is_dir() {
            READ | ENTER
        } else {
            READ
        };
        Ok(Self::with_rights(needed, path, &metadata))
    }

    /// Who may read a copy of `source` in the directory `destination`, which need not exist.
    ///
    /// The directories above `source` count too, except those that also guard the copy.
    pub fn for_copy(source: &Path, destination: &Path) -> io::Result<Self> {
        let source = fs::canonicalize(source)?;
        let destination = fs::canonicalize(paths::existing(destination))?;
        let mut audience = Self::Everyone;
        for path in source.ancestors() {
            if destination.starts_with(path) {
                break;
            }
            audience = audience.and(if path == source {
                Self::of_entry(path)?
            } else {
                Self::with_rights(ENTER, path, &fs::metadata(path)?)
            });
        }
        Ok(audience)
    }

    /// Whether it includes all who can get into `dir`. Its owner's permissions are not looked at.
    pub fn includes_visitors_of(self, dir: &Path) -> bool {
        let is_only_for = |group, dir: &Path| {
            let metadata = dir.metadata();
            metadata.is_ok_and(|it| Self::with_rights(ENTER, dir, &it) == Self::Group(group))
        };
        match self {
            Self::Owner => false,
            Self::Group(group) => dir.ancestors().any(|dir| is_only_for(group, dir)),
            Self::Everyone => true,
        }
    }

    /// Takes all rights on `copy` from those who are not in this audience.
    ///
    /// Another user's file is left as it is.
    pub fn restrict(self, copy: &Path) -> io::Result<()> {
        if self == Self::Everyone {
            return Ok(());
        }
        let metadata = fs::metadata(copy)?;
        let mode = metadata.mode() & WHOLE_MODE;
        let narrowed = self.narrow(mode, metadata.gid());
        if narrowed != mode && metadata.uid() == rustix::process::geteuid().as_raw() {
            fs::set_permissions(copy, Permissions::from_mode(narrowed))?;
        }
        Ok(())
    }

    /// `mode` without the rights of those who are not in this audience, for a file of `group`.
    pub fn narrow(self, mode: u32, group: u32) -> u32 {
        match self {
            Self::Everyone => mode,
            Self::Group(own) if own == group => mode & !OF_OTHERS,
            Self::Group(_) | Self::Owner => mode & !(OF_GROUP | OF_OTHERS),
        }
    }

    /// Those who are in both audiences.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Everyone, narrower) | (narrower, Self::Everyone) => narrower,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }

    fn with_rights(needed: u32, path: &Path, metadata: &Metadata) -> Self {
        let of_others = metadata.mode();
        let of_group = metadata.mode() >> 3;
        if of_group & needed != needed {
            Self::Owner
        } else if of_others & needed == needed {
            Self::Everyone
        } else if has_acl(path) {
            // The group's bits are then the most that any entry of the list may give.
            Self::Owner
        } else {
            Self::Group(metadata.gid())
        }
    }
}

fn has_acl(path: &Path) -> bool {
    let mut only_the_size = [0_u8; 0];
    rustix::fs::getxattr(path, ACL_ATTRIBUTE, &mut only_the_size[..]).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_counts_unless_it_guards_the_copy_too() {
        let top = tempfile::tempdir().unwrap();
        let group = Audience::Group(top.path().metadata().unwrap().gid());
        let dir = top.path().join("dir");
        let file = dir.join("file");
        fs::create_dir(&dir).unwrap();
        fs::write(&file, "").unwrap();
        for (dir_mode, file_mode, outside, inside) in [
            (0o755, 0o644, Audience::Everyone, Audience::Everyone),
            (0o711, 0o644, Audience::Everyone, Audience::Everyone),
            (0o700, 0o644, Audience::Owner, Audience::Everyone),
            (0o750, 0o644, group, Audience::Everyone),
            (0o755, 0o640, group, group),
            (0o750, 0o600, Audience::Owner, Audience::Owner),
            (0o755, 0o604, Audience::Owner, Audience::Owner),
        ] {
            fs::set_permissions(&dir, Permissions::from_mode(dir_mode)).unwrap();
            fs::set_permissions(&file, Permissions::from_mode(file_mode)).unwrap();
            let for_copy_in = |dir: &Path| Audience::for_copy(&file, &dir.join("new")).unwrap();
            assert_eq!(
                for_copy_in(top.path()),
                outside,
                "{dir_mode:o} {file_mode:o}"
            );
            assert_eq!(for_copy_in(&dir), inside, "{dir_mode:o} {file_mode:o}");
        }
    }

    #[test]
    fn a_copy_in_another_group_loses_the_groups_rights() {
        assert_eq!(Audience::Group(7).narrow(0o2755, 7), 0o2750);
        assert_eq!(Audience::Group(7).narrow(0o2755, 8), 0o2700);
    }
}
