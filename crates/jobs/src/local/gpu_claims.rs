//! Sharing this machine's GPUs between the user's queues, without a lock.
//!
//! A claim is a link that names a process and all the GPUs of one job. A queue first makes its
//! claim and then reads the others. It keeps the claim only if no other has one of its GPUs. Of two
//! queues that race, at least one sees the other and backs off, so no GPU is given out twice, and
//! no queue holds some GPUs while it waits for more.
//!
//! Every claim has a name of its own, so anyone can remove that of a dead process without the risk
//! of removing a newer one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::{files, store};

use super::gpus::Gpu;
use crate::owner::Owner;

/// The directory of the claims on this machine's GPUs.
pub struct GpuClaims {
    dir: PathBuf,
}

/// GPUs that no one else gets until this is dropped, or all its holders are dead.
pub struct GpuClaim {
    dir: PathBuf,
    gpus: Vec<Gpu>,
    /// One for each holder.
    links: Vec<PathBuf>,
}

impl GpuClaims {
    /// The claims in `dir`, which is made if need be.
    pub fn open(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir)?;
        Ok(Self { dir })
    }

    /// Those of `gpus` that no living process has claimed.
    pub fn free_among(&self, gpus: &[Gpu]) -> Result<Vec<Gpu>> {
        let taken = self.taken(&[])?;
        let mut free = gpus.to_vec();
        free.retain(|gpu| !taken.contains(&gpu.identity));
        Ok(free)
    }

    /// Claims all of `gpus` for `holder`. `None` if someone else has a claim on one of them.
    pub fn claim(&self, gpus: Vec<Gpu>, holder: &Owner) -> Result<Option<GpuClaim>> {
        let mut claim = GpuClaim {
            dir: self.dir.clone(),
            gpus,
            links: Vec::new(),
        };
        claim.add_holder(holder)?;
        let taken = self.taken(&claim.links)?;
        if claim.gpus.iter().any(|gpu| taken.contains(&gpu.identity)) {
            return Ok(None);
        }
        Ok(Some(claim))
    }

    /// The identities of the GPUs in all claims but `own`. It removes the claims of dead processes.
    fn taken(&self, own: &[PathBuf]) -> Result<HashSet<String>> {
        let mut taken = HashSet::new();
        for entry in fs::read_dir(&self.dir)? {
            let link = entry?.path();
            if !own.contains(&link) {
                taken.extend(live_identities(&link));
            }
        }
        Ok(taken)
    }
}

/// The GPUs of a claim, which holds `OWNER,GPU,GPU`. None if its holder is dead.
fn live_identities(link: &Path) -> Vec<String> {
    // It may have been given up since the directory was read.
    let Some(contents) = files::claimed(link) else {
        return Vec::new();
    };
    let mut parts = contents.split(',');
    let holder = parts.next().and_then(Owner::parse);
    if holder.is_none_or(|holder| holder.is_dead_process()) {
        // Another queue may have removed it first.
        let _ = fs::remove_file(link);
        return Vec::new();
    }
    parts.map(String::from).collect()
}

impl GpuClaim {
    /// The value of `CUDA_VISIBLE_DEVICES` that shows a process just these GPUs.
    pub fn device_list(&self) -> String {
        let names: Vec<&str> = self.gpus.iter().map(|gpu| gpu.name.as_str()).collect();
        names.join(",")
    }

    /// Keeps the GPUs claimed for as long as `holder` lives, even if this process is killed.
    pub fn add_holder(&mut self, holder: &Owner) -> Result<()> {
        let mut contents = holder.to_string();
        for gpu in &self.gpus {
            contents.push(',');
            contents.push_str(&gpu.identity);
        }
        let link = store::new_gpu_claim(&self.dir);
        files::claim(&link, &contents)?;
        self.links.push(link);
        Ok(())
    }
}

impl Drop for GpuClaim {
    fn drop(&mut self) {
        for link in &self.links {
            // A link that stays loses its force when its holder ends.
            let _ = fs::remove_file(link);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn gpus(names: &str) -> Vec<Gpu> {
        let gpu = |name: &str| Gpu {
            name: name.to_owned(),
            identity: name.to_owned(),
        };
        names.split(',').map(gpu).collect()
    }

    fn this_process() -> Owner {
        Owner::process(std::process::id())
    }

    fn dead_process() -> Owner {
        Owner::Process {
            pid: i32::MAX,
            started: 1,
            host: slurmline_core::paths::hostname(),
        }
    }

    #[test]
    fn a_claim_takes_all_its_gpus_or_none_until_it_is_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let claims = GpuClaims::open(dir.path().into()).unwrap();
        let first = claims.claim(gpus("1"), &this_process()).unwrap();
        assert!(
            claims
                .claim(gpus("0,1"), &this_process())
                .unwrap()
                .is_none()
        );
        assert_eq!(claims.free_among(&gpus("0,1")).unwrap(), gpus("0"));
        drop(first);
        assert_eq!(claims.free_among(&gpus("0,1")).unwrap(), gpus("0,1"));
    }

    #[test]
    fn a_claim_lasts_as_long_as_one_of_its_holders() {
        let dir = tempfile::tempdir().unwrap();
        let claims = GpuClaims::open(dir.path().into()).unwrap();
        let mut claim = claims.claim(gpus("0"), &dead_process()).unwrap().unwrap();
        assert_eq!(claims.free_among(&gpus("0")).unwrap(), gpus("0"));
        assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
        claim.add_holder(&this_process()).unwrap();
        assert_eq!(claims.free_among(&gpus("0")).unwrap(), []);
    }

    #[test]
    fn racing_claims_never_share_a_gpu() {
        let dir = tempfile::tempdir().unwrap();
        let claims = GpuClaims::open(dir.path().into()).unwrap();
        let holder = this_process();
        // Every two of these have a GPU in common.
        let wishes = ["0,1", "1,2", "2,0"];
        let start = Barrier::new(wishes.len());
        let race = |wish| {
            start.wait();
            claims.claim(gpus(wish), &holder).unwrap()
        };
        for _ in 0..200 {
            let results = std::thread::scope(|scope| {
                let racers = wishes.map(|wish| scope.spawn(move || race(wish)));
                racers.map(|racer| racer.join().unwrap())
            });
            assert!(results.iter().flatten().count() <= 1);
        }
    }
}
