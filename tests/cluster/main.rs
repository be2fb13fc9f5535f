//! End-to-end tests on the real test cluster, as an unprivileged user. They run side by side.

#[path = "../both/mod.rs"]
mod both;
#[path = "../sandbox.rs"]
mod sandbox;

mod by_hand;
mod interruptions;
mod manual;
mod recipes;
mod slurm;

use sandbox::Sandbox;

fn sandbox() -> Sandbox {
    Sandbox::on_cluster()
}

/// What `scontrol show job` says of one of a job's fields.
fn field(s: &Sandbox, job: &str, name: &str) -> String {
    let shown = s.ok(&format!("scontrol show job {job}"));
    let value = shown
        .split_whitespace()
        .find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_default().to_owned()
}

/// Slurm's word for the job, once it is over.
fn slurms_verdict(s: &Sandbox, job: &str) -> String {
    s.until(&format!("test -z \"$(squeue -h -j {job})\""));
    format!(
        "{} {}",
        field(s, job, "JobState"),
        field(s, job, "ExitCode")
    )
}
