//! The names of files that are still being written.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use uuid::Uuid;

const PREFIX: &str = ".tmp-";

/// A hidden, unused name beside `path`, to fill and then rename.
pub fn temporary_sibling(path: &Path) -> PathBuf {
    path.with_file_name(format!("{PREFIX}{}", Uuid::new_v4().simple()))
}

/// Whether `name` is one that [`temporary_sibling`] gives.
pub fn is_temporary_name(name: &OsStr) -> bool {
    let random_part = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
    random_part.is_some_and(|part| Uuid::try_parse(part).is_ok())
}
