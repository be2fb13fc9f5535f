//! Which processes of a task get the signals that Slurm sends.

use std::fs;
use std::path::PathBuf;

/// Where slurm.conf is if `SLURM_CONF` does not say. The last is a configless node's copy.
const USUAL_CONFIG_FILES: [&str; 2] = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];

/// Whether Slurm signals all that a task has started, and not only the task. False if unknown.
///
/// It reads the node's own files, since thousands of tasks may ask at once.
pub fn signals_whole_tree() -> bool {
    let named = std::env::var_os("SLURM_CONF").map(PathBuf::from);
    for path in named
        .into_iter()
        .chain(USUAL_CONFIG_FILES.map(PathBuf::from))
    {
        if let Ok(slurm_conf) = fs::read_to_string(&path) {
            let cgroup_conf = fs::read_to_string(path.with_file_name("cgroup.conf"));
            return says_whole_tree(&slurm_conf, &cgroup_conf.unwrap_or_default());
        }
    }
    false
}

fn says_whole_tree(slurm_conf: &str, cgroup_conf: &str) -> bool {
    match setting(slurm_conf, "ProctrackType").as_deref() {
        Some("proctrack/linuxproc" | "proctrack/pgid") => true,
        _ => setting(cgroup_conf, "SignalChildrenProcesses").as_deref() == Some("yes"),
    }
}

/// The last value of `key`, in lower case.
fn setting(config: &str, key: &str) -> Option<String> {
    config.lines().rev().find_map(|line| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        if !name.trim().eq_ignore_ascii_case(key) {
            return None;
        }
        Some(value.trim().to_ascii_lowercase())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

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
