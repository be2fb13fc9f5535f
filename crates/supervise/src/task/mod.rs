//! The per-task wrapper: it starts one rank's trainer, carries out orders, and leaves nothing behind.
//!
//! It decides nothing. It exits 0 whatever the trainer did, or srun would cut the other ranks' saves short.

mod plan;
mod warning;

use std::io::{BufRead, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use slurmline_core::world::{FIRST_PORT, Task, World};
use slurmline_core::{clock, error, files, output, paths};
use slurmline_slurm::task::Identity;

pub use plan::Plan;
pub(crate) use plan::Staged;

use crate::protocol::{Exit, Order, Report, Roster};
use slurmline_core::processes::{self, Process};

/// The first argument that makes `slurm-run` a wrapper. On the local back end, rank, local rank and node follow.
pub const FLAG: &str = "--task";

/// After TERM, a wrapper that hears nothing for this long is cut off, as on a node that was set
/// down. It has to go: Slurm's KILL for it would also hit the job's next attempt.
pub(crate) const CUT_OFF: Duration = Duration::from_secs(2);

enum Event {
    Order(Order),
    /// The supervisor is gone.
    Orphaned,
    Signal(Signal),
    Ready(Result<Staged>),
}

struct Wrapper {
    identity: Identity,
    events: Sender<Event>,
    job: Option<(Box<Plan>, World)>,
    /// Keeps rank 0's port from other jobs on this node until the attempt is over.
    port: Option<UdpSocket>,
    trainer: Option<u32>,
    exit: Option<Exit>,
    exit_reported: bool,
    wants_warning: bool,
    /// The processes that were asked to stop, and may be saving.
    signalled: Vec<Process>,
    got_term: bool,
    /// When the last order came, and by when another has to.
    last_order: f64,
    answer_due: Option<f64>,
    log_size: u64,
}

/// Runs the wrapper; `arguments` are those after [`FLAG`].
pub fn run(arguments: &[String]) -> Result<()> {
    let identity = match arguments {
        [rank, local_rank, node] => Identity {
            rank: rank.parse()?,
            local_rank: local_rank.parse()?,
            node: node.clone(),
        },
        _ => Identity::from_environment().context("a task is started by srun")?,
    };
    let (events, inbox) = mpsc::channel();
    let (signals, orders) = (events.clone(), events.clone());
    processes::listen(move |signal| drop(signals.send(Event::Signal(signal))))?;
    processes::adopt_orphans();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lock().lines().map_while(Result::ok);
        let heard = lines
            .filter_map(|line| serde_json::from_str(&line).ok())
            .map(Event::Order);
        heard
            .chain([Event::Orphaned])
            .try_for_each(|event| orders.send(event).ok())
    });
    let port = (identity.rank == 0).then(reserve_port).flatten();
    let mut wrapper = Wrapper {
        identity,
        events,
        job: None,
        port,
        trainer: None,
        exit: None,
        exit_reported: false,
        wants_warning: false,
        signalled: Vec::new(),
        got_term: false,
        last_order: 0.0,
        answer_due: None,
        log_size: 0,
    };
    wrapper.report(&Report::Hello {
        node: wrapper.identity.node.clone(),
        address: if arguments.is_empty() {
            paths::hostname()
        } else {
            "127.0.0.1".into()
        },
        port: wrapper
            .port
            .as_ref()
            .and_then(|socket| Some(socket.local_addr().ok()?.port())),
    });
    let keep = loop {
        match inbox.recv_timeout(wrapper.patience()) {
            Ok(Event::Order(Order::Release { keep })) => break keep,
            Ok(Event::Order(order)) => {
                (wrapper.last_order, wrapper.answer_due) = (clock::now(), None);
                wrapper.obey(order);
            }
            Ok(Event::Signal(signal)) => wrapper.on_signal(signal),
            Ok(Event::Ready(staged)) => wrapper.start(staged),
            Err(RecvTimeoutError::Timeout)
                if wrapper.answer_due.is_none_or(|due| clock::now() < due) =>
            {
                wrapper.tick()
            }
            Ok(Event::Orphaned) | Err(_) => {
                wrapper.outlive_supervisor();
                break false;
            }
        }
        wrapper.report_exit();
    };
    wrapper.kill();
    if let Some((plan, _)) = wrapper.job.filter(|_| !keep) {
        plan.scratch()
            .remove()
            .unwrap_or_else(|error| output::warn(format!("{error:#}")));
    }
    Ok(())
}

impl Wrapper {
    fn obey(&mut self, order: Order) {
        match order {
            Order::Go(plan, roster) => self.prepare(plan, roster),
            Order::Here => {}
            Order::Continue => self.wants_warning = false,
            Order::Warn => {
                self.wants_warning = self.signalled.is_empty();
                self.warn();
            }
            Order::Evict if self.trainer.is_some() => self.evict(),
            Order::Terminate if self.trainer.is_some() => {
                self.wants_warning = false;
                self.tell(warning::to_terminate(), Signal::TERM);
            }
            Order::Evict | Order::Terminate | Order::Kill | Order::Release { .. } => self.kill(),
        }
    }

    fn prepare(&mut self, plan: Box<Plan>, roster: Roster) {
        let Identity {
            rank,
            local_rank,
            node,
        } = &self.identity;
        let node_rank = roster
            .nodes
            .iter()
            .position(|(name, _)| name == node)
            .unwrap_or(0);
        let local_size = roster.nodes.get(node_rank).map_or(1, |(_, tasks)| *tasks);
        let world = World {
            nodes: roster.nodes.len() as u32,
            size: Some(roster.nodes.iter().map(|(_, tasks)| tasks).sum()),
            master_addr: roster.master_addr,
            master_port: roster.master_port,
            per_node: plan.per_node,
            task: Some(Task {
                rank: *rank,
                local_rank: *local_rank,
                node_rank: node_rank as u32,
                local_size,
            }),
        };
        // Staging can take an hour, and orders must be heard meanwhile.
        let (events, copy, sweeps) = (self.events.clone(), plan.clone(), *local_rank == 0);
        std::thread::spawn(move || events.send(Event::Ready(copy.ready_node(sweeps))).ok());
        self.job = Some((plan, world));
    }

    fn start(&mut self, staged: Result<Staged>) {
        let Some((plan, world)) = self.job.as_ref().filter(|_| self.exit.is_none()) else {
            return;
        };
        let log = slurmline_core::store::RunDir::new(&plan.run_dir).rank_log(self.identity.rank);
        let spawn = || -> Result<u32> {
            let file: std::fs::File = plan.open_log(&log, &self.identity.node)?.into();
            let mut command = plan.command(world, &staged?)?;
            processes::die_with_parent(&mut command);
            command
                .stdin(std::process::Stdio::null())
                .stdout(file.try_clone()?)
                .stderr(file);
            let child = command
                .spawn()
                .with_context(|| format!("cannot run {}", command.get_program().display()))?;
            Ok(child.id())
        };
        match spawn() {
            Ok(pid) => self.trainer = Some(pid),
            Err(failure) => {
                let why = error::one_line(&failure);
                let _ = files::append(
                    &log,
                    &format!("[slurmline] {}\n", output::single_line(&why)),
                );
                self.exit = Some(Exit::unstarted(plan::exit_code(&failure), &why));
            }
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        if signal == Signal::CHILD {
            // Until the trainer runs, the only children are those that staging waits for itself.
            if self.trainer.is_some() {
                let (trainer, exit) = (self.trainer, &mut self.exit);
                processes::reap(|pid, status| {
                    drop((Some(pid) == trainer).then(|| exit.replace(Exit::of(status))))
                });
            }
            return;
        }
        let ends = signal != Signal::USR1 && signal != Signal::USR2;
        self.got_term |= ends;
        // One answer serves all the ranks that report within a second of it.
        if ends && clock::now() > self.last_order + 1.0 {
            self.answer_due
                .get_or_insert(clock::now() + CUT_OFF.as_secs_f64());
        }
        self.report(&Report::Signalled { ends });
    }

    /// Warns the trainer if that is wanted and it can be done yet.
    fn warn(&mut self) {
        let Some((plan, _)) = self
            .job
            .as_ref()
            .filter(|_| self.wants_warning && self.exit.is_none())
        else {
            return;
        };
        if plan.uses_stop_file && self.trainer.is_some() {
            self.report(&Report::Told);
            plan.create_stop_file()
                .unwrap_or_else(|error| output::warn(format!("{error:#}")));
        }
        if let Some((targets, signal)) =
            warning::to_warn(plan.warn_signal).filter(|_| self.trainer.is_some())
        {
            self.wants_warning = false;
            self.tell(targets, signal);
        }
    }

    fn evict(&mut self) {
        if !self.signalled.is_empty() {
            // Lightning saves, requeues itself and trains on until it gets TERM.
            let stoppable = self
                .signalled
                .iter()
                .filter(|process| process.is_alive() && process.catches(Signal::TERM));
            return stoppable.for_each(|process| process.signal(Signal::TERM));
        }
        self.obey(Order::Warn);
        self.wants_warning = false;
        if self.signalled.is_empty()
            && !self
                .job
                .as_ref()
                .is_some_and(|(plan, _)| plan.uses_stop_file)
        {
            match warning::handlers(Signal::TERM) {
                // A process that lingers gets the next attempt held.
                none if none.is_empty() => self.kill(),
                targets => self.tell(targets, Signal::TERM),
            }
        }
    }

    fn tell(&mut self, targets: Vec<Process>, signal: Signal) {
        if !targets.is_empty() && self.exit.is_none() {
            self.report(&Report::Told);
        }
        targets.iter().for_each(|process| process.signal(signal));
        self.signalled.extend(targets);
    }

    fn kill(&mut self) {
        let (trainer, exit) = (self.trainer, &mut self.exit);
        if trainer.is_some() {
            processes::kill_descendants(&[], |pid, status| {
                drop((Some(pid) == trainer).then(|| exit.replace(Exit::of(status))))
            });
        }
        self.exit.get_or_insert(Exit {
            signal: Some(Signal::KILL.as_raw()),
            ..Exit::default()
        });
        self.signalled.clear();
    }

    /// No order will come. If Slurm is ending the job, the trainer still gets a moment to save.
    fn outlive_supervisor(&mut self) {
        if self.got_term && self.trainer.is_some() && self.signalled.is_empty() {
            self.obey(Order::Terminate);
        }
        let deadline = clock::now() + 25.0;
        while self.got_term
            && self.signalled.iter().any(Process::is_alive)
            && clock::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn tick(&mut self) {
        self.warn();
        if let Some((plan, _)) = self
            .job
            .as_ref()
            .filter(|(plan, _)| plan.heartbeat.is_some() && self.exit.is_none())
        {
            let size = slurmline_core::store::RunDir::new(&plan.run_dir)
                .rank_log(self.identity.rank)
                .metadata()
                .map_or(0, |log| log.len());
            if std::mem::replace(&mut self.log_size, size) != size || self.trainer.is_none() {
                self.report(&Report::Alive);
            }
        }
    }

    /// How long to sleep when nothing happens.
    fn patience(&self) -> Duration {
        let heartbeat = self
            .job
            .as_ref()
            .and_then(|(plan, _)| plan.heartbeat)
            .unwrap_or(86_400.0);
        clock::duration(match &self.exit {
            Some(_) if !self.exit_reported => 0.05,
            _ if self.wants_warning || self.answer_due.is_some() => heartbeat.min(0.5),
            _ => heartbeat,
        })
    }

    /// A rank has ended once its command has, and all that was told to save: a shell above may die first.
    fn report_exit(&mut self) {
        if let Some(exit) = self
            .exit
            .clone()
            .filter(|_| !self.exit_reported && !self.signalled.iter().any(Process::is_alive))
        {
            self.exit_reported = true;
            self.report(&Report::Exit(exit));
        }
    }

    fn report(&self, report: &Report) {
        // With no one listening, stdin ends too, and that is acted on.
        let _ = std::io::stdout().write_all(report.to_line(self.identity.rank).as_bytes());
    }
}

/// A free TCP port below the ephemeral range, held as the UDP port of the same number: that keeps
/// other jobs of ours off it, and leaves the TCP port for the trainer to bind.
pub(crate) fn reserve_port() -> Option<UdpSocket> {
    let range =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let ephemeral = range
        .split_whitespace()
        .next()
        .and_then(|low| low.parse::<u16>().ok())
        .unwrap_or(32_768);
    let ports = match ephemeral {
        low if low > FIRST_PORT + 500 => FIRST_PORT..low,
        low if low > 2000 => 1025..low,
        _ => FIRST_PORT..32_768,
    };
    let reserve = |port| {
        UdpSocket::bind(("0.0.0.0", port))
            .ok()
            .filter(|_| TcpListener::bind(("0.0.0.0", port)).is_ok())
    };
    std::iter::repeat_with(|| fastrand::u16(ports.clone()))
        .take(1000)
        .find_map(reserve)
}
