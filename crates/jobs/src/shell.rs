//! Pieces of the commands that messages suggest.

use std::path::Path;

use slurmline_core::paths;

/// A path as it has to be typed in a shell.
pub fn quoted(path: &Path) -> String {
    quoted_text(&paths::text(path))
}

/// A name or a glob as it has to be typed in a shell.
pub fn quoted_text(text: &str) -> String {
    match shlex::try_quote(text) {
        Ok(quoted) => quoted.into_owned(),
        // Only a NUL cannot be quoted, and no file has one in its name.
        Err(_) => text.to_owned(),
    }
}
