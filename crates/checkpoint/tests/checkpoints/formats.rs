//! What proves one file complete or incomplete.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use slurmline_checkpoint::Verdict;

use crate::fixture::search;
use crate::samples::{self, PICKLE, build, file, torch, zip};

fn verdict(name: &str, contents: &[u8]) -> Verdict {
    let dir = build(&[file(name, contents)]);
    let inventory = search(&dir).inventory().unwrap();
    let checkpoint = inventory.chosen().or(inventory.incomplete().first());
    checkpoint.unwrap().verdict
}

fn formats() -> Vec<(&'static str, Vec<u8>)> {
    let nested = zip(&[("policy.pth", &torch(1, 1)), ("data", b"{}")]);
    vec![
        ("ckpt.pt", torch(2, 2)),
        ("ckpt.pt", samples::legacy_torch()),
        ("ckpt.zip", nested),
        ("ckpt.pkl", PICKLE.to_vec()),
        ("ckpt.safetensors", samples::safetensors()),
        ("ckpt.h5", samples::hdf5()),
    ]
}

#[test]
fn a_whole_file_is_complete_and_each_of_its_beginnings_is_incomplete() {
    for (name, contents) in formats() {
        assert_eq!(verdict(name, &contents), Verdict::Complete, "{name}");
        for length in 0..contents.len() {
            let found = verdict(name, &contents[..length]);
            assert_eq!(found, Verdict::Incomplete, "{name} at {length}");
        }
    }
}

#[test]
fn an_archive_that_torch_closed_after_an_exception_is_incomplete() {
    for contents in [zip(&[("a/version", b"3\n")]), torch(3, 0), torch(3, 2)] {
        assert_eq!(verdict("step_2.pt", &contents), Verdict::Incomplete);
    }
    assert_eq!(verdict("step_2.pt", &torch(0, 0)), Verdict::Complete);
}

#[test]
fn an_unfamiliar_format_is_unknown() {
    let joblib = b"\x80\x04\x8c\x13joblib.numpy_pickle\x94B\xff\xff\xff\x7f.".to_vec();
    for contents in [b"weights".to_vec(), joblib, torch(1, 1).repeat(2)] {
        assert_eq!(verdict("ckpt.pt", &contents), Verdict::Unknown);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_gets_a_verdict_and_no_error(
        (name, mut contents) in select(formats()),
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..8),
    ) {
        for (place, byte) in changes {
            *place.get_mut(&mut contents) = byte;
        }
        verdict(name, &contents);
    }
}
