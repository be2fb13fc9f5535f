//! The names of jobs that are resumed.

use slurmline_core::job::MAX_NAME_BYTES;
use slurmline_core::output;
use slurmline_jobs::scheduler::{Description, NameFallback};
use slurmline_jobs::status::JobRef;

const SUFFIX: &str = "_resumed_from_";

/// The name of `job`, with a note if it is not accounting's.
pub fn current(job: &JobRef, known: &Description) -> Option<String> {
    if let Some(fallback) = known.name_fallback {
        let source = match fallback {
            NameFallback::Controller => "the controller",
            NameFallback::OwnRecord => "its own record",
        };
        output::note(format!(
            "note: sacct has no current record of job {}; its name is from {source}",
            job.label()
        ));
    }
    known.name.clone()
}

/// `<name>_resumed_from_<id>`, without its oldest suffixes if Slurm could not take it whole.
pub fn continued(name: &str, id: &str) -> String {
    let (mut name, suffix) = (name.to_owned(), format!("{SUFFIX}{id}"));
    while name.len() + suffix.len() > MAX_NAME_BYTES {
        match name.find(SUFFIX) {
            Some(oldest) => {
                let after = oldest + SUFFIX.len();
                name.replace_range(
                    oldest
                        ..name[after..]
                            .find(SUFFIX)
                            .map_or(name.len(), |next| after + next),
                    "",
                );
            }
            None => name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())),
        }
    }
    name + &suffix
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_pile_up_until_the_limit_and_then_the_oldest_goes() {
        assert_eq!(
            continued("a|b c_resumed_from_1", "2"),
            "a|b c_resumed_from_1_resumed_from_2"
        );
        let stem = "x".repeat(MAX_NAME_BYTES - 35);
        let name = continued(&format!("{stem}_resumed_from_1_resumed_from_2_7"), "3");
        assert_eq!(name, format!("{stem}_resumed_from_2_7_resumed_from_3"));
    }
}
