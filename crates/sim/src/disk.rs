//! The model of the shared file system, and of the work that the supervisor's driver does on it.

use std::path::PathBuf;

use slurmline_core::history::{self, ProgressMark};
use slurmline_supervise::machine::{
    Findings, Input, Preparation, PrepareRequest, ReadyAttempt, ScanReport, StorageError,
};

use crate::event::{AllocationId, DiskRequest, Event};
use crate::world::{Disk, EPOCH, World};
use crate::writer;

const ERROR: &str = "Disk quota exceeded";

/// Starts a request, which may take long or hang.
pub fn request(world: &mut World, allocation: AllocationId, request: DiskRequest) {
    let mut delay = world.between(0.0005, 0.03);
    if world.chance(world.scenario.site.disk_trouble) {
        world.allocations[allocation].facts.had_disk_trouble = true;
        world.allocations[allocation].facts.had_slow_disk = true;
        // With no scheduler to take the nodes, a hang would be simulated for a whole day.
        if world.chance(0.2) && !world.scenario.site.is_local {
            world.note(format_args!("disk: never answers"));
            return;
        }
        delay += world.between(0.5, 20.0);
    }
    world.after(delay, Event::Disk(allocation, request));
}

pub fn handle(world: &mut World, allocation: AllocationId, request: DiskRequest) {
    if world.allocations[allocation].supervisor.is_none() {
        return;
    }
    let fails = world.now < world.disk.errors_until;
    world.allocations[allocation].facts.had_disk_trouble |= fails;
    let takes_directory = matches!(
        request,
        DiskRequest::Prepare(_) | DiskRequest::Scan(..) | DiskRequest::Record(..)
    );
    if takes_directory && !fails {
        writer::raise(world, allocation, 0, false);
    }
    let answer = match request {
        DiskRequest::Prepare(_) if fails => {
            Input::Prepared(Preparation::StorageError(ERROR.into()))
        }
        DiskRequest::Scan(id, _) if fails => Input::Scanned(id, Err(ERROR.into())),
        DiskRequest::Record(..) if fails => Input::Recorded(Err(ERROR.into())),
        DiskRequest::KeepCopy => {
            // A copy is checked, and one of a file that is being written is thrown away.
            let is_saving = world.steps.iter().any(|it| it.periodic_save.is_some());
            if !fails && !is_saving {
                world.disk.last_good_copy = world.disk.checkpoint;
            }
            Input::Kept
        }
        DiskRequest::ReportNotLoaded => Input::NotLoadedReported,
        DiskRequest::Inspect(request) => {
            let step = world.step_of(allocation).map(|step| &world.steps[step]);
            let mpi_abort = step.and_then(|step| step.mpi_abort);
            let is_logged = step.is_some_and(|step| step.met_disk_error);
            Input::Inspected(Findings {
                mpi_abort: if request.has_lost_wrapper {
                    mpi_abort
                } else {
                    None
                },
                storage_error: match (fails, is_logged) {
                    (true, _) => Some(StorageError::OfRunDir(ERROR.to_owned())),
                    (false, true) => Some(StorageError::InLog(ERROR.to_owned())),
                    (false, false) => None,
                },
            })
        }
        _ if world.is_superseded(allocation) => Input::Superseded,
        DiskRequest::Prepare(request) => {
            writer::raise(world, allocation, request.attempt, false);
            let may_prepare_at = world.allocations[allocation].may_prepare_at;
            if world.now < may_prepare_at {
                let again = Event::Disk(allocation, DiskRequest::Prepare(request));
                world.agenda.add(may_prepare_at + 1e-6, again);
                return;
            }
            Input::Prepared(prepare(world, request))
        }
        DiskRequest::Scan(id, request) => {
            if let Some(how) = world.disk.cancel_mark {
                world.after(0.0, Event::Supervisor(allocation, Input::Cancel(how)));
            }
            if has_finished_file(world) {
                world.after(0.0, Event::Supervisor(allocation, Input::FinishedFile));
            }
            let answer = Input::Scanned(id, Ok(scan(world, request.baseline)));
            let scan_time = world.scenario.site.scan_time;
            world.after(scan_time, Event::Supervisor(allocation, answer));
            return;
        }
        DiskRequest::Record(time, event) => {
            if let (history::Event::End(_), Some(attempt)) = (&event, world.disk.attempts.last()) {
                writer::raise(world, allocation, attempt.start.attempt, true);
            }
            append(&mut world.disk, time, event);
            Input::Recorded(Ok(()))
        }
    };
    world.after(0.0, Event::Supervisor(allocation, answer));
}

fn prepare(world: &mut World, request: PrepareRequest) -> Preparation {
    if world.disk.cancel_mark.is_some() {
        return Preparation::Cancelled;
    }
    if request.trust_finished_file && has_finished_file(world) {
        return Preparation::Finished(PathBuf::from("DONE"));
    }
    world.disk.is_latest_cut = false;
    Preparation::Ready(ReadyAttempt {
        checkpoint: world.disk.checkpoint.map(|_| PathBuf::from("checkpoint")),
        mark: mark(&world.disk),
        description: format!("from {:?}", world.disk.checkpoint),
    })
}

fn scan(world: &World, baseline: Option<ProgressMark>) -> ScanReport {
    let mut mark = mark(&world.disk);
    let trainer = &world.scenario.trainer;
    if let Some(mark) = &mut mark
        && trainer.overwrites
    {
        mark.number = None;
    }
    ScanReport {
        mark,
        progress: world.disk.checkpoint > baseline.and_then(|mark| mark.number),
        last_write: world.disk.last_write.map(|time| EPOCH + time),
        is_latest_cut: world.disk.is_latest_cut,
    }
}

fn has_finished_file(world: &World) -> bool {
    world.scenario.job.has_finished_file && world.disk.is_training_finished
}

fn mark(disk: &Disk) -> Option<ProgressMark> {
    Some(ProgressMark {
        family: String::new(),
        number: Some(disk.checkpoint?),
        modified: 0,
    })
}

fn append(disk: &mut Disk, time: f64, event: history::Event) {
    match (event, disk.attempts.last_mut()) {
        (history::Event::Start(start), _) => disk.attempts.push(history::Attempt {
            started: time,
            start,
            observed: history::Observed::default(),
            last_saved: None,
            stopping: None,
            ended: None,
        }),
        (history::Event::Stopping { cause }, Some(attempt)) => attempt.stopping = Some(cause),
        (history::Event::Seen(observed), Some(attempt)) => attempt.observed = *observed,
        (history::Event::End(end), Some(attempt)) => {
            attempt.observed.clone_from(&end.observed);
            attempt.ended = Some((time, end));
        }
        (history::Event::Final(outcome), _) => disk.outcome = Some(outcome),
        (history::Event::Excluded(exclusion), _) => disk.exclusions.push(exclusion),
        (history::Event::Readmitted { node }, _) => disk.exclusions.retain(|it| it.node != node),
        (_, None) => {}
    }
}
