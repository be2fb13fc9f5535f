//! What a job's options and its host mean to the machine.

use std::time::Duration;

use anyhow::Result;
use slurmline_core::options::StopAfterSave;
use slurmline_core::process::Process;
use slurmline_core::run::Run;
use slurmline_core::units::TimeSpan;
use slurmline_jobs::label::Label;

use super::host::Host;
use crate::machine::{Budget, Config};
use crate::protocol::{ScriptWarning, TrainerSettings};
use crate::{notify, plan};

const DEFAULT_NODE_CHECK_TIME: Duration = Duration::from_secs(60);
/// No attempt may take longer to start.
const UNLIMITED_NODE_CHECK_TIME: Duration = Duration::from_secs(24 * 3600);

/// The configuration of `run` on `host`.
pub fn of(run: &Run, host: &dyn Host) -> Result<Config> {
    let options = run.options()?;
    let stall_timeout = options.stall_timeout.and_then(duration_of);
    let mut config = Config {
        job_id: Label::of(run).quoted(),
        tasks: host.task_count(),
        time_limit: options.time.and_then(duration_of),
        warn: options.warn,
        stall_timeout,
        node_check_time: options.node_check.as_ref().map(|_| {
            let limit = options.node_check_timeout.map(duration_of);
            limit.map_or(DEFAULT_NODE_CHECK_TIME, |limit| {
                limit.unwrap_or(UNLIMITED_NODE_CHECK_TIME)
            })
        }),
        master_port: options.master_port,
        budget: Budget {
            max_timeouts: options.max_timeouts,
            retries: options.retries,
            requires_resume: options.require_resume,
            is_rehearsal: run.submission.rehearsal,
            survives_infrastructure: true,
        },
        stops_after_save: options.stop_after_save == StopAfterSave::Auto && options.can_restart(),
        keeps_last_good: options.keeps_last_good(),
        needs_finished_file: options.until.is_some(),
        stages_data: !options.stage.is_empty() || !options.unpack.is_empty(),
        notify_time: options.notify.as_ref().and(Some(notify::MAX_TIME)),
        trainer: TrainerSettings {
            warn_signal: options.warn_signal,
            script: options.script.as_ref().map(|_| match options.signal {
                Some(request) if request.is_for_script => ScriptWarning::Script,
                // In a shell's allocation, not all steps are the script's.
                Some(_) if !run.id.local => ScriptWarning::Steps,
                _ => ScriptWarning::Handlers,
            }),
            uses_stop_file: plan::uses_stop_file(options, &run.job.spec.command),
            log_check_interval: stall_timeout.map(TrainerSettings::log_check_interval_for),
        },
        restart_mode: host.restart_mode(),
        restart_count: host.restart_count(),
        nodes: host.nodes(),
        owner: host.owner().to_string(),
        // The script became this process, so that has the age of the set-up too.
        held_since: Process::find(std::process::id() as i32).map(Process::start_time),
        cpus: host.cpus(),
    };
    host.adjust(&mut config);
    Ok(config)
}

/// `None` for a time that means "no limit".
fn duration_of(span: TimeSpan) -> Option<Duration> {
    Duration::try_from_secs_f64(span.limit()?).ok()
}
