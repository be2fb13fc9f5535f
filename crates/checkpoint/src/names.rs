//! What a name says about a checkpoint: whether it is one, its family and its number.

/// The pointer that a checkpoint from `--resume-from` gets. Detectron2 resumes from it.
pub const LAST_CHECKPOINT: &str = "last_checkpoint";
/// DeepSpeed's pointer.
pub const DEEPSPEED_POINTER: &str = "latest";
/// Megatron's pointer. It holds an iteration's number, where other pointers hold a name.
pub const MEGATRON_POINTER: &str = "latest_checkpointed_iteration.txt";
/// In the name of a directory that Orbax is still writing.
pub const ORBAX_TEMPORARY: &str = ".orbax-checkpoint-tmp";

const POINTERS: &[&str] = &[
    LAST_CHECKPOINT,
    DEEPSPEED_POINTER,
    "latest_checkpoint",
    MEGATRON_POINTER,
];

/// The extensions of checkpoint files.
const EXTENSIONS: &[&str] = &[".pth.tar", ".pth", ".pt", ".ckpt", ".torch", ".safetensors"];
/// Whatever follows the last dot of a name is part of the name if it is longer than this.
const MAX_EXTENSION_LENGTH: usize = 8;

/// In the name of a file that holds the state of a training.
const STATE_WORDS: &[&str] = &["checkpoint", "ckpt", "last", "latest", "final", "snapshot"];
/// In the name of a file that holds only one part of that state.
const PART_WORDS: &[&str] = &[
    "optim",
    "sched",
    "scaler",
    "rng",
    "latest_train_state",
    "-of-0",
];
/// In the name of a file that the trainer overwrites at each save.
const FIXED_WORDS: &[&str] = &["checkpoint", "ckpt.", "last", "latest"];

/// The words that announce a checkpoint's number, wherever they are in the name. The first wins.
const COUNTER_WORDS: &[&str] = &["step", "iteration", "iter", "epoch"];
/// Digits straight after a word count only after one of these: `gpt2` and `resnet50` are names.
const NUMBERED_WORDS: &[&str] = &[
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
];
/// Digits after a word and a separator count unless the word is one of these: `seed_0` is a name.
const LABEL_WORDS: &[&str] = &["seed", "rank", "fold", "run", "trial"];

/// The extension of `name` with its dot, if it is that of a checkpoint file.
pub fn extension(name: &str) -> Option<&'static str> {
    EXTENSIONS
        .iter()
        .copied()
        .find(|extension| name.ends_with(extension))
}

/// Whether some trainer gives its pointer this name.
pub fn is_pointer(name: &str) -> bool {
    POINTERS.contains(&name)
}

/// Whether `name` has "checkpoint" or "ckpt" in it.
pub fn mentions_checkpoint(name: &str) -> bool {
    contains_any(&name.to_lowercase(), &["checkpoint", "ckpt"])
}

/// Whether a file is by its name the state of a training, rather than its best or exported weights
/// or some cached tensor.
pub fn is_training_state(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    if lowercase.contains("best") || contains_any(&lowercase, PART_WORDS) {
        return false;
    }
    contains_any(&lowercase, STATE_WORDS) || number(name).is_some()
}

/// Whether a trainer overwrites a file of this name and resumes from it.
pub fn is_fixed(name: &str) -> bool {
    // A fixed name is restored from a copy, and a copy under the name of a final model would make
    // an unfinished run look finished.
    if contains_any(name, &["final", "best"]) {
        return false;
    }
    contains_any(name, FIXED_WORDS) && number(name).is_none()
}

/// The step, iteration or epoch in a name.
pub fn number(name: &str) -> Option<u64> {
    let lowercase = stem(name).to_lowercase();
    let stem = without_version(&lowercase);
    for word in COUNTER_WORDS {
        if let Some(number) = number_after(stem, word) {
            return Some(number);
        }
    }
    trailing_number(stem)
}

/// The name with each run of digits replaced by `#`.
pub fn family(name: &str) -> String {
    let mut family = String::with_capacity(name.len());
    for character in name.chars() {
        if !character.is_ascii_digit() && character != '#' {
            family.push(character);
        } else if !family.ends_with('#') {
            family.push('#');
        }
    }
    family
}

/// Whether a trainer that resumes from a file of this name also saves numbered copies of it.
pub fn has_numbered_copies(name: &str) -> bool {
    name.starts_with("checkpoint.") || name.contains("-latest.")
}

/// Whether `numbered` is a periodic copy of the file `fixed` that a trainer overwrites and resumes
/// from: DINO's `checkpoint0020.pth` of `checkpoint.pth`, I-JEPA's `TAG-ep50` of `TAG-latest`.
pub fn is_copy_of(numbered: &str, fixed: &str) -> bool {
    if extension(fixed) != extension(numbered) {
        return false;
    }
    let prefix = match stem(fixed).strip_suffix("-latest") {
        Some(tag) => format!("{tag}-ep"),
        None if stem(fixed) == "checkpoint" => "checkpoint".to_owned(),
        None => return false,
    };
    let rest = stem(numbered).strip_prefix(&prefix);
    rest.is_some_and(|rest| rest.parse::<u64>().is_ok())
}

/// For VISSL's `NAME_shard3.torch`, the index file `NAME.torch` that stands for all the shards.
pub fn index_of_shard(name: &str) -> Option<String> {
    let (index, rank) = stem(name).rsplit_once("_shard")?;
    if rank.parse::<u32>().is_err() {
        return None;
    }
    Some(format!("{index}{}", extension(name)?))
}

/// `name` without its extension. In `loss=0.25` the dot starts no extension.
fn stem(name: &str) -> &str {
    if let Some(extension) = extension(name) {
        return &name[..name.len() - extension.len()];
    }
    match name.rsplit_once('.') {
        Some((stem, suffix)) if looks_like_extension(suffix) => stem,
        _ => name,
    }
}

fn looks_like_extension(suffix: &str) -> bool {
    suffix.len() <= MAX_EXTENSION_LENGTH
        && suffix.starts_with(char::is_alphabetic)
        && !suffix.contains(['-', '_', '='])
}

/// Lightning adds `-vN` to a name that is taken. That says nothing of the step.
fn without_version(stem: &str) -> &str {
    match stem.rsplit_once("-v") {
        Some((rest, version)) if version.parse::<u32>().is_ok() => rest,
        _ => stem,
    }
}

/// The number that follows the last `word` in `stem`, as in `step=400` or `iter_0050`.
fn number_after(stem: &str, word: &str) -> Option<u64> {
    let (_, rest) = stem.rsplit_once(word)?;
    let rest = rest.trim_start_matches(['=', '_', '-']);
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// The number that ends `stem`, unless it is part of a name or of a metric such as `0.25`.
fn trailing_number(stem: &str) -> Option<u64> {
    let before = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    if let Some(before_dot) = before.strip_suffix('.')
        && before_dot.ends_with(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let words = before.trim_end_matches(['_', '-', '=', '.']);
    let last_word = words.rsplit(|c: char| !c.is_alphabetic()).next()?;
    let counts = if before.ends_with(char::is_alphabetic) {
        NUMBERED_WORDS.contains(&last_word)
    } else {
        !LABEL_WORDS.contains(&last_word)
    };
    if !counts {
        return None;
    }
    stem[before.len()..].parse().ok()
}

fn contains_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_step_is_found_whatever_comes_before_it(prefix in "\\PC{0,12}", step: u64) {
            let name = format!("{prefix}-step={step:05}.ckpt");
            prop_assert_eq!(number(&name), Some(step));
            prop_assert_eq!(family(&name), family(&format!("{prefix}-step=1.ckpt")));
        }

        #[test]
        fn a_number_comes_from_the_digits_of_the_name(name in "(step|-v|[._=İé0-9a-c-]){0,12}") {
            if let Some(number) = number(&name) {
                prop_assert!(name.contains(&number.to_string()));
            }
        }
    }
}
