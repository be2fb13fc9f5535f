//! What squeue and sacct share: how jobs are selected, and how rows, ids and statuses are printed.

use slurmline_core::id::JobId;

/// Separates fields. Slurm escapes nothing, and `|` and newlines both occur in names.
pub const SEPARATOR: &str = "\x1f";

/// More ids than this do not fit in one argument.
const MAX_SELECTED_IDS: usize = 10_000;
/// No site can allow an array with a higher index.
const MAX_ARRAY_INDEX: u32 = 4_000_000;

/// The jobs that a call asks about.
pub enum Selection {
    /// These jobs and arrays.
    Jobs(Vec<JobId>),
    /// All jobs of this user.
    User,
}

impl Selection {
    /// A selection that includes `ids`, and perhaps more. No ids means all the user's jobs.
    pub fn including(ids: &[JobId]) -> Self {
        if let [only] = ids {
            return Self::Jobs(vec![*only]);
        }
        let mut wanted: Vec<JobId> = ids.iter().map(|id| id.whole()).collect();
        wanted.sort_unstable();
        wanted.dedup();
        if wanted.is_empty() || wanted.len() > MAX_SELECTED_IDS {
            return Self::User;
        }
        Self::Jobs(wanted)
    }

    /// The option that tells squeue or sacct.
    pub fn argument(&self) -> String {
        match self {
            Self::Jobs(ids) => {
                let ids: Vec<String> = ids.iter().map(JobId::to_string).collect();
                format!("--jobs={}", ids.join(","))
            }
            Self::User => format!("--user={}", rustix::process::getuid().as_raw()),
        }
    }
}

/// Splits an answer into rows of `N` fields. Any field but the first and last may hold newlines.
pub fn rows<const N: usize>(answer: &str) -> Vec<[&str; N]> {
    let mut rows = Vec::new();
    let mut rest = answer;
    while let Some((row, after)) = split_row(rest) {
        rows.push(row);
        rest = after;
    }
    rows
}

/// The first row of `text`, and the text after it.
fn split_row<const N: usize>(text: &str) -> Option<([&str; N], &str)> {
    let mut row = [""; N];
    let mut rest = text;
    for field in &mut row[..N - 1] {
        (*field, rest) = rest.split_once(SEPARATOR)?;
    }
    let (last, after) = rest.split_once('\n').unwrap_or((rest, ""));
    row[N - 1] = last.trim();
    // With --clusters, a heading comes before the first row.
    row[0] = row[0].rsplit('\n').next()?.trim();
    Some((row, after))
}

/// The jobs that an id stands for: `12`, `12_3`, or a list of elements such as `12_[1,5-9:2%4]`.
pub fn job_ids(text: &str) -> Vec<JobId> {
    let Some((array, rest)) = text.split_once("_[") else {
        return Vec::from_iter(JobId::parse(text));
    };
    let Some(array) = JobId::parse(array) else {
        return Vec::new();
    };
    // After a `%` comes the number of elements that may run at once.
    let list = rest.split([']', '%']).next().unwrap_or_default();
    let mut ids = Vec::new();
    for index in list.split(',').filter_map(index_range).flatten() {
        ids.push(JobId {
            index: Some(index),
            ..array
        });
    }
    ids
}

/// The indices of `5`, `5-9` or `5-9:2`.
fn index_range(item: &str) -> Option<impl Iterator<Item = u32>> {
    let (bounds, stride) = item.split_once(':').unwrap_or((item, "1"));
    let (low, high) = bounds.split_once('-').unwrap_or((bounds, bounds));
    let stride: std::num::NonZeroUsize = stride.parse().ok()?;
    let low: u32 = low.parse().ok()?;
    let high: u32 = high.parse().ok()?;
    Some((low..=high.min(MAX_ARRAY_INDEX)).step_by(stride.get()))
}

/// A script's exit status as a shell would give it.
///
/// Slurm prints `code:signal`, except for squeue in 22.05, which prints the number from wait(2).
pub fn exit_status(text: &str) -> u8 {
    let (code, signal) = match text.split_once(':') {
        Some((code, signal)) => (code.parse().unwrap_or(0), signal.parse().unwrap_or(0)),
        None => {
            let status: u32 = text.parse().unwrap_or(0);
            (status >> 8, status & 0x7f)
        }
    };
    if signal == 0 {
        code as u8
    } else {
        128 | signal as u8
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_may_hold_bars_and_newlines() {
        let text = "CLUSTER: b\n1\x1fa|b\nc\x1f7\n2\x1f\x1f8\n";
        assert_eq!(rows::<3>(text), [["1", "a|b\nc", "7"], ["2", "", "8"]]);
    }

    #[test]
    fn ranges_of_elements_expand() {
        let ids = job_ids("12_[1,4-8:2%3]");
        let shown: Vec<_> = ids.iter().map(JobId::to_string).collect();
        assert_eq!(shown, ["12_1", "12_4", "12_6", "12_8"]);
    }

    #[test]
    fn an_exit_status_reads_alike_in_every_release() {
        let statuses = ["1792", "7:0", "9", "0:9"].map(exit_status);
        assert_eq!(statuses, [7, 7, 137, 137]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn any_names_are_read_back(names in prop::collection::vec("[ -~\né]{0,12}", 0..5)) {
            let mut answer = String::new();
            for name in &names {
                answer += &format!("1\x1f{name}\x1f2\n");
            }
            let read: Vec<&str> = rows::<3>(&answer).iter().map(|row| row[1]).collect();
            prop_assert_eq!(read, names);
        }

        #[test]
        fn a_list_names_only_elements_of_its_array(list in "([0-9]{0,3}[-,:%\\]]){0,6}") {
            for id in job_ids(&format!("12_[{list}]")) {
                prop_assert!(id.number == 12 && id.index.is_some());
            }
        }
    }
}
