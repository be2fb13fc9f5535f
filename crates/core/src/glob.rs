//! The globs that users write to name files below a checkpoint directory.

use std::path::Path;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};

use crate::usage_error;

/// A `--checkpoint`, `--finished` or `--carry` glob. With no `/` it matches names at any depth.
#[derive(Clone, Debug)]
pub struct Pattern {
    matcher: GlobMatcher,
    has_slash: bool,
}

impl Pattern {
    /// Fails if `glob` is malformed, or leads out of the directory that it applies to.
    pub fn new(glob: &str) -> Result<Self> {
        let trimmed = glob.trim_start_matches("./").trim_end_matches('/');
        if trimmed.starts_with('/') || trimmed.split('/').any(|part| part == "..") {
            usage_error!(
                "the glob `{glob}` leaves the checkpoint directory",
                hint = "name the directory with --checkpoint-dir, and keep the glob relative to it"
            );
        }
        let parsed = match GlobBuilder::new(trimmed).literal_separator(true).build() {
            Ok(parsed) => parsed,
            Err(error) => usage_error!(
                "`{glob}` is not a glob: {}",
                error.kind(),
                hint = "write it like 'model_*.pth'"
            ),
        };
        Ok(Self {
            matcher: parsed.compile_matcher(),
            has_slash: trimmed.contains('/'),
        })
    }

    /// The glob, without a leading `./` or a trailing slash.
    pub fn as_str(&self) -> &str {
        self.matcher.glob().glob()
    }

    /// Whether it matches a path that is relative to the directory that it applies to.
    pub fn matches(&self, relative: &Path) -> bool {
        if self.has_slash {
            self.matcher.is_match(relative)
        } else {
            self.matcher
                .is_match(relative.file_name().unwrap_or_default())
        }
    }
}
