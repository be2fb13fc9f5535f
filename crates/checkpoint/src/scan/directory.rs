//! Checking a checkpoint that is a directory.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use slurmline_core::convention::Convention;
use slurmline_core::files::optional;

use super::contents::{Contents, File};
use super::context::{Context, Measured};
use super::file_family::{flaw_of_files, missing_of_siblings};
use crate::checkpoint::{self, Checked, Checkpoint};
use crate::disk::{self, NANOSECONDS, name_of};
use crate::flaw::Flaw;
use crate::names::{DirectoryKind, Name, Place, Selection, Tier};

/// The clocks of two nodes may differ by this much, in nanoseconds.
const CLOCK_DIFFERENCE: i64 = NANOSECONDS;

/// A directory that may be a checkpoint, with what its name says.
#[derive(Clone)]
pub struct Candidate {
    pub path: PathBuf,
    pub kind: DirectoryKind,
    pub name: Name,
}

/// What is known of a directory from outside it.
pub struct Surroundings<'a> {
    pub place: Place,
    /// The saves just before it.
    pub earlier: &'a [Candidate],
    /// The flaw that a marker beside it gives it.
    pub marker: Option<Flaw>,
    /// A pointer names it, so its trainer took it for complete.
    pub is_pointed_at: bool,
}

/// Checks a directory that is a checkpoint.
pub fn check(
    candidate: &Candidate,
    contents: &Contents,
    around: Surroundings,
    context: Context,
) -> io::Result<Checked> {
    let rules = context.rules;
    let text = name_of(&candidate.path);
    let conventions = rules
        .conventions
        .of_directory(&text, &contents.names_in(""));
    let mut checkpoint = describe(candidate, contents, &conventions, around.place, context);
    checkpoint.is_first = around.earlier.is_empty();
    if candidate.kind == DirectoryKind::Temporary {
        return Ok(Checked::new(checkpoint, Some(Flaw::TemporaryName), false));
    }

    let mut earlier = Vec::new();
    for sibling in around.earlier {
        if let Some(contents) = optional(Contents::read(&sibling.path))? {
            earlier.push(Sibling {
                saved: contents.saved_files(sibling.name.number(), rules),
                contents,
            });
        }
    }
    let saved = contents.saved_files(candidate.name.number(), rules);
    let inspection = Inspection {
        contents,
        // The times in a copy, and in what the user names, may be those of the copying.
        trusts_times: !checkpoint.carried && !matches!(rules.selection, Selection::Exactly(_)),
    };
    let mut flaw = around.marker;
    let mut is_proven = false;
    for convention in &conventions {
        if !is_wrong_guess(convention, contents, &saved, &earlier) {
            flaw = flaw.or_else(|| inspection.flaw(convention, ""));
            is_proven |= convention.renamed || !convention.written_last.is_empty();
        }
    }
    flaw = flaw.or_else(|| inspection.flaw_by_sibling(&text, earlier.first()?, context));
    flaw = flaw.or_else(|| inspection.flaw_of_subdirectories(context));
    if contents.paths().next().is_none() {
        flaw = flaw.or(Some(Flaw::Empty));
    }
    if !is_proven && !around.is_pointed_at {
        let earlier: Vec<_> = earlier.into_iter().map(|sibling| sibling.saved).collect();
        flaw = flaw.or_else(|| missing_of_siblings(&saved, &earlier));
    }
    if checkpoint.is_fixed && !is_proven {
        let state = contents
            .files
            .iter()
            .filter(|it| rules.says_state(&it.name));
        checkpoint.is_mixed = checkpoint::are_far_apart(state.map(|it| it.stat).collect());
    }

    if flaw.is_none() {
        let measure = |file: &File| Measured {
            path: file.path.clone(),
            stat: file.stat,
            is_to_open: is_to_open(file, &conventions, context),
        };
        let files: Vec<_> = contents.files.iter().map(measure).collect();
        checkpoint.checked = context.check_files(&files)?;
        flaw = flaw_of_files(&checkpoint);
    }
    Ok(Checked::new(checkpoint, flaw, is_proven))
}

struct Sibling {
    contents: Contents,
    saved: BTreeSet<String>,
}

fn describe(
    candidate: &Candidate,
    contents: &Contents,
    conventions: &[&Convention],
    place: Place,
    context: Context,
) -> Checkpoint {
    let rules = context.rules;
    let is_sure = matches!(
        candidate.kind,
        DirectoryKind::Certain | DirectoryKind::Temporary
    ) || !conventions.is_empty()
        || contents.files.iter().any(|it| rules.says_state(&it.name));
    let text = name_of(&candidate.path);
    let tier = rules.directory_tier(&text, &candidate.name, place, is_sure);
    let mut checkpoint = Checkpoint::new(&candidate.path, candidate.name.clone(), tier);
    checkpoint.is_directory = true;
    checkpoint.is_training_state = tier != Tier::Extra || rules.is_users_choice();
    checkpoint.modified = contents.modified;
    checkpoint.carried = context.ledger.is_copy(&candidate.path, contents.modified);
    checkpoint.is_fixed =
        context.is_fixed(&candidate.name) && candidate.kind != DirectoryKind::Temporary;
    checkpoint
}

fn is_to_open(file: &File, conventions: &[&Convention], context: Context) -> bool {
    let rules = context.rules;
    let is_required = |one: &&Convention| {
        one.requires.matches(&file.relative) || one.written_last.matches(&file.relative)
    };
    // A marker such as `DONE` is empty on purpose.
    let is_json = file.path.extension().is_some_and(|it| it == "json");
    if conventions.iter().any(is_required) && (file.stat.size > 0 || is_json) {
        return true;
    }
    let is_sidecar = is_json && rules.conventions.says_sidecar(&file.name);
    (is_sidecar || rules.conventions.extension(&file.name).is_binary())
        && !rules.conventions.is_temporary(&file.name)
        && !file
            .relative
            .split('/')
            .any(|part| rules.is_data_beside_state(part))
}

/// Whether a directory only looks like one of `convention`. An interrupted save is moved aside
/// before the next, so two in a row with the same files are both whole.
fn is_wrong_guess(
    convention: &Convention,
    contents: &Contents,
    saved: &BTreeSet<String>,
    earlier: &[Sibling],
) -> bool {
    let has_all_required = |contents: &Contents| {
        let mut required = convention
            .requires
            .iter()
            .chain(convention.written_last.iter());
        required.all(|pattern| !contents.matching("", pattern).is_empty())
    };
    let is_guessed = !convention.guessed_from.is_empty()
        && !contents.paths().any(|path| convention.holds.matches(path));
    is_guessed
        && !has_all_required(contents)
        && earlier.first().is_some_and(|it| it.saved.is_subset(saved))
        && !earlier.iter().any(|it| has_all_required(&it.contents))
}

/// Applies conventions to the contents of one directory.
struct Inspection<'a> {
    contents: &'a Contents,
    trusts_times: bool,
}

impl Inspection<'_> {
    /// The flaw that `convention` finds in what is below `prefix`.
    fn flaw(&self, convention: &Convention, prefix: &str) -> Option<Flaw> {
        let mut below = self
            .contents
            .paths()
            .filter_map(|it| it.strip_prefix(prefix));
        if below.any(|path| convention.markers.matches(path)) {
            return Some(Flaw::MarkedIncomplete);
        }
        for required in convention
            .requires
            .iter()
            .chain(convention.written_last.iter())
        {
            let is_directory = |path: &String| {
                let below = path.strip_prefix(prefix);
                below.is_some_and(|path| required.matches(path))
            };
            if self.contents.matching(prefix, required).is_empty()
                && !self.contents.others.iter().any(is_directory)
            {
                let name = format!("{prefix}{}", required.as_str());
                return Some(Flaw::Lacks { name });
            }
        }
        self.overwritten(convention, prefix)
    }

    fn overwritten(&self, convention: &Convention, prefix: &str) -> Option<Flaw> {
        if !self.trusts_times {
            return None;
        }
        let matching = |pattern| self.contents.matching(prefix, pattern);
        let last = convention.written_last.iter().flat_map(matching);
        let last = last.max_by_key(|file| file.stat.modified)?;
        let end = last.stat.modified.saturating_add(CLOCK_DIFFERENCE);
        for file in convention.written_before.iter().flat_map(matching) {
            // `cp -r` creates the files in any order. A save over an old one keeps the old files.
            let is_fresh_copy = file.created.is_some_and(|created| {
                created >= last.stat.modified && created <= file.stat.modified
            });
            if file.stat.modified > end && !is_fresh_copy {
                return Some(Flaw::Overwritten {
                    name: file.relative.clone(),
                    last: last.relative.clone(),
                });
            }
        }
        None
    }

    /// A save may be cut before the files that show its convention. The one before it has them.
    fn flaw_by_sibling(&self, name: &str, previous: &Sibling, context: Context) -> Option<Flaw> {
        let names = previous.contents.names_in("");
        for convention in context.rules.conventions.of_directory(name, &names) {
            if names.iter().any(|name| convention.holds.matches(name))
                && !self
                    .contents
                    .paths()
                    .any(|it| convention.unless.matches(it))
                && let Some(flaw) = self.flaw(convention, "")
            {
                return Some(flaw);
            }
        }
        None
    }

    /// A checkpoint may hold one of another convention, as NeMo's holds a distributed one.
    fn flaw_of_subdirectories(&self, context: Context) -> Option<Flaw> {
        for name in self.contents.others.iter().filter(|it| !it.contains('/')) {
            let prefix = format!("{name}/");
            let names = self.contents.names_in(&prefix);
            for convention in context.rules.conventions.of_directory(name, &names) {
                if names.iter().any(|name| convention.holds.matches(name))
                    && let Some(flaw) = self.flaw(convention, &prefix)
                {
                    return Some(flaw);
                }
            }
        }
        None
    }
}

/// The files beside the checkpoint at `path` that its conventions list as companions.
pub fn companions(path: &Path, beside: &[String], context: Context) -> Vec<PathBuf> {
    let name = name_of(path);
    let mut companions = Vec::new();
    for convention in context.rules.conventions.all() {
        if !convention.companions.is_empty() && convention.directories.matches(&name) {
            let names = beside.iter().filter(|it| convention.companions.matches(it));
            companions.extend(names.map(|it| disk::parent_of(path).join(it)));
        }
    }
    companions
}
