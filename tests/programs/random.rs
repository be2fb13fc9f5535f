//! Random sweeps.

use std::collections::HashSet;

use crate::sandbox;

const SPACE: &str = "lr=log:1e-5..1e-1 wd=0,uniform:0.5..1 layers=2..4 --get params.lr --get params.wd --get params.layers -- true";

#[test]
fn the_seed_that_is_printed_repeats_the_draws() {
    let s = sandbox();
    let first = s.ok(&format!("slurm-sweep --random 5 {SPACE} 2> said"));
    let said = s.read("said");
    let seed = said
        .trim()
        .strip_prefix("5 random draws with --seed ")
        .unwrap();
    assert_eq!(
        s.ok(&format!("slurm-sweep --random 5 --seed {seed} {SPACE}")),
        first
    );
    assert_eq!(
        s.ok(&format!(
            "slurm-sweep --random 9 --seed {seed} {SPACE} | head -5"
        )),
        first
    );
    assert_ne!(s.ok(&format!("slurm-sweep --random 5 {SPACE}")), first);
}

#[test]
fn a_seed_gives_the_same_draws_in_every_release() {
    let draws = sandbox().ok(&format!("slurm-sweep --random 2 --seed 1 {SPACE}"));
    assert_eq!(draws, "0.02637\t0\t3\n0.0002461\t0\t4");
}

#[test]
fn draws_are_spread_evenly_on_their_scale() {
    let draws = sandbox().ok(&format!("slurm-sweep --random 2000 --seed 7 {SPACE}"));
    let rows: Vec<Vec<f64>> = draws
        .lines()
        .map(|line| line.split('\t').map(|it| it.parse().unwrap()).collect())
        .collect();
    let count = |column: usize, low: f64, high: f64| {
        rows.iter()
            .filter(|row| (low..=high).contains(&row[column]))
            .count()
    };
    for (actual, expected) in [
        (count(0, 1e-5, 1e-1), 2000),
        (count(0, 1e-5, 1e-4), 500),
        (count(0, 1e-2, 1e-1), 500),
        (count(1, 0.0, 0.0), 1000),
        (count(1, 0.5, 0.75), 500),
        (count(2, 4.0, 4.0), 667),
    ] {
        assert!(
            actual.abs_diff(expected) < 70,
            "{actual} is far from {expected}"
        );
    }
}

#[test]
fn no_combination_is_drawn_twice_however_small_or_large_the_grid() {
    let s = sandbox();
    s.write("table.csv", "a,b\n1,2\n3,4\n");
    let small = "slurm-sweep --random 9 --table table.csv c=x,y,z --get params -- true";
    let rows = s.ok(small);
    assert_eq!(
        (
            rows.lines().count(),
            HashSet::<&str>::from_iter(rows.lines()).len()
        ),
        (6, 6)
    );
    s.says(small, 0, "the values make only 6 combinations");
    assert_eq!(
        s.ok("slurm-sweep --random 3 a=1..9999 b=1..9999 -- true | wc -l"),
        "3"
    );
}

#[test]
fn a_wrong_interval_says_how_to_write_it() {
    let s = sandbox();
    s.says(
        "slurm-sweep --random 2 lr=log:0..1 -- true",
        2,
        "no logarithm",
    );
    s.says(
        "slurm-sweep --random 2 lr=log:1e-2..1e-5 -- true",
        2,
        "lower bound first",
    );
    s.says(
        "slurm-sweep --random 2 lr=uniform:1-2 -- true",
        2,
        "is not an interval",
    );
    s.says(
        "slurm-sweep --random 2 lr=0.1..0.5 -- true",
        2,
        "uniform:0.1..0.5",
    );
    s.says(
        "slurm-sweep lr=log:1..2 -- true",
        0,
        "--random N draws from it",
    );
}
