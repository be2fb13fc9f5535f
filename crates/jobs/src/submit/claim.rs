//! Claims on fixed run directories, so that two submits of one directory never make two jobs.
//! The mark which says that a run has been resumed is claimed by its path, as a directory is, and
//! so is a job that is submitted with `--once`.
//!
//! A submit writes one file that lists all of its directories, and then reads the other submits'
//! files. It goes on once none of them lists a directory of its own. Both write before they read,
//! so at least one of two sees the other. If each sees the other, the younger removes its file and
//! tries again later. So submits never wait for each other in a circle, and a sweep of any size
//! costs one file.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::report::Reporter;
use slurmline_core::store::IndexDir;
use slurmline_core::{fail, files, fresh, paths};
use uuid::Uuid;

use crate::owner::Owner;

/// How long a claim from another host counts without being renewed. We cannot see whether its
/// process lives. It is long, because the hosts' clocks may differ.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);
const RENEW_INTERVAL: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Ends each path in a claim's file. No path can hold it.
const PATH_END: u8 = 0;

/// While it is held, no other submit of this user gets one of the same directories.
pub struct Claim {
    index: IndexDir,
    path: PathBuf,
    /// Dropping it ends the thread that renews the claim.
    _renewal: Sender<()>,
}

/// The claim of another submit.
struct OtherClaim {
    path: PathBuf,
    /// When the submit first tried. An older one has a smaller ticket.
    ticket: Uuid,
    holder: Owner,
}

impl Claim {
    /// Claims `dirs`, which are real paths. It waits while another submit has one of them.
    pub fn take(
        index: &IndexDir,
        dirs: &HashSet<PathBuf>,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        wait_for_first_release(index, reporter);
        let ticket = Uuid::now_v7();
        let path = index.directory_claim(ticket, Owner::process(std::process::id()));
        let mut claim = Self::write(index, &path, dirs)?;
        while let Some((other, dir)) = claim.conflict(dirs)? {
            let doing = if dir.starts_with(index.resumed_marks()) {
                "resuming the same job".to_owned()
            } else if dir.starts_with(index.all_once()) {
                "submitting the same job".to_owned()
            } else {
                format!("submitting a job to {}", dir.display())
            };
            let holder = describe(&other.holder);
            reporter.note(&format!("waiting for {holder}, which is {doing}"));
            if other.ticket < ticket {
                drop(claim);
                other.wait_for_end();
                claim = Self::write(index, &path, dirs)?;
            } else {
                other.wait_for_end();
            }
        }
        Ok(claim)
    }

    /// Fails if a submit on another host took the claim for abandoned, as it does when this process
    /// is suspended for minutes.
    pub fn confirm(&self) -> Result<()> {
        if files::optional(fresh::metadata(&self.path))?.is_none() {
            fail!(
                "another submit has taken over the run directory while this one was stopped",
                hint = "no job was queued; submit again"
            );
        }
        Ok(())
    }

    /// Whether this is the only submit of the user that has claimed any directory.
    pub fn is_alone(&self) -> Result<bool> {
        Ok(self.others()?.is_empty() && first_release_holder(&self.index).is_none())
    }

    fn write(index: &IndexDir, path: &Path, dirs: &HashSet<PathBuf>) -> Result<Self> {
        let mut list = Vec::new();
        for dir in dirs {
            list.extend_from_slice(dir.as_os_str().as_bytes());
            list.push(PATH_END);
        }
        let renewal = renew_every(RENEW_INTERVAL, path.to_owned())?;
        fs::create_dir_all(index.directory_claims())?;
        files::replace(path, list)?;
        Ok(Self {
            index: index.clone(),
            path: path.to_owned(),
            _renewal: renewal,
        })
    }

    /// The oldest other claim on one of `dirs`, and that directory. Abandoned claims are removed.
    fn conflict(&self, dirs: &HashSet<PathBuf>) -> Result<Option<(OtherClaim, PathBuf)>> {
        for other in self.others()? {
            if !is_held(&other.path, &other.holder) {
                // Each claim has a name of its own, so this cannot remove a newer one.
                files::remove(&other.path)?;
            } else if let Some(dir) = other.first_of(dirs)? {
                return Ok(Some((other, dir)));
            }
        }
        Ok(None)
    }

    /// The other claims, oldest first.
    fn others(&self) -> Result<Vec<OtherClaim>> {
        let mut others = Vec::new();
        for entry in fs::read_dir(self.index.directory_claims())? {
            let path = entry?.path();
            if path != self.path {
                others.extend(OtherClaim::at(path));
            }
        }
        others.sort_by_key(|other| other.ticket);
        Ok(others)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A file that stays is removed by a later submit, once this process is gone.
        let _ = fs::remove_file(&self.path);
    }
}

impl OtherClaim {
    /// `None` if the file is no claim, such as one that is still being written.
    fn at(path: PathBuf) -> Option<Self> {
        let (ticket, holder) = IndexDir::parse_directory_claim(&path)?;
        let holder = Owner::parse(holder)?;
        Some(Self {
            path,
            ticket,
            holder,
        })
    }

    /// The first of its directories that is one of `dirs`.
    fn first_of(&self, dirs: &HashSet<PathBuf>) -> Result<Option<PathBuf>> {
        let list = files::optional(fresh::read(&self.path))?.unwrap_or_default();
        for bytes in list.split(|&byte| byte == PATH_END) {
            let dir = Path::new(OsStr::from_bytes(bytes));
            if dirs.contains(dir) {
                return Ok(Some(dir.to_owned()));
            }
        }
        Ok(None)
    }

    fn wait_for_end(&self) {
        while is_held(&self.path, &self.holder) {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// Whether the claim at `path` exists, and its holder may be alive.
fn is_held(path: &Path, holder: &Owner) -> bool {
    let renewed = match files::optional(fresh::symlink_metadata(path)) {
        Ok(Some(file)) => file.modified().ok(),
        Ok(None) => return false,
        // An error does not show that the claim has ended.
        Err(_) => None,
    };
    if is_on_this_host(holder) {
        return !holder.is_dead_process();
    }
    let age = renewed.and_then(|time| time.elapsed().ok());
    age.is_none_or(|age| age <= ABANDONED_AFTER)
}

fn is_on_this_host(holder: &Owner) -> bool {
    matches!(holder, Owner::Process { host, .. } if *host == paths::hostname())
}

fn describe(holder: &Owner) -> String {
    match holder {
        Owner::Process { pid, host, .. } => format!("process {pid} on {host}"),
        Owner::Job { raw_id, .. } => format!("job {raw_id}"),
    }
}

/// Shows other hosts that the holder of the claim at `path` lives, until the result is dropped.
fn renew_every(interval: Duration, path: PathBuf) -> Result<Sender<()>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        while receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            // If this keeps failing and the claim is taken over, `confirm` finds that out.
            if let Ok(file) = std::fs::File::open(&path) {
                let _ = file.set_modified(SystemTime::now());
            }
        }
    })?;
    Ok(sender)
}

/// The first release has one claim for all directories, which does not say which are meant.
fn first_release_holder(index: &IndexDir) -> Option<Owner> {
    let path = index.submitting();
    let holder = Owner::parse(&files::claimed(&path)?)?;
    is_held(&path, &holder).then_some(holder)
}

/// Waits while a submit of the first release holds its claim.
pub fn wait_for_first_release(index: &IndexDir, reporter: &dyn Reporter) {
    let Some(holder) = first_release_holder(index) else {
        return;
    };
    reporter.note(&format!(
        "waiting for {}, an older slurm-submit that may use the same run directory",
        describe(&holder)
    ));
    while first_release_holder(index).is_some() {
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use slurmline_core::report::Silent;

    use super::*;

    fn long_ago() -> SystemTime {
        SystemTime::now() - 2 * ABANDONED_AFTER
    }

    fn old_file(path: &Path) {
        let file = std::fs::File::create(path).unwrap();
        file.set_modified(long_ago()).unwrap();
    }

    #[test]
    fn age_ends_a_claim_only_if_it_is_from_another_host_and_not_renewed() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("claim");
        let elsewhere = Owner::parse("pid-1-1-another.host").unwrap();
        old_file(&path);
        assert!(is_held(&path, &Owner::process(std::process::id())));
        assert!(!is_held(&path, &elsewhere));

        let _renewal = renew_every(Duration::from_millis(1), path.clone()).unwrap();
        let is_renewed = (0..1000).any(|_| {
            std::thread::sleep(POLL_INTERVAL);
            is_held(&path, &elsewhere)
        });
        assert!(is_renewed);
    }

    #[test]
    fn a_holder_finds_out_that_its_claim_was_taken_over() {
        let home = tempfile::tempdir().unwrap();
        let index = IndexDir::in_state_home(home.path());
        let claim = Claim::take(&index, &HashSet::from(["/a".into()]), &Silent).unwrap();
        claim.confirm().unwrap();
        fs::remove_file(&claim.path).unwrap();
        assert!(claim.confirm().is_err());
    }

    #[test]
    fn overlapping_claims_all_get_their_turn_and_never_share_a_directory() {
        let home = tempfile::tempdir().unwrap();
        let index = IndexDir::in_state_home(home.path());
        let in_use: [AtomicBool; 5] = Default::default();
        let submit = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..10 {
                let numbers = random.choose_multiple(0..in_use.len(), 2);
                let dirs = numbers.iter().map(|n| format!("/{n}").into()).collect();
                let _claim = Claim::take(&index, &dirs, &Silent).unwrap();
                for &number in &numbers {
                    assert!(!in_use[number].swap(true, Ordering::SeqCst));
                }
                std::thread::sleep(Duration::from_millis(1));
                for &number in &numbers {
                    in_use[number].store(false, Ordering::SeqCst);
                }
            }
        };
        std::thread::scope(|scope| {
            for seed in 0..6 {
                scope.spawn(move || submit(seed));
            }
        });
        assert_eq!(fs::read_dir(index.directory_claims()).unwrap().count(), 0);
    }
}
