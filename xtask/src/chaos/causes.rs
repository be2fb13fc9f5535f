//! Checking that attempts and jobs end for the reasons that slurmline gives.

use anyhow::{Result, ensure};

use super::evidence::Evidence;
use super::fault::Fault;
use super::progress::Saves;
use super::status::{End, State, Status};
use super::trial::Trial;
use crate::journal::Event;

/// Words of the reason that a job gives when none of its checkpoints is complete.
const NO_COMPLETE_CHECKPOINT: &str = "only incomplete checkpoints";
/// The start of the reason that a job gives when a time limit came with no new checkpoint.
const NO_PROGRESS: &str = "no progress";

/// Checks the end of each attempt of the latest job, which has ended.
pub fn check_attempts(trial: &Trial, evidence: &Evidence, status: &Status) -> Result<()> {
    let job = trial.job();
    let faults = evidence.faults_of(job);
    let mut unused_kills = faults.iter().filter(|it| it.is_a_crash()).count();
    let had_a_broken_disk = faults.iter().any(|it| it.breaks_the_disk());
    let may_lose_a_node = trial.setting.uses_third_node
        || trial
            .strikes
            .iter()
            .any(|it| matches!(it.fault, Fault::NodeCutOff | Fault::NodeFrozen));
    let mut unused_own_kills = faults.iter().filter(|it| it.kills_our_process()).count();
    for (number, attempt) in status.attempts.iter().enumerate() {
        let log = evidence.log(job, number);
        let has = |event| log.is_some_and(|log| log.has(event));
        let is_true = match attempt.end {
            Some(End::Finished) => has(Event::Done),
            Some(End::Timeout) => had_a_near_limit(trial, number),
            // Another trial's urgent job or dead node may strike this one too.
            Some(End::Preempted) => trial.setting.token.is_some(),
            Some(End::NodeFailure | End::Infrastructure) if attempt.got_no_step() => true,
            Some(End::NodeFailure) => may_lose_a_node,
            // Only a step is told that a node has failed.
            Some(End::Requeued) => may_lose_a_node && log.is_none(),
            Some(End::BadNode) => trial.has_a_bad_node(),
            Some(End::Cancelled) => faults.contains(&Fault::Cancel),
            Some(End::Crashed) if has(Event::Refused) => true,
            // One kill explains one crash.
            Some(End::Crashed) if unused_kills > 0 => {
                unused_kills -= 1;
                true
            }
            Some(End::Infrastructure) if had_a_broken_disk => true,
            Some(End::Infrastructure) if unused_own_kills > 0 => {
                unused_own_kills -= 1;
                true
            }
            // Slurm's late KILL for a step on the failed node can hit the next one.
            Some(End::Infrastructure) => may_lose_a_node,
            Some(End::Crashed | End::Stalled) => false,
            // Nobody could write it down.
            None => had_a_broken_disk,
        };
        ensure!(
            is_true,
            "attempt {number} of job {job} ended as {:?} after {faults:?}",
            attempt.end
        );
    }
    Ok(())
}

/// Checks the state in which the latest job has ended.
pub fn check_job(trial: &Trial, evidence: &Evidence, saves: &Saves, status: &Status) -> Result<()> {
    let job = trial.job();
    let faults = evidence.faults_of(job);
    let reason = status.reason.as_deref().unwrap_or_default();
    let last_attempt = status.attempts.len().saturating_sub(1);
    let last_log = evidence.log(job, last_attempt);
    let last_has = |event| last_log.is_some_and(|log| log.has(event));
    let is_true = match status.state {
        State::Finished => last_has(Event::Done),
        State::Cancelled => faults.contains(&Fault::Cancel),
        State::Failed if reason.is_empty() => false,
        State::Failed if reason.contains(NO_COMPLETE_CHECKPOINT) || last_has(Event::Refused) => {
            saves.may_start_over()
        }
        State::Failed => status.crashes() > trial.retries,
        State::Timeout => {
            let start = last_log.and_then(|log| log.last(Event::Start));
            let got_no_further = start.is_none_or(|start| saves.earliest_start() <= start.step);
            reason.starts_with(NO_PROGRESS) && got_no_further
        }
        State::Lost | State::Pending | State::Running => false,
    };
    ensure!(
        is_true,
        "job {job} is {:?} ({reason}) after {faults:?}",
        status.state
    );
    Ok(())
}

/// Whether this attempt of the latest job had a time limit that it could reach.
fn had_a_near_limit(trial: &Trial, attempt: usize) -> bool {
    let was_shortened = trial.strikes.iter().any(|strike| {
        strike.fault == Fault::TimeLimit
            && strike.job == trial.job()
            && (strike.attempt..=strike.attempt + 1).contains(&attempt)
    });
    trial.has_short_limit || was_shortened
}
