//! This machine's slurm.conf, which answers some questions without the controller.

use std::path::Path;

use slurmline_core::paths;

/// Where distributions and Slurm's own installer put it, and where a configless node has its copy.
const USUAL_FILES: [&str; 4] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
    "/usr/local/etc/slurm.conf",
];

/// The path of slurm.conf, if this machine has one.
pub fn file() -> Option<String> {
    let candidates = match paths::variable("SLURM_CONF") {
        Some(path) => vec![path],
        None => USUAL_FILES.map(str::to_owned).into(),
    };
    candidates
        .into_iter()
        .find(|path| Path::new(path).is_file())
}

/// The last value of `key` in the text of one of Slurm's files, in lower case as Slurm uses it.
pub(crate) fn setting(text: &str, key: &str) -> Option<String> {
    text.lines().rev().find_map(|line| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        let is_meant = name.trim().eq_ignore_ascii_case(key);
        is_meant.then(|| value.trim().trim_matches('"').to_lowercase())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_setting_is_read_as_slurm_reads_it(name in "[A-Za-z0-9_-]{1,9}", rest in ".*") {
            let line = format!(" clustername = \"{name}\" #{rest}");
            prop_assert_eq!(setting(&line, "ClusterName"), Some(name.to_lowercase()));
            prop_assert_eq!(setting(&format!("#{line}"), "ClusterName"), None);
        }
    }
}
