//! What pending jobs wait for, and changing that.

use std::fmt;
use std::path::PathBuf;

use slurmline_core::id::JobId;

use crate::client::Client;
use crate::columns::{self, SEPARATOR, Selection};
use crate::error::SlurmError;

const AFTER_OK: &str = "afterok";
const AFTER_ANY: &str = "afterany";
/// The kinds of condition that are about how a job ends.
const ABOUT_THE_END: [&str; 3] = [AFTER_OK, AFTER_ANY, "afternotok"];
/// Follows the id of an array of which every element is meant.
const ALL_ELEMENTS: &str = "_*";

/// A pending job, or the pending elements of an array, with a dependency.
#[derive(Clone, Debug)]
pub struct Dependent {
    /// The job's own number. An element's is not its array's.
    raw_id: u64,
    /// The path of its batch script.
    pub script: PathBuf,
    /// What it still waits for.
    pub dependency: Dependency,
}

/// A dependency, as the conditions that are not yet met.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    conditions: Vec<Condition>,
    /// `,` if all have to be met, and `?` if one is enough.
    separator: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
enum Condition {
    /// On the end of a job, or of all elements if the id is an array's.
    End(&'static str, JobId),
    /// Any other, in Slurm's words.
    Other(String),
}

impl Client {
    /// The user's pending jobs that wait for others, and may yet start.
    pub fn dependents(&self) -> Result<Vec<Dependent>, SlurmError> {
        let format = format!("--Format=JobID:{SEPARATOR},Command:{SEPARATOR},Dependency:");
        let user = Selection::User.argument();
        let arguments = ["--noheader", "--all", "--states=PENDING", &format, &user];
        let answer = self.run("squeue", arguments)?;
        let mut dependents = Vec::new();
        for [raw_id, script, dependency] in columns::rows(&answer) {
            if let (Ok(raw_id), Some(dependency)) = (raw_id.parse(), Dependency::parse(dependency))
            {
                dependents.push(Dependent {
                    raw_id,
                    script: script.into(),
                    dependency,
                });
            }
        }
        Ok(dependents)
    }

    /// Makes `job` wait for `dependency`, in place of what it waited for.
    pub fn set_dependency(&self, job: &Dependent, to: &Dependency) -> Result<(), SlurmError> {
        let id = format!("JobId={}", job.raw_id);
        self.run("scontrol", ["update", &id, &format!("Dependency={to}")])?;
        Ok(())
    }
}

impl Dependency {
    /// Reads squeue's column, such as `afterok:7(unfulfilled),afterany:8_*(unfulfilled)`. `None`
    /// if there is no dependency, or it has failed.
    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() || text == "(null)" || text.contains("(failed)") {
            return None;
        }
        let separator = if text.contains('?') { "?" } else { "," };
        Some(Self {
            conditions: text.split(separator).map(Condition::parse).collect(),
            separator,
        })
    }

    /// Whether it waits for the end of `job`, alone or as part of its array.
    pub fn waits_for(&self, job: JobId) -> bool {
        self.conditions.iter().any(|condition| {
            matches!(condition, Condition::End(_, id) if *id == job || *id == job.whole())
        })
    }

    /// Lets any end do for the jobs and arrays that `is_meant` picks, where only success did.
    pub fn accept_any_end(&mut self, is_meant: impl Fn(JobId) -> bool) {
        for condition in &mut self.conditions {
            if let Condition::End(kind @ AFTER_OK, id) = condition
                && is_meant(*id)
            {
                *kind = AFTER_ANY;
            }
        }
    }

    /// Makes it wait for `next` where it waited for `job`.
    pub fn follow(&mut self, job: JobId, next: JobId) {
        for condition in &mut self.conditions {
            if let Condition::End(_, id) = condition
                && *id == job
            {
                *id = next;
            }
        }
        // A successor is no element of the array.
        let for_array = Condition::End(AFTER_ANY, job.whole());
        let for_next = Condition::End(AFTER_ANY, next);
        if self.separator == ","
            && self.conditions.contains(&for_array)
            && !self.conditions.contains(&for_next)
        {
            self.conditions.push(for_next);
        }
    }
}

impl Condition {
    fn parse(text: &str) -> Self {
        let text = text.split('(').next().unwrap_or_default();
        if let Some((kind, job)) = text.split_once(':')
            && let Some(kind) = ABOUT_THE_END.into_iter().find(|known| *known == kind)
            && let Some(id) = JobId::parse(job.trim_end_matches(ALL_ELEMENTS))
        {
            return Self::End(kind, id);
        }
        Self::Other(text.to_owned())
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut texts = Vec::new();
        for condition in &self.conditions {
            texts.push(match condition {
                Condition::End(kind, id) => format!("{kind}:{id}"),
                Condition::Other(text) => text.clone(),
            });
        }
        f.write_str(&texts.join(self.separator))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn after_handover(text: &str, job: &str) -> String {
        let mut dependency = Dependency::parse(text).unwrap();
        for _ in 0..2 {
            dependency.follow(JobId::parse(job).unwrap(), JobId::parse("99").unwrap());
        }
        dependency.to_string()
    }

    #[test]
    fn a_successor_replaces_its_job_and_is_added_to_its_array() {
        let cases = [
            ("afterok:7,afterok:70", "7", "afterok:99,afterok:70"),
            ("afterany:7_1?after:7+5", "7_1", "afterany:99?after:7+5"),
            ("afterany:7_*(unfulfilled)", "7_1", "afterany:7,afterany:99"),
            ("afterany:7_2", "7_1", "afterany:7_2"),
        ];
        for (before, job, after) in cases {
            assert_eq!(after_handover(before, job), after);
        }
        assert_eq!(Dependency::parse("(null)"), None);
        assert_eq!(Dependency::parse("afterok:7(failed)"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn a_dependency_is_written_as_it_was_read(
            conditions in prop::collection::vec(
                "singleton|after(ok|any|notok|corr|):[1-9][0-9]{0,5}(_[0-9]|\\+5)?", 1..5),
            separator in "[,?]",
        ) {
            let shown = conditions.join(&format!("(unfulfilled){separator}")) + "(unfulfilled)";
            let read = Dependency::parse(&shown).unwrap();
            prop_assert_eq!(read.to_string(), conditions.join(&separator));
        }
    }
}
