//! The script of a job that continues a run in place of a requeue.

use std::fmt;

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::options::Options;
use slurmline_core::paths::variable;

use super::quoting::directive;
use crate::environment::CONTINUES;

/// How the directives start that concern only a run's first job. The successor is a single job on
/// the same cluster, which may start at once.
const OF_FIRST_JOB: &[&str] = &[
    "--array=",
    "--dependency",
    "-d",
    "--kill-on-invalid-dep",
    "--hold",
    "-H",
    "--begin",
    "-b",
    "--cluster=",
    "--clusters=",
    "-M",
];

/// What a successor is told about the run that it continues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Continuation {
    /// The id that names the run.
    pub first: JobId,
    /// The job that submitted this one.
    pub previous: JobId,
    /// How often the run was restarted before this job's first allocation.
    pub restarts: u32,
}

/// What a successor's script has in place of the first job's.
pub struct SuccessorParams<'a> {
    /// What it continues.
    pub continuation: Continuation,
    /// Its name.
    pub name: &'a str,
    /// Its dependencies, in Slurm's syntax.
    pub after: &'a [String],
    /// The nodes to stay off, besides the user's own `--exclude`.
    pub excluded_nodes: &'a [String],
}

impl Continuation {
    /// What this job's script says. `None` in a run's first job.
    pub fn from_environment() -> Option<Self> {
        Self::parse(&variable(CONTINUES)?)
    }

    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once(':')?;
        let (previous, restarts) = rest.split_once(':')?;
        Some(Self {
            first: JobId::parse(first)?,
            previous: JobId::parse(previous)?,
            restarts: restarts.parse().ok()?,
        })
    }
}

impl fmt::Display for Continuation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.first, self.previous, self.restarts)
    }
}

/// The successor's script, made from `first_script`, which was rendered with `options`.
pub fn successor(
    first_script: &str,
    options: &Options,
    params: &SuccessorParams,
) -> Result<String> {
    // No directive holds a newline, so the first empty line ends them.
    let (header, body) = first_script
        .split_once("\n\n")
        .unwrap_or((first_script, ""));
    let mut script = String::new();
    for line in header.lines().filter(|line| !is_of_first_job(line)) {
        script += line;
        script += "\n";
    }
    // Of two directives for one option, sbatch takes the later.
    script += &directive(&format!("--job-name={}", params.name))?;
    script += &directive(&format!("--dependency={}", params.after.join(",")))?;
    if !params.excluded_nodes.is_empty() {
        let mut nodes = Vec::from_iter(options.excluded_hosts());
        nodes.extend(params.excluded_nodes.iter().map(String::as_str));
        script += &directive(&format!("--exclude={}", nodes.join(",")))?;
    }
    let continuation = params.continuation;
    Ok(format!(
        "{script}\nexport {CONTINUES}={continuation}\n{body}"
    ))
}

fn is_of_first_job(line: &str) -> bool {
    let Some(argument) = line.strip_prefix("#SBATCH ") else {
        return false;
    };
    let argument = argument.trim_start_matches('"');
    OF_FIRST_JOB.iter().any(|start| argument.starts_with(start))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;
    use crate::script::{ScriptParams, render};

    fn successor_with(options: &Options) -> String {
        let first = ScriptParams {
            name: "sweep",
            log: Path::new("/r/batch-%a.log"),
            array: Some(slurmline_core::options::ArrayIndices {
                indices: (0..3).collect(),
                max_parallel: None,
            }),
            after: &["afterok:1".to_owned()],
        };
        let first = render(options, &first, Path::new("/run"), Path::new("/s")).unwrap();
        let params = SuccessorParams {
            continuation: Continuation::parse("7_1:9:2").unwrap(),
            name: "one",
            after: &["afterany:9".to_owned()],
            excluded_nodes: &["n7".to_owned(), "n8".to_owned()],
        };
        successor(&first, options, &params).unwrap()
    }

    #[test]
    fn a_successor_is_one_job_that_waits_only_for_the_one_before() {
        let script = successor_with(&Options {
            hold: true,
            setup: vec!["a\n\n#SBATCH --hold-on".into()],
            sbatch: ["--begin now+9", "-M b", "--nice=3"]
                .map(String::from)
                .to_vec(),
            ..Options::default()
        });
        let (header, body) = script.split_once("\n\n").unwrap();
        for gone in [
            "--array",
            "--hold",
            "afterok",
            "--begin",
            "-Mb",
            "--kill-on",
        ] {
            assert!(!header.contains(gone), "{header}");
        }
        let end = "--nice=3\n#SBATCH --job-name=one\n#SBATCH --dependency=afterany:9\n\
                   #SBATCH --exclude=n7,n8";
        assert!(header.ends_with(end), "{header}");
        assert!(body.starts_with("export SLURMLINE_CONTINUES=7_1:9:2\n"));
        assert!(body.contains("#SBATCH --hold-on"));
    }

    #[test]
    fn bad_nodes_are_added_to_those_that_the_user_excludes() {
        let mut options = Options {
            exclude: Some("n[1-2]".into()),
            ..Options::default()
        };
        assert!(successor_with(&options).contains("--exclude=\"n[1-2],n7,n8\"\n\n"));
        for option in ["-xn3", "-x n3", "--exclude=n3", "--exclude n3"] {
            options.sbatch = vec![option.into(), "--exclusive".into()];
            assert!(successor_with(&options).contains("--exclude=n3,n7,n8\n\n"));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_continuation_is_read_back(text in "([1-9][0-9]{0,5}(_[0-9])?:){2}[0-9]") {
            prop_assert_eq!(Continuation::parse(&text).unwrap().to_string(), text.clone());
            prop_assert_eq!(Continuation::parse(&format!("{text}:")), None);
        }
    }
}
