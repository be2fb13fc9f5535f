//! Pieces of the commands that messages suggest.

use std::path::Path;

use slurmline_core::paths;

/// A path as it has to be typed in a shell.
pub fn quoted(path: &Path) -> String {
    let text = paths::text(path);
    match shlex::try_quote(&text) {
        Ok(quoted) => quoted.into_owned(),
        // Only a NUL cannot be quoted, and no file has one in its name.
        Err(_) => text,
    }
}
