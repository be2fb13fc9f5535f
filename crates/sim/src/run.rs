//! Running one scenario, or many.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use slurmline_core::history::{Attempt, Outcome};
use slurmline_slurm::state::JobState;

use crate::event::{AllocationId, Event, SlurmEvent, WriterEvent};
use crate::random::random_scenario;
use crate::scenario::Scenario;
use crate::world::{Step, World};
use crate::{disk, faults, invariants, slurm, srun, supervisor, trainer, watcher, wrapper, writer};

/// No scenario's job needs as many seconds as this, beyond twice those of its training.
const MAX_DELAY: f64 = 50_000.0;

/// What came of one scenario.
#[derive(Debug)]
pub struct Run {
    /// The first invariant that was broken.
    pub violation: Option<String>,
    /// The attempts in the history.
    pub attempts: Vec<Attempt>,
    /// The nodes that the history excludes.
    pub excluded_nodes: Vec<String>,
    /// The history's final entry.
    pub outcome: Option<Outcome>,
    /// How many seconds of training the last checkpoint holds.
    pub checkpoint: Option<u64>,
    /// For each attempt that trained, from which second of the training, and up to which.
    pub trained: Vec<(u64, f64)>,
    /// For how long the job held nodes, until Slurm began to take them back.
    pub seconds_with_nodes: f64,
    /// Whether Slurm starts the jobs that wait for this one to finish.
    pub starts_dependents: bool,
    /// How many of the faults found a victim.
    pub faults_that_hit: u64,
    /// What happened, line by line. Empty unless it was asked for.
    pub trace: Vec<String>,
}

/// What came of many random scenarios.
#[derive(Debug, Default)]
pub struct Campaign {
    /// Each seed that broke an invariant, with the invariant.
    pub violations: BTreeMap<u64, String>,
    /// How many jobs ended in each state.
    pub outcomes: BTreeMap<String, u64>,
    /// How many attempts ended with each cause.
    pub attempt_ends: BTreeMap<String, u64>,
    /// How many faults found a victim.
    pub faults_that_hit: u64,
}

/// Runs `scenario` until nothing more can happen, or an invariant is broken.
pub fn run(scenario: Scenario) -> Run {
    simulate(World::new(scenario, None))
}

/// As [`run`], and keeps a trace.
pub fn run_with_trace(scenario: Scenario) -> Run {
    simulate(World::new(scenario, Some(Vec::new())))
}

/// Runs the random scenario of each of `seeds`, on all cores.
pub fn run_seeds(seeds: Range<u64>) -> Campaign {
    seeds
        .into_par_iter()
        .fold(Campaign::default, |mut campaign, seed| {
            campaign.add(seed, run(random_scenario(seed)));
            campaign
        })
        .reduce(Campaign::default, Campaign::merge)
}

impl Run {
    /// How the attempts and the job ended, as in `timeout finished: finished 0`.
    pub fn story(&self) -> String {
        let ends: Vec<_> = self.attempts.iter().map(end_of).collect();
        match &self.outcome {
            Some(outcome) => format!(
                "{}: {} {}",
                ends.join(" "),
                outcome.state,
                outcome.exit_code
            ),
            None => format!("{}: {NOT_RECORDED}", ends.join(" ")),
        }
    }
}

const NOT_RECORDED: &str = "unrecorded";

fn end_of(attempt: &Attempt) -> String {
    attempt
        .ending()
        .map_or(NOT_RECORDED.to_owned(), |end| end.end.to_string())
}

impl Campaign {
    fn add(&mut self, seed: u64, run: Run) {
        let state = run
            .outcome
            .map_or(NOT_RECORDED.to_owned(), |it| it.state.to_string());
        *self.outcomes.entry(state).or_default() += 1;
        for attempt in &run.attempts {
            *self.attempt_ends.entry(end_of(attempt)).or_default() += 1;
        }
        self.faults_that_hit += run.faults_that_hit;
        if let Some(violation) = run.violation {
            self.violations.insert(seed, violation);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.violations.extend(other.violations);
        for (state, count) in other.outcomes {
            *self.outcomes.entry(state).or_default() += count;
        }
        for (cause, count) in other.attempt_ends {
            *self.attempt_ends.entry(cause).or_default() += count;
        }
        self.faults_that_hit += other.faults_that_hit;
        self
    }
}

fn simulate(mut world: World) -> Run {
    world.after(0.0, Event::Slurm(SlurmEvent::StartJob));
    for (time, fault) in world.scenario.faults.clone() {
        world.after(time, Event::Fault(fault));
    }
    let mut faults_that_hit = 0;
    while world.violation.is_none()
        && let Some((time, event)) = world.agenda.take_next()
        && time < MAX_DELAY + 2.0 * world.scenario.trainer.work as f64
    {
        world.now = time;
        match event {
            Event::Fault(fault) => faults_that_hit += u64::from(faults::strike(&mut world, fault)),
            event => dispatch(&mut world, event),
        }
    }
    if world.violation.is_none() {
        invariants::at_end(&mut world);
    }
    Run {
        trained: world.steps.iter().filter_map(Step::trained).collect(),
        seconds_with_nodes: world
            .allocations
            .iter()
            .filter_map(|it| Some(it.teardown?.1 - it.started_at))
            .sum(),
        starts_dependents: world.job.state == JobState::Completed
            || world.job.has_released_dependents,
        violation: world.violation,
        attempts: world.disk.attempts,
        excluded_nodes: world
            .disk
            .exclusions
            .into_iter()
            .map(|it| it.node)
            .collect(),
        outcome: world.disk.outcome,
        checkpoint: world.disk.checkpoint,
        faults_that_hit,
        trace: world.trace.unwrap_or_default(),
    }
}

fn dispatch(world: &mut World, event: Event) {
    if let Some(id) = allocation_of(world, &event)
        && world.now < world.allocations[id].frozen_until
    {
        // A moment later, or rounding could bring the event back before the thaw for ever.
        world
            .agenda
            .add(world.allocations[id].frozen_until + 1e-6, event);
        return;
    }
    match event {
        Event::Slurm(event) => slurm::handle(world, event),
        Event::Supervisor(id, input) => supervisor::handle(world, id, input),
        Event::Disk(id, request) => disk::handle(world, id, request),
        Event::Srun(step, event) => srun::handle(world, step, event),
        Event::Wrapper(task, input) => wrapper::handle(world, task, input),
        Event::File(task, event) => watcher::handle(world, task, event),
        Event::Report(task, report) => wrapper::report(world, task, report),
        Event::Node(task, request) => wrapper::handle_node(world, task, request),
        Event::Training(step, event) => trainer::handle_training(world, step, event),
        Event::Trainer(task, event) => trainer::handle(world, task, event),
        Event::Writer(event) => writer::handle(world, event),
        Event::Fault(_) => {}
    }
}

/// The allocation whose processes `event` happens in, and so cannot while they are stopped.
fn allocation_of(world: &World, event: &Event) -> Option<AllocationId> {
    match event {
        Event::Fault(_) | Event::Slurm(_) => None,
        Event::Supervisor(id, _) | Event::Disk(id, _) => Some(*id),
        Event::Writer(WriterEvent::SupervisorLooks(id)) => Some(*id),
        Event::Srun(step, _)
        | Event::Training(step, _)
        | Event::Writer(
            WriterEvent::BecomesVisible(step)
            | WriterEvent::WrappersLook(step)
            | WriterEvent::TimeIsUp(step),
        ) => Some(world.steps[*step].allocation),
        Event::Wrapper(task, _)
        | Event::File(task, _)
        | Event::Report(task, _)
        | Event::Node(task, _)
        | Event::Trainer(task, _) => Some(world.steps[task.step].allocation),
    }
}
