//! Random schedules of faults and delays. `cargo xtask sim` runs more, and replays a seed.

use slurmline_sim::{random_scenario, run_seeds, run_with_trace};

#[test]
fn no_schedule_breaks_an_invariant() {
    let campaign = run_seeds(0..20_000);
    if let Some((seed, violation)) = campaign.violations.first_key_value() {
        panic!("{violation}\nto see how: cargo xtask sim --replay {seed}");
    }
    // The invariants mean little if the schedules never get anywhere.
    for state in ["finished", "failed", "timeout", "cancelled"] {
        assert!(campaign.outcomes[state] > 500, "{campaign:?}");
    }
    for cause in [
        "timeout",
        "preempted",
        "node-failure",
        "requeued",
        "crashed",
        "stalled",
    ] {
        assert!(campaign.attempt_ends[cause] > 50, "{campaign:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..50 {
        let first = run_with_trace(random_scenario(seed)).trace;
        assert!(!first.is_empty());
        assert_eq!(first, run_with_trace(random_scenario(seed)).trace);
    }
}
