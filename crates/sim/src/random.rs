//! Drawing a scenario from a seed.

use fastrand::Rng;
use slurmline_core::options::WarnSignal;

use crate::scenario::{Fault, JobOptions, Listening, Scenario, Site, Trainer};

const MAX_FAULTS: usize = 5;

/// The scenario that `seed` stands for.
pub fn random_scenario(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed);
    let trainer = trainer(rng);
    let mut job = job(rng, &trainer);
    let mut site = site(rng);
    let mut faults = Vec::new();
    for _ in 0..rng.usize(..=MAX_FAULTS) {
        let time = fault_time(rng, &job, &trainer, &faults);
        faults.push((time, fault(rng, &job, &site)));
    }
    job.resubmits = !site.is_local && rng.u32(..10) < if site.allows_requeue { 1 } else { 7 };
    job.checks_nodes = rng.u32(..5) == 0;
    if rng.u32(..8) == 0 {
        site.bad_nodes = (0..rng.u32(1..=3)).map(|_| rng.u32(..4)).collect();
    }
    Scenario {
        seed,
        job,
        site,
        trainer,
        faults,
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn trainer(rng: &mut Rng) -> Trainer {
    let listening = [
        Listening::Never,
        Listening::Never,
        Listening::SavesAndExits(0),
        Listening::SavesAndExits(1),
        Listening::SavesAndContinues,
        Listening::RequeuesItself,
        Listening::HangsInHandler,
        Listening::SavesOnSecondHandler,
        Listening::SavesOnTerm,
        Listening::PollsStopFile,
    ];
    Trainer {
        work: rng.u64(10..200),
        save_interval: pick(rng, &[Some(7.0), Some(15.0), Some(25.0), None]),
        save_time: pick(rng, &[0.05, 1.0, 4.0]),
        pause_in_save: pick(rng, &[0.0, 0.0, 1.5]),
        overwrites: rng.bool(),
        resumes: rng.u32(..12) != 0,
        import_time: pick(rng, &[0.1, 2.0, 8.0]),
        listening: pick(rng, &listening),
        is_behind_shell: rng.bool(),
        hangs_without_peer: rng.bool(),
        writes_output: true,
    }
}

fn job(rng: &mut Rng, trainer: &Trainer) -> JobOptions {
    JobOptions {
        nodes: rng.u32(1..=3),
        time_limit: pick(rng, &[60, 120, 180]),
        warn: pick(rng, &[None, None, Some(4), Some(20), Some(45)]),
        warn_signal: match trainer.listening {
            Listening::SavesOnTerm if rng.bool() => WarnSignal::Term,
            _ => WarnSignal::Auto,
        },
        retries: pick(rng, &[0, 0, 1, 3]),
        max_timeouts: pick(rng, &[None, None, None, Some(1), Some(4)]),
        stall_timeout: pick(rng, &[None, None, None, Some(16)]),
        has_finished_file: rng.bool(),
        requires_resume: rng.u32(..3) == 0,
        stops_after_save: rng.u32(..6) != 0,
        stages_data: rng.u32(..5) == 0,
        ..JobOptions::default()
    }
}

fn site(rng: &mut Rng) -> Site {
    let is_local = rng.u32(..8) == 0;
    let mut site = Site {
        is_local,
        disk_trouble: pick(rng, &[0.0, 0.0, 0.03, 0.15]),
        scan_time: pick(rng, &[0.0, 0.0, 0.0, 2.0, 80.0]),
        can_watch: rng.u32(..8) != 0,
        ..Site::default()
    };
    if !is_local {
        site.signals_whole_tree = rng.u32(..3) == 0;
        site.allows_requeue = rng.u32(..12) != 0;
        site.kill_wait = pick(rng, &[10, 30, 60]);
        site.controller_trouble = pick(rng, &[0.0, 0.0, 0.1, 0.4]);
        site.step_lingers = pick(rng, &[0.0, 0.0, 0.0, 20.0]);
    }
    site
}

/// Races need two things to happen at nearly the same time, so most faults aim at such a moment.
fn fault_time(rng: &mut Rng, job: &JobOptions, trainer: &Trainer, earlier: &[(f64, Fault)]) -> f64 {
    let limit = job.time_limit as f64;
    let warning_time = job.warn.map_or(limit / 4.0, |warn| warn as f64);
    let end_of_training = trainer.import_time + trainer.work as f64;
    let moments = [
        0.0,
        limit - warning_time,
        limit - (warning_time / 2.0).min(15.0),
        end_of_training,
        earlier.last().map_or(limit, |(time, _)| *time),
    ];
    if rng.u32(..3) == 0 {
        return rng.f64() * 1.5 * end_of_training;
    }
    let spread = pick(rng, &[0.3, 3.0, 15.0]);
    (pick(rng, &moments) + spread * (rng.f64() - 0.25)).max(0.0)
}

fn fault(rng: &mut Rng, job: &JobOptions, site: &Site) -> Fault {
    let rank = rng.u32(..job.nodes);
    let cancel = pick(rng, &[Fault::Cancel, Fault::CancelAfterSave]);
    let anywhere = [
        cancel,
        Fault::Crash(rank),
        Fault::Hang,
        Fault::KillWrapper(rank),
        Fault::TermToTasks,
        Fault::Suspend(pick(rng, &[3, 40, 200])),
        Fault::DiskErrors(pick(rng, &[3, 20, 20, 100, 700])),
        Fault::DiskErrorsCrashTrainer(pick(rng, &[0, 20, 700])),
    ];
    let on_slurm = [
        pick(rng, &[Fault::Scancel, Fault::KillScript]),
        pick(rng, &[Fault::KillSupervisor, Fault::KillSrun]),
        Fault::Requeue,
        Fault::TrainerRequeuesAndExits,
        Fault::Preempt(0),
        Fault::Preempt(pick(rng, &[8, 40])),
        Fault::NodeSetDown(rank),
        Fault::NodeBounces(rank),
        pick(
            rng,
            &[
                Fault::NodeDies(rank),
                Fault::NodesFreeze,
                Fault::NodesCutOff,
            ],
        ),
        Fault::ChangeLimit(pick(rng, &[-60, 60, 120])),
        Fault::Abort(rank),
        Fault::ControllerDown(pick(rng, &[3, 12, 12, 60, 1000])),
    ];
    if site.is_local || rng.u32(..3) == 0 {
        pick(rng, &anywhere)
    } else {
        pick(rng, &on_slurm)
    }
}
