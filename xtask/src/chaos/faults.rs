//! The faults, and how each is dealt.

use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal};

use super::trial::Trial;
use crate::cluster::{self, STATE};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    TimeLimit,
    Preemption,
    NodeDown,
    RankKilled,
    WrapperKilled,
    SupervisorKilled,
    KilledMidSave,
    Cancel,
    ControllerRestart,
    AccountingStopped,
    FullDisk,
    SubmitterKilled,
}

use Fault::*;

/// Held while a daemon is down.
static DAEMONS: Mutex<()> = Mutex::new(());

impl Fault {
    pub fn draw(trial: &mut Trial) -> Self {
        let mut possible = vec![
            TimeLimit,
            RankKilled,
            WrapperKilled,
            SupervisorKilled,
            KilledMidSave,
            Cancel,
        ];
        if trial.on_cluster() {
            possible.extend([
                TimeLimit,
                ControllerRestart,
                AccountingStopped,
                FullDisk,
                SubmitterKilled,
            ]);
        }
        possible.extend([Preemption; 4].iter().filter(|_| trial.token.is_some()));
        possible.extend([NodeDown; 4].iter().filter(|_| trial.uses_third_node));
        possible[trial.random.usize(..possible.len())]
    }

    /// False if it missed, as when its victim had just ended.
    pub fn strike(self, trial: &mut Trial) -> Result<bool> {
        let job = trial.job().to_owned();
        let ended = |trial: &Trial| {
            Ok(trial.status(&job)?["attempts"].as_array().map_or(0, |all| {
                all.iter().filter(|one| !one["end"].is_null()).count()
            }))
        };
        let before: Result<usize> = ended(trial);
        let before = before?;
        let interrupted = |trial: &mut Trial, end: &str| {
            trial.until("the attempt to end", |trial| Ok(ended(trial)? > before))?;
            anyhow::Ok(trial.status(&job)?["attempts"][before]["end"] == end)
        };
        match self {
            TimeLimit if !trial.on_cluster() => interrupted(trial, "timeout"),
            TimeLimit => {
                let shortened = trial.shell(&format!(
                    "scontrol update job {job} TimeLimit=1; scancel --batch --signal USR1 {job}"
                ));
                let struck = shortened.is_ok() && interrupted(trial, "timeout")?;
                // The job may have ended, and then it needs no time.
                let _ =
                    cluster::as_root("login", &format!("scontrol update job {job} TimeLimit=10"));
                Ok(struck)
            }
            Preemption => {
                trial.patiently(&format!(
                    "sbatch -o /dev/null -p urgent -w n1 --gres {}:1 --wrap true",
                    trial.token.unwrap_or_default()
                ))?;
                interrupted(trial, "preempted")
            }
            NodeDown => {
                let set_down = cluster::as_root(
                    "login",
                    "scontrol update node=n3 state=down reason=chaos && { scontrol update node=n3 state=resume || true; }",
                );
                Ok(set_down.is_ok() && interrupted(trial, "node-failure")?)
            }
            RankKilled => Ok(trial.kill_one("toy_trainer")),
            WrapperKilled => Ok(trial.kill_one("--task")),
            SupervisorKilled => Ok(trial.kill_one("--submission")),
            KilledMidSave => Ok(trial.await_torn_save()
                && trial
                    .processes("toy_trainer")
                    .into_iter()
                    .filter(|pid| kill(*pid))
                    .count()
                    > 0),
            Cancel => {
                let program = if trial.on_cluster() && trial.random.bool() {
                    "scancel"
                } else {
                    "slurm-cancel"
                };
                trial.patiently(&format!("{program} {job}"))?;
                let status: serde_json::Value = serde_json::from_str(
                    &trial.shell(&format!("slurm-wait {job} --json || true"))?,
                )?;
                let struck = status["state"] == "cancelled";
                trial.cancelled.extend(struck.then(|| {
                    (
                        job.clone(),
                        status["attempts"].as_array().map_or(0, Vec::len),
                    )
                }));
                Ok(struck)
            }
            ControllerRestart => restart("slurmctld", 2),
            AccountingStopped => restart("slurmdbd", 6),
            FullDisk => {
                let filler = trial.root.with_file_name("filler");
                let is_full = std::fs::File::create(&filler)
                    .and_then(|mut file| std::io::copy(&mut std::io::repeat(0), &mut file))
                    .is_err();
                std::thread::sleep(Duration::from_secs(3));
                fs_err::remove_file(filler)?;
                Ok(is_full)
            }
            SubmitterKilled => Ok(false),
        }
    }

    /// Whether it may leave a job `failed`. Every other fault has to be survived with no help.
    pub fn may_fail_a_job(self) -> bool {
        matches!(
            self,
            RankKilled | WrapperKilled | SupervisorKilled | KilledMidSave | FullDisk
        )
    }
}

impl Trial<'_> {
    /// The processes of this training's jobs, known by their home, whose program or first argument ends in `word`.
    pub fn processes(&self, word: &str) -> Vec<i32> {
        let home = [b"HOME=", self.home.as_os_str().as_bytes()].concat();
        let is_wanted = |pid: &i32| {
            let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
            let mut start = read("cmdline")
                .split(|byte| *byte == 0)
                .take(2)
                .map(<[u8]>::to_vec)
                .collect::<Vec<_>>()
                .into_iter();
            start.any(|part| !part.is_empty() && part.ends_with(word.as_bytes()))
                && read("environ")
                    .split(|byte| *byte == 0)
                    .any(|variable| variable == home)
        };
        let pids = std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(is_wanted).collect()
    }

    fn kill_one(&mut self, word: &str) -> bool {
        let candidates = self.processes(word);
        self.random.choice(candidates).is_some_and(kill)
    }

    /// The toy trainer writes a header, pauses, and then writes its 192 bytes of weights.
    fn await_torn_save(&self) -> bool {
        let is_torn = |entry: std::fs::DirEntry| {
            entry.file_name().as_bytes().starts_with(b"step_")
                && entry.metadata().is_ok_and(|file| file.len() < 192)
        };
        (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(5));
            std::fs::read_dir(self.run_dir())
                .into_iter()
                .flatten()
                .flatten()
                .any(is_torn)
        })
    }
}

fn kill(pid: i32) -> bool {
    Pid::from_raw(pid).is_some_and(|pid| rustix::process::kill_process(pid, Signal::KILL).is_ok())
}

fn restart(daemon: &str, seconds: u32) -> Result<bool> {
    let _turn = DAEMONS.lock().unwrap_or_else(PoisonError::into_inner);
    let stop = format!(
        "pid=$(cat {STATE}/run/{daemon}.pid); kill $pid; while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep .1; done"
    );
    let start = format!(
        "{daemon} >/dev/null 2>&1; until scontrol ping | grep -q UP && sacctmgr -n list cluster; do sleep .2; done"
    );
    cluster::as_root("login", &format!("{stop}; sleep {seconds}; {start}")).map(|_| true)
}
