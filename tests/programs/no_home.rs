//! The programs where `HOME` is not set, as in some containers and cron jobs.

use crate::sandbox;

#[test]
fn without_home_only_the_xdg_variables_say_where_the_users_files_are() {
    let s = sandbox();
    s.write(
        "settings/slurmline/config.toml",
        "job-name = \"configured\"",
    );
    let forget = "unset HOME XDG_CONFIG_HOME XDG_STATE_HOME";

    // A look-up in the user database would find a home here.
    let without = format!("{forget}; slurm-status last");
    s.says(&without, 1, "set HOME or XDG_STATE_HOME");

    let with_xdg = format!(
        "{forget}; export XDG_CONFIG_HOME=$PWD/settings XDG_STATE_HOME=$PWD/state; \
         slurm-submit --wait -- true >/dev/null && slurm-status last --get name"
    );
    assert_eq!(s.ok(&with_xdg), "configured");
    assert!(s.has("state/slurmline"));
}
