//! The globs that users write to name files below a checkpoint directory.

use std::path::Path;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};

use crate::usage_error;

/// A `--checkpoint`, `--finished` or `--carry` glob. With no `/` it matches names at any depth.
#[derive(Clone, Debug)]
pub struct Pattern {
    matcher: GlobMatcher,
    whole_path: bool,
}

impl Pattern {
    pub fn new(glob: &str) -> Result<Self> {
        let trimmed = glob.trim_start_matches("./").trim_end_matches('/');
        if trimmed.starts_with('/') || trimmed.split('/').any(|part| part == "..") {
            usage_error!("the glob `{glob}` leaves the checkpoint directory";
                "name the directory with --checkpoint-dir, and keep the glob relative to it");
        }
        match GlobBuilder::new(trimmed).literal_separator(true).build() {
            Ok(built) => Ok(Self {
                matcher: built.compile_matcher(),
                whole_path: trimmed.contains('/'),
            }),
            Err(error) => {
                usage_error!("`{glob}` is not a glob: {}", error.kind(); "write it like 'model_*.pth'")
            }
        }
    }

    pub fn matches(&self, relative: &Path) -> bool {
        self.matcher.is_match(if self.whole_path {
            relative.as_os_str()
        } else {
            relative.file_name().unwrap_or_default()
        })
    }
}
