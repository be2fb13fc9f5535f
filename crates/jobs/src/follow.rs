//! Following the checkpoints of jobs until those end.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_checkpoint::{Destination, Feed, Search, Taker};
use slurmline_core::history::State;
use slurmline_core::report::Reporter;
use slurmline_core::{error, fail, files, paths, usage_error};

use crate::job_ref::JobRef;
use crate::status::Status;
use crate::wait::{self, Observer, WaitOptions};

/// Whoever takes the checkpoints, and waits for them.
pub trait Reader: Taker {
    /// Passes the time until the next look. It may return early.
    fn pause(&mut self, duration: Duration);
}

struct Follower<'a> {
    /// By each job's unique name.
    feeds: HashMap<String, Feed>,
    reader: &'a mut dyn Reader,
    reporter: &'a dyn Reporter,
    last_warning: Option<String>,
}

/// Gives `reader` each checkpoint of `jobs` once, or its copy in `copy_to`. `search_of` says where
/// a job's are.
pub fn follow(
    jobs: Vec<JobRef>,
    search_of: &dyn Fn(&JobRef) -> Result<Search>,
    copy_to: Option<&Path>,
    reader: &mut dyn Reader,
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut feeds = HashMap::new();
    for job in &jobs {
        if let JobRef::Foreign(..) = job {
            fail!(
                "slurmline did not start job {}, so its checkpoints are not known",
                job.label(),
                hint = "check the id; `slurm-checkpoint DIR` looks at any directory once"
            );
        }
        let search = search_of(job)?;
        let destination = copy_to.map(|dir| destination(dir, &search)).transpose()?;
        feeds.insert(job.unique_name(), Feed::new(search, destination));
    }
    let mut follower = Follower {
        feeds,
        reader,
        reporter,
        last_warning: None,
    };
    wait::wait(jobs, &WaitOptions::default(), &mut follower, reporter)?;
    Ok(())
}

/// Makes `dir` ready for copies of what `search` finds.
pub fn destination(dir: &Path, search: &Search) -> Result<Destination> {
    if paths::real(dir).starts_with(paths::real(&search.dir)) {
        usage_error!(
            "--copy-to {} is inside {}, where the copies would be taken for checkpoints",
            dir.display(),
            search.dir.display(),
            hint = "choose a directory outside it"
        );
    }
    // Or they would go into the next snapshot of the code.
    files::create_ignored(dir)?;
    let source = search.run_dir.as_ref().unwrap_or(&search.dir);
    let prefix = source.file_name().unwrap_or_default().to_string_lossy();
    Ok(Destination {
        dir: dir.to_owned(),
        prefix: prefix.into_owned(),
    })
}

impl Observer for Follower<'_> {
    fn on_poll(&mut self) -> Result<()> {
        for feed in self.feeds.values_mut() {
            // A trainer may remove a file just as it is looked at, and a full disk may get room.
            if let Err(failure) = feed.poll(Instant::now(), false, self.reader)
                && !error::is_not_found(&failure)
            {
                let cause = failure.root_cause().to_string();
                if self.last_warning.replace(cause.clone()) != Some(cause) {
                    self.reporter
                        .warn(&format!("{}; trying again", error::one_line(&failure)));
                }
            }
        }
        Ok(())
    }

    fn on_end(&mut self, job: &JobRef, status: &Status) -> Result<()> {
        if let Some(mut feed) = self.feeds.remove(&job.unique_name()) {
            feed.poll(Instant::now(), true, self.reader)?;
        }
        if status.state != State::Finished {
            self.reporter
                .note(&format!("job {} ended as {}", job.label(), status.state));
        }
        Ok(())
    }

    fn wants_to_stop(&self) -> bool {
        self.reader.has_left()
    }

    fn pause(&mut self, duration: Duration) {
        self.reader.pause(duration);
    }
}
