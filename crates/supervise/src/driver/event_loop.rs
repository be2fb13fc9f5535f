//! The supervisor's one loop. It waits only on its inbox: all that can block runs on other threads.

use std::sync::Arc;

use anyhow::Result;
use slurmline_core::history::Event;
use slurmline_core::process;
use slurmline_core::report::Reporter;
use slurmline_core::run::{DirOwner, Run};

use super::batch_log::BatchLog;
use super::config;
use super::host::Host;
use super::launcher::Launcher;
use super::marks::MarkWatch;
use super::run_directory::RunDirectory;
use crate::inbox::Inbox;
use crate::machine::{Effect, Input, Machine};
use crate::notify::{self, Notifier};
use crate::signals::Signals;
use crate::storage;

struct Driver {
    inbox: Inbox<Input>,
    host: Arc<dyn Host>,
    directory: Arc<RunDirectory>,
    log: BatchLog,
    marks: MarkWatch,
    notifier: Option<Notifier>,
    /// The latest attempt's.
    launcher: Option<Launcher>,
}

/// Supervises `run` until it ends or leaves this allocation, and returns the exit code.
pub fn supervise(
    mut run: Run,
    host: Arc<dyn Host>,
    signals: Signals,
    output: Arc<dyn Reporter>,
) -> Result<u8> {
    if storage::retry(&*output, || run.create())? == DirOwner::LaterRun {
        let dir = run.dir.display();
        output.note(&format!("slurmline: a later job has taken over {dir}"));
        return Ok(1);
    }
    let history = storage::retry(&*output, || run.history())?;
    let machine = Machine::new(
        config::of(&run, &*host)?,
        &history.attempts,
        &history.exclusions,
        history.outcome.as_ref(),
    );
    let log = BatchLog::start(output);
    let inbox = Inbox::new();
    let notifier = Notifier::of(&run, Arc::new(log.clone()));
    let directory = RunDirectory::new(run, host.owner(), log.clone(), inbox.mailer())?;
    let directory = Arc::new(directory);
    let mut driver = Driver {
        marks: MarkWatch::start(Arc::clone(&directory), Arc::clone(&host), inbox.mailer()),
        inbox,
        directory,
        host,
        log,
        notifier,
        launcher: None,
    };
    process::adopt_orphans();
    driver.listen_to(signals);
    let exit_code = driver.run(machine);
    driver.host.end_all_processes();
    driver.log.flush();
    Ok(exit_code)
}

impl Driver {
    fn run(&mut self, mut machine: Machine) -> u8 {
        let mut input = Input::Tick;
        loop {
            for effect in machine.step(self.inbox.now(), input) {
                if let Some(exit_code) = self.carry_out(effect) {
                    return exit_code;
                }
            }
            input = self.inbox.wait(machine.sleep_time()).unwrap_or(Input::Tick);
        }
    }

    /// Starts `effect` and returns at once. Returns the exit code if the effect is to exit.
    fn carry_out(&mut self, effect: Effect) -> Option<u8> {
        let host = Arc::clone(&self.host);
        let directory = Arc::clone(&self.directory);
        let inbox = &self.inbox;
        match effect {
            Effect::Prepare(request) => {
                inbox.run_in_background(move || directory.prepare(host.restart_count(), request));
            }
            Effect::Scan(id, request) => {
                let mailer = inbox.mailer();
                inbox.run_in_background(move || {
                    directory.scan(host.restart_count(), id, request, |news| mailer.send(news))
                });
            }
            Effect::KeepCopy => directory.keeper().keep_copy(),
            Effect::ReportNotLoaded => {
                directory.keeper().report_not_loaded();
                self.notify(notify::Event::NotResumed);
            }
            Effect::NotifyEnd(outcome) => self.notify(notify::Event::Ended(outcome)),
            Effect::Inspect(request) => {
                inbox.run_in_background(move || directory.inspect(host.task_count(), request));
            }
            Effect::Record { time, event } => inbox.run_in_background(move || {
                // Whoever waits for the job must not find any of its processes afterwards.
                if matches!(event, Event::Final(_)) {
                    host.end_all_processes();
                }
                directory.record(host.restart_count(), time, event)
            }),
            Effect::Launch {
                attempt,
                fail_if_busy,
            } => {
                self.launch(fail_if_busy);
                self.notify(match attempt {
                    0 => notify::Event::Started,
                    _ => notify::Event::Restarted,
                });
            }
            Effect::Send(order) => {
                if let Some(launcher) = &self.launcher {
                    launcher.send(order);
                }
            }
            Effect::SignalLauncher(signal) => {
                if let Some(launcher) = &self.launcher {
                    launcher.signal(signal);
                }
            }
            Effect::KillEverything => {
                if let Some(launcher) = &self.launcher {
                    launcher.kill_silently();
                }
                // A request that is still on its way to Slurm would hit the later attempt too.
                process::kill_descendants(&[]);
            }
            Effect::Query(id) => {
                inbox.run_in_background(move || Input::Scheduler(id, host.state()))
            }
            Effect::QueryKillWait => {
                inbox.run_in_background(move || Input::KillWait(host.kill_wait()))
            }
            Effect::QueryEarlierEnd { running_at } => {
                inbox.run_in_background(move || Input::EarlierEnd(host.earlier_end(running_at)));
            }
            Effect::QueryAvoidance(nodes) => {
                inbox.run_in_background(move || Input::Avoidance(host.can_avoid(&nodes)));
            }
            Effect::Restart(request) => {
                inbox.run_in_background(move || Input::Restarted(host.restart(&request)));
            }
            Effect::CancelJob => inbox.run_in_background(move || {
                host.cancel();
                Input::JobCancelled
            }),
            Effect::ReleaseDependents => inbox.run_in_background(move || {
                host.release_dependents();
                Input::DependentsReleased
            }),
            Effect::Log(message) => self.log.note(&message),
            Effect::Exit(code) => return Some(code),
        }
        None
    }

    fn launch(&mut self, fail_if_busy: bool) {
        let plan = self.directory.take_plan();
        let plan = plan.expect("the machine launches only an attempt that was prepared");
        let host = Arc::clone(&self.host);
        let mailer = self.inbox.mailer();
        let launcher = Launcher::start(host, plan, fail_if_busy, mailer, self.log.clone());
        self.marks.send_heartbeats_to(launcher.sender());
        self.launcher = Some(launcher);
    }

    fn notify(&mut self, event: notify::Event) {
        let Some(notifier) = &mut self.notifier else {
            return;
        };
        let is_end = matches!(event, notify::Event::Ended(_));
        let mailer = self.inbox.mailer();
        notifier.send(event, move || {
            if is_end {
                mailer.send(Input::EndNotified);
            }
        });
    }

    fn listen_to(&self, signals: Signals) {
        let mailer = self.inbox.mailer();
        let host = Arc::clone(&self.host);
        signals.pass_to(move |signal| mailer.send(host.meaning_of(signal)));
    }
}
