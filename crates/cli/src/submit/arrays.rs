//! Which jobs of a call go to Slurm together.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use slurmline_core::job::Settings;
use slurmline_slurm::script;

use super::Planned;

/// The jobs that can share an array: those of a sweep that ask the same of Slurm. A resumed job needs its own name.
pub fn groups(jobs: &[Planned], finished: &[bool]) -> Result<Vec<Vec<usize>>> {
    let (mut groups, mut by_request) = (Vec::<Vec<usize>>::new(), HashMap::new());
    let mut previous: Option<(&Arc<Settings>, usize)> = None;
    for (at, job) in jobs.iter().enumerate().filter(|(at, _)| !finished[*at]) {
        let mut group = groups.len();
        if !job.job.spec.params.is_empty() && job.job.spec.resumed_from.is_none() {
            let (options, root) = (&job.job.settings.options, &job.location.run_root);
            group = match previous.filter(|(settings, _)| Arc::ptr_eq(settings, &job.job.settings))
            {
                Some((_, group)) => group,
                None => {
                    let of_script = (
                        script::resources(options)?,
                        &options.setup,
                        &options.dependency,
                        &options.after,
                        options.warn,
                    );
                    *by_request
                        .entry(format!(
                            "{:?}",
                            (
                                of_script,
                                options.max_parallel,
                                job.backend,
                                root,
                                &job.job.spec.cwd
                            )
                        ))
                        .or_insert(group)
                }
            };
            previous = Some((&job.job.settings, group));
        }
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].push(at);
    }
    Ok(groups)
}
