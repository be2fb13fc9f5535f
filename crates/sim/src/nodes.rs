//! Which nodes a job gets, and what a bad one does to it. Node N is called `nN`.

use slurmline_core::history::ProcessState;
use slurmline_slurm::allocation::Avoidance;
use slurmline_supervise::protocol::Report;

use crate::event::{AllocationId, Event, TaskId};
use crate::world::{EPOCH, World};

/// The first nodes that the job has not excluded.
pub fn allocate(world: &mut World) -> Vec<u32> {
    let mut nodes = without(world, &world.job.excluded_nodes);
    if nodes.len() < world.scenario.job.nodes as usize {
        world.violate("the job has excluded so many nodes that it cannot start".to_owned());
        nodes = without(world, &[]);
    }
    nodes.truncate(world.scenario.job.nodes as usize);
    nodes
}

pub fn can_avoid(world: &World, nodes: &[String]) -> Avoidance {
    let job = &world.scenario.job;
    let site = &world.scenario.site;
    let can_restart = !site.is_local && (site.allows_requeue || job.resubmits);
    if can_restart && without(world, nodes).len() >= job.nodes as usize {
        Avoidance::Possible
    } else {
        Avoidance::Impossible("it has no others".to_owned())
    }
}

pub fn list(world: &World, id: AllocationId) -> String {
    let names = world.allocations[id].nodes.iter().map(|node| name(*node));
    names.collect::<Vec<_>>().join(",")
}

pub fn name_of(world: &World, task: TaskId) -> String {
    name(number_of(world, task))
}

pub fn is_bad(world: &World, task: TaskId) -> bool {
    (world.scenario.site.bad_nodes).contains(&number_of(world, task))
}

pub fn is_bad_by_name(world: &World, node: &str) -> bool {
    let mut bad = world.scenario.site.bad_nodes.iter();
    bad.any(|number| name(*number) == node)
}

/// `--node-check`. On a bad node it fails, or hangs.
pub fn check(world: &mut World, task: TaskId) {
    world.after(0.0, Event::Report(task, Report::Checking));
    let mut result = Ok(());
    if is_bad(world, task) {
        if world.chance(0.3) {
            return;
        }
        result = Err("exit status: 1".to_owned());
    }
    world.within(2.0, Event::Report(task, Report::Checked(result)));
}

/// The ranks of a hung training went quiet in their order.
pub fn describe(world: &mut World, task: TaskId) {
    let report = Report::Described {
        last_output: Some(EPOCH + task.rank as f64),
        state: ProcessState::Sleeping,
    };
    world.within(0.05, Event::Report(task, report));
}

fn without(world: &World, excluded: &[String]) -> Vec<u32> {
    let all = 0..world.scenario.job.nodes + world.scenario.site.spare_nodes;
    all.filter(|node| !excluded.contains(&name(*node)))
        .collect()
}

fn number_of(world: &World, task: TaskId) -> u32 {
    world.allocations[world.steps[task.step].allocation].nodes[task.rank]
}

fn name(node: u32) -> String {
    format!("n{node}")
}
