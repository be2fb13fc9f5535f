//! Seeded property tests of the formats that people type.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slurmline_core::input::Input;
use slurmline_core::job::JobSpec;
use slurmline_core::options::Key;
use slurmline_core::placeholder;
use slurmline_core::record::Record;
use slurmline_core::report::Silent;
use slurmline_core::units::{Size, TimeSpan};

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_time_means_the_same_in_every_form(days in 0..99u64, hours in 0..24u64, minutes in 0..60u64) {
        let span = TimeSpan(((days * 24 + hours) * 60 + minutes) * 60);
        for text in [span.to_string(), format!("{days}d{hours}h{minutes}m"), (span.0 / 60).to_string()] {
            prop_assert_eq!(text.parse::<TimeSpan>().unwrap(), span);
        }
    }

    #[test]
    fn a_size_survives_slurms_form(megabytes in 1..1u64 << 30) {
        let size: Size = format!("{megabytes} MiB").parse().unwrap();
        prop_assert_eq!(size, Size(megabytes << 20));
        prop_assert_eq!(size.to_string().parse::<Size>().unwrap(), size);
    }

    #[test]
    fn any_text_is_a_value_or_an_error_that_quotes_it(text in "[0-9:.dhmsGiBé -]{0,12}") {
        for error in [text.parse::<TimeSpan>().err(), text.parse::<Size>().err()].into_iter().flatten() {
            prop_assert!(error.to_string().contains(&text));
        }
    }

    #[test]
    fn unknown_braces_stay_and_escaped_text_comes_back(text in r"(\{|\}|\$|rank|x|é| ){0,12}") {
        let value = |name: &str| (name == "rank").then(|| "7".to_owned());
        prop_assert_eq!(&placeholder::expand(&placeholder::escape(&text), value), &text);
        if !text.contains("rank") {
            prop_assert_eq!(&placeholder::expand(&text, value), &text);
        }
    }

    #[test]
    fn a_record_survives_a_pipe(command in prop::collection::vec("[^\0]*", 1..4), value in "[^\0]+", comment in "[^\0]*") {
        let mut record = Record::from(JobSpec::new(command, "/work dir".into()));
        record.params.insert("a.b".into(), value.clone().into());
        record.extra.insert("theirs".into(), serde_json::json!({"deep": [value]}));
        record.options.set(Key::Comment, &comment, Path::new("/")).unwrap();
        let input = Input::read("pipe".into(), std::io::Cursor::new(record.to_line().unwrap()), 1 << 20).unwrap();
        prop_assert_eq!(Record::read_all(&input, Path::new("/"), &Silent).unwrap(), [record]);
    }
}
