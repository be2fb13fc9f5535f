//! Short names that stand for something longer.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The first `digits` hexadecimal digits of the hash of `bytes`.
pub fn of_bytes(bytes: &[u8], digits: usize) -> String {
    blake3::hash(bytes).to_hex()[..digits].to_owned()
}

/// The first `digits` hexadecimal digits of the hash of the text of `path`.
pub fn of_path(path: &Path, digits: usize) -> String {
    of_bytes(path.as_os_str().as_bytes(), digits)
}
