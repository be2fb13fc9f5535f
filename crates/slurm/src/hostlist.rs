//! Slurm's compressed lists: of hosts (`n[01-03,7]`) and of tasks per node (`2(x3),1`).

use anyhow::{Context, Result, ensure};
use slurmline_core::units::digits;

/// Slurm's own limit for one range.
const MAX_RANGE_LENGTH: u64 = 65_536;
/// Keeps a bad list from using up the memory. No cluster has this many hosts.
const MAX_HOSTS: usize = 1 << 20;
/// No host name is longer, so no number is padded to more.
const MAX_WIDTH: usize = 64;

/// The hosts of a list, in Slurm's order and with repeats.
pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for item in split_items(list) {
        hosts.extend(expand_item(item).with_context(|| format!("`{item}` is not a hostlist"))?);
        ensure!(
            hosts.len() <= MAX_HOSTS,
            "the hostlist has more than {MAX_HOSTS} hosts"
        );
    }
    Ok(hosts)
}

/// The number of tasks on each node.
pub fn expand_counts(list: &str) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let repeated = expand_count(item)
            .with_context(|| format!("`{list}` is not a list of tasks per node"))?;
        counts.extend(repeated);
    }
    Ok(counts)
}

/// The counts of `2` or `2(x3)`.
fn expand_count(item: &str) -> Option<Vec<u32>> {
    let (count, times) = match item.strip_suffix(')') {
        Some(repeated) => repeated.split_once("(x")?,
        None => (item, "1"),
    };
    let times: usize = digits(times)?;
    if times > MAX_HOSTS {
        return None;
    }
    Some(vec![digits(count)?; times])
}

/// Splits a list at the commas and white space that are outside brackets.
fn split_items(list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut in_brackets = false;
    for (position, character) in list.char_indices() {
        if character == '[' {
            in_brackets = true;
        } else if character == ']' {
            in_brackets = false;
        } else if !in_brackets && (character == ',' || character.is_whitespace()) {
            items.push(&list[start..position]);
            start = position + character.len_utf8();
        }
    }
    items.push(&list[start..]);
    items.retain(|item| !item.is_empty());
    items
}

/// The hosts of one item, which may have several groups of ranges: `rack[1-2]-n[1-8]-ib`.
fn expand_item(item: &str) -> Result<Vec<String>> {
    let mut groups = Vec::new();
    let mut host_count = 1usize;
    let mut suffix = item;
    while let Some((text, rest)) = suffix.split_once('[') {
        let (ranges, rest) = rest.split_once(']').context("a bracket is never closed")?;
        let group = expand_group(text, ranges)?;
        host_count = host_count.saturating_mul(group.len());
        ensure!(
            host_count <= MAX_HOSTS,
            "it has more than {MAX_HOSTS} hosts"
        );
        groups.push(group);
        suffix = rest;
    }
    ensure!(!suffix.contains(']'), "a bracket is never opened");
    let Some(last_group) = groups.pop() else {
        return Ok(vec![item.to_owned()]);
    };
    // The last group varies fastest. Of the others, Slurm varies the first fastest.
    let mut prefixes = vec![String::new()];
    for group in groups {
        let mut longer = Vec::new();
        for part in &group {
            for prefix in &prefixes {
                longer.push(format!("{prefix}{part}"));
            }
        }
        prefixes = longer;
    }
    let mut hosts = Vec::with_capacity(host_count);
    for prefix in &prefixes {
        for part in &last_group {
            hosts.push(format!("{prefix}{part}{suffix}"));
        }
    }
    Ok(hosts)
}

/// `text` followed by each number of `ranges`, which is what stands between two brackets.
fn expand_group(text: &str, ranges: &str) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let low: u64 = digits(first).context("a range is not decimal")?;
        let high: u64 = digits(last).context("a range is not decimal")?;
        ensure!(
            low <= high && high - low < MAX_RANGE_LENGTH,
            "the range {range} is backwards or too long"
        );
        ensure!(
            parts.len() <= MAX_HOSTS,
            "it has more than {MAX_HOSTS} hosts"
        );
        // Numbers are padded to the length of the low end as it is written.
        let width = first.len().min(MAX_WIDTH);
        for number in low..=high {
            parts.push(format!("{text}{number:0width$}"));
        }
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    #[test]
    fn of_three_groups_the_second_varies_slowest() {
        let hosts = expand("a[1-2]b[1-2]c[1-2]").unwrap();
        assert_eq!(
            hosts[..5],
            ["a1b1c1", "a1b1c2", "a2b1c1", "a2b1c2", "a1b2c1"]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_range_is_its_hosts_written_out(
            prefix in "[a-z][a-z0-9-]{0,5}",
            low in 0..2000u32,
            count in 1..40u32,
            width in 1..6usize,
        ) {
            let high = low + count - 1;
            let hosts: Vec<_> = (low..=high).map(|n| format!("{prefix}{n:0width$}")).collect();
            prop_assert_eq!(&expand(&format!("{prefix}[{low:0width$}-{high}]")).unwrap(), &hosts);
            prop_assert_eq!(&expand(&hosts.join(",")).unwrap(), &hosts);
        }

        #[test]
        fn a_repeated_count_is_written_out(count: u32, times in 1..50usize, last: u32) {
            let mut counts = vec![count; times];
            counts.push(last);
            prop_assert_eq!(expand_counts(&format!("{count}(x{times}),{last}")).unwrap(), counts);
        }
    }
}
