//! The supervisor's one loop. It waits only on its inbox: all that can block runs on other threads.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::{Event, History};
use slurmline_core::options::StopAfterSave;
use slurmline_core::process;
use slurmline_core::process::Process;
use slurmline_core::report::Reporter;
use slurmline_core::run::{DirOwner, Run};
use slurmline_core::units::TimeSpan;
use slurmline_jobs::label::Label;

use super::batch_log::BatchLog;
use super::host::Host;
use super::launcher::Launcher;
use super::marks::MarkWatch;
use super::run_directory::RunDirectory;
use crate::inbox::Inbox;
use crate::machine::{Budget, Config, Effect, Input, Machine};
use crate::notify::{self, Notifier};
use crate::protocol::{ScriptWarning, TrainerSettings};
use crate::signals::Signals;
use crate::{plan, storage};

const DEFAULT_NODE_CHECK_TIME: Duration = Duration::from_secs(60);
/// No attempt may take longer to start.
const UNLIMITED_NODE_CHECK_TIME: Duration = Duration::from_secs(24 * 3600);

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
    let machine = new_machine(&run, &*host, &history)?;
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

fn new_machine(run: &Run, host: &dyn Host, history: &History) -> Result<Machine> {
    let options = run.options()?;
    let stall_timeout = options.stall_timeout.and_then(duration_of);
    let mut config = Config {
        job_id: Label::of(run).quoted(),
        tasks: host.task_count(),
        time_limit: options.time.and_then(duration_of),
        warn: options.warn,
        stall_timeout,
        node_check_time: options.node_check.as_ref().map(|_| {
            let limit = options.node_check_timeout.map(duration_of);
            limit.map_or(DEFAULT_NODE_CHECK_TIME, |limit| {
                limit.unwrap_or(UNLIMITED_NODE_CHECK_TIME)
            })
        }),
        master_port: options.master_port,
        budget: Budget {
            max_timeouts: options.max_timeouts,
            retries: options.retries,
            requires_resume: options.require_resume,
            is_rehearsal: run.submission.rehearsal,
            survives_infrastructure: true,
        },
        stops_after_save: options.stop_after_save == StopAfterSave::Auto && options.can_restart(),
        keeps_last_good: options.keeps_last_good(),
        needs_finished_file: options.until.is_some(),
        stages_data: !options.stage.is_empty() || !options.unpack.is_empty(),
        notify_time: options.notify.as_ref().and(Some(notify::MAX_TIME)),
        trainer: TrainerSettings {
            warn_signal: options.warn_signal,
            script: options.script.as_ref().map(|_| match options.signal {
                Some(request) if request.is_for_script => ScriptWarning::Script,
                // In a shell's allocation, not all steps are the script's.
                Some(_) if !run.id.local => ScriptWarning::Steps,
                _ => ScriptWarning::Handlers,
            }),
            uses_stop_file: plan::uses_stop_file(options, &run.job.spec.command),
            log_check_interval: stall_timeout.map(TrainerSettings::log_check_interval_for),
        },
        restart_mode: host.restart_mode(),
        restart_count: host.restart_count(),
        nodes: host.nodes(),
        owner: host.owner().to_string(),
        // The script became this process, so that has the age of the set-up too.
        held_since: Process::find(std::process::id() as i32).map(Process::start_time),
        cpus: host.cpus(),
    };
    host.adjust(&mut config);
    Ok(Machine::new(
        config,
        &history.attempts,
        &history.exclusions,
        history.outcome.as_ref(),
    ))
}

/// `None` for a time that means "no limit".
fn duration_of(span: TimeSpan) -> Option<Duration> {
    Duration::try_from_secs_f64(span.limit()?).ok()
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
