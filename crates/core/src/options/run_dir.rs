//! The pattern that a job's run directory is made from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::params::{self, Params};
use crate::{paths, placeholder};

/// The value of `--run-dir`: an absolute path with `%j` and placeholders in it.
///
/// As in Slurm, `%j` is the job's id and `%%` is a percent sign.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
pub struct RunDirPattern(pub(super) String);

/// What can be filled into a [`RunDirPattern`]. A placeholder with no value stays as it is.
#[derive(Clone, Copy, Debug)]
pub struct RunDirValues<'a> {
    /// For `%j` and `{job_id}`.
    pub job_id: &'a str,
    /// For `{name}`.
    pub name: Option<&'a str>,
    /// For `{run_id}`.
    pub run_id: Option<&'a str>,
    /// The job's sweep parameters.
    pub params: &'a Params,
}

impl RunDirPattern {
    /// The pattern that means `dir` itself, whatever characters are in its name.
    pub fn exactly(dir: &Path) -> Self {
        Self(escape(&paths::text(dir)))
    }

    /// `ROOT/%j`, which is the default.
    pub fn under_root(root: &Path) -> Self {
        let root = escape(&paths::text(root));
        Self(format!("{}/%j", root.trim_end_matches('/')))
    }

    /// `DIR_%j`: a new directory for each job, beside `dir`.
    pub fn beside(dir: &Path) -> Self {
        Self(format!("{}_%j", escape(&paths::text(dir))))
    }

    /// This pattern with `{name}` filled in, so that a job with another name keeps the place.
    pub fn with_name(&self, name: &str) -> Self {
        Self(self.0.replace("{name}", &escape(name)))
    }

    /// The pattern as it is written in a record.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the directory is the same whatever id the job gets, which means "continue here".
    pub fn is_fixed(&self) -> bool {
        !has_job_id(&self.0)
    }

    /// The run directory of one job. What is filled in is not expanded again.
    pub fn expand(&self, values: RunDirValues) -> PathBuf {
        let expanded = placeholder::expand_with(
            &self.0,
            |name| values.get(name).map(str::to_owned),
            |text, expanded| expand_percent_signs(text, values.job_id, expanded),
        );
        expanded.into()
    }

    /// The run root: the directories before the first one that differs between jobs.
    ///
    /// If none differs, it is the parent of the run directory. Where the user cannot write in that
    /// parent, the run directory is its own root.
    pub fn root(&self) -> PathBuf {
        let parts = self.0.split('/');
        let constant_parts: Vec<_> = parts.take_while(|part| !varies(part)).collect();
        let unescaped = placeholder::expand(&constant_parts.join("/"), |_| None).replace("%%", "%");
        // The added slash makes `/` of the empty text that `/%j` leaves.
        let dir: PathBuf = Path::new(&(unescaped + "/")).components().collect();
        match dir.parent() {
            Some(parent) if !varies(&self.0) && paths::writable(parent) => parent.to_owned(),
            _ => dir,
        }
    }
}

impl fmt::Display for RunDirPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'a> RunDirValues<'a> {
    fn get(self, placeholder: &str) -> Option<&'a str> {
        match placeholder {
            "job_id" => Some(self.job_id),
            "name" => self.name,
            "run_id" => self.run_id,
            _ => params::get(self.params, placeholder),
        }
    }
}

fn escape(text: &str) -> String {
    let text = placeholder::escape(text);
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        escaped.push(character);
        if character == '%' && text[position + 1..].starts_with(['%', 'j']) {
            escaped.push('%');
        }
    }
    escaped
}

fn expand_percent_signs(text: &str, job_id: &str, expanded: &mut String) {
    for (position, part) in text.split("%%").enumerate() {
        if position > 0 {
            expanded.push('%');
        }
        expanded.push_str(&part.replace("%j", job_id));
    }
}

fn has_job_id(pattern: &str) -> bool {
    pattern.split("%%").any(|part| part.contains("%j"))
        || placeholder::names(pattern).any(|name| name == "job_id")
}

fn varies(pattern: &str) -> bool {
    has_job_id(pattern) || placeholder::names(pattern).next().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_expands_once() {
        let root = RunDirPattern::exactly(Path::new("/a%j/{rank}"));
        let pattern = RunDirPattern(format!("{root}/{{lr}}/job_%j"));
        let values = RunDirValues {
            job_id: "4_2",
            name: Some("name"),
            run_id: None,
            params: &Params::from_iter([("lr".into(), "%j{name}".into())]),
        };
        assert_eq!(
            pattern.expand(values),
            Path::new("/a%j/{rank}/%j{name}/job_4_2")
        );
        assert_eq!(pattern.root(), Path::new("/a%j/{rank}"));
        assert!(root.is_fixed());
        assert!(!pattern.is_fixed());
    }

    #[test]
    fn any_percent_signs_in_a_directory_stay() {
        let params = Params::new();
        for dir in ["/a%%b", "/a%%j", "/%%%j%", "/50%"] {
            let values = RunDirValues {
                job_id: "4",
                name: None,
                run_id: None,
                params: &params,
            };
            assert_eq!(
                RunDirPattern::exactly(Path::new(dir)).expand(values),
                Path::new(dir)
            );
        }
    }
}
