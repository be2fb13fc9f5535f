//! The running wrappers of one attempt: orders go down their pipes, and reports come up.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use rustix::process::Signal;
use slurmline_core::{error, process};
use slurmline_slurm::srun::{self, Notice};

use super::batch_log::BatchLog;
use super::console;
use super::host::{Host, Started, StartedKind};
use crate::inbox::{Mailer, spawn_thread};
use crate::machine::{Input, LaunchEvent, LauncherSignal};
use crate::plan::{Plan, ToWrapper};
use crate::protocol::{Order, Report};

/// The handle on srun, or on the local wrappers. None of its methods block.
pub struct Launcher {
    orders: Sender<ToWrapper>,
    pids: RunningPids,
}

/// The processes that were started and have not ended.
#[derive(Clone, Default)]
struct RunningPids(Arc<Mutex<Vec<u32>>>);

/// Tells the machine what the wrappers of one attempt do.
struct Listener {
    attempt: u32,
    mailer: Mailer<Input>,
    log: BatchLog,
    pids: RunningPids,
}

impl Launcher {
    pub fn start(
        host: Arc<dyn Host>,
        plan: Plan,
        fail_if_busy: bool,
        mailer: Mailer<Input>,
        log: BatchLog,
    ) -> Self {
        let (orders, outbox) = mpsc::channel();
        let pids = RunningPids::default();
        let listener = Listener {
            attempt: plan.attempt,
            mailer,
            log,
            pids: pids.clone(),
        };
        if host.relays_console() {
            let wrappers = orders.clone();
            spawn_thread(move || console::relay_input(&wrappers));
        }
        spawn_thread(move || {
            match host.start_wrappers(&plan, fail_if_busy) {
                Ok(started) => listener.follow(started, plan, outbox),
                Err(failure) => listener.tell_notice(Notice::Other, error::one_line(&failure)),
            }
            host.end_leftovers(listener.attempt);
            listener.tell(LaunchEvent::Exited);
        });
        Self { orders, pids }
    }

    pub fn send(&self, order: Order) {
        // Once the wrappers are gone there is no one to order, and the machine hears of that.
        let _ = self.orders.send(ToWrapper::Order(order));
    }

    /// Where to send heartbeats from another thread.
    pub fn sender(&self) -> Sender<ToWrapper> {
        self.orders.clone()
    }

    /// Kills srun so that it tells Slurm nothing. When it ends in any other way, it or the helper
    /// that it has forked cancels its step, and a later allocation's step has the same number.
    pub fn kill_silently(&self) {
        for pid in self.pids.lock().iter() {
            process::signal_group(*pid, Signal::KILL);
        }
    }

    pub fn signal(&self, signal: LauncherSignal) {
        let signal = match signal {
            LauncherSignal::Term => Signal::TERM,
            LauncherSignal::Kill => Signal::KILL,
        };
        for pid in self.pids.lock().iter() {
            process::signal_pid(*pid, signal);
        }
    }
}

impl RunningPids {
    fn lock(&self) -> MutexGuard<'_, Vec<u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener {
    /// Serves the pipes of `processes` until all of them have ended.
    fn follow(&self, processes: Vec<Started>, plan: Plan, outbox: Receiver<ToWrapper>) {
        thread::scope(|scope| {
            let mut pipes = Vec::new();
            for started in processes {
                let Started {
                    mut child,
                    kind,
                    orders,
                    reports,
                } = started;
                self.pids.lock().push(child.id());
                pipes.push(orders);
                if let Some(stderr) = child.stderr.take() {
                    scope.spawn(move || self.read_errors(stderr, kind));
                }
                scope.spawn(move || {
                    self.read_reports(reports);
                    self.await_exit(child, kind);
                });
            }
            spawn_thread(move || deliver(outbox, plan, pipes));
        });
    }

    fn read_reports(&self, stream: impl Read) {
        for line in lines(stream) {
            match Report::parse(&line) {
                Some((_, Report::Printed(bytes))) => console::show(&bytes),
                Some((rank, report)) => self.tell(LaunchEvent::Report(rank, report)),
                // A task prolog or a container has printed it, so it says nothing about the job.
                None => self.log.copy(line),
            }
        }
    }

    fn read_errors(&self, stream: ChildStderr, kind: StartedKind) {
        for line in lines(stream) {
            self.log.copy(line.clone());
            let notice = match kind {
                StartedKind::Srun => srun::notice(&line),
                StartedKind::Wrapper { .. } => Notice::Other,
            };
            self.tell_notice(notice, line);
        }
    }

    fn await_exit(&self, mut child: Child, kind: StartedKind) {
        let status = child.wait();
        self.pids.lock().retain(|pid| *pid != child.id());
        let Ok(status) = status else {
            return;
        };
        match (kind, status.signal()) {
            (StartedKind::Srun, Some(signal)) => self.tell(LaunchEvent::SrunKilled(signal)),
            // srun reports the death of a wrapper on its stderr. Without srun, we have to.
            (StartedKind::Wrapper { rank }, signal) if !status.success() => {
                let notice = Notice::TaskEnded {
                    host: "localhost".to_owned(),
                    rank,
                    signal,
                    exit_code: status.code(),
                };
                self.tell_notice(notice, status.to_string());
            }
            _ => {}
        }
    }

    fn tell_notice(&self, notice: Notice, line: String) {
        self.tell(LaunchEvent::Notice(notice, line));
    }

    fn tell(&self, event: LaunchEvent) {
        self.mailer.send(Input::Launch(self.attempt, event));
    }
}

/// Writes each message to every pipe. A node that does not read blocks only this thread.
fn deliver(outbox: Receiver<ToWrapper>, plan: Plan, mut pipes: Vec<Box<dyn Write + Send>>) {
    for message in [ToWrapper::Plan(Box::new(plan))].into_iter().chain(outbox) {
        let line = to_line(&message);
        pipes.retain_mut(|pipe| pipe.write_all(line.as_bytes()).is_ok());
    }
}

fn to_line(message: &ToWrapper) -> String {
    serde_json::to_string(message)
        .expect("a plan's paths were stored as JSON or checked, and so are UTF-8")
        + "\n"
}

fn lines(stream: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(stream)
        .split(b'\n')
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}
