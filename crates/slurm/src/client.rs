//! Running Slurm's programs, whatever the user's environment would make them print.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use slurmline_core::id::JobId;
use slurmline_core::paths;

/// Separates fields. Slurm escapes nothing, and `|` and newlines both occur in names.
pub(crate) const SEPARATOR: &str = "\x1f";

/// The controller and database of one cluster.
#[derive(Clone, Debug, Default)]
pub struct Client {
    /// Set for a cluster other than this machine's.
    other: Option<String>,
}

impl Client {
    /// For the cluster called `name`; an empty name means this machine's.
    pub fn of(name: &str) -> Self {
        let here = cluster_name();
        Self {
            other: (!name.is_empty() && !here.is_empty() && here != name).then(|| name.to_owned()),
        }
    }

    pub fn cancel(&self, ids: &[JobId]) -> Result<()> {
        ids.chunks(1000).try_for_each(|ids| {
            self.run("scancel", ids.iter().map(JobId::to_string))
                .map(drop)
        })
    }

    /// A value of `scontrol show config`, up to its unit.
    pub fn setting(&self, key: &str) -> Option<u64> {
        let config = self.run("scontrol", ["show", "config"]).ok()?;
        let value = |line: &str| {
            line.strip_prefix(key)?
                .trim_start()
                .strip_prefix('=')?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        };
        let parameter = || config.split([',', ' ', '\n']).find_map(value);
        config.lines().find_map(value).or_else(parameter)
    }

    /// The program's stdout, or an error with its status and stderr.
    pub(crate) fn run(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>,
    ) -> Result<String> {
        let mut command = Command::new(program);
        // These filter and reformat the answer without a word.
        let meddles = [
            "SQUEUE_",
            "SACCT_",
            "SCANCEL_",
            "SCONTROL_",
            "SLURM_CLUSTERS",
        ];
        for (name, _) in std::env::vars_os() {
            if meddles
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
            .env("SLURM_TIME_FORMAT", "%s")
            .env("SLURM_BITSTR_LEN", "0");
        command
            .args(
                self.other
                    .iter()
                    .map(|cluster| format!("--clusters={cluster}")),
            )
            .args(arguments);
        let mut call = || {
            command
                .stdin(Stdio::null())
                .output()
                .with_context(|| format!("cannot run {program}"))
        };
        let mut output = call()?;
        // Where Slurm signals a job's whole process tree, its TERM also ends the call that asks why.
        for _ in 0..2 {
            if output.status.code().is_none() {
                output = call()?;
            }
        }
        if !output.status.success() {
            bail!(
                "{program} failed ({}): {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Splits an answer whose rows have `N` fields, the first and last of which hold no newline.
pub(crate) fn rows<const N: usize>(text: &str) -> Vec<[&str; N]> {
    let (mut rows, mut row) = (Vec::new(), Vec::with_capacity(N));
    for field in text.split(SEPARATOR) {
        if row.len() == N - 1 {
            let (last, next) = field.split_once('\n').unwrap_or((field, ""));
            row.push(last.trim());
            rows.extend(<[&str; N]>::try_from(std::mem::take(&mut row)));
            row.push(next);
        } else {
            row.push(field);
        }
        // With --clusters, a heading comes before the first row.
        if let [first] = &mut row[..] {
            *first = first.rsplit('\n').next().unwrap_or_default().trim();
        }
    }
    rows
}

/// This machine's slurm.conf, if it has one.
pub fn config_file() -> Option<String> {
    let usual = [
        "/etc/slurm/slurm.conf",
        "/etc/slurm-llnl/slurm.conf",
        "/run/slurm/conf/slurm.conf",
        "/usr/local/etc/slurm.conf",
    ];
    let named = paths::variable("SLURM_CONF");
    let candidates = named.map_or_else(|| usual.map(String::from).to_vec(), |path| vec![path]);
    candidates
        .into_iter()
        .find(|path| std::path::Path::new(path).is_file())
}

/// The name of this machine's cluster, found without a call; empty if unknown.
pub fn cluster_name() -> &'static str {
    static NAME: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let named = |line: &str| {
            let (key, value) = line.split('#').next()?.split_once('=')?;
            key.trim()
                .eq_ignore_ascii_case("ClusterName")
                .then(|| value.trim().trim_matches('"').to_lowercase())
        };
        let configured = || {
            std::fs::read_to_string(config_file()?)
                .ok()?
                .lines()
                .find_map(named)
        };
        configured()
            .or_else(|| paths::variable("SLURM_CLUSTER_NAME"))
            .unwrap_or_default()
    });
    &NAME
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_may_hold_bars_and_newlines() {
        let text = "CLUSTER: b\n1\x1fa|b\nc\x1f7\n2\x1f\x1f8\n";
        assert_eq!(
            super::rows::<3>(text),
            [["1", "a|b\nc", "7"], ["2", "", "8"]]
        );
    }
}
