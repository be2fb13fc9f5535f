//! Which jobs of a call are queued together, as an array.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use slurmline_slurm::script;

use crate::planned::PlannedJob;

/// The most elements in one array, whatever the site allows. Each element reads the array's
/// manifest up to its own line, which this keeps short.
pub const MAX_ELEMENTS: usize = 10_000;

/// What the jobs of an array have to agree on, since they share one script and one submission.
#[derive(PartialEq, Eq, Hash)]
struct ArrayKey<'a> {
    resources: Vec<String>,
    setup: &'a [String],
    dependency: Option<&'a str>,
    after: &'a [String],
    warning_seconds: Option<u64>,
    max_parallel: Option<u32>,
    backend: &'a str,
    run_root: &'a Path,
    cwd: &'a Path,
}

impl<'a> ArrayKey<'a> {
    fn of(planned: &'a PlannedJob) -> Result<Self> {
        let options = planned.job.options();
        Ok(Self {
            resources: script::resources(options)?,
            setup: &options.setup,
            dependency: options.dependency.as_deref(),
            after: &options.after,
            warning_seconds: options.warn.map(|warning_time| warning_time.0),
            max_parallel: options.max_parallel,
            backend: planned.backend.name(),
            run_root: &planned.location.run_root,
            cwd: &planned.job.spec.cwd,
        })
    }
}

/// Sorts the jobs at `positions` into groups that can share an array. A group may have one job.
///
/// The groups are in the order of their first jobs.
pub fn group(jobs: &[PlannedJob], positions: &[usize]) -> Result<Vec<Vec<usize>>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut group_by_key = HashMap::new();
    // The last job that could join an array, and its group. Most jobs need no key of their own.
    let mut previous: Option<(&PlannedJob, usize)> = None;
    for &position in positions {
        let planned = &jobs[position];
        if let Some(group) = groups.last_mut()
            && group
                .last()
                .is_some_and(|last| is_later_element(planned, &jobs[*last]))
        {
            group.push(position);
            continue;
        }
        if !can_join_array(planned) {
            groups.push(vec![position]);
            continue;
        }
        let group = match previous {
            Some((previous, group)) if previous.shares_settings_with(&planned.job) => group,
            _ => *group_by_key
                .entry(ArrayKey::of(planned)?)
                .or_insert(groups.len()),
        };
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(position);
        previous = Some((planned, group));
    }
    Ok(groups)
}

/// Only the jobs of a sweep do. A resumed job needs a name of its own, which no element has.
fn can_join_array(planned: &PlannedJob) -> bool {
    let spec = &planned.job.spec;
    !spec.params.is_empty() && spec.resumed_from.is_none() && planned.job.options().array.is_none()
}

/// Whether both come from one `--array`, in this order.
fn is_later_element(planned: &PlannedJob, earlier: &PlannedJob) -> bool {
    let index = |it: &PlannedJob| it.job.spec.options.array_index();
    planned.job.options().array.is_some()
        && earlier.shares_settings_with(&planned.job)
        && earlier.job.name == planned.job.name
        && index(earlier) < index(planned)
}
