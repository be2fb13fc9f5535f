//! Which processes of a task get the signals that Slurm sends.

use std::fs;
use std::path::Path;

use crate::conf::{self, setting};

/// Whether Slurm signals all that a task has started, and not only the task. False if unknown.
///
/// It reads the node's own files, since thousands of tasks may ask at once.
pub fn signals_whole_tree() -> bool {
    let Some(path) = conf::file() else {
        return false;
    };
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let path = Path::new(&path);
    says_whole_tree(&read(path), &read(&path.with_file_name("cgroup.conf")))
}

fn says_whole_tree(slurm_conf: &str, cgroup_conf: &str) -> bool {
    match setting(slurm_conf, "ProctrackType").as_deref() {
        Some("proctrack/linuxproc" | "proctrack/pgid") => true,
        _ => setting(cgroup_conf, "SignalChildrenProcesses").as_deref() == Some("yes"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn only_the_two_settings_decide(
            other in "(#ProctrackType=proctrack/pgid\n|[a-zé=# ]{0,9}\n){0,5}",
            space in " {0,2}",
        ) {
            let conf = |kind| format!("{other}proctracktype{space}={space}proctrack/{kind} # a\n");
            prop_assert!(says_whole_tree(&conf("linuxproc"), &other));
            prop_assert!(!says_whole_tree(&conf("cgroup"), &other));
            prop_assert!(says_whole_tree(&conf("cgroup"), "SignalChildrenProcesses=Yes"));
            prop_assert!(!says_whole_tree(&other, &other));
        }
    }
}
