//! The debug back end: one task in the foreground, on the caller's terminal.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use slurmline_core::history::{
    AttemptEnd, AttemptStart, EndCause, Event, Failure, History, Outcome, State,
};
use slurmline_core::run::Run;
use slurmline_core::world::{FIRST_PORT, World};
use slurmline_core::{error, paths};

use crate::policy::{self, Budget, Next};
use crate::policy::{close, record};
use crate::prepare::Job;
use crate::protocol::Exit;
use crate::task::{self, Plan};
use slurmline_core::processes;
use slurmline_jobs::owner::Owner;

/// Runs the job once, with no clock and no restart, and returns its exit code.
pub fn run(mut run: Run) -> Result<u8> {
    slurmline_jobs::local::keeper::set(&run.submission, std::process::id())?;
    run.create()?;
    let (mut history, job) = (run.history()?, Job::new(run)?);
    let outcome = attempt(&job, &mut history)
        .unwrap_or_else(|failure| Outcome::new(State::Failed, error::one_line(&failure)));
    Ok(close(&job.run, &mut history, outcome))
}

fn attempt(job: &Job, history: &mut History) -> Result<Outcome> {
    let owner = Owner::process(std::process::id());
    let prepared = job.prepare(history, &owner)?;
    let plan = &prepared.plan;
    let start = AttemptStart {
        nodes: paths::hostname(),
        owner: owner.to_string(),
        checkpoint: plan.checkpoint.clone(),
        ..AttemptStart::default()
    };
    history.append(Event::Start(start))?;
    let ending = foreground(job, plan).unwrap_or_else(|failure| {
        AttemptEnd::because(EndCause::Crashed, error::one_line(&failure))
    });
    record(history, Event::End(ending));
    plan.scratch().remove()?;
    match policy::after(&history.endings(), Budget::default()) {
        Next::Stop(outcome) => Ok(outcome),
        _ => unreachable!("with no retries, a finish, a crash and a cancel all end the job"),
    }
}

fn foreground(job: &Job, plan: &Plan) -> Result<AttemptEnd> {
    let reserved = task::reserve_port();
    let port = job
        .options
        .master_port
        .or_else(|| Some(reserved.as_ref()?.local_addr().ok()?.port()));
    let mut command = plan.command(
        &World::alone(port.unwrap_or(FIRST_PORT), plan.per_node),
        &plan.ready_node(true)?,
    )?;
    if !job.options.setup.is_empty() {
        command = after_setup(&command, &job.options.setup);
    }
    let inherited = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.to_string_lossy().starts_with("SLURM_"));
    inherited.for_each(|name| _ = command.env_remove(name));
    // In a pipe, stdout is for the job's id.
    if !std::io::stdout().is_terminal() {
        command.stdout(std::io::stderr().as_fd().try_clone_to_owned()?);
    }
    let (sender, signals) = mpsc::channel();
    processes::listen(move |signal| _ = sender.send(signal))?;
    processes::adopt_orphans();
    processes::die_with_parent(&mut command);
    let trainer = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?
        .id();
    let (mut exit, mut cancelled) = (None, false);
    let exit = loop {
        // Ctrl-C reaches the trainer by itself, and a debugger lives on after it.
        let is_told = matches!(
            signals.recv_timeout(Duration::from_secs(1)),
            Ok(Signal::TERM | Signal::HUP)
        );
        if !cancelled && (is_told || job.run.cancellation().is_some()) {
            cancelled = true;
            processes::signal_pid(trainer, Signal::TERM);
        }
        processes::reap(|pid, status| {
            exit = exit.take().or((pid == trainer).then(|| Exit::of(status)))
        });
        if let Some(exit) = exit {
            break exit;
        }
    };
    processes::kill_descendants(&[], |_, _| {});
    let failure = Failure {
        rank: 0,
        host: paths::hostname(),
        exit_code: exit.code,
        signal: exit.signal,
    };
    Ok(match exit.code {
        _ if cancelled => AttemptEnd::new(EndCause::Cancelled),
        Some(0) => AttemptEnd::new(EndCause::Finished),
        _ => AttemptEnd {
            failure: Some(failure),
            ..AttemptEnd::new(EndCause::Crashed)
        },
    })
}

/// `command` behind a bash that first runs the `--setup` lines. Both reach it as arguments, never as its script.
fn after_setup(command: &std::process::Command, setup: &[String]) -> std::process::Command {
    let script = r#"lines=("${@:2:$1}"); words=("${@:$1+2}"); set --
        for line in "${lines[@]}"; do eval "$line" || exit; done
        exec "${words[@]}""#;
    let mut shell = std::process::Command::new("bash");
    shell
        .args(["-c", script, "slurmline", &setup.len().to_string()])
        .args(setup)
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    shell
}
