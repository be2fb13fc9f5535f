//! The name of a job that continues another.

use slurmline_core::job::MAX_NAME_BYTES;
use slurmline_core::report::Reporter;

use crate::scheduler::{Description, NameFallback};

const SUFFIX: &str = "_resumed_from_";

/// `<name>_resumed_from_<id>`. If that is too long for Slurm, the oldest suffixes are left out.
pub fn continued(name: &str, id: &str) -> String {
    let suffix = format!("{SUFFIX}{id}");
    let room = MAX_NAME_BYTES.saturating_sub(suffix.len());
    let mut name = name.to_owned();
    while name.len() > room {
        let Some(oldest) = name.find(SUFFIX) else {
            name.truncate(name.floor_char_boundary(room));
            break;
        };
        let id_start = oldest + SUFFIX.len();
        let end = match name[id_start..].find(SUFFIX) {
            Some(id_length) => id_start + id_length,
            None => name.len(),
        };
        name.replace_range(oldest..end, "");
    }
    name + &suffix
}

/// The name of the first job of a training, given that of any later one.
pub fn original(name: &str) -> &str {
    name.split(SUFFIX).next().unwrap_or(name)
}

/// The name that the job called `id` has now, with a note if it did not come from accounting.
pub fn current(id: &str, description: &Description, reporter: &dyn Reporter) -> Option<String> {
    if let Some(fallback) = description.name_fallback {
        let source = match fallback {
            NameFallback::Controller => "the controller",
            NameFallback::OwnRecord => "its own record",
        };
        reporter.note(&format!(
            "note: sacct has no current record of job {id}; its name is from {source}"
        ));
    }
    description.name.clone()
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
