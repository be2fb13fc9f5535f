//! A wrapper's one loop. All that touches a file system or waits for a process runs on other
//! threads. The loop writes the reports itself: they are few and short, and a pipe holds them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use anyhow::Result;
use rustix::process::{Signal, WaitStatus};
use slurmline_core::process::{self, ProcessTree};
use slurmline_core::report::Reporter;
use slurmline_core::store::RunDir;
use slurmline_core::{error, paths};
use slurmline_slurm::task::Identity;
use slurmline_slurm::tracking;

use super::connection::{identity, streams};
use super::lookout::Lookout;
use super::machine::{Effect, Input, Machine, ProcessInfo};
use super::port::ReservedPort;
use super::starter::{self, Starter, StarterEvent, TaskSetup};
use super::steps;
use super::streams::Streams;
use super::watch::Watcher;
use crate::inbox::{Inbox, Mailer, spawn_thread};
use crate::plan::{Plan, ToWrapper, WrapperMode};
use crate::protocol::{Exit, Hello, JobSignal, Order, Report};

const LOOPBACK: &str = "127.0.0.1";

/// Besides those that any job may get, these are passed on to the trainer.
const RARER_SIGNALS: &[Signal] = &[
    Signal::ABORT,
    Signal::ALARM,
    Signal::URG,
    Signal::WINCH,
    Signal::XCPU,
];

/// What the loop wakes up for. The driver deals with some of it before the machine hears of it.
enum Message {
    Input(Input),
    Plan(Box<Plan>),
    Heartbeat,
    Typed(Vec<u8>),
    Starter(StarterEvent),
    Report(Report),
    ChildEnded,
    KillDone,
}

struct Driver {
    inbox: Inbox<Message>,
    identity: Identity,
    is_foreground: bool,
    is_under_slurm: bool,
    reports: Box<dyn Write>,
    reporter: Arc<dyn Reporter>,
    plan: Option<Arc<Plan>>,
    starter: Option<Starter>,
    /// Only the first wrapper of a node has one.
    watcher: Option<Watcher>,
    /// Only under Slurm can a wrapper be cut off from a supervisor that lives.
    lookout: Option<Lookout>,
    trainer_pid: Option<u32>,
    streams: Arc<Streams>,
}

/// Runs a wrapper. `arguments` are those after [`WRAPPER_FLAG`](super::WRAPPER_FLAG).
pub fn run(arguments: &[String], reporter: Arc<dyn Reporter>) -> Result<()> {
    let mode = WrapperMode::parse(arguments)?;
    let (orders, reports) = streams(&mode)?;
    let mut driver = Driver {
        inbox: Inbox::new(),
        identity: identity(&mode)?,
        is_foreground: matches!(mode, WrapperMode::Foreground { .. }),
        is_under_slurm: matches!(mode, WrapperMode::Slurm),
        reports,
        reporter,
        plan: None,
        starter: None,
        watcher: None,
        lookout: None,
        trainer_pid: None,
        streams: Arc::new(Streams::new()),
    };
    driver.listen_for_signals()?;
    process::adopt_orphans();
    let mailer = driver.inbox.mailer();
    spawn_thread(move || read_orders(orders, &mailer));
    // The port stays reserved until the wrapper exits.
    let mut port = None;
    if driver.identity.rank == 0 {
        port = ReservedPort::find();
    }
    driver.report(&Report::Hello(Hello {
        node: driver.identity.node.clone(),
        address: match mode {
            WrapperMode::Slurm => paths::hostname(),
            _ => LOOPBACK.to_owned(),
        },
        free_port: port.as_ref().and_then(ReservedPort::number),
    }));
    driver.run();
    driver.streams.drain();
    Ok(())
}

fn read_orders(stream: impl Read, mailer: &Mailer<Message>) {
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(ToWrapper::Plan(plan)) => mailer.send(Message::Plan(plan)),
            Ok(ToWrapper::Order(order)) => mailer.send(Message::Input(Input::Order(order))),
            Ok(ToWrapper::Heartbeat) => mailer.send(Message::Heartbeat),
            Ok(ToWrapper::Typed(bytes)) => mailer.send(Message::Typed(bytes)),
            // A line can be cut short only by the supervisor's death, and the end follows.
            Err(_) => {}
        }
    }
    mailer.send(Message::Input(Input::SupervisorGone));
}

impl Driver {
    fn run(&mut self) {
        let mut machine = Machine::new(self.identity.rank);
        loop {
            let inputs = match self.inbox.wait(machine.sleep_time()) {
                Some(message) => self.inputs_from(message),
                None => Vec::new(),
            };
            // The tick sets the timer anew, also after a message that was no news for the machine.
            for input in inputs.into_iter().chain([Input::Tick]) {
                for effect in machine.step(self.inbox.now(), input) {
                    if matches!(effect, Effect::Exit) {
                        return;
                    }
                    self.carry_out(effect);
                }
            }
        }
    }

    fn inputs_from(&mut self, message: Message) -> Vec<Input> {
        match message {
            Message::Input(input) => {
                if let (Input::Order(order), Some(watcher)) = (&input, &self.watcher) {
                    watcher.on_order(order);
                }
                match &input {
                    Input::Order(Order::CheckNode(roster)) if self.identity.local_rank == 0 => {
                        self.starter().check_node(roster.clone());
                    }
                    Input::Order(Order::Describe) => self.starter().describe(),
                    _ => {}
                }
                vec![input]
            }
            Message::Report(report) | Message::Starter(StarterEvent::Report(report)) => {
                self.report(&report);
                Vec::new()
            }
            Message::Plan(plan) => {
                self.on_plan(Arc::from(plan));
                Vec::new()
            }
            Message::Typed(bytes) => {
                if self.identity.rank == 0 {
                    self.streams.type_in(bytes);
                }
                Vec::new()
            }
            Message::Heartbeat => {
                if let Some(lookout) = &self.lookout {
                    lookout.on_heartbeat();
                }
                Vec::new()
            }
            Message::Starter(StarterEvent::Prepared(result)) => vec![Input::NodePrepared(result)],
            Message::Starter(StarterEvent::Spawned(result)) => {
                self.trainer_pid = result.as_ref().ok().copied();
                let mut inputs = vec![Input::Spawned(result.map(drop))];
                inputs.extend(self.reap());
                inputs
            }
            Message::ChildEnded => self.reap(),
            Message::KillDone => {
                let mut inputs = self.reap();
                inputs.push(Input::Killed);
                inputs
            }
        }
    }

    fn on_plan(&mut self, plan: Arc<Plan>) {
        if self.identity.local_rank == 0 {
            let mailer = self.inbox.mailer();
            let tell = move |sight| mailer.send(Message::Report(Report::Saw(sight)));
            self.watcher = Watcher::start(plan.watch_list.clone(), tell);
        }
        if self.is_under_slurm {
            let mailer = self.inbox.mailer();
            let tell = move || mailer.send(Message::Input(Input::Superseded));
            self.lookout = Some(Lookout::start(Arc::clone(&plan), tell));
        }
        self.plan = Some(plan);
    }

    fn reap(&self) -> Vec<Input> {
        // Until the trainer runs, the only children are those that another thread waits for.
        let Some(trainer_pid) = self.trainer_pid else {
            return Vec::new();
        };
        let reaped = process::reap();
        let mut inputs = Vec::new();
        if let Some((_, status)) = reaped.ended.iter().find(|(pid, _)| *pid == trainer_pid) {
            inputs.push(Input::TrainerExited(exit_of(*status)));
        }
        if !reaped.has_children {
            inputs.push(Input::NoChildrenLeft);
        }
        inputs
    }

    /// Starts `effect` and returns at once.
    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Report(report) => self.report(&report),
            Effect::PrepareNode(roster) => self.starter().prepare(roster),
            Effect::Spawn => self.starter().spawn(),
            // Reading a command line waits for the process's memory, which a stuck one may hold.
            Effect::ListProcesses => self.inbox.run_in_background(|| {
                Message::Input(Input::Processes(describe(process::descendants())))
            }),
            Effect::Signal(targets, signal) => {
                for target in targets {
                    target.signal(signal);
                }
            }
            Effect::PassOn(targets, signal) => {
                let is_under_slurm = self.is_under_slurm;
                self.inbox.run_in_background(move || {
                    if !(is_under_slurm && tracking::signals_whole_tree()) {
                        for target in targets {
                            target.signal(signal);
                        }
                    }
                    Message::Input(Input::Tick)
                });
            }
            Effect::Log(message) => self.starter().note(message),
            Effect::SignalSteps(signal) => {
                let reporter = Arc::clone(&self.reporter);
                self.inbox.run_in_background(move || {
                    steps::signal(signal, &*reporter);
                    Message::Input(Input::Tick)
                });
            }
            Effect::KillAll => {
                let is_script = self.plan().is_script;
                self.inbox.run_in_background(move || {
                    if is_script {
                        steps::end();
                    }
                    process::kill_descendants(&[]);
                    Message::KillDone
                });
            }
            Effect::CreateStopFile => self.change_scratch(starter::create_stop_file, Input::Tick),
            Effect::RemoveScratch => {
                self.change_scratch(|plan| plan.scratch().remove(), Input::ScratchRemoved);
            }
            Effect::MeasureLog => {
                let log = RunDir::new(&self.plan().run_dir).rank_log(self.identity.rank);
                self.inbox.run_in_background(move || {
                    Message::Input(Input::LogSize(log.metadata().ok().map(|it| it.len())))
                });
            }
            Effect::Exit => {}
        }
    }

    /// Does `change` in the background, warns if it fails, and gives the machine `done` either way.
    fn change_scratch(&self, change: fn(&Plan) -> Result<()>, done: Input) {
        let plan = self.plan();
        let reporter = Arc::clone(&self.reporter);
        self.inbox.run_in_background(move || {
            if let Err(failure) = change(&plan) {
                reporter.warn(&error::one_line(&failure));
            }
            Message::Input(done)
        });
    }

    fn starter(&mut self) -> &Starter {
        let setup = TaskSetup {
            plan: self.plan(),
            identity: self.identity.clone(),
            is_foreground: self.is_foreground,
            reporter: Arc::clone(&self.reporter),
            streams: Arc::clone(&self.streams),
        };
        let mailer = self.inbox.mailer();
        let tell = move |event| mailer.send(Message::Starter(event));
        self.starter
            .get_or_insert_with(|| Starter::start(setup, tell))
    }

    fn plan(&self) -> Arc<Plan> {
        let plan = self.plan.clone();
        plan.expect("the plan comes before the order to start, and only what follows that needs it")
    }

    fn listen_for_signals(&self) -> io::Result<()> {
        let mailer = self.inbox.mailer();
        if self.is_foreground {
            // The terminal signals the trainer itself.
            return process::listen_for_signals(move |signal| {
                mailer.send(match signal {
                    Signal::CHILD => Message::ChildEnded,
                    _ => Message::Input(Input::Signal(JobSignal::on_terminal(signal))),
                });
            });
        }
        process::listen_for_more_signals(RARER_SIGNALS, move |signal| {
            let tell = |input| mailer.send(Message::Input(input));
            match signal {
                Signal::CHILD => mailer.send(Message::ChildEnded),
                Signal::TERM => tell(Input::Signal(JobSignal::Term)),
                Signal::USR1 | Signal::USR2 => {
                    tell(Input::Signal(JobSignal::Warning));
                    tell(Input::SignalForTrainer(signal));
                }
                _ => tell(Input::SignalForTrainer(signal)),
            }
        })
    }

    fn report(&mut self, report: &Report) {
        // With no one listening, the orders end too, and the machine acts on that.
        let _ = self
            .reports
            .write_all(report.to_line(self.identity.rank).as_bytes());
    }
}

fn exit_of(status: WaitStatus) -> Exit {
    match status.terminating_signal() {
        Some(signal) => Exit::Signal(signal),
        None => Exit::Code(status.exit_status().unwrap_or(1)),
    }
}

fn describe(trees: Vec<ProcessTree>) -> Vec<ProcessInfo> {
    let info = |tree: ProcessTree| ProcessInfo {
        process: tree.process,
        command: tree.process.command(),
        name: tree.name,
        age: tree.age,
        cpu_time: tree.cpu_time,
        caught_signals: tree.caught_signals,
        children: describe(tree.children),
    };
    trees.into_iter().map(info).collect()
}
