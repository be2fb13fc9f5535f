//! Starting an attempt's wrappers, through srun or directly, and the pipes to them.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use slurmline_core::job::Shape;
use slurmline_core::output;
use slurmline_slurm::srun::{self, Notice};

use crate::protocol::{Order, Report};
use crate::task;
use slurmline_core::processes::{self, signal_pid};
use slurmline_jobs::local::gpus;

/// What a supervisor hears.
pub enum Event {
    Signal(Signal),
    /// From the tasks of the attempt with this number.
    Tasks(u32, Heard),
}

pub enum Heard {
    Report(u32, Report),
    Notice(Notice, String),
    /// srun has exited, or every local wrapper has.
    Done,
}

pub struct Inbox {
    sender: Sender<Event>,
    pub events: Receiver<Event>,
}

/// The running wrappers of one attempt.
pub struct Tasks {
    pub count: u32,
    orders: Sender<Order>,
    pids: Vec<u32>,
    done: Receiver<()>,
}

impl Inbox {
    pub fn listen() -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let signals = sender.clone();
        processes::listen(move |signal| {
            drop((signal != Signal::CHILD).then(|| signals.send(Event::Signal(signal))))
        })?;
        Ok(Self { sender, events })
    }
}

impl Tasks {
    pub fn on_slurm(
        wrapper: &Path,
        shape: &Shape,
        count: u32,
        options: &[String],
        attempt: u32,
        inbox: &Inbox,
    ) -> Result<Self> {
        let mut command = srun::command(shape, count, options)?;
        command.arg(wrapper).arg(task::FLAG);
        Self::start(vec![command], count, attempt, inbox)
    }

    /// A node is a group of processes here, with its own share of the GPUs.
    pub fn on_this_machine(
        wrapper: &Path,
        shape: &Shape,
        attempt: u32,
        inbox: &Inbox,
    ) -> Result<Self> {
        let visible = if shape.nodes > 1 && shape.gpus_per_node > 0 {
            gpus::visible()
        } else {
            Vec::new()
        };
        let command = |rank: u32| {
            let (node, local_rank) = (rank / shape.tasks_per_node, rank % shape.tasks_per_node);
            let mut command = Command::new(wrapper);
            let name = if shape.nodes == 1 {
                "localhost".to_owned()
            } else {
                format!("localhost-{node}")
            };
            command.args([
                task::FLAG,
                &rank.to_string(),
                &local_rank.to_string(),
                &name,
            ]);
            let share = visible
                .chunks(shape.gpus_per_node.max(1) as usize)
                .nth(node as usize);
            command.envs(share.map(|share| (gpus::VARIABLE, share.join(","))));
            command
        };
        Self::start(
            (0..shape.tasks()).map(command).collect(),
            shape.tasks(),
            attempt,
            inbox,
        )
    }

    pub fn order(&self, order: Order) {
        // Once the wrappers are gone there is no one to order, and `Heard::Done` says so.
        let _ = self.orders.send(order);
    }

    /// Whether the wrappers have left within `patience`.
    pub fn left_within(&self, patience: Duration) -> bool {
        self.done.recv_timeout(patience) != Err(mpsc::RecvTimeoutError::Timeout)
    }

    /// Ends wrappers that do not answer. On TERM, srun kills its tasks.
    pub fn abort(&self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if !self.left_within(Duration::ZERO) {
                self.pids.iter().for_each(|pid| signal_pid(*pid, signal));
                self.left_within(Duration::from_secs(1));
            }
        }
    }

    fn start(commands: Vec<Command>, count: u32, attempt: u32, inbox: &Inbox) -> Result<Self> {
        let is_srun = commands
            .first()
            .is_some_and(|command| command.get_program() == "srun");
        let (orders, outbox) = mpsc::channel();
        let (mut inputs, mut pids, mut watchers) = (Vec::new(), Vec::new(), Vec::new());
        for (rank, mut command) in (0..).zip(commands) {
            // In a group of its own, a signal for the batch script's group does not make srun kill the tasks.
            command
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            let mut child = command
                .spawn()
                .with_context(|| format!("cannot run {}", command.get_program().display()))?;
            inputs.extend(child.stdin.take());
            pids.push(child.id());
            let (sender, answer) = (inbox.sender.clone(), orders.clone());
            let tell = move |heard| {
                // Answered from here, since the supervisor may be waiting for a slow controller.
                if matches!(heard, Heard::Report(_, Report::Signalled { ends: true })) {
                    let _ = answer.send(Order::Here);
                }
                let _ = sender.send(Event::Tasks(attempt, heard));
            };
            watchers.push(watch(child, (!is_srun).then_some(rank), tell));
        }
        // A thread writes, so that a node which does not read cannot block the supervisor.
        thread::spawn(move || deliver(&outbox, inputs));
        let (sender, (finished, done)) = (inbox.sender.clone(), mpsc::channel());
        thread::spawn(move || {
            watchers
                .into_iter()
                .for_each(|watcher| drop(watcher.join()));
            drop((sender.send(Event::Tasks(attempt, Heard::Done)), finished));
        });
        Ok(Self {
            count,
            orders,
            pids,
            done,
        })
    }
}

fn deliver(orders: &Receiver<Order>, mut inputs: Vec<ChildStdin>) {
    let mut last: Option<Instant> = None;
    for order in orders {
        // Every order goes to every rank, and thousands may report the same TERM.
        if !matches!(order, Order::Here)
            || last.is_none_or(|last| last.elapsed() > Duration::from_millis(500))
        {
            last = Some(Instant::now());
            let line = serde_json::to_string(&order).expect("orders hold only text") + "\n";
            inputs.retain_mut(|input| input.write_all(line.as_bytes()).is_ok());
        }
    }
}

/// Passes on what `child` prints until it ends. `rank` is set if it is a wrapper itself.
fn watch(
    mut child: Child,
    rank: Option<u32>,
    tell: impl Fn(Heard) + Send + Sync + 'static,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let hear = |line: String| match Report::parse(&line) {
            Some((rank, report)) => tell(Heard::Report(rank, report)),
            None => {
                output::note(&line);
                tell(Heard::Notice(srun::notice(&line), line));
            }
        };
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        thread::scope(|scope| {
            scope.spawn(|| stderr.into_iter().flat_map(lines).for_each(hear));
            stdout.into_iter().flat_map(lines).for_each(hear);
        });
        if let (Some(rank), Ok(status)) = (rank, child.wait())
            && !status.success()
        {
            tell(Heard::Notice(
                Notice::TaskEnded {
                    host: "localhost".into(),
                    rank,
                    signal: status.signal(),
                    exit_code: status.code(),
                },
                format!("its wrapper ended: {status}"),
            ));
        }
    })
}

fn lines(stream: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(stream)
        .split(b'\n')
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}
