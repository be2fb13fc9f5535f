//! Going through the directories below a root.
//!
//! This is no plain walk: the entries of a directory are judged together, and links are followed
//! or not by their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fs_err as fs;
use slurmline_core::files::optional;
use slurmline_core::store::{META_DIR, RunDir};

use super::contents::Contents;
use super::context::{Context, Found};
use super::directory::{self, Candidate, Surroundings};
use super::file_family::{self, SIBLINGS};
use super::links::{self, Link, LinkSite};
use super::listing::Listing;
use super::saves::{self, Family};
use crate::disk::{self, name_of};
use crate::names::{DirectoryKind, Place, Tier};
use crate::pointer::Pointer;

/// How many levels of directories below the root are searched.
const MAX_DEPTH: u32 = 6;
/// A directory of data with more subdirectories than this is searched only where names promise.
const MAX_DATA_DIRECTORIES: usize = 32;
/// How many links of one directory are followed.
const MAX_LINKS: usize = 256;
/// A step's directory with more files than this, and none that says otherwise, holds data.
const MAX_UNNAMED_FILES: usize = 256;

/// The checkpoints and pointers under `root`.
pub fn scan(root: &Path, context: Context) -> io::Result<Found> {
    let mut site = Site {
        depth: 0,
        in_code: false,
        place: Place::Root,
    };
    for dir in root.ancestors() {
        site.in_code = site.in_code || links::is_code_dir(dir)?;
    }
    let mut walk = Walk {
        root,
        context,
        found: Found::default(),
        doubtful: Vec::new(),
    };
    // The directory does not exist before the first save.
    if let Some(listing) = optional(Listing::read(root))? {
        walk.directory(listing, site)?;
    }
    walk.finish()
}

struct Walk<'a> {
    root: &'a Path,
    context: Context<'a>,
    found: Found,
    /// The files that are probably data. They are opened only if there is nothing better.
    doubtful: Vec<(Listing, Vec<Family>)>,
}

/// Where a directory is.
#[derive(Clone, Copy)]
struct Site {
    /// 0 for the root.
    depth: u32,
    /// It is in a run's view of its snapshot.
    in_code: bool,
    place: Place,
}

impl Walk<'_> {
    fn finish(mut self) -> io::Result<Found> {
        let found = &mut self.found;
        let incomplete = found.incomplete.iter().map(|one| &one.checkpoint);
        let mut all = found.complete.iter().chain(incomplete);
        let has_better = all.any(|checkpoint| checkpoint.tier > Tier::Doubtful);
        if has_better && !self.context.rules.is_users_choice() {
            found.complete.retain(|one| one.tier != Tier::Doubtful);
            found
                .incomplete
                .retain(|one| one.checkpoint.tier != Tier::Doubtful);
            return Ok(self.found);
        }
        for (listing, families) in self.doubtful {
            for family in families {
                file_family::check_family(family, &listing, self.context, found)?;
            }
        }
        Ok(self.found)
    }

    fn directory(&mut self, mut listing: Listing, site: Site) -> io::Result<()> {
        let rules = self.context.rules;
        if site.place != Place::Data {
            self.found.directories.push(listing.dir.clone());
        }
        // Pointers come first, since what they name is checked even if it is not the newest.
        let names = rules.conventions.all().flat_map(|one| &one.pointer);
        let mut pointers: Vec<_> = names.filter(|name| listing.has_file(name)).collect();
        pointers.sort();
        pointers.dedup();
        for name in pointers {
            self.add_pointer(&listing.dir.join(name))?;
        }
        let linked = self.links(&listing, site)?;
        listing.directories.extend(linked);

        for family in self.directory_families(&listing, site)? {
            self.directory_family(&family, &listing, site)?;
        }

        let relative = disk::relative_to(&listing.dir, self.root);
        let mut files = saves::candidates(&listing.files, relative, site.place, rules);
        files.retain(|file| !rules.conventions.is_pointer(&file.text));
        let mut doubtful = Vec::new();
        for family in saves::families(files, rules) {
            if family.tier() == Tier::Doubtful {
                doubtful.push(family);
            } else {
                file_family::check_family(family, &listing, self.context, &mut self.found)?;
            }
        }
        if !doubtful.is_empty() {
            self.doubtful.push((listing, doubtful));
        }
        Ok(())
    }

    fn add_pointer(&mut self, path: &Path) -> io::Result<()> {
        let pointer = optional(Pointer::read(path, self.context.rules.conventions))?;
        self.found.pointers.extend(pointer);
        Ok(())
    }

    /// Notes the links that are pointers, and returns those that are searched as directories.
    fn links(&mut self, listing: &Listing, site: Site) -> io::Result<Vec<String>> {
        let rules = self.context.rules;
        let relative = disk::relative_to(&listing.dir, self.root);
        let is_crowded = listing.links.len() > MAX_LINKS;
        let mut directories = Vec::new();
        for name in listing.links.iter().filter(|name| !rules.skips(name)) {
            let file = rules.file(relative, name, site.place);
            let has_checkpoint_name = file.is_some_and(|file| {
                let is_likely = file.tier == Tier::Named || !is_crowded;
                file.is_selected && file.tier != Tier::Doubtful && is_likely
            });
            let is_followed = links::is_worth_following(name, rules)
                && !(is_crowded && rules.conventions.extension(name).is_binary());
            if !has_checkpoint_name && !is_followed {
                continue;
            }
            let path = listing.dir.join(name);
            let link_site = LinkSite {
                root: self.root,
                in_code: site.in_code,
                has_checkpoint_name,
            };
            match optional(links::classify(&path, link_site, rules))? {
                Some(Link::Pointer) => self.add_pointer(&path)?,
                Some(Link::Directory) => directories.push(name.clone()),
                Some(Link::Unrelated) | None => {}
            }
        }
        Ok(directories)
    }

    /// The subdirectories, as families from the newest to the oldest.
    fn directory_families(&self, listing: &Listing, site: Site) -> io::Result<Vec<Vec<Candidate>>> {
        let rules = self.context.rules;
        let relative = disk::relative_to(&listing.dir, self.root);
        let is_crowded_data = site.place == Place::Data
            && listing.directories.len() > MAX_DATA_DIRECTORIES
            && !rules.is_users_choice();
        let mut by_series: BTreeMap<String, Vec<Candidate>> = BTreeMap::new();
        for text in &listing.directories {
            if rules.skips(text) || (is_crowded_data && !links::mentions_checkpoint(text, rules)) {
                continue;
            }
            let (kind, mut name) = rules.directory(relative, text, site.place);
            if name.number().is_none() && !name.by_time || kind == DirectoryKind::Temporary {
                name.series.clone_from(text);
            } else if !name.by_time {
                // `actor_5` and `critic_5` are two directories, and so two checkpoints.
                name.series.push_str(&name.words.concat());
            }
            name.series.push('/');
            let path = listing.dir.join(text);
            let family = by_series.entry(name.series.clone()).or_default();
            family.push(Candidate { path, kind, name });
        }

        let mut families = Vec::new();
        for mut family in by_series.into_values() {
            family.sort_by(|a, b| b.name.counters.cmp(&a.name.counters));
            let names: Vec<_> = family.iter().map(|one| name_of(&one.path)).collect();
            if family[0].name.by_time || self.context.are_slots(names.iter().map(String::as_str)) {
                let mut timed = Vec::new();
                for mut candidate in family {
                    candidate.name.by_time = true;
                    let metadata = disk::metadata(&candidate.path)?;
                    timed.push((metadata.as_ref().map(disk::modified), candidate));
                }
                timed.sort_by_key(|(time, _)| Reverse(*time));
                family = timed.into_iter().map(|(_, candidate)| candidate).collect();
            }
            families.push(family);
        }
        Ok(families)
    }

    fn directory_family(
        &mut self,
        family: &[Candidate],
        beside: &Listing,
        site: Site,
    ) -> io::Result<()> {
        let mut is_settled = false;
        for (index, candidate) in family.iter().enumerate() {
            let path = &candidate.path;
            // A directory's own time does not change when its files are overwritten.
            let is_wanted = self.context.is_exhaustive
                || candidate.name.by_time
                || self.context.ledger.lists(path)
                || self.found.has_pointer_to(path);
            if is_settled && !is_wanted {
                continue;
            }
            let earlier = &family[index + 1..];
            let earlier = &earlier[..SIBLINGS.min(earlier.len())];
            // A running trainer removes its old checkpoints while we look.
            match optional(self.subdirectory(candidate, earlier, beside, site)) {
                Ok(settles) => is_settled |= settles.unwrap_or_default(),
                Err(error) if self.may_pass_over(candidate, &error)? => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether `error`, which came from `candidate` or from below it, is no reason to stop. A file
    /// that cannot be read in a directory of our own may be the only checkpoint.
    fn may_pass_over(&self, candidate: &Candidate, error: &io::Error) -> io::Result<bool> {
        if !links::is_someone_elses(&candidate.path, error, self.context.rules) {
            return Ok(false);
        }
        let is_closed = fs::read_dir(&candidate.path).is_err();
        if is_closed && matches!(candidate.kind, DirectoryKind::Other | DirectoryKind::Number) {
            return Ok(true);
        }
        let owner = disk::metadata(&candidate.path)?.map(|metadata| metadata.uid());
        Ok(owner != Some(rustix::process::geteuid().as_raw()))
    }

    /// Checks a directory that is a checkpoint, and searches any other. Returns whether older ones
    /// of its family no longer matter.
    fn subdirectory(
        &mut self,
        candidate: &Candidate,
        earlier: &[Candidate],
        beside: &Listing,
        parent: Site,
    ) -> io::Result<bool> {
        let rules = self.context.rules;
        let path = &candidate.path;
        let text = name_of(path);
        let listing = Listing::read(path)?;
        let is_another_run = listing.directories.iter().any(|name| name == META_DIR)
            && disk::exists(&RunDir::new(path).record())?;
        if is_another_run {
            return Ok(false);
        }
        if let Some(contents) = self.contents_of_checkpoint(candidate, &listing, parent.place)? {
            let around = Surroundings {
                place: parent.place,
                earlier,
                marker: file_family::marker_beside(&text, beside, rules.conventions),
                is_pointed_at: self.found.has_pointer_to(path),
            };
            let mut checked = directory::check(candidate, &contents, around, self.context)?;
            checked.checkpoint.companions =
                directory::companions(path, &beside.files, self.context);
            return Ok(self.found.add(checked));
        }
        if parent.depth < MAX_DEPTH {
            let site = Site {
                depth: parent.depth + 1,
                in_code: parent.in_code || links::is_code_dir(path)?,
                place: parent.place.enter(&text, rules.conventions),
            };
            self.directory(listing, site)?;
        }
        Ok(false)
    }

    /// The contents of a directory, if it is one checkpoint and not a place for others or for data.
    fn contents_of_checkpoint(
        &self,
        candidate: &Candidate,
        listing: &Listing,
        place: Place,
    ) -> io::Result<Option<Contents>> {
        let rules = self.context.rules;
        let says_state = || listing.files.iter().any(|name| rules.says_state(name));
        let is_sure = match candidate.kind {
            DirectoryKind::Temporary => true,
            // `eval/checkpoint-500` holds the results for that checkpoint.
            DirectoryKind::Certain if place == Place::Data && !rules.is_users_choice() => {
                let is_state = |name: &String| rules.says_state(name) && !rules.is_data(name);
                listing.files.iter().any(is_state)
            }
            DirectoryKind::Certain => true,
            _ if rules.is_users_choice() => false,
            _ => {
                let names: Vec<_> = listing.names().collect();
                let text = name_of(&candidate.path);
                !rules.conventions.of_directory(&text, &names).is_empty()
                    && !self.holds_checkpoint_directories(listing)
            }
        };
        if is_sure {
            return Contents::read(&candidate.path).map(Some);
        }
        let is_likely = match candidate.kind {
            DirectoryKind::Step => listing.files.len() <= MAX_UNNAMED_FILES || says_state(),
            DirectoryKind::Number => {
                listing.files.len() <= MAX_UNNAMED_FILES && !self.holds_checkpoints(listing)
            }
            _ => false,
        };
        let may_have_state = || {
            !listing.directories.is_empty() || listing.names().any(|name| rules.may_be_state(name))
        };
        if !is_likely || !may_have_state() {
            return Ok(None);
        }
        let contents = Contents::read(&candidate.path)?;
        Ok(contents.has_state(rules).then_some(contents))
    }

    fn holds_checkpoint_directories(&self, listing: &Listing) -> bool {
        let rules = self.context.rules;
        let is_checkpoints = |name: &String| links::mentions_checkpoint(name, rules);
        listing.directories.iter().any(is_checkpoints)
    }

    fn holds_checkpoints(&self, listing: &Listing) -> bool {
        let rules = self.context.rules;
        let is_checkpoint = |name: &String| {
            let file = rules.file(Path::new(""), name, Place::Plain);
            file.is_some_and(|file| file.tier >= Tier::Possible && !file.is_part)
        };
        self.holds_checkpoint_directories(listing) || listing.files.iter().any(is_checkpoint)
    }
}
