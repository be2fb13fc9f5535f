//! Seeded property tests of the formats that people type.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use slurmline_core::clock::{self, DAY, HOUR, MINUTE};
use slurmline_core::id::JobId;
use slurmline_core::input::{CONFIG_LIMIT, Input};
use slurmline_core::job::JobSpec;
use slurmline_core::options::Key;
use slurmline_core::placeholder;
use slurmline_core::record::Record;
use slurmline_core::report::Silent;
use slurmline_core::units::{Size, TimeSpan};

/// Knows one placeholder, `{rank}`.
fn value_of(name: &str) -> Option<String> {
    match name {
        "rank" => Some("7".to_owned()),
        _ => None,
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_time_means_the_same_in_every_form(
        days in 0..99u64,
        hours in 0..24u64,
        minutes in 0..60u64,
    ) {
        let span = TimeSpan(days * DAY + hours * HOUR + minutes * MINUTE);
        let in_slurms_form = span.to_string();
        let with_units = format!("{days}d{hours}h{minutes}m");
        let in_minutes = (span.0 / MINUTE).to_string();
        for text in [in_slurms_form, with_units, in_minutes] {
            prop_assert_eq!(text.parse::<TimeSpan>().unwrap(), span);
        }
    }

    #[test]
    fn a_brief_time_reads_back_to_within_an_hour(seconds in 0..99 * DAY) {
        let span: TimeSpan = clock::brief(seconds as f64).parse().unwrap();
        prop_assert!(span.0 <= seconds && seconds - span.0 < HOUR);
    }

    #[test]
    fn a_size_survives_slurms_form(megabytes in 1..1u64 << 30) {
        let size: Size = format!("{megabytes} MiB").parse().unwrap();
        prop_assert_eq!(size, Size(megabytes << 20));
        prop_assert_eq!(size.to_string().parse::<Size>().unwrap(), size);
    }

    #[test]
    fn any_text_is_a_value_or_an_error_that_quotes_it(text in "[0-9:.dhmsGiBé -]{0,12}") {
        if let Err(error) = text.parse::<TimeSpan>() {
            prop_assert!(error.to_string().contains(&text));
        }
        if let Err(error) = text.parse::<Size>() {
            prop_assert!(error.to_string().contains(&text));
        }
    }

    #[test]
    fn a_job_id_reads_back(local: bool, number: u64, index: Option<u32>) {
        let id = JobId { local, number, index };
        prop_assert_eq!(JobId::parse(&id.to_string()), Some(id));
    }

    #[test]
    fn unknown_braces_stay_and_escaped_text_comes_back(text in r"(\{|\}|\$|rank|x|é| ){0,12}") {
        let escaped = placeholder::escape(&text);
        prop_assert_eq!(&placeholder::expand(&escaped, value_of), &text);
        if !text.contains("rank") {
            prop_assert_eq!(&placeholder::expand(&text, value_of), &text);
        }
    }

    #[test]
    fn a_record_survives_a_pipe(
        command in prop::collection::vec("[^\0]*", 1..4),
        value in "[^\0]+",
        comment in "[^\0]*",
    ) {
        let cwd = Path::new("/");
        let mut record = Record::from(JobSpec::new(command, "/work dir".into()));
        record.params.insert("a.b".into(), value.clone().into());
        record.extra.insert("theirs".into(), json!({"deep": [value]}));
        record.options.set(Key::Comment, &comment, cwd).unwrap();

        let line = record.to_line().unwrap();
        let input = Input::read("pipe".into(), line.as_bytes(), CONFIG_LIMIT).unwrap();
        prop_assert_eq!(Record::read_all(&input, cwd, &Silent).unwrap(), [record]);
    }
}
