//! What a name says about a checkpoint: whether it is one, its family and its number.

const EXTENSIONS: &[&str] = &[".pth.tar", ".pth", ".pt", ".ckpt", ".torch", ".safetensors"];
const POINTERS: &[&str] = &[
    "last_checkpoint",
    "latest",
    "latest_checkpoint",
    MEGATRON_TRACKER,
];
/// Holds an iteration's number where other pointers hold a name.
pub const MEGATRON_TRACKER: &str = "latest_checkpointed_iteration.txt";

pub fn extension(name: &str) -> Option<&'static str> {
    EXTENSIONS
        .iter()
        .copied()
        .find(|extension| name.ends_with(extension))
}

pub fn is_pointer(name: &str) -> bool {
    POINTERS.contains(&name)
}

pub fn mentions_checkpoint(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains("checkpoint") || name.contains("ckpt")
}

/// Whether a file is by its name the state of a training, rather than its best or exported weights
/// or some cached tensor, which are chosen only when there is nothing else.
pub fn is_training_state(name: &str) -> bool {
    let lower = name.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let is_part = says(&[
        "optim",
        "sched",
        "scaler",
        "rng",
        "latest_train_state",
        "-of-0",
    ]);
    !says(&["best"])
        && !is_part
        && (says(&["checkpoint", "ckpt", "last", "latest", "final", "snapshot"])
            || number(name).is_some())
}

/// The step, iteration or epoch in a name.
pub fn number(name: &str) -> Option<u64> {
    let stem = stem(name).to_lowercase();
    // Lightning adds `-vN` to a name that is taken; it says nothing of the step.
    let stem = stem
        .rsplit_once("-v")
        .filter(|(_, version)| version.parse::<u32>().is_ok())
        .map_or(&*stem, |(stem, _)| stem);
    let after = |word: &str| {
        let rest = stem
            .rsplit_once(word)?
            .1
            .trim_start_matches(['=', '_', '-']);
        rest[..rest
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(rest.len())]
            .parse()
            .ok()
    };
    let before_digits = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_fraction = before_digits
        .strip_suffix('.')
        .is_some_and(|whole| whole.ends_with(|c: char| c.is_ascii_digit()));
    // `gpt2`, `resnet50` and `seed_0` name something, and count nothing.
    let word = before_digits
        .trim_end_matches(['_', '-', '=', '.'])
        .rsplit(|c: char| !c.is_alphabetic())
        .next()
        .unwrap_or_default();
    let counts = if before_digits.ends_with(char::is_alphabetic) {
        [
            "checkpoint",
            "ckpt",
            "chkpt",
            "model",
            "phase",
            "ep",
            "e",
            "it",
            "snapshot",
            "state",
            "weights",
        ]
        .contains(&word)
    } else {
        !["seed", "rank", "fold", "run", "trial"].contains(&word)
    };
    let trailing = || {
        stem[before_digits.len()..]
            .parse()
            .ok()
            .filter(|_| counts && !is_fraction)
    };
    ["step", "iteration", "iter", "epoch"]
        .into_iter()
        .find_map(after)
        .or_else(trailing)
}

/// The name with each run of digits replaced by `#`.
pub fn family(name: &str) -> String {
    let mut family: Vec<char> = name
        .chars()
        .map(|c| if c.is_ascii_digit() { '#' } else { c })
        .collect();
    family.dedup_by(|a, b| *a == '#' && *b == '#');
    family.into_iter().collect()
}

/// Whether `numbered` is a periodic copy of the file `fixed` that a trainer overwrites and resumes
/// from: DINO's `checkpoint0020.pth` of `checkpoint.pth`, I-JEPA's `TAG-ep50` of `TAG-latest`.
pub fn is_copy_of(numbered: &str, fixed: &str) -> bool {
    let rest = match stem(fixed).strip_suffix("-latest") {
        Some(tag) => stem(numbered)
            .strip_prefix(tag)
            .and_then(|rest| rest.strip_prefix("-ep")),
        None => stem(numbered)
            .strip_prefix("checkpoint")
            .filter(|_| stem(fixed) == "checkpoint"),
    };
    extension(fixed) == extension(numbered) && rest.is_some_and(|rest| rest.parse::<u64>().is_ok())
}

/// Whether a trainer overwrites a file of this name and resumes from it.
pub fn is_fixed(name: &str) -> bool {
    // A copy under the name of a final model would make an unfinished run look finished.
    let says = |word: &&str| name.contains(word);
    ["checkpoint", "ckpt.", "last", "latest"].iter().any(says)
        && !["final", "best"].iter().any(says)
        && number(name).is_none()
}

/// For VISSL's `NAME_shard3.torch`, the index file `NAME.torch` that stands for all the shards.
pub fn index_of_shard(name: &str) -> Option<String> {
    let (index, rank) = stem(name).rsplit_once("_shard")?;
    rank.parse::<u32>()
        .ok()
        .and_then(|_| Some(format!("{index}{}", extension(name)?)))
}

fn stem(name: &str) -> &str {
    let short = |(_, suffix): &(&str, &str)| {
        suffix.len() <= 8
            && suffix.starts_with(char::is_alphabetic)
            && !suffix.contains(['-', '_', '='])
    };
    match extension(name) {
        Some(extension) => &name[..name.len() - extension.len()],
        None => name
            .rsplit_once('.')
            .filter(short)
            .map_or(name, |(stem, _)| stem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_is_the_step_and_never_a_metric_or_a_version() {
        let cases = [
            ("model_0004999.pth", Some(4999)),
            ("epoch=3-step=400-v1.ckpt", Some(400)),
            ("epoch=3-val_loss=0.25.ckpt", Some(3)),
            ("loss=0.25.ckpt", None),
            ("last-v2.ckpt", None),
            ("checkpoint_seed0.pt", None),
            ("resnet50.pth", None),
            ("vit16-latest.pth.tar", None),
            ("vit16-ep50.pth.tar", Some(50)),
            ("state-12.npz", Some(12)),
        ];
        for (name, expected) in cases {
            assert_eq!(number(name), expected, "{name}");
        }
    }
}
