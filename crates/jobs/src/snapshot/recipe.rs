//! What decides a snapshot.

use std::path::PathBuf;

use slurmline_core::config::Config;
use slurmline_core::options::Options;
use slurmline_core::paths;
use slurmline_tree::snapshot::{Limits, Request};

/// What to copy, and where to. Jobs that agree on it share one snapshot.
#[derive(PartialEq, Eq, Hash)]
pub struct Recipe {
    /// The root of the project.
    pub source: PathBuf,
    /// The directory of snapshots.
    pub store: PathBuf,
    /// What to leave out or keep, as lines of an ignore file.
    pub rules: Vec<String>,
}

impl Recipe {
    /// Leaves out what the job reaches through `--link`. It needs no copy, and is often large.
    pub fn leave_out_links(&mut self, options: &Options) {
        for link in &options.link {
            let Ok(relative) = link.strip_prefix(&self.source) else {
                continue;
            };
            let rule = format!("/{}", globset::escape(&paths::text(relative)));
            if rule != "/" && !self.rules.contains(&rule) {
                self.rules.push(rule);
            }
        }
    }

    /// The request for this snapshot, within the limits that `config` sets.
    pub fn request(&self, config: &Config) -> Request<'_> {
        let mut limits = Limits::default();
        if let Some(size) = config.snapshot_max_size() {
            limits.bytes = size.0;
        }
        if let Some(files) = config.snapshot_max_files() {
            limits.files = files;
        }
        Request {
            source: &self.source,
            store: &self.store,
            rules: &self.rules,
            limits,
        }
    }
}
