//! The paths that jobs which have not finished will read or write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use slurmline_core::job::JobSpec;
use slurmline_core::options::Options;
use slurmline_core::paths;
use slurmline_core::placeholder::{self, AFTER_RUN_DIR};

use super::census::{self, Census};

/// Real paths that are in use.
#[derive(Default)]
pub struct Named {
    /// What a job starts from, or names in its command.
    inputs: BTreeSet<PathBuf>,
    /// The directories that live jobs save in.
    live_dirs: HashSet<PathBuf>,
    /// What has been added to `inputs` already, as it was written.
    looked_at: HashSet<PathBuf>,
}

impl Named {
    pub fn by(census: &Census) -> Self {
        let mut named = Self::default();
        for known in &census.submissions {
            for (position, run) in known.runs.iter().enumerate() {
                let status = known.statuses.get(position);
                if status.is_some_and(|status| !census::is_unfinished(run, status)) {
                    continue;
                }
                let options = run.job.settings_layer().parse().unwrap_or_default();
                named.add_inputs(&run.job.spec, &options, run.submission.after_dir.as_deref());
                if status.is_none_or(census::may_be_live) {
                    named.live_dirs.insert(paths::real(&run.dir));
                    named.live_dirs.extend(
                        options
                            .checkpoint_dir
                            .map(|dir| paths::real(&run.dir.join(dir))),
                    );
                }
            }
        }
        for record in &census.unsubmitted {
            named.add_inputs(
                &record.clone().into(),
                &record.options.parse().unwrap_or_default(),
                None,
            );
        }
        named
    }

    /// Whether a job needs the real path `path`, or something inside it.
    pub fn includes(&self, path: &Path) -> bool {
        let next = self.inputs.range(path.to_owned()..).next();
        next.is_some_and(|input| input.starts_with(path))
            || path.ancestors().any(|dir| self.live_dirs.contains(dir))
    }

    fn add_inputs(&mut self, spec: &JobSpec, options: &Options, after_dir: Option<&Path>) {
        let resumed = spec.resume.iter().flat_map(|it| &it.checkpoint);
        for path in resumed.chain(&options.resume_from).chain(&options.init) {
            self.add(path.clone());
        }
        let params = spec.params.keys().filter_map(|name| spec.param(name));
        let staged = options.stage.iter().map(|pair| pair.value.as_str());
        let lines = options
            .script
            .iter()
            .chain(&options.setup)
            .map(String::as_str);
        for text in options
            .texts(&spec.command)
            .chain(params)
            .chain(staged)
            .chain(lines)
        {
            let text = placeholder::expand(text, |name| match (spec.param(name), after_dir) {
                (None, Some(dir)) if name == AFTER_RUN_DIR => Some(paths::text(dir)),
                (value, _) => value.map(str::to_owned),
            });
            // A path may follow an `=` and hold one, or stand in a list or a line of shell.
            let quoted = text.split(['"', '\'']);
            let words = text.split(|it: char| it.is_whitespace() || "\"',;:[]()".contains(it));
            for word in [text.as_str()].into_iter().chain(quoted).chain(words) {
                let values = word.match_indices('=').map(|(at, _)| &word[at + 1..]);
                for path in values.chain([word]) {
                    self.add(paths::absolute(path, &spec.cwd));
                }
            }
        }
    }

    fn add(&mut self, path: PathBuf) {
        if self.looked_at.insert(path.clone()) {
            self.inputs.extend(path.canonicalize().ok());
        }
    }
}
