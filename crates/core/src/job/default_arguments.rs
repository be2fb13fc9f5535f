//! `--default-arg`: arguments that give way to the user's own.

/// Those of `defaults` that are added to `command`, because it does not set them itself.
pub fn missing_defaults(defaults: &[String], command: &[String]) -> Vec<String> {
    let mut missing = Vec::new();
    for default in defaults {
        if !default.is_empty() && typed_value(default, command).is_none() {
            missing.push(default.clone());
        }
    }
    missing
}

/// The value that `command` gives the setting which `default` is for. `None` if it does not set it.
///
/// The value follows `=`, or is the next word.
pub fn typed_value<'a>(default: &str, command: &'a [String]) -> Option<&'a str> {
    let wanted = setting_name(default);
    // The string of `sh -c` holds many words.
    let mut words = command.iter().flat_map(|word| word.split_whitespace());
    while let Some(word) = words.next() {
        if setting_name(word) != wanted {
            continue;
        }
        match word.split_once('=') {
            Some((_, value)) => return Some(value),
            None if word.starts_with('-') => return Some(words.next().unwrap_or_default()),
            // A bare word sets nothing, unless the default is that same word.
            None if word == default => return Some(""),
            None => {}
        }
    }
    None
}

/// What stands before `=`, in one spelling: parsers take `-` for `_`, and Hydra a leading `+`.
fn setting_name(argument: &str) -> String {
    let name = argument.split('=').next().unwrap_or(argument);
    name.trim_start_matches(['+', '"', '\'']).replace('_', "-")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_setting_is_found_in_every_spelling_and_under_no_other_name() {
        let cases = [
            ("--out_dir=a", vec!["t", "--out_dir", "b"], Some("b")),
            ("--out_dir=a", vec!["t", "--out-dir=b"], Some("b")),
            ("--out=a", vec!["sh", "-c", "t '--out=b' c"], Some("b'")),
            ("run.dir=a", vec!["t", "++run.dir=b"], Some("b")),
            ("--fast", vec!["t", "--fast"], Some("")),
            ("--out=a", vec!["t", "--output", "b", "out"], None),
            ("train=a", vec!["t", "train"], None),
        ];
        for (default, command, expected) in cases {
            let command: Vec<_> = command.into_iter().map(String::from).collect();
            assert_eq!(typed_value(default, &command), expected, "{command:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_default_is_never_added_twice(
            default in "(--|\\+)?[a-c._]{1,4}(=[!-~]{0,4})?",
            mut command in prop::collection::vec("[ -~é]{0,8}", 0..5),
        ) {
            let defaults = [default];
            command.extend(missing_defaults(&defaults, &command));
            prop_assert!(missing_defaults(&defaults, &command).is_empty());
        }
    }
}
