//! Slurm's compressed lists: of hosts (`n[01-03,7]`) and of tasks per node (`2(x3),1`).

use anyhow::{Context, Result, ensure};
use slurmline_core::units::digits;

/// Slurm's own limit for one range.
const LONGEST_RANGE: u64 = 65_536;
const MOST_HOSTS: usize = 1 << 20;

/// The hosts of a list, in Slurm's order and with repeats.
pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    let mut inside = false;
    let ends_item = |character: char| {
        inside = (inside || character == '[') && character != ']';
        !inside && (character == ',' || character.is_whitespace())
    };
    for item in list.split(ends_item).filter(|item| !item.is_empty()) {
        hosts.extend(expand_item(item).with_context(|| format!("`{item}` is not a hostlist"))?);
        ensure!(
            hosts.len() <= MOST_HOSTS,
            "the hostlist has more than {MOST_HOSTS} hosts"
        );
    }
    Ok(hosts)
}

/// The count for each node.
pub fn expand_counts(list: &str) -> Result<Vec<u32>> {
    let item = |item: &str| {
        let (count, times) = item
            .strip_suffix(')')
            .map_or(Some((item, "1")), |item| item.split_once("(x"))?;
        Some(std::iter::repeat_n(
            digits(count)?,
            digits(times).filter(|times| *times <= MOST_HOSTS)?,
        ))
    };
    let items = list.split(',').map(item).collect::<Option<Vec<_>>>();
    Ok(items
        .with_context(|| format!("`{list}` is not a list of tasks per node"))?
        .into_iter()
        .flatten()
        .collect())
}

fn expand_item(item: &str) -> Result<Vec<String>> {
    let mut groups = Vec::new();
    let mut rest = item;
    while let Some((before, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').context("a bracket is never closed")?;
        groups.push(
            numbers(ranges)?
                .into_iter()
                .map(|number| format!("{before}{number}"))
                .collect::<Vec<_>>(),
        );
        rest = after;
    }
    ensure!(!rest.contains(']'), "a bracket is never opened");
    let size = groups
        .iter()
        .fold(1usize, |size, group| size.saturating_mul(group.len()));
    ensure!(size <= MOST_HOSTS, "it has more than {MOST_HOSTS} hosts");
    // The last group varies fastest. Of the others, Slurm varies the first fastest.
    let last = groups.pop().unwrap_or_else(|| vec![String::new()]);
    let prefixes = groups.iter().fold(vec![String::new()], |prefixes, group| {
        group
            .iter()
            .flat_map(|part| prefixes.iter().map(move |prefix| format!("{prefix}{part}")))
            .collect()
    });
    Ok(prefixes
        .iter()
        .flat_map(|prefix| last.iter().map(move |part| format!("{prefix}{part}{rest}")))
        .collect())
}

fn numbers(ranges: &str) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (low, high) = digits::<u64>(first)
            .zip(digits::<u64>(last))
            .context("a range is not decimal")?;
        ensure!(
            low <= high && high - low < LONGEST_RANGE,
            "the range {range} is backwards or too long"
        );
        ensure!(
            numbers.len() <= MOST_HOSTS,
            "it has more than {MOST_HOSTS} hosts"
        );
        numbers.extend(
            (low..=high).map(|number| format!("{number:0width$}", width = first.len().min(64))),
        );
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn padding_follows_the_low_end_as_written() {
        assert_eq!(
            expand("n[08-10,7],x y[9-10]-ib").unwrap(),
            ["n08", "n09", "n10", "n7", "x", "y9-ib", "y10-ib"]
        );
        assert_eq!(expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
    }

    #[test]
    fn bad_lists_are_errors() {
        for list in [
            "n[1",
            "n]",
            "n[2-1]",
            "n[a]",
            "n[]",
            "n[0-99999]",
            "a[0-9999]b[0-9999]",
        ] {
            assert!(expand(list).is_err(), "{list}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_range_is_its_hosts_written_out(prefix in "[a-z][a-z0-9-]{0,5}", low in 0..2000u32, count in 1..40u32, width in 1..6usize) {
            let hosts: Vec<_> = (low..low + count).map(|number| format!("{prefix}{number:0width$}")).collect();
            prop_assert_eq!(&expand(&format!("{prefix}[{low:0width$}-{}]", low + count - 1)).unwrap(), &hosts);
            prop_assert_eq!(&expand(&hosts.join(",")).unwrap(), &hosts);
        }
    }
}
