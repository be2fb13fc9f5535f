//! The simulation's driver for the supervisor's machine.

use std::time::Duration;

use slurmline_core::units::TimeSpan;
use slurmline_supervise::machine::{
    Budget, Config, Effect, Input, LaunchEvent, Machine, RestartMode,
};
use slurmline_supervise::protocol::{Report, TrainerSettings};

use crate::event::{AllocationId, DiskRequest, Event, SlurmEvent, SlurmRequest, SrunEvent};
use crate::scenario::Listening;
use crate::world::{Process, World};
use crate::{disk, invariants, nodes, srun};

/// Starts the batch script of a new allocation.
pub fn start(world: &mut World, id: AllocationId) {
    if world.job.has_successor {
        world.after(0.0, Event::Slurm(SlurmEvent::ScriptExited(id, 1)));
        return;
    }
    let config = config(world, id);
    let disk = &world.disk;
    let machine = Machine::new(
        config,
        &disk.attempts,
        &disk.exclusions,
        disk.outcome.as_ref(),
    );
    world.allocations[id].supervisor = Some(Process::new(machine, world.now));
    world.after(0.0, Event::Supervisor(id, Input::Tick));
}

/// Kills the supervisor alone. The answers that were on their way to it are lost.
pub fn kill_alone(world: &mut World, id: AllocationId) -> bool {
    let allocation = &mut world.allocations[id];
    if allocation.supervisor.take().is_none() {
        return false;
    }
    allocation.awaits_supervisor = true;
    allocation.phase = None;
    allocation.own_mark = None;
    allocation.facts.lost_a_process = true;
    allocation.facts.last_attempt = None;
    allocation.facts.has_heard_end = false;
    if let Some(step) = world.step_of(id) {
        srun::exit(world, step);
    }
    world.within(3.0, Event::Slurm(SlurmEvent::ReplaceSupervisor(id)));
    true
}

/// What the guard does after that.
pub fn replace(world: &mut World, id: AllocationId) {
    if std::mem::take(&mut world.allocations[id].awaits_supervisor) {
        world.agenda.retain(|event| !event.is_answer_for(id));
        start(world, id);
    }
}

/// Ends the batch script and its supervisor from outside.
pub fn kill(world: &mut World, id: AllocationId) {
    let allocation = &mut world.allocations[id];
    if allocation.supervisor.take().is_some() || std::mem::take(&mut allocation.awaits_supervisor) {
        world.note(format_args!("supervisor {id}: is killed"));
        world.after(0.0, Event::Slurm(SlurmEvent::ScriptExited(id, 137)));
    }
}

pub fn handle(world: &mut World, id: AllocationId, input: Input) {
    if world.allocations[id].awaits_supervisor
        && matches!(input, Input::Signal(_) | Input::Cancel(_))
    {
        world.after(0.1, Event::Supervisor(id, input));
        return;
    }
    if world.allocations[id].supervisor.is_none() {
        return;
    }
    let is_routine = matches!(
        input,
        Input::Tick
            | Input::Recorded(Ok(()))
            | Input::Launch(_, LaunchEvent::Report(_, Report::Active))
    );
    if !is_routine {
        world.note(format_args!("supervisor {id} <- {input:?}"));
    }
    invariants::on_input(world, id, &input);
    let now = world.now;
    let Some(process) = &mut world.allocations[id].supervisor else {
        return;
    };
    let effects = process.machine.step(process.clock(now), input);
    let phase = process.machine.phase();
    let sleep = process.machine.sleep_time();
    if let Some(time) = process.next_tick(now, sleep) {
        world.agenda.add(time, Event::Supervisor(id, Input::Tick));
    }
    if world.allocations[id]
        .phase
        .is_none_or(|(known, _)| known != phase)
    {
        world.note(format_args!("supervisor {id} == {phase:?}"));
        world.allocations[id].phase = Some((phase, now));
    }
    invariants::on_phase(world, id, sleep);
    for effect in effects {
        world.note(format_args!("supervisor {id} -> {effect:?}"));
        invariants::on_effect(world, id, &effect);
        carry_out(world, id, effect);
    }
}

fn carry_out(world: &mut World, id: AllocationId, effect: Effect) {
    match effect {
        Effect::Prepare(request) => disk::request(world, id, DiskRequest::Prepare(request)),
        Effect::Scan(scan, request) => disk::request(world, id, DiskRequest::Scan(scan, request)),
        Effect::KeepCopy => disk::request(world, id, DiskRequest::KeepCopy),
        Effect::ReportNotLoaded => disk::request(world, id, DiskRequest::ReportNotLoaded),
        Effect::Record { time, event } => {
            disk::request(world, id, DiskRequest::Record(time, event))
        }
        Effect::Inspect(request) => disk::request(world, id, DiskRequest::Inspect(request)),
        Effect::KillEverything => {
            if let Some(step) = world.step_of(id) {
                srun::exit(world, step);
            }
        }
        Effect::Launch {
            attempt,
            fail_if_busy,
        } => srun::launch(world, id, attempt, fail_if_busy),
        Effect::Send(order) => {
            if let Some(step) = world.step_of(id) {
                srun::send(world, step, &order);
            }
        }
        Effect::SignalLauncher(signal) => {
            if let Some(step) = world.step_of(id) {
                world.after(0.0, Event::Srun(step, SrunEvent::Signal(signal)));
            }
        }
        Effect::Query(query) => ask_slurm(world, id, SlurmRequest::Query(query)),
        Effect::QueryKillWait => ask_slurm(world, id, SlurmRequest::KillWait),
        Effect::QueryEarlierEnd { running_at } => {
            ask_slurm(world, id, SlurmRequest::EarlierEnd(running_at));
        }
        Effect::Restart(request) => ask_slurm(world, id, SlurmRequest::Restart(request)),
        Effect::QueryAvoidance(nodes) => ask_slurm(world, id, SlurmRequest::Avoidance(nodes)),
        Effect::CancelJob => ask_slurm(world, id, SlurmRequest::Cancel),
        Effect::ReleaseDependents => ask_slurm(world, id, SlurmRequest::ReleaseDependents),
        Effect::NotifyEnd(_) => {
            // Some outlast the wait for them.
            let delay = world.between(0.0, 15.0);
            world.after(delay, Event::Supervisor(id, Input::EndNotified));
        }
        Effect::Log(_) => {}
        Effect::Exit(code) => {
            world.allocations[id].supervisor = None;
            world.after(0.0, Event::Slurm(SlurmEvent::ScriptExited(id, code)));
        }
    }
}

/// Sends a request, which may be held up on its way to the controller.
fn ask_slurm(world: &mut World, id: AllocationId, request: SlurmRequest) {
    let mut delay = world.between(0.002, 0.03);
    if world.chance(world.scenario.site.controller_trouble / 2.0) {
        world.allocations[id].facts.on_controller_trouble();
        delay += world.between(0.5, 12.0);
    }
    world.after(delay, Event::Slurm(SlurmEvent::Request(id, request)));
}

fn config(world: &World, id: AllocationId) -> Config {
    let job = &world.scenario.job;
    let stall_timeout = job.stall_timeout.map(Duration::from_secs);
    Config {
        job_id: "1".to_owned(),
        tasks: job.nodes,
        time_limit: Some(Duration::from_secs(job.time_limit)),
        warn: job.warn.map(TimeSpan),
        stall_timeout,
        node_check_time: job.checks_nodes.then_some(Duration::from_secs(10)),
        master_port: None,
        budget: Budget {
            max_timeouts: job.max_timeouts,
            retries: job.retries,
            requires_resume: job.requires_resume,
            is_rehearsal: false,
            survives_infrastructure: true,
        },
        stops_after_save: job.stops_after_save,
        keeps_last_good: true,
        needs_finished_file: false,
        stages_data: job.stages_data,
        notify_time: world
            .scenario
            .seed
            .is_multiple_of(3)
            .then_some(Duration::from_secs(12)),
        trainer: TrainerSettings {
            warn_signal: job.warn_signal,
            script: None,
            uses_stop_file: world.scenario.trainer.listening == Listening::PollsStopFile,
            log_check_interval: stall_timeout.map(TrainerSettings::log_check_interval_for),
        },
        restart_mode: if world.scenario.site.is_local {
            RestartMode::InPlace
        } else if job.resubmits {
            RestartMode::Resubmit
        } else {
            RestartMode::Requeue
        },
        restart_count: world.allocations[id].restart,
        nodes: nodes::list(world, id),
        owner: String::new(),
        held_since: None,
        cpus: None,
    }
}
