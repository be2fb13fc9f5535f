//! End-to-end tests on the real test cluster, as an unprivileged user. They run side by side.

#![allow(clippy::unwrap_used, reason = "a panic in a helper fails its test")]

#[path = "../both/mod.rs"]
mod both;
#[path = "../sandbox.rs"]
mod sandbox;

mod bad_nodes;
mod by_hand;
mod disturbances;
mod here;
mod interruptions;
mod manual;
mod notices;
mod one_writer;
mod other_cluster;
mod recipes;
mod resubmitting;
mod sbatch_options;
mod sbatch_scripts;
mod site_rules;
mod slurm;
mod spare_nodes;
mod stale_caches;
mod teams;

use std::sync::{Mutex, MutexGuard, PoisonError};

use sandbox::Sandbox;

/// Held by a test that uses n3, which some of them set down.
static THIRD_NODE: Mutex<()> = Mutex::new(());

/// Held by a test with a job that can be preempted, since Slurm may preempt more than it has to.
static PREEMPTIBLE: Mutex<()> = Mutex::new(());

fn sandbox() -> Sandbox {
    Sandbox::on_cluster()
}

/// Waits until no other test holds `resource`, even if the last one that did has failed.
fn take_turn(resource: &'static Mutex<()>) -> MutexGuard<'static, ()> {
    resource.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Preempts `job` with an urgent one that needs the `token` which it holds on its first node.
fn preempt(s: &Sandbox, job: &str, token: &str) {
    let node = field(s, job, "BatchHost");
    s.ok(&format!(
        "sbatch -o /dev/null -p urgent -w {node} --gres {token}:1 --wrap true"
    ));
}

/// What `scontrol show job` says of one of a job's fields; empty if it does not show it.
fn field(s: &Sandbox, job: &str, name: &str) -> String {
    let shown = s.ok(&format!("scontrol show job {job}"));
    let prefix = format!("{name}=");
    for word in shown.split_whitespace() {
        if let Some(value) = word.strip_prefix(&prefix) {
            return value.to_owned();
        }
    }
    String::new()
}

/// Waits until the job has left the queue, and returns Slurm's state and exit code for it.
fn slurms_verdict(s: &Sandbox, job: &str) -> String {
    s.until(&format!("test -z \"$(squeue -h -j {job})\""));
    let state = field(s, job, "JobState");
    let exit_code = field(s, job, "ExitCode");
    format!("{state} {exit_code}")
}
