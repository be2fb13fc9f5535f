//! The job that stands in for the real one.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use slurmline_core::job::{Job, Settings};
use slurmline_core::options::{Key, Layer, Options, RunDirPattern};
use slurmline_core::resolve::Location;
use slurmline_core::units::TimeSpan;

use crate::planned::PlannedJob;

const DEFAULT_TIME: TimeSpan = TimeSpan(600);

/// The time limit's own warning only ends a rehearsal, so it comes in the last twentieth.
const WARNINGS_PER_LIMIT: u64 = 20;
const MIN_WARNING_SECONDS: u64 = 2;

/// The options that would delay a rehearsal, tell others of it, repeat it or end it early.
const LEFT_OUT: [Key; 16] = [
    Key::Notify,
    Key::Array,
    Key::Output,
    Key::Error,
    Key::Here,
    Key::Dependency,
    Key::Hold,
    Key::MailUser,
    Key::MailType,
    Key::MaxParallel,
    Key::MaxTimeouts,
    Key::Restart,
    Key::Retries,
    Key::Finished,
    Key::Until,
    Key::RequireResume,
];

/// The same among sbatch's options, when they come through `--sbatch`.
const LEFT_OUT_OF_SBATCH: [&str; 8] = [
    "--begin",
    "--dependency",
    "--hold",
    "--mail-type",
    "--mail-user",
    "--requeue",
    "--time",
    "--time-min",
];
const LEFT_OUT_SHORT_FLAGS: [&str; 4] = ["-b", "-d", "-H", "-t"];

/// The time limit of a rehearsal. `asked` is `--rehearsal-time`.
pub fn time_limit(real: &Options, asked: Option<TimeSpan>) -> TimeSpan {
    match (asked, real.time) {
        (Some(asked), _) => asked,
        // The partition may allow no more than the real job asks for.
        (None, Some(own)) if own.limit().is_some() && own.0 < DEFAULT_TIME.0 => own,
        (None, _) => DEFAULT_TIME,
    }
}

/// `real`, with `scratch` as its run root and `time` as its limit.
pub fn of(real: &PlannedJob, scratch: &Path, time: TimeSpan) -> Result<PlannedJob> {
    let mut spec = real.job.spec.clone();
    if let Some(resume) = &mut spec.resume {
        resume.run_id = None;
    }
    // An experiment tracker must not take the rehearsal for the run that is being resumed.
    let run_id = format!("{}-rehearsal", real.job.run_id);
    let settings = Settings::new(options(&real.job, scratch, time)?)?;
    Ok(PlannedJob {
        job: Job::new(spec, Arc::new(settings), run_id)?,
        location: Arc::new(Location {
            config: real.location.config.clone(),
            run_root: scratch.to_owned(),
        }),
        backend: real.backend,
    })
}

fn options(real: &Job, scratch: &Path, time: TimeSpan) -> Result<Layer> {
    let mut layer = real.settings.layer().clone();
    for key in LEFT_OUT {
        layer.remove(key);
    }
    // Unless it needs what the other job makes, a rehearsal does not wait for that.
    if real.spec.after_placeholders(real.options()).is_empty() {
        layer.remove(Key::After);
    }
    for flag in LEFT_OUT_OF_SBATCH {
        layer.remove_named(flag.trim_start_matches('-'));
    }
    layer.set_run_dir(RunDirPattern::under_root(scratch));
    layer.set(Key::Time, &format!("{}s", time.0), scratch)?;
    let warning = MIN_WARNING_SECONDS.max(time.0 / WARNINGS_PER_LIMIT);
    layer.set(Key::Warn, &format!("{warning}s"), scratch)?;
    layer.set(Key::StopAfterSave, "never", scratch)?;

    let mut sbatch = real.options().sbatch.clone();
    sbatch.retain(|option| !is_left_out(option));
    // Lightning requeues its job when it is warned, which would give up the allocation.
    sbatch.push("--no-requeue".to_owned());
    layer.set_list(Key::Sbatch, &sbatch, scratch)?;
    Ok(layer)
}

fn is_left_out(option: &str) -> bool {
    let flag = option.trim_start().split(['=', ' ']).next();
    let flag = flag.unwrap_or_default();
    if flag.starts_with("--") {
        // sbatch takes any abbreviation that is not ambiguous.
        return LEFT_OUT_OF_SBATCH.iter().any(|long| long.starts_with(flag));
    }
    let mut short_flags = LEFT_OUT_SHORT_FLAGS.iter();
    short_flags.any(|short| flag.starts_with(short))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sbatch_options_that_delay_or_mail_are_left_out_in_every_spelling() {
        for option in ["--mail-user=a", " --mail-t END", "-H", "-dafterok:1"] {
            assert!(is_left_out(option), "{option}");
        }
        for option in ["--nice=10", "--tmp=1G", "--deadline=noon", "-Cfast"] {
            assert!(!is_left_out(option), "{option}");
        }
    }

    #[test]
    fn a_rehearsal_is_no_longer_than_its_job_unless_that_is_asked_for() {
        let limit = |own: Option<u64>, asked: Option<u64>| {
            let real = Options {
                time: own.map(TimeSpan),
                ..Options::default()
            };
            time_limit(&real, asked.map(TimeSpan)).0
        };
        assert_eq!(limit(None, None), 600);
        assert_eq!(limit(Some(0), None), 600);
        assert_eq!(limit(Some(9000), None), 600);
        assert_eq!(limit(Some(60), None), 60);
        assert_eq!(limit(Some(60), Some(900)), 900);
    }
}
