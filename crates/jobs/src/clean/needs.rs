//! Which submissions, and which of the code that they froze, are still needed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use slurmline_core::index::Index;
use slurmline_core::job::JobSpec;
use slurmline_core::options::{Backend, Key};
use slurmline_core::submission::Submission;
use slurmline_core::{clock, fresh, ownership};
use uuid::Uuid;

use super::census::{Census, Known, SUBMIT_SECONDS};
use super::item::{Item, Kind};
use super::moved;
use crate::prerequisites;

/// A submission has its time to the millisecond, in seconds.
const CLOCK_STEP: f64 = 0.001;

/// What is still needed, of all that the census has found.
#[derive(Default)]
pub struct Needs {
    submissions: HashSet<Uuid>,
    /// The names of snapshots and program copies, which are hashes.
    code: HashSet<OsString>,
    /// When each was last submitted with a job that is to go.
    last_submitted: HashMap<OsString, f64>,
    /// The batch scripts of live jobs, which name their copies of `slurm-run`.
    live_scripts: Vec<String>,
    /// The roots with a live job that may use any copy of `slurm-run`.
    busy_roots: HashSet<PathBuf>,
    unclear_roots: BTreeSet<PathBuf>,
}

impl Needs {
    /// Only submissions for which `may_go` is true can be left out. They are in `roots`.
    pub fn of(
        census: &Census,
        roots: &BTreeSet<PathBuf>,
        may_go: &dyn Fn(&Submission) -> bool,
    ) -> Self {
        let mut needs = Self {
            unclear_roots: census.unclear_roots.clone(),
            ..Self::default()
        };
        for root in roots {
            let Some(runs) = moved::runs_in(root) else {
                needs.unclear_roots.insert(root.clone());
                continue;
            };
            for run in runs {
                needs.submissions.insert(run.submission.uuid);
                needs.code.extend(code_of(&run.job.spec));
            }
        }
        for known in &census.submissions {
            let submission = &known.submission;
            let is_clear =
                roots.contains(&submission.root) && !needs.unclear_roots.contains(&submission.root);
            if known.is_needed()
                || !is_clear
                || !may_go(submission)
                || ownership::other_owner(submission).is_some()
            {
                needs.add(known);
            }
        }
        for known in &census.submissions {
            let code = known.runs.iter().flat_map(|run| code_of(&run.job.spec));
            if needs.submissions.contains(&known.submission.uuid) {
                needs.code.extend(code);
                continue;
            }
            for name in code {
                let time = needs.last_submitted.entry(name).or_default();
                *time = time.max(known.submission.time);
            }
        }
        for record in &census.unsubmitted {
            needs.code.extend(code_of(&record.clone().into()));
        }
        needs
    }

    /// The submissions that can go, and then their entries in the index.
    pub fn spare_submissions(&self, census: &Census, mut gone: HashSet<Uuid>) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for Known { submission, .. } in &census.submissions {
            if !self.submissions.contains(&submission.uuid) {
                items.push(Item::new(Kind::Submission, submission.dir()));
                gone.insert(submission.uuid);
            }
        }
        // The index says whether a moved run has been resumed.
        gone.retain(|uuid| !self.submissions.contains(uuid));
        for (uuid, link) in Index::open()?.all_links()? {
            if gone.contains(&uuid) {
                items.push(Item::new(Kind::IndexEntry, link));
            }
        }
        Ok(items)
    }

    /// Whether `item`, a snapshot or a program copy in `root`, can go. `supervisor` is where today's
    /// `slurm-run` is copied to.
    pub fn is_spare(&self, item: &Item, root: &Path, supervisor: &Path) -> bool {
        let path = &item.paths[0];
        let name = name_of(path);
        if self.unclear_roots.contains(root) || self.code.contains(&name) {
            return false;
        }
        if item.kind == Kind::Program && path.join(name_of(supervisor)).exists() {
            // A resumed job gets the build that resumes it.
            let is_in_script = |script: &String| script.contains(&*name.to_string_lossy());
            return !supervisor.starts_with(path)
                && !self.busy_roots.contains(root)
                && !self.live_scripts.iter().any(is_in_script);
        }
        let used_at = item
            .used_at
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let used_at = used_at.map_or(f64::INFINITY, |it| it.as_secs_f64());
        // Otherwise its record may be in a pipe or a file, on its way to a submit.
        let was_submitted = self
            .last_submitted
            .get(&name)
            .is_some_and(|time| used_at < time + CLOCK_STEP);
        was_submitted || clock::now() - used_at > SUBMIT_SECONDS
    }

    fn add(&mut self, known: &Known) {
        let submission = &known.submission;
        self.submissions.insert(submission.uuid);
        let Some(first) = known.runs.first() else {
            return;
        };
        // It reads their submissions when it starts, or is brought back.
        if known
            .statuses
            .iter()
            .any(|status| status.attempts.is_empty())
        {
            for job in prerequisites::of(first).unwrap_or_default() {
                self.submissions
                    .extend(job.run().map(|run| run.submission.uuid));
            }
        }
        if !known.may_be_live() || ownership::other_owner(submission).is_some() {
            return;
        }
        let copies_for_itself = submission.hand_written
            || submission.backend == Backend::Debug
            || first.job.settings_layer().is_set(Key::Script);
        match fresh::read(&submission.script()) {
            Ok(script) if !copies_for_itself => self
                .live_scripts
                .push(String::from_utf8_lossy(&script).into_owned()),
            _ => {
                self.busy_roots.insert(submission.root.clone());
            }
        }
    }
}

/// The names of the snapshot and the program copy that a job may run.
fn code_of(spec: &JobSpec) -> impl Iterator<Item = OsString> + use<> {
    let snapshot = spec.snapshot.as_ref().map(|it| name_of(&it.path));
    let program = spec
        .command
        .first()
        .and_then(|word| Path::new(word).parent())
        .map(name_of);
    snapshot.into_iter().chain(program)
}

fn name_of(path: &Path) -> OsString {
    path.file_name().unwrap_or_default().to_owned()
}
