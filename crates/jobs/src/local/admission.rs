//! Whether the queue may start one more job. It touches no file, clock or process.

/// What one job needs.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub cpus: usize,
    pub gpus: usize,
    /// The user's `--max-parallel`.
    pub max_parallel: Option<u32>,
}

/// What the queue is running, and what the machine has left.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub running_jobs: usize,
    /// The CPUs that the running jobs asked for.
    pub busy_cpus: usize,
    pub total_cpus: usize,
    /// The GPUs that no job has, in this queue or another.
    pub free_gpus: usize,
}

/// Whether a job with this demand may start now.
pub fn may_start(demand: Demand, load: Load) -> bool {
    if demand.gpus > load.free_gpus {
        return false;
    }
    // A job that needs more CPUs than the machine has runs alone.
    if load.running_jobs == 0 {
        return true;
    }
    // The user's limit takes the place of the limit on CPUs.
    if let Some(max_parallel) = demand.max_parallel {
        return load.running_jobs < max_parallel as usize;
    }
    // A GPU job is limited only by its GPUs, which are worth more than a free core.
    demand.gpus > 0 || load.busy_cpus + demand.cpus <= load.total_cpus
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CPUS: Demand = Demand {
        cpus: 2,
        gpus: 0,
        max_parallel: None,
    };
    const ONE_GPU: Demand = Demand {
        gpus: 1,
        ..TWO_CPUS
    };

    /// A machine with four CPUs that runs jobs of two.
    fn load(running_jobs: usize, free_gpus: usize) -> Load {
        Load {
            running_jobs,
            busy_cpus: 2 * running_jobs,
            total_cpus: 4,
            free_gpus,
        }
    }

    #[test]
    fn cpu_jobs_start_until_the_cpus_are_used_up() {
        assert!(may_start(TWO_CPUS, load(1, 0)));
        assert!(!may_start(TWO_CPUS, load(2, 0)));
    }

    #[test]
    fn a_job_with_more_cpus_than_the_machine_runs_alone() {
        let large = Demand {
            cpus: 64,
            ..TWO_CPUS
        };
        assert!(may_start(large, load(0, 0)));
        assert!(!may_start(large, load(1, 0)));
    }

    #[test]
    fn a_gpu_job_needs_a_free_gpu_even_in_an_idle_queue_and_no_free_cpu() {
        assert!(!may_start(ONE_GPU, load(0, 0)));
        assert!(may_start(ONE_GPU, load(2, 1)));
    }

    #[test]
    fn max_parallel_replaces_the_limit_on_cpus_but_not_on_gpus() {
        let max_parallel = Some(3);
        assert!(may_start(
            Demand {
                max_parallel,
                ..TWO_CPUS
            },
            load(2, 0)
        ));
        assert!(!may_start(
            Demand {
                max_parallel,
                ..TWO_CPUS
            },
            load(3, 0)
        ));
        assert!(!may_start(
            Demand {
                max_parallel,
                ..ONE_GPU
            },
            load(1, 0)
        ));
    }
}
