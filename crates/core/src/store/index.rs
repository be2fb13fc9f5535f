//! The files of the user's index of submissions.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use uuid::Uuid;

/// The paths inside the user's index. Every entry appears in one step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexDir(PathBuf);

impl IndexDir {
    /// The index under the user's XDG state directory.
    pub fn in_state_home(state_home: &Path) -> Self {
        Self(state_home.join("slurmline"))
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory of all [`job`](Self::job) links.
    pub fn jobs(&self) -> PathBuf {
        self.0.join("jobs")
    }

    /// The link to the directory of a submission that got the id `id`.
    pub fn job(&self, id: impl Display, submission: Uuid) -> PathBuf {
        self.jobs().join(format!("{id}.{submission}"))
    }

    /// The directory of all [`successor`](Self::successor) links.
    pub fn successors(&self) -> PathBuf {
        self.0.join("successors")
    }

    /// Like [`job`](Self::job), for a job that one of the submission's runs went on as.
    pub fn successor(&self, id: impl Display, submission: Uuid) -> PathBuf {
        self.successors().join(format!("{id}.{submission}"))
    }

    /// The job id and the submission in the name of a [`job`](Self::job) link.
    pub fn parse_job_link(link: &Path) -> Option<(&str, Uuid)> {
        let (id, submission) = link.file_name()?.to_str()?.split_once('.')?;
        Some((id, submission.parse().ok()?))
    }

    /// The directory of all [`local_id`](Self::local_id) claims.
    pub fn local_ids(&self) -> PathBuf {
        self.0.join("local")
    }

    /// The claim on the id `local-<number>`.
    pub fn local_id(&self, number: u64) -> PathBuf {
        self.local_ids().join(number.to_string())
    }

    /// The directory of the claims that local jobs have on the GPUs of `host`.
    pub fn gpu_claims(&self, host: &str) -> PathBuf {
        self.0.join("gpus").join(host)
    }

    /// The directory of all [`resumed`](Self::resumed) claims.
    pub fn resumed_marks(&self) -> PathBuf {
        self.0.join("resumed")
    }

    /// A claim that holds the id of the job which resumed the run with this key.
    pub fn resumed(&self, run_key: &str) -> PathBuf {
        // Keys come from records, which anyone can write. A slash would lead out of the directory.
        self.resumed_marks().join(run_key.replace('/', "_"))
    }

    /// The directory of all [`fixed_submission`](Self::fixed_submission) links.
    pub fn fixed_submissions(&self) -> PathBuf {
        self.0.join("fixed")
    }

    /// The link to a submission whose run directories have no job id in their names.
    pub fn fixed_submission(&self, submission: Uuid) -> PathBuf {
        self.fixed_submissions().join(submission.to_string())
    }

    /// The directory of all [`directory_claim`](Self::directory_claim) files.
    pub fn directory_claims(&self) -> PathBuf {
        self.0.join("claims")
    }

    /// The file that lists the fixed run directories which the process `holder` is submitting to.
    pub fn directory_claim(&self, ticket: Uuid, holder: impl Display) -> PathBuf {
        self.directory_claims().join(format!("{ticket}.{holder}"))
    }

    /// What a claim lists for the job with this hash, which is submitted with `--once`. No such
    /// file is made.
    pub fn once(&self, job_hash: &str) -> PathBuf {
        self.all_once().join(job_hash)
    }

    /// What all the [`once`](Self::once) paths start with.
    pub fn all_once(&self) -> PathBuf {
        self.0.join("once")
    }

    /// The ticket and the holder in the name of a [`directory_claim`](Self::directory_claim).
    pub fn parse_directory_claim(claim: &Path) -> Option<(Uuid, &str)> {
        let (ticket, holder) = claim.file_name()?.to_str()?.split_once('.')?;
        Some((ticket.parse().ok()?, holder))
    }

    /// The claim that a submit of the first release holds on all run directories with fixed names.
    pub fn submitting(&self) -> PathBuf {
        self.0.join("submitting")
    }
}

/// An unused name for a claim in a directory of [`IndexDir::gpu_claims`].
pub fn new_gpu_claim(dir: &Path) -> PathBuf {
    dir.join(Uuid::new_v4().to_string())
}
