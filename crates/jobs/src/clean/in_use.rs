//! The paths that live and resumable jobs will read or write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use slurmline_core::history::State;
use slurmline_core::job::JobSpec;
use slurmline_core::options::Options;
use slurmline_core::paths;
use slurmline_core::placeholder::{self, AFTER_RUN_DIR};
use slurmline_core::run::Run;

use super::census::{self, Census};
use super::item::Item;
use crate::status::Status;
use crate::{checkpoints, continuation};

/// Real paths that are in use.
#[derive(Default)]
pub struct InUse {
    /// What a job starts from, or names in its command.
    inputs: BTreeSet<PathBuf>,
    /// The same for live jobs alone. All that is in such a directory may be read.
    live_inputs: HashSet<PathBuf>,
    /// The directories that live jobs save in, and the run roots whose jobs are not all known.
    closed_dirs: HashSet<PathBuf>,
}

impl InUse {
    pub fn by(census: &Census) -> Self {
        let mut closed_dirs = HashSet::from_iter(census.unclear_roots.iter().cloned());
        let mut of_ended = HashSet::new();
        let mut of_live = HashSet::new();
        for known in &census.submissions {
            for (position, run) in known.runs.iter().enumerate() {
                let status = known.statuses.get(position);
                let options = run.job.settings_layer().parse().unwrap_or_default();
                let inputs =
                    || inputs(&run.job.spec, &options, run.submission.after_dir.as_deref());
                match status {
                    Some(status) if !census::may_be_live(status) => {
                        if can_be_resumed(run, status) {
                            of_ended.extend(inputs());
                        }
                    }
                    _ => {
                        of_live.extend(inputs());
                        let saves_in = options.checkpoint_dir.iter().map(|dir| run.dir.join(dir));
                        closed_dirs.extend(
                            saves_in
                                .chain([run.dir.clone()])
                                .map(|dir| paths::real(&dir)),
                        );
                    }
                }
            }
        }
        for record in &census.unsubmitted {
            let options = record.options.parse().unwrap_or_default();
            of_live.extend(inputs(&record.clone().into(), &options, None));
        }
        let real = |paths: HashSet<PathBuf>| paths.into_iter().flat_map(|it| it.canonicalize());
        let live_inputs: HashSet<_> = real(of_live).collect();
        Self {
            inputs: real(of_ended).chain(live_inputs.iter().cloned()).collect(),
            live_inputs,
            closed_dirs,
        }
    }

    /// Whether a job needs any of `item`, if that is inside a run directory.
    pub fn includes(&self, item: &Item) -> bool {
        let Some(run_dir) = &item.run_dir else {
            return false;
        };
        item.paths.iter().any(|path| {
            let next_input = self.inputs.range(path.clone()..).next();
            let is_needed = |dir: &Path| {
                self.closed_dirs.contains(dir)
                    || (dir.starts_with(run_dir) && self.live_inputs.contains(dir))
            };
            next_input.is_some_and(|input| input.starts_with(path))
                || path.ancestors().any(is_needed)
        })
    }
}

/// A finished job with no checkpoint, such as an evaluation, has nothing to continue.
fn can_be_resumed(run: &Run, status: &Status) -> bool {
    let is_over = status.state == State::Finished || continuation::id_of(run).is_some();
    census::has_future(run) && (!is_over || checkpoints::to_resume_from(run).is_some())
}

/// All that may be a path among a job's options and words.
fn inputs(spec: &JobSpec, options: &Options, after_dir: Option<&Path>) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(options.resume_from.iter().chain(&options.init).cloned());
    if let Some(resume) = &spec.resume {
        found.extend(resume.checkpoint.clone());
        if !resume.carry.is_empty() {
            found.extend(resume.dir.clone());
        }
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
                let path = paths::absolute(path, &spec.cwd);
                // A glob or a variable may stand for anything in its directory.
                let is_plain = |it: &&Path| !paths::text(it).contains(['*', '?', '$', '{']);
                found.extend(path.ancestors().find(is_plain).map(Path::to_owned));
            }
        }
    }
    found
}
