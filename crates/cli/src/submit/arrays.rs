//! Which jobs of a call go to Slurm together.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use slurmline_slurm::script;

use super::Planned;
use crate::settings::Settings;

/// The jobs that can share an array: those of a sweep that ask the same of Slurm. A resumed job needs its own name.
pub fn groups(jobs: &[Planned], finished: &[bool]) -> Result<Vec<Vec<usize>>> {
    let (mut groups, mut by_request) = (Vec::<Vec<usize>>::new(), HashMap::new());
    let mut previous: Option<(&Rc<Settings>, usize)> = None;
    for (at, job) in jobs.iter().enumerate().filter(|(at, _)| !finished[*at]) {
        let mut group = groups.len();
        if !job.record.params.is_empty() && job.record.resumed_from.is_none() {
            let (options, root) = (&job.settings.options, &job.settings.root);
            group = match previous.filter(|(settings, _)| Rc::ptr_eq(settings, &job.settings)) {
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
                                &job.record.cwd
                            )
                        ))
                        .or_insert(group)
                }
            };
            previous = Some((&job.settings, group));
        }
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].push(at);
    }
    Ok(groups)
}
