//! Running Slurm's programs on a cluster, whatever the user's environment would make them print.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use slurmline_core::id::JobId;
use slurmline_core::paths;

use crate::conf;
use crate::error::SlurmError;

/// Variables that start like this silently filter or reformat an answer.
const CHANGES_ANSWERS: &[&str] = &[
    "SQUEUE_",
    "SACCT_",
    "SCANCEL_",
    "SCONTROL_",
    "SLURM_CLUSTERS",
];
/// How often a call that a signal killed is made again.
const RETRIES_AFTER_SIGNAL: u32 = 2;
/// Keeps scancel's command line within the system's limit.
const MAX_IDS_PER_SCANCEL: usize = 1000;

/// The controller and database of one cluster. The default is this machine's cluster.
#[derive(Clone, Debug, Default)]
pub struct Client {
    /// Set for a cluster other than this machine's.
    other_cluster: Option<String>,
}

/// What `scontrol show config` printed.
pub(crate) struct Settings(String);

impl Client {
    /// The client for the cluster called `name`. An empty name means this machine's.
    pub fn of(name: &str) -> Self {
        if is_here(name) {
            return Self::default();
        }
        Self {
            other_cluster: Some(name.to_owned()),
        }
    }

    /// Cancels the jobs. The id of an array stands for all its elements.
    pub fn cancel(&self, ids: &[JobId]) -> Result<(), SlurmError> {
        for ids in ids.chunks(MAX_IDS_PER_SCANCEL) {
            self.run("scancel", ids.iter().map(JobId::to_string))?;
        }
        Ok(())
    }

    /// Asks the controller whether it shows a job only to its owner.
    pub fn hides_others_jobs(&self) -> Result<bool, SlurmError> {
        let settings = self.settings()?;
        let private = settings.text("PrivateData").unwrap_or_default();
        Ok(private.split(',').any(|kind| kind.trim() == "jobs"))
    }

    /// Asks the controller for its settings.
    pub(crate) fn settings(&self) -> Result<Settings, SlurmError> {
        self.run("scontrol", ["show", "config"]).map(Settings)
    }

    /// Runs the program and returns its stdout.
    pub(crate) fn run(
        &self,
        program: &'static str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, SlurmError> {
        let mut command = self.command(program);
        command.args(arguments);
        // Where Slurm signals a job's whole process tree, its TERM also kills the call that asks
        // why the job is ending.
        for _ in 0..RETRIES_AFTER_SIGNAL {
            match call(program, &mut command) {
                Err(SlurmError::Killed(_)) => {}
                result => return result,
            }
        }
        call(program, &mut command)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if CHANGES_ANSWERS
                .iter()
                .any(|prefix| text.starts_with(prefix))
            {
                command.env_remove(&name);
            }
        }
        // Times as seconds since the epoch, and lists of array elements that are never cut short.
        command.env("SLURM_TIME_FORMAT", "%s");
        command.env("SLURM_BITSTR_LEN", "0");
        command.stdin(Stdio::null());
        if let Some(cluster) = &self.other_cluster {
            command.arg(format!("--clusters={cluster}"));
        }
        command
    }
}

fn call(program: &'static str, command: &mut Command) -> Result<String, SlurmError> {
    let output = command
        .output()
        .map_err(|reason| SlurmError::not_started(program, reason))?;
    if !output.status.success() {
        return Err(SlurmError::classify(program, &output));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Settings {
    /// The value of a line such as `PrivateData = jobs,usage`.
    fn text(&self, key: &str) -> Option<&str> {
        let mut lines = self.0.lines();
        lines.find_map(|line| {
            Some(
                line.strip_prefix(key)?
                    .trim_start()
                    .strip_prefix('=')?
                    .trim(),
            )
        })
    }

    /// The number of a line such as `KillWait = 30 sec`, or of an item of a list such as
    /// `SchedulerParameters = a=1,max_array_tasks=9`.
    pub(crate) fn number(&self, key: &str) -> Option<u64> {
        let mut places = self.0.lines().chain(self.0.split([',', ' ', '\n']));
        places.find_map(|text| assigned_number(text, key))
    }
}

fn assigned_number(text: &str, key: &str) -> Option<u64> {
    let value = text.strip_prefix(key)?.trim_start().strip_prefix('=')?;
    value.split_whitespace().next()?.parse().ok()
}

/// The name of this machine's cluster, found without asking the controller. Empty if unknown.
pub fn cluster_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        configured_cluster_name()
            .or_else(|| paths::variable("SLURM_CLUSTER_NAME"))
            .unwrap_or_default()
    });
    &NAME
}

/// Whether the cluster called `name` is the one that Slurm's programs reach from this machine by
/// default. An empty name means that one.
pub fn is_here(name: &str) -> bool {
    /// `None` if the controller does not answer, and empty if it has no name or there is no Slurm.
    static ASKED: LazyLock<Option<String>> = LazyLock::new(|| match Client::default().settings() {
        Ok(settings) => Some(settings.text("ClusterName").unwrap_or_default().to_owned()),
        Err(SlurmError::ProgramMissing { .. }) => Some(String::new()),
        Err(_) => None,
    });
    if name.is_empty() {
        return true;
    }
    if !cluster_name().is_empty() {
        return name == cluster_name();
    }
    // A machine may get its configuration from the controller, and have no slurm.conf.
    let here = ASKED.as_deref();
    here.is_some_and(|here| here.is_empty() || here == name)
}

fn configured_cluster_name() -> Option<String> {
    conf::setting(&std::fs::read_to_string(conf::file()?).ok()?, "ClusterName")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_setting_is_found_on_its_own_line_or_in_a_list(wait: u64, tasks: u64) {
            let settings = Settings(format!(
                "KillWait     = {wait} sec\nSchedulerParameters = a=1,max_array_tasks={tasks}\n"
            ));
            prop_assert_eq!(settings.number("KillWait"), Some(wait));
            prop_assert_eq!(settings.number("max_array_tasks"), Some(tasks));
            prop_assert_eq!(settings.number("Kill"), None);
            prop_assert_eq!(settings.text("KillWait"), Some(&*format!("{wait} sec")));
            prop_assert_eq!(settings.text("Kill"), None);
        }
    }
}
