//! Sorting the files of one directory into saves, and the saves into families, by name alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use crate::names::{self, Extension, FileName, Place, Rules, Tier};

/// More files than this whose names differ only in their numbers are data, unless they say otherwise.
const MAX_OF_ONE_NAME: usize = 1000;
/// More families than this in one directory are data too.
const MAX_FAMILIES: usize = 64;
/// How many of such files are kept, in case there is nothing better.
const KEPT_OF_DATA: usize = 8;
/// How many of their newest steps show that two families are saved together.
const COMPARED_STEPS: usize = 3;

/// The files that one save wrote into one directory.
#[derive(Clone)]
pub struct Save {
    /// The one that a trainer is given.
    pub lead: FileName,
    pub parts: Vec<FileName>,
}

/// The saves of one thing, from the highest number to the lowest.
pub struct Family {
    pub series: String,
    pub saves: Vec<Save>,
}

impl Save {
    fn of(lead: FileName) -> Self {
        let parts = Vec::new();
        Self { lead, parts }
    }

    /// Its files, the lead first.
    pub fn files(&self) -> impl Iterator<Item = &FileName> {
        std::iter::once(&self.lead).chain(&self.parts)
    }
}

impl Family {
    /// Makes the saves of `other` parts of those with the same step.
    fn absorb(&mut self, other: Self) {
        for save in other.saves {
            let step = &save.lead.name.counters;
            match self
                .saves
                .binary_search_by(|own| step.cmp(&own.lead.name.counters))
            {
                Ok(index) => self.saves[index].parts.extend(save.files().cloned()),
                Err(index) => self.saves.insert(index, save),
            }
        }
    }

    /// The best tier of its saves.
    pub fn tier(&self) -> Tier {
        let tiers = self.saves.iter().map(|save| save.lead.tier);
        tiers.max().unwrap_or(Tier::Extra)
    }
}

/// Those of `names` that may belong to a checkpoint. They are in `parent`, relative to the root.
pub fn candidates(names: &[String], parent: &Path, place: Place, rules: Rules) -> Vec<FileName> {
    let mut by_mask: HashMap<String, Vec<&str>> = HashMap::new();
    for name in names {
        let similar = by_mask.entry(names::mask_numbers(name)).or_default();
        similar.push(name);
    }
    let read = |name: &&str| match rules.file(parent, name, place) {
        Some(file) if !rules.skips(name) => Some(file),
        _ => None,
    };
    let mut files = Vec::new();
    for mut similar in by_mask.into_values() {
        let is_meant = |file: FileName| {
            let is_chosen = rules.is_users_choice() && file.is_selected;
            file.tier == Tier::Named || file.is_part || is_chosen
        };
        if similar.len() <= MAX_OF_ONE_NAME || read(&similar[0]).is_some_and(is_meant) {
            files.extend(similar.iter().filter_map(read));
            continue;
        }
        similar.sort_by_key(|name| Reverse((name.len(), *name)));
        for mut file in similar[..KEPT_OF_DATA].iter().filter_map(read) {
            file.tier = file.tier.min(Tier::Doubtful);
            files.push(file);
        }
    }
    add_namesakes(&mut files, names, rules);
    files
}

/// Adds the sidecars among `names` that only a checkpoint of the same stem shows to be such.
fn add_namesakes(files: &mut Vec<FileName>, names: &[String], rules: Rules) {
    let conventions = rules.conventions;
    let stem_of = |file: &FileName| conventions.split(&file.text).0.to_owned();
    let stems: HashSet<_> = files.iter().map(stem_of).collect();
    let known: HashSet<_> = files.iter().map(|file| file.text.clone()).collect();
    for name in names {
        let (stem, _, extension) = conventions.split(name);
        if extension == Extension::Settings && stems.contains(stem) && !known.contains(name) {
            files.push(FileName::sidecar(name, conventions));
        }
    }
}

/// The families that `files`, which are in one directory, make up.
pub fn families(files: Vec<FileName>, rules: Rules) -> Vec<Family> {
    let mut by_series: BTreeMap<String, Vec<Save>> = BTreeMap::new();
    for save in saves(files, rules) {
        let (_, extension, _) = rules.conventions.split(&save.lead.text);
        let series = format!("{}{extension}", save.lead.name.series);
        by_series.entry(series).or_default().push(save);
    }
    let mut families = Vec::new();
    for (series, mut saves) in by_series {
        saves.sort_by(|a, b| b.lead.name.counters.cmp(&a.lead.name.counters));
        families.push(Family { series, saves });
    }
    if families.len() > MAX_FAMILIES && !rules.is_users_choice() {
        demote_crowd(&mut families, rules);
    }
    if families.len() > MAX_FAMILIES {
        return families;
    }
    let mut merged: Vec<Family> = Vec::new();
    for family in families {
        match merged
            .iter_mut()
            .find(|one| are_in_step(one, &family, rules))
        {
            Some(one) => one.absorb(family),
            None => merged.push(family),
        }
    }
    merged
}

/// Whether two families are pieces of the same saves, as `unet_5.pt` and `vae_5.pt` are. They are
/// if they are named alike, and have the same steps up to the newest, which may be cut.
fn are_in_step(first: &Family, second: &Family, rules: Rules) -> bool {
    let words = rules.conventions.words();
    let style = |family: &Family| {
        let lead = &family.saves[0].lead;
        let is_whole = lead.name.has(&words.checkpoint)
            || lead.name.has(&words.label)
            || rules.conventions.of_file(&lead.text).next().is_some();
        let is_by_step =
            lead.name.number().is_some() && !lead.name.by_time && !lead.name.has_metric;
        if is_whole || !is_by_step || lead.tier < Tier::Possible {
            return None;
        }
        let mut counters = lead.name.words.clone();
        counters.retain(|word| words.counter.has(word));
        let extension = rules.conventions.split(&lead.text).1.to_owned();
        Some((lead.tier, counters, extension))
    };
    if style(first).is_none() || style(first) != style(second) {
        return false;
    }
    let steps = |family: &Family| -> Vec<_> {
        let newest = family.saves.iter().take(COMPARED_STEPS);
        newest.map(|save| save.lead.name.counters.clone()).collect()
    };
    let (first, second) = (steps(first), steps(second));
    let is_one_ahead = |a: &[_], b: &[_]| a.len() > 1 && b.starts_with(&a[1..]);
    first == second || is_one_ahead(&first, &second) || is_one_ahead(&second, &first)
}

/// Keeps the families whose names mean something, and a few of the others as doubtful ones.
fn demote_crowd(families: &mut Vec<Family>, rules: Rules) {
    let words = rules.conventions.words();
    let mut kept = 0;
    families.retain_mut(|family| {
        let name = &family.saves[0].lead.name;
        // Names made from hashes have short runs of letters, and numbers between them.
        let is_plain_weights = name.has_only(&[&words.network, &words.state, &words.extra])
            && !name
                .save
                .contains(|character: char| character.is_ascii_digit());
        let is_long_enough = name.words.iter().any(|word| word.len() > 2);
        if is_long_enough && (family.tier() == Tier::Named || is_plain_weights) {
            return true;
        }
        for save in &mut family.saves {
            save.lead.tier = save.lead.tier.min(Tier::Doubtful);
        }
        kept += 1;
        kept <= KEPT_OF_DATA
    });
}

fn saves(mut files: Vec<FileName>, rules: Rules) -> Vec<Save> {
    let words = rules.conventions.words();
    // The first file of a save leads it.
    files.sort_by_cached_key(|file| {
        let is_model = file
            .name
            .words
            .iter()
            .filter_map(|it| words.network.position(it));
        let order = (!file.is_selected, file.name.has_rank, is_model.min());
        (
            file.is_sidecar,
            file.is_part,
            is_averaged(file, rules),
            order,
            file.text.clone(),
        )
    });
    let mut saves: Vec<Save> = Vec::new();
    let mut by_key = HashMap::new();
    let mut by_number: HashMap<Option<u64>, Vec<usize>> = HashMap::new();
    for file in files {
        if file.is_sidecar
            && let Some(same_step) = by_number.get(&file.name.number())
            && let Some(index) = owner_of_sidecar(&file, same_step, &saves, rules)
        {
            saves[index].parts.push(file);
            continue;
        }
        if file.is_part {
            let same_step = by_number.get(&file.name.number());
            let same_step = same_step.map(Vec::as_slice).unwrap_or_default();
            if let Some(index) = owner(&file, same_step, &saves, rules) {
                add_part(&mut saves[index], file, rules);
            } else if can_stand_alone(&file, rules) {
                saves.push(Save::of(file));
            }
            continue;
        }
        if is_averaged(&file, rules)
            && let Some(same_step) = by_number.get(&file.name.number())
            && let Some(index) = best_state(same_step, &saves)
        {
            saves[index].parts.push(file);
            continue;
        }
        let (_, extension, _) = rules.conventions.split(&file.text);
        let key = (file.name.save.clone(), extension.to_owned());
        if let Some(index) = by_key.get(&key) {
            let save: &mut Save = &mut saves[*index];
            save.parts.push(file);
        } else {
            by_key.insert(key, saves.len());
            let same_step = by_number.entry(file.name.number()).or_default();
            same_step.push(saves.len());
            saves.push(Save::of(file));
        }
    }
    saves.retain(|save| save.lead.is_selected);
    saves
}

fn add_part(save: &mut Save, part: FileName, rules: Rules) {
    // Weights are the state of a training once they have an optimizer's beside them.
    if save.lead.tier == Tier::Weights && part.name.has(&rules.conventions.words().part) {
        save.lead.tier = Tier::Possible;
    }
    save.parts.push(part);
}

/// Which of the saves at `same_step` the file `part` belongs to.
fn owner(part: &FileName, same_step: &[usize], saves: &[Save], rules: Rules) -> Option<usize> {
    let leads = || same_step.iter().map(|index| (*index, &saves[*index].lead));
    if let Some((index, _)) = leads().find(|(_, lead)| lead.name.save == part.name.save) {
        return Some(index);
    }
    let declares_it = |lead: &FileName| {
        let mut conventions = rules.conventions.of_file(&lead.text);
        conventions.any(|one| one.parts.matches(&part.text) || one.requires.matches(&part.text))
    };
    if let Some((index, _)) = leads().find(|(_, lead)| declares_it(lead)) {
        return Some(index);
    }

    let words = rules.conventions.words();
    let plain = [&words.part, &words.counter, &words.rank, &words.state];
    if !part.name.has(&words.part) || !part.name.has_only(&plain) {
        return None;
    }
    if part.name.number().is_some() {
        return best_state(same_step, saves);
    }
    let mut states =
        leads().filter(|(_, lead)| lead.tier >= Tier::Possible && !lead.name.has(&words.r#final));
    match (states.next(), states.next()) {
        (Some((index, _)), None) => Some(index),
        _ => None,
    }
}

/// Which of the saves at `same_step` the file `sidecar` belongs to.
fn owner_of_sidecar(
    sidecar: &FileName,
    same_step: &[usize],
    saves: &[Save],
    rules: Rules,
) -> Option<usize> {
    let conventions = rules.conventions;
    let words = conventions.words();
    let is_namesake = |index: &usize| {
        let mut files = saves[*index].files();
        files.any(|file| conventions.is_namesake(&sidecar.text, &file.text))
    };
    let is_state = |index: &usize| {
        let lead = &saves[*index].lead;
        let is_model = lead.tier == Tier::Weights && lead.name.says_model(words);
        (is_model || lead.tier >= Tier::Possible) && !lead.name.has(&words.r#final)
    };
    let mut owner = same_step.iter().copied().find(is_namesake);
    if owner.is_none() && conventions.says_sidecar(&sidecar.text) {
        let states = same_step.iter().copied().filter(is_state);
        owner = states.max_by_key(|index| saves[*index].lead.tier);
    }
    // What the user chose must not vanish into something that they did not.
    owner.filter(|index| saves[*index].lead.is_selected || !sidecar.is_selected)
}

/// Which of the saves at `same_step` is most surely the state of a training.
fn best_state(same_step: &[usize], saves: &[Save]) -> Option<usize> {
    let tier = |index: &usize| saves[*index].lead.tier;
    let best = same_step.iter().copied().max_by_key(tier);
    best.filter(|index| tier(index) >= Tier::Possible)
}

fn is_averaged(file: &FileName, rules: Rules) -> bool {
    file.name.number().is_some() && file.name.has(&rules.conventions.words().averaged)
}

/// An optimizer alone is nothing to resume from. A longer name may only happen to have the word.
fn can_stand_alone(part: &FileName, rules: Rules) -> bool {
    let words = rules.conventions.words();
    let plain = [&words.part, &words.counter, &words.rank, &words.state];
    part.name.has(&words.part) && !part.name.has_only(&plain)
}
