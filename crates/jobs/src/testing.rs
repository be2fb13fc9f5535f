//! What this crate's tests share.

use proptest::test_runner::{Config, RngSeed};

/// Makes a property test try the same `cases` on every run, and write no files.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
