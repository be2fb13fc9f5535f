//! The names of jobs that are resumed: from sacct, else the controller, else the run's own record.

use std::collections::HashMap;

use slurmline_core::id::JobId;
use slurmline_core::output;
use slurmline_jobs::status::Job;
use slurmline_slurm::accounting::Accounted;
use slurmline_slurm::client::Client;
use slurmline_slurm::queue::Queued;

use slurmline_core::job::MAX_NAME_BYTES;

const SUFFIX: &str = "_resumed_from_";
/// The database cuts names to this many bytes without a word.
const LONGEST_STORED: usize = 255;

/// What Slurm knows of one job.
#[derive(Default)]
pub struct Known {
    pub accounted: Option<Accounted>,
    pub queued: Option<Queued>,
}

/// One call of sacct for all jobs, and one of squeue for those that it has no last word on.
pub fn ask(jobs: &[&Job]) -> Vec<Known> {
    let mut known: Vec<_> = jobs.iter().map(|_| Known::default()).collect();
    let mut clusters = HashMap::<_, Vec<(JobId, usize)>>::new();
    for (at, job) in jobs
        .iter()
        .enumerate()
        .filter(|(_, job)| job.run().is_none_or(|run| !run.submission.array))
    {
        job.on_slurm()
            .into_iter()
            .for_each(|(id, cluster)| clusters.entry(cluster).or_default().push((id, at)));
    }
    for (cluster, mut wanted) in clusters {
        let (client, ids) = (Client::of(cluster), |wanted: &[(JobId, usize)]| {
            Vec::from_iter(wanted.iter().map(|(id, _)| *id))
        });
        let mut rows = Vec::new();
        for _ in 0..8 {
            rows = client
                .accounting(&ids(&wanted))
                .inspect_err(|failure| output::warn(format!("{failure:#}")))
                .unwrap_or_default();
            // The resources of a job that is not ours are nowhere else, so its row is worth waiting for.
            let is_awaited = |row: &Accounted| {
                row.is_stub()
                    && wanted
                        .iter()
                        .any(|(id, at)| *id == row.id && jobs[*at].run().is_none())
            };
            if !rows.iter().any(is_awaited) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        rows.retain(|row| !row.is_stub());
        wanted.retain(|(id, at)| {
            let run = jobs[*at].run();
            known[*at].accounted = rows
                .iter()
                .rfind(|row| row.id == *id && run.is_none_or(|run| row.is_of(&run.submission)))
                .cloned();
            // For a job that is not ours, only the controller can show that the row is an older job's.
            run.is_none()
                || known[*at]
                    .accounted
                    .as_ref()
                    .is_none_or(|row| row.state.meaning().is_live() || may_be_altered(&row.name))
        });
        let rows = if wanted.is_empty() {
            Vec::new()
        } else {
            client.queue(&ids(&wanted)).unwrap_or_default()
        };
        for (id, at) in wanted {
            known[at].queued = rows
                .iter()
                .find(|row| row.id == id && jobs[at].is(row))
                .cloned();
        }
    }
    known
}

/// The name of `job`, with a note if it is not accounting's.
pub fn current(job: &Job, known: &Known) -> Option<String> {
    let recorded = job.run().map(|run| run.name().to_owned());
    // Slurm has one name for all the elements of an array.
    if job.on_slurm().is_none() || job.run().is_some_and(|run| run.submission.array) {
        return recorded;
    }
    let (stored, controller) = (
        known.accounted.as_ref().map(|row| &row.name),
        known.queued.as_ref().map(|row| &row.name),
    );
    let from = |source: &str| {
        output::note(format!(
            "note: sacct has no current record of job {}; its name is from {source}",
            job.label()
        ))
    };
    match (stored, controller) {
        (Some(stored), None) => recorded
            .filter(|whole| is_stored_as(whole, stored))
            .or(Some(stored.clone())),
        (_, Some(name)) => {
            if !stored.is_some_and(|stored| is_stored_as(name, stored)) {
                from("the controller");
            }
            Some(name.clone())
        }
        (None, None) => recorded.inspect(|_| from("its own record")),
    }
}

/// `<name>_resumed_from_<id>`, without its oldest suffixes if Slurm could not take it whole.
pub fn continued(name: &str, id: &str) -> String {
    let (mut name, suffix) = (name.to_owned(), format!("{SUFFIX}{id}"));
    while name.len() + suffix.len() > MAX_NAME_BYTES {
        match name.find(SUFFIX) {
            Some(oldest) => {
                let after = oldest + SUFFIX.len();
                name.replace_range(
                    oldest
                        ..name[after..]
                            .find(SUFFIX)
                            .map_or(name.len(), |next| after + next),
                    "",
                );
            }
            None => name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())),
        }
    }
    name + &suffix
}

fn may_be_altered(stored: &str) -> bool {
    stored.contains('`') || stored.len() > LONGEST_STORED - 4
}

/// Whether the database would keep the name `whole` as `stored`: it also turns `"` into a backtick.
fn is_stored_as(whole: &str, stored: &str) -> bool {
    let kept = whole.replace('"', "`");
    whole == stored
        || may_be_altered(stored) && kept[..kept.floor_char_boundary(LONGEST_STORED)] == *stored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_pile_up_until_the_limit_and_then_the_oldest_goes() {
        assert_eq!(
            continued("a|b c_resumed_from_1", "2"),
            "a|b c_resumed_from_1_resumed_from_2"
        );
        let stem = "x".repeat(MAX_NAME_BYTES - 35);
        let name = continued(&format!("{stem}_resumed_from_1_resumed_from_2_7"), "3");
        assert_eq!(name, format!("{stem}_resumed_from_2_7_resumed_from_3"));
    }
}
