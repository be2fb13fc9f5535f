//! What a symbolic link is to a scan.

use std::io;
use std::path::Path;

use fs_err as fs;
use slurmline_core::store::RunDir;

use crate::disk::{self, name_of};
use crate::names::{Name, Rules};

/// What a symbolic link is.
pub enum Link {
    Pointer,
    /// It is treated as the directory that it leads to.
    Directory,
    Unrelated,
}

/// Where a link is, and what its name says.
pub struct LinkSite<'a> {
    pub root: &'a Path,
    /// It is in a run's view of its snapshot.
    pub in_code: bool,
    /// Its name is that of a checkpoint.
    pub has_checkpoint_name: bool,
}

/// Whether the name of a link, which is no checkpoint's, is reason to see where it leads.
pub fn is_worth_following(name: &str, rules: Rules) -> bool {
    is_pointer_name(name, rules) || may_lead_to_output(name, rules)
}

/// Finds out what `link` is.
pub fn classify(link: &Path, site: LinkSite, rules: Rules) -> io::Result<Link> {
    let name = name_of(link);
    let target = match disk::real_path(link) {
        // If it is a pointer, following it reports the error.
        Err(error) if is_someone_elses(link, &error, rules) => None,
        other => other?,
    };
    let root = fs::canonicalize(site.root)?;
    let stays_near = target
        .as_ref()
        .is_some_and(|target| target.starts_with(&root) || root.starts_with(target));
    // In the view of a snapshot, absolute links lead to the snapshot and to inputs, which the
    // run did not write.
    if site.in_code && !stays_near && fs::read_link(link)?.is_absolute() {
        return Ok(Link::Unrelated);
    }
    if site.has_checkpoint_name || is_pointer_name(&name, rules) {
        return Ok(Link::Pointer);
    }
    // What is below the root is searched anyway, and what is above it would lead in a circle.
    match target {
        Some(target) if !stays_near && disk::is_dir(&target)? => Ok(Link::Directory),
        _ => Ok(Link::Unrelated),
    }
}

/// Whether `error` only says that `path` is no business of the run's, as `lost+found` is not.
pub fn is_someone_elses(path: &Path, error: &io::Error, rules: Rules) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && !mentions_checkpoint(&name_of(path), rules)
}

/// Whether `dir` is a run's view of its snapshot.
pub fn is_code_dir(dir: &Path) -> io::Result<bool> {
    match RunDir::of_code(dir) {
        Some(run_dir) => disk::exists(&run_dir.code_layout()),
        None => Ok(false),
    }
}

/// Whether `name` has a word such as `checkpoint` or `ckpt` in it.
pub fn mentions_checkpoint(name: &str, rules: Rules) -> bool {
    let checkpoint = &rules.conventions.words().checkpoint;
    let (_, extension, _) = rules.conventions.split(name);
    Name::parse(name, rules.conventions).has(checkpoint) || checkpoint.has(extension)
}

fn is_pointer_name(name: &str, rules: Rules) -> bool {
    let conventions = rules.conventions;
    conventions.is_pointer(name) || conventions.special().plain_pointers.matches(name)
}

/// Other links out of a run lead to data sets, whose `.pt` files are no checkpoints.
pub fn may_lead_to_output(name: &str, rules: Rules) -> bool {
    rules.is_users_choice()
        || rules.conventions.special().output_links.matches(name)
        || mentions_checkpoint(name, rules)
}
