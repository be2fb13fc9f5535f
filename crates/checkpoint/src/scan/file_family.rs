//! Checking the checkpoints that are files.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use slurmline_core::files::optional;
use slurmline_core::fresh;

use super::context::{Context, Found, Measured};
use super::listing::Listing;
use super::saves::{Family, Save};
use crate::checkpoint::{self, Checked, Checkpoint};
use crate::disk::{self, name_of};
use crate::flaw::Flaw;
use crate::integrity::{Finding, Stat};
use crate::names::{self, Conventions, FileName, Mask, Tier};
use crate::parallel;

/// How many saves of a family are measured, to see the work of a trainer that went back.
const MAX_MEASURED: usize = 32;
/// How many are measured where only their times order them.
const MAX_MEASURED_BY_TIME: usize = 4096;
/// A file is missed only if this many saves before had it, or all if there are fewer.
pub const SIBLINGS: usize = 2;

/// Checks the newest saves of `family`, and those that a pointer names or that were carried.
pub fn check_family(
    mut family: Family,
    listing: &Listing,
    context: Context,
    found: &mut Found,
) -> io::Result<()> {
    let leads = family.saves.iter().map(|save| save.lead.text.as_str());
    let by_time = family.saves[0].lead.name.by_time || context.are_slots(leads);
    let path_of = |save: &Save| listing.dir.join(&save.lead.text);

    if family.saves.len() > 1 {
        let count = if by_time {
            MAX_MEASURED_BY_TIME
        } else {
            MAX_MEASURED
        };
        let measured = &family.saves[..count.min(family.saves.len())];
        let mut times = Vec::new();
        for metadata in parallel::map(measured, |save| disk::metadata(&path_of(save))) {
            times.push(metadata?.as_ref().map(disk::modified));
        }
        found.last_other_write = times.iter().fold(found.last_other_write, |a, b| a.max(*b));
        if by_time {
            times.resize(family.saves.len(), None);
            let mut timed: Vec<_> = times.into_iter().zip(family.saves).collect();
            timed.sort_by_key(|(time, _)| Reverse(*time));
            family.saves = timed.into_iter().map(|(_, save)| save).collect();
        }
    }

    let check = |index: &usize| {
        let earlier = &family.saves[index + 1..];
        let earlier = &earlier[..SIBLINGS.min(earlier.len())];
        // A running trainer removes its old checkpoints while we look.
        optional(check_save(&family.saves[*index], earlier, listing, context))
    };
    let add = |mut checked: Checked, found: &mut Found| {
        checked.checkpoint.series.clone_from(&family.series);
        checked.checkpoint.parsed.by_time = by_time;
        found.add(checked)
    };
    let mut rest = 0..family.saves.len();
    for index in rest.by_ref() {
        if let Some(checked) = check(&index)?
            && add(checked, found)
        {
            break;
        }
    }
    let is_wanted = |index: &usize| {
        let mut paths = family.saves[*index]
            .files()
            .map(|it| listing.dir.join(&it.text));
        context.is_exhaustive
            || paths.any(|path| context.ledger.lists(&path) || found.has_pointer_to(&path))
    };
    let wanted: Vec<_> = rest.filter(is_wanted).collect();
    for checked in parallel::map(&wanted, check) {
        if let Some(checked) = checked? {
            add(checked, found);
        }
    }
    Ok(())
}

/// Checks `save`. The saves just before it are `earlier`.
pub fn check_save(
    save: &Save,
    earlier: &[Save],
    listing: &Listing,
    context: Context,
) -> io::Result<Checked> {
    let conventions = context.rules.conventions;
    let (save, strays) = without_strays(save, listing)?;
    let save = &save;
    let mut before = Vec::new();
    for save in earlier {
        before.push(without_strays(save, listing)?.0);
    }
    let mut files = Vec::new();
    let mut stats = Vec::new();
    for file in save.files() {
        let path = listing.dir.join(&file.text);
        let metadata = fresh::metadata(&path)?;
        // A sidecar that is written again is no new save.
        if stats.is_empty() || !file.is_sidecar {
            stats.push(Stat::from(&metadata));
        }
        files.push(Measured {
            path,
            stat: (&metadata).into(),
            is_to_open: metadata.is_file(),
        });
    }

    let lead = &save.lead;
    let mut checkpoint = Checkpoint::new(&files[0].path, lead.name.clone(), lead.tier);
    checkpoint.is_training_state |= context.rules.is_users_choice();
    checkpoint.parts = files[1..].iter().map(|file| file.path.clone()).collect();
    checkpoint.companions = strays.iter().map(|it| listing.dir.join(&it.text)).collect();
    checkpoint.modified = stats.iter().map(|it| it.modified).max().unwrap_or_default();
    checkpoint.carried = context.ledger.is_copy(&checkpoint.path, stats[0].modified);
    checkpoint.is_first = earlier.is_empty();
    if let Some(previous) = earlier.first() {
        let metadata = disk::metadata(&listing.dir.join(&previous.lead.text))?;
        checkpoint.previous_modified = metadata.as_ref().map(disk::modified);
    }
    checkpoint.is_fixed = context.is_fixed(&lead.name);
    checkpoint.is_mixed = checkpoint.is_fixed && checkpoint::are_far_apart(stats);
    checkpoint.checked = context.check_files(&files)?;
    for convention in conventions.of_file(&lead.text) {
        if !convention.companions.is_empty() {
            let names = listing.files.iter();
            let companions = names.filter(|name| convention.companions.matches(name));
            checkpoint
                .companions
                .extend(companions.map(|name| listing.dir.join(name)));
        }
    }

    let flaw = flaw_of_files(&checkpoint)
        .or_else(|| marker_beside(&lead.text, listing, conventions))
        .or_else(|| missing_required(save, conventions))
        .or_else(|| missing_part(save, &before, conventions));
    let mut findings = checkpoint.checked.iter().map(|file| &file.finding);
    let is_proven = findings.all(|finding| *finding == Finding::Complete);
    Ok(Checked::new(checkpoint, flaw, is_proven))
}

/// `save` without the sidecars that were written long before or after it, and those. They may be
/// settings from the training's start, or the results of an evaluation.
fn without_strays(save: &Save, listing: &Listing) -> io::Result<(Save, Vec<FileName>)> {
    let mut save = save.clone();
    let mut strays = Vec::new();
    let is_sidecar = |file: &mut FileName| file.is_sidecar;
    let sidecars: Vec<_> = save.parts.extract_if(.., is_sidecar).collect();
    if sidecars.is_empty() {
        return Ok((save, strays));
    }
    let stat_of = |file: &FileName| {
        let metadata = disk::metadata(&listing.dir.join(&file.text));
        metadata.map(|metadata| metadata.as_ref().map(Stat::from))
    };
    let mut stats = Vec::new();
    for file in save.files() {
        stats.extend(stat_of(file)?);
    }
    for sidecar in sidecars {
        let Some(own) = stat_of(&sidecar)? else {
            continue;
        };
        let is_far = |other: &Stat| checkpoint::are_far_apart(vec![own, *other]);
        if stats.iter().all(is_far) {
            strays.push(sidecar);
        } else {
            save.parts.push(sidecar);
        }
    }
    Ok((save, strays))
}

/// The flaw of the first file of `checkpoint` that has one.
pub fn flaw_of_files(checkpoint: &Checkpoint) -> Option<Flaw> {
    for file in &checkpoint.checked {
        if let Finding::Incomplete(flaw) = &file.finding {
            if file.path == checkpoint.path {
                return Some(flaw.clone());
            }
            return Some(flaw.clone().in_file(&name_of(&file.path)));
        }
    }
    None
}

/// The flaw of the checkpoint `name`, if `listing` has a file that marks it as incomplete.
pub fn marker_beside(name: &str, listing: &Listing, conventions: &Conventions) -> Option<Flaw> {
    let (stem, _, _) = conventions.split(name);
    let mut suffixes = conventions.all().flat_map(|one| &one.marker_suffix);
    let is_marked = suffixes.any(|suffix| listing.has_file(&format!("{stem}{suffix}")));
    is_marked.then_some(Flaw::MarkedIncomplete)
}

fn missing_required(save: &Save, conventions: &Conventions) -> Option<Flaw> {
    for convention in conventions.of_file(&save.lead.text) {
        for required in convention.requires.iter() {
            if !save.files().any(|file| required.matches(&file.text)) {
                let name = required.as_str().to_owned();
                return Some(Flaw::Lacks { name });
            }
        }
    }
    None
}

fn missing_part(save: &Save, earlier: &[Save], conventions: &Conventions) -> Option<Flaw> {
    if save.lead.tier < Tier::Possible {
        return None;
    }
    let slots = |save: &Save| {
        let files = save.files();
        files
            .map(|file| names::mask_step(&file.text, Mask::AllButRanks, conventions))
            .collect()
    };
    let earlier: Vec<_> = earlier.iter().map(slots).collect();
    missing_of_siblings(&slots(save), &earlier)
}

/// The flaw of a save with the files `own`, if it is only a beginning of the `earlier` ones. One
/// with a file that they lack is a different kind of save, and cannot be compared.
pub fn missing_of_siblings(own: &BTreeSet<String>, earlier: &[BTreeSet<String>]) -> Option<Flaw> {
    let previous = earlier.first()?;
    if !own.is_subset(previous) {
        return None;
    }
    let mut missing = previous.difference(own);
    let name = missing.find(|name| earlier.iter().all(|save| save.contains(*name)))?;
    Some(Flaw::LacksOfSiblings { name: name.clone() })
}
