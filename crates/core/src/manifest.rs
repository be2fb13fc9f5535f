//! The manifest of a submission: the [`Submission`] on its first line, then a record for each job.
//!
//! It is written before sbatch is called, so a job that starts can always find out what it is.

use std::fs::DirBuilder;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use fs_err as fs;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::id::JobId;
use crate::job::{Job, StoredJob};
use crate::options::Layer;
use crate::params::Params;
use crate::record::{Record, Resume, Snapshot};
use crate::run::Run;
use crate::submission::{self, Submission};
use crate::version::Version;
use crate::{fail, private, sharing, store};
use crate::{files, fresh};

/// Only the owner may add to a submission's directory, since a mark in it cancels the job.
const DIR_MODE: u32 = 0o755;

/// Makes the submission's directory, with its manifest and its batch script, and notes in
/// `submission` which options are [private].
pub fn write(submission: &mut Submission, jobs: &[&Job], script: &str) -> Result<()> {
    submission.private = private::of_jobs(jobs);
    let manifest = render(submission, jobs, &submission.private)?;
    sharing::create_store(submission.run_root())?;
    // No temporary names are needed: nobody learns the directory's name before it is complete.
    let dir = submission.files();
    let mut builder = DirBuilder::new();
    let created = builder.recursive(true).mode(DIR_MODE).create(dir.path());
    created.with_context(|| format!("cannot create {}", dir.path().display()))?;
    check_links(submission)?;
    if !submission.private.is_empty() {
        files::write_private(&dir.private_manifest(), render(submission, jobs, &[])?)?;
    }
    fs::write(dir.manifest(), manifest)?;
    files::write_private(&dir.script(), script)?;
    Ok(())
}

fn render(submission: &Submission, jobs: &[&Job], left_out: &[String]) -> Result<Vec<u8>> {
    let mut manifest =
        serde_json::to_vec(submission).context("a directory's name is not UTF-8; rename it")?;
    manifest.push(b'\n');
    for job in jobs {
        serde_json::to_writer(&mut manifest, &BorrowedRecord::of(job, left_out))?;
        manifest.push(b'\n');
    }
    Ok(manifest)
}

/// Fails if the run root has no symbolic links. The job could not even record its id there.
fn check_links(submission: &Submission) -> Result<()> {
    let probe = store::temporary_sibling(&submission.files().job_id());
    let Err(error) = std::os::unix::fs::symlink("probe", &probe) else {
        return Ok(files::remove(&probe)?);
    };
    let root = submission.root.display();
    if matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::Unsupported
    ) {
        fail!(
            "the file system of {root} has no symbolic links: {error}",
            hint = "choose a --run-dir on another file system"
        );
    }
    Err(error).with_context(|| format!("cannot make a symbolic link in {root}"))
}

/// The manifest with all that the user may read, and whether that is less than all of it.
fn open(submission: &Submission) -> io::Result<(fs::File, bool)> {
    let dir = submission.files();
    let has_private = !submission.private.is_empty();
    if has_private {
        match fresh::open_unchanging(&dir.private_manifest()) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            result => return Ok((result?, false)),
        }
    }
    Ok((fresh::open_unchanging(&dir.manifest())?, has_private))
}

/// The runs of `submission` that `id` means: one, or all the elements of an array.
pub fn runs(submission: &Submission, id: JobId) -> Result<Vec<Run>> {
    if id.index.is_some() && !submission.array && id.index != submission.element {
        return Ok(Vec::new());
    }
    let wanted_element = if submission.array { id.index } else { None };
    let (manifest, withheld) = open(submission)?;
    let submission = Submission {
        withheld,
        ..submission.clone()
    };
    let record_lines = BufReader::new(manifest).lines().skip(1);
    let mut runs = Vec::new();
    for (element, line) in submission.element_indices().zip(record_lines) {
        if wanted_element.is_some_and(|wanted| element != wanted) {
            continue;
        }
        let record: Record = serde_json::from_str(&line?)
            .with_context(|| submission::unreadable(&submission.dir()))?;
        let index = if submission.array {
            Some(element)
        } else {
            submission.element
        };
        let id = JobId { index, ..id };
        runs.push(Run::locate(submission.clone(), id, StoredJob::from(record)));
        if wanted_element.is_some() {
            break;
        }
    }
    Ok(runs)
}

/// Serializes as [`Job::to_record`] does, without copying each job of a large sweep.
#[derive(Serialize)]
struct BorrowedRecord<'a> {
    version: Version,
    name: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    command: &'a Vec<String>,
    cwd: &'a Path,
    #[serde(skip_serializing_if = "Map::is_empty")]
    params: &'a Params,
    options: Layer,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<&'a Snapshot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resume: Option<&'a Resume>,
    run_id: &'a str,
    #[serde(skip_serializing_if = "Layer::is_empty")]
    settings: Layer,
    #[serde(flatten)]
    extra: &'a Map<String, Value>,
}

impl<'a> BorrowedRecord<'a> {
    fn of(job: &'a Job, left_out: &[String]) -> Self {
        let spec = &job.spec;
        Self {
            version: Version,
            name: &job.name,
            command: &spec.command,
            cwd: &spec.cwd,
            params: &spec.params,
            options: spec.options.without(left_out),
            snapshot: spec.snapshot.as_ref(),
            resumed_from: spec.resumed_from.as_deref(),
            resume: spec.resume.as_ref(),
            run_id: &job.run_id,
            settings: job.settings_to_store().without(left_out),
            extra: &spec.extra,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::job::{JobSpec, Settings};
    use crate::options::{Backend, RunDirPattern};

    fn write_array(root: &Path, specs: Vec<JobSpec>) -> (Submission, Vec<Job>) {
        let mut layer = Layer::default();
        layer.set_run_dir(RunDirPattern::under_root(root));
        let settings = Arc::new(Settings::new(layer).unwrap());
        let new_job = |spec| Job::new(spec, settings.clone(), "r1".into()).unwrap();
        let jobs: Vec<_> = specs.into_iter().map(new_job).collect();
        let mut submission = Submission {
            array: true,
            ..Submission::new(Backend::Local, "host".into(), root.into(), root.into())
        };
        write(&mut submission, &Vec::from_iter(&jobs), "").unwrap();
        (submission, jobs)
    }

    #[test]
    fn each_line_is_the_record_of_its_job() {
        let root = tempfile::tempdir().unwrap();
        let full = JobSpec {
            name: Some("lr-{lr}".into()),
            command: vec!["train".into()],
            cwd: "/work".into(),
            params: Params::from_iter([("lr".into(), "1".into())]),
            options: serde_json::from_value(json!({"nodes": 2})).unwrap(),
            snapshot: Some(Snapshot::default()),
            resumed_from: Some("3".into()),
            resume: Some(Resume::default()),
            extra: Map::from_iter([("mine".into(), json!([1]))]),
        };
        let (submission, jobs) = write_array(root.path(), vec![JobSpec::default(), full]);
        let manifest = fs::read_to_string(submission.files().manifest()).unwrap();
        let records = jobs.iter().map(|job| job.to_record().to_line().unwrap());
        assert_eq!(
            Vec::from_iter(manifest.lines().skip(1)),
            Vec::from_iter(records)
        );
        let count = |id| runs(&submission, JobId::parse(id).unwrap()).unwrap().len();
        assert_eq!(["7", "7_0", "7_1", "7_2"].map(count), [2, 1, 1, 0]);
    }

    #[test]
    fn a_run_with_options_that_this_release_refuses_still_opens() {
        let root = tempfile::tempdir().unwrap();
        let (submission, _) = write_array(root.path(), vec![JobSpec::default()]);
        let path = submission.files().manifest();
        let manifest = fs::read_to_string(&path).unwrap();
        let later = manifest.replace(r#""settings":{"#, r#""settings":{"rendezvous":"etcd","#);
        fs::write(&path, later).unwrap();

        let id = JobId::parse("7_0").unwrap();
        runs(&submission, id).unwrap()[0].create().unwrap();
        let run = Run::open(&root.path().join("7_0")).unwrap().unwrap();
        assert!(run.to_record().to_line().unwrap().contains("etcd"));
        assert!(run.options().is_err());
    }
}
