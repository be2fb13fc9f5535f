//! The faults that break a node, for trials that have theirs to themselves.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::status::{End, State};
use super::trial::Trial;
use crate::journal::Event;
use crate::processes::{self, Role};
use crate::{cluster, tools};

/// How long a node is silent before Slurm is told. It would find out by itself after 30 s.
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);
/// The time in which the trainers of a superseded attempt have to be killed.
const TIME_TO_DIE: Duration = Duration::from_secs(3);
/// A node returns after this long at the latest, since the job may have no other to run on.
const LONGEST_ABSENCE: Duration = Duration::from_secs(45);

/// A way to lose a node, and the way back: two commands of `cluster.sh`.
pub struct Outage(&'static str, &'static str);

/// Its processes run on and reach the file system, but no other host.
pub const CUT_OFF: Outage = Outage("cut-off", "reconnect");
/// Its processes stand still.
pub const FROZEN: Outage = Outage("freeze", "thaw");

/// Takes a node from the job, and brings it back once the job trains elsewhere.
pub fn lose_and_return(trial: &mut Trial, attempt: usize, outage: Outage) -> Result<bool> {
    let mut nodes = nodes_of_job(trial)?;
    // Only the first node can submit a successor, which docs/clusters.md gives as a limit.
    if trial.setting.resubmits && !nodes.is_empty() {
        nodes.remove(0);
    }
    let Some(node) = trial.random.choice(nodes) else {
        return Ok(false);
    };
    let old_trainers = processes::find(&trial.home, Role::Trainer)?;
    tools::read(&mut cluster::script([outage.0, &node]))?;
    std::thread::sleep(TIME_TO_NOTICE);
    // Without the drain, an answer that was already on its way can put it back in service.
    cluster::as_admin(&format!(
        "scontrol update node={node} state=drain reason=chaos &&
         scontrol update node={node} state=down reason=chaos"
    ))?;
    let was_superseded = wait_for_later_trainers(trial, attempt);

    tools::read(&mut cluster::script([outage.1, &node]))?;
    std::thread::sleep(TIME_TO_DIE);
    let mut survivors = processes::find(&trial.home, Role::Trainer)?;
    survivors.retain(|pid| old_trainers.contains(pid));
    put_back_in_service(&node)?;
    release_if_held(trial, &node)?;
    ensure!(
        !was_superseded? || survivors.is_empty(),
        "superseded trainers live on after {node} has returned: {survivors:?}"
    );
    Ok(trial.wait_for_end(attempt)? == Some(End::NodeFailure))
}

/// Makes a node fail its check, and kills a wrapper so that the check runs again.
///
/// It is an error if the job goes on to train there.
pub fn make_one_bad(trial: &mut Trial, attempt: usize) -> Result<bool> {
    // With a second, the job would have too few nodes.
    if trial.has_a_bad_node() {
        return Ok(false);
    }
    let nodes = nodes_of_job(trial)?;
    let wrappers = processes::find(&trial.home, Role::Wrapper)?;
    let (Some(node), Some(wrapper)) = (trial.random.choice(nodes), trial.random.choice(wrappers))
    else {
        return Ok(false);
    };
    let mark = trial.home.join(format!("bad-{node}"));
    fs_err::write(&mark, "")?;
    if !processes::kill(wrapper) {
        fs_err::remove_file(mark)?;
        return Ok(false);
    }
    if trial.wait_for_end(attempt)? == Some(End::Infrastructure) {
        let end = trial.wait_for_end(attempt + 1)?;
        ensure!(
            end == Some(End::BadNode),
            "an attempt on the bad node {node} ended as {end:?}"
        );
    }
    Ok(true)
}

/// The nodes that the latest job runs on, the head first. A job that waits has none.
fn nodes_of_job(trial: &Trial) -> Result<Vec<String>> {
    let job = trial.slurm_job()?;
    let nodes = trial.shell_with_retries(&format!(
        "squeue -h -t running -j {job} -o %N | xargs -r scontrol show hostnames"
    ))?;
    Ok(nodes.lines().map(str::to_owned).collect())
}

/// Returns whether a later attempt came to train in time.
fn wait_for_later_trainers(trial: &mut Trial, attempt: usize) -> Result<bool> {
    let give_up = Instant::now() + LONGEST_ABSENCE;
    let mut trains_again = false;
    trial.wait_for("the job to train elsewhere", |trial| {
        trains_again = trial.journal()?.last().is_some_and(|log| {
            log.job == trial.job() && log.attempt > attempt && log.has(Event::Step)
        });
        Ok(trains_again || Instant::now() > give_up)
    })?;
    Ok(trains_again)
}

fn put_back_in_service(node: &str) -> Result<()> {
    cluster::as_admin(&format!(
        "scontrol update node={node} state=resume
         sinfo -hN -p spare -n {node} -o %T | grep -qxE '(idle|mixed|planned)-?'"
    ))?;
    Ok(())
}

/// Slurm may give a job the returned node before it has killed the job's old processes there. It
/// then drains the node and holds the job, and only a person can undo that.
fn release_if_held(trial: &mut Trial, node: &str) -> Result<()> {
    trial.wait_for("the job to run again", |trial| {
        let status = trial.status(trial.job())?;
        if status.reason.as_ref().is_some_and(|it| it.contains("held")) {
            trial.releases += 1;
            put_back_in_service(node)?;
            trial.shell_with_retries(&format!("scontrol release {}", trial.slurm_job()?))?;
        }
        Ok(!status.is_live() || (status.state == State::Running && status.has_open_attempt()))
    })
}
