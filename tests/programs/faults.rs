//! Faults that real Slurm will not produce on demand. The fakes replay its real words.

use crate::sandbox;
use crate::sandbox::Sandbox;

const TIMED_OUT: &str = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1";
const DOWN: &str = "echo 'slurm_load_jobs error: Unable to contact slurm controller (connect failure)' >&2; exit 1";
const UNKNOWN: &str = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1";

fn logged(s: &Sandbox, program: &str, script: &str) {
    s.fake(program, &format!("echo {program} >> ~/calls\n{script}"));
}

fn calls(s: &Sandbox) -> String {
    s.ok("touch ~/calls; cat ~/calls; : > ~/calls")
        .replace('\n', " ")
}

/// A row about job 7, whose script is the last that sbatch was given.
fn squeue_row(state: &str, reason: &str) -> String {
    format!(
        "printf '7\x1f7\x1f{state}\x1f{reason}\x1fN/A\x1f0\x1fN/A\x1f5:00\x1f0\x1f%s\x1fq\x1f0\n' \"$(cat ~/script)\""
    )
}

fn sacct_row(state: &str, line: &str, submitted: u64) -> String {
    format!(
        "printf '7\x1f{state}\x1f0:0\x1fstored\x1f/\x1fsbatch %s\x1fp\x1f\x1f\x1f00:05:00\x1f\x1fcpu=1\x1f{submitted}\n' \"{line}\""
    )
}

fn with_job_7() -> Sandbox {
    let s = sandbox();
    logged(
        &s,
        "sbatch",
        "echo \"${@: -1}\" > ~/script; echo 'a site banner'; echo 7",
    );
    assert_eq!(s.ok("slurm-submit -J own -- true"), "7");
    assert_eq!(calls(&s), "sbatch");
    s
}

#[test]
fn after_a_timeout_submit_finds_its_job_rather_than_make_another() {
    let s = sandbox();
    logged(
        &s,
        "sbatch",
        &format!("echo \"${{@: -1}}\" > ~/script; {TIMED_OUT}"),
    );
    logged(&s, "squeue", &squeue_row("PENDING", "Priority"));
    assert_eq!(s.ok("slurm-submit -- true"), "7");
    assert_eq!(calls(&s), "sbatch squeue");
}

#[test]
fn submit_tries_again_only_once_it_knows_that_there_is_no_job() {
    let s = sandbox();
    logged(
        &s,
        "sbatch",
        &format!("[ -e ~/tried ] && exec bash -c 'echo 8'; touch ~/tried; {TIMED_OUT}"),
    );
    logged(&s, "squeue", DOWN);
    s.says("slurm-submit -- true", 1, "may or may not be queued");
    assert_eq!(calls(&s), "sbatch squeue squeue squeue");
    logged(&s, "squeue", "");
    assert_eq!(s.ok("rm ~/tried; slurm-submit -- true"), "8");
}

#[test]
fn a_rejected_job_leaves_nothing() {
    let s = sandbox();
    s.fake(
        "sbatch",
        "echo 'sbatch: error: invalid partition specified: x' >&2; exit 1",
    );
    s.says("slurm-submit -p x -- true", 1, "invalid partition");
    assert_eq!(s.ok("ls -A; slurm-status --all"), "");
}

#[test]
fn when_a_later_part_is_rejected_the_rest_can_be_submitted_without_doubles() {
    let s = sandbox();
    s.fake("scontrol", "echo 'MaxArraySize            = 3'");
    let limits = "grep -q 'array=0-4' \"${@: -1}\" && { echo 'sbatch: error: Batch job submission failed: Invalid job array specification' >&2; exit 1; }";
    s.fake("sbatch", &format!("{limits}\n[ -e ~/full ] && {{ echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1; }}; touch ~/full; echo 7"));
    s.says(
        "slurm-sweep n=1..5 -- true {n} | slurm-submit > ids",
        1,
        "submit the other 2 jobs with",
    );
    assert_eq!(s.read("ids"), "7_0\n7_1\n7_2\n");
    assert_eq!(
        s.ok("rm ~/full; slurm-submit - --get params.n < runs/.slurmline/unsubmitted-*"),
        "4\n5"
    );
}

#[test]
fn status_is_right_whatever_slurm_remembers() {
    let ours = "$(cat ~/script)";
    let disabled = "echo 'Slurm accounting storage is disabled' >&2; exit 1".to_owned();
    let cases = [
        (squeue_row("PENDING", "Resources"), String::new(), "pending"),
        (squeue_row("HIBERNATING", "None"), String::new(), "running"),
        (DOWN.into(), sacct_row("FAILED", ours, 0), "pending"),
        (
            UNKNOWN.into(),
            sacct_row("CANCELLED by 4242", ours, 0),
            "cancelled",
        ),
        (
            UNKNOWN.into(),
            sacct_row("OUT_OF_MEMORY", ours, 0),
            "failed",
        ),
        (
            UNKNOWN.into(),
            sacct_row("COMPLETED", "old.sh", 1_000_000),
            "lost",
        ),
        (UNKNOWN.into(), sacct_row("RUNNING", ours, 0), "lost"),
        (UNKNOWN.into(), disabled, "lost"),
    ];
    for (squeue, sacct, state) in cases {
        let s = with_job_7();
        s.fake("squeue", &squeue).fake("sacct", &sacct);
        assert_eq!(
            s.ok("slurm-status 7 --get state"),
            state,
            "{squeue} {sacct}"
        );
    }
}

#[test]
fn slurm_is_asked_twice_at_most_and_not_about_ended_runs() {
    let s = with_job_7();
    logged(&s, "squeue", UNKNOWN);
    logged(&s, "sacct", &sacct_row("TIMEOUT", "$(cat ~/script)", 0));
    s.stderr("slurm-wait 7; true", 124);
    assert_eq!(calls(&s), "squeue sacct");
    s.ok("slurm-status");
    assert_eq!(calls(&s), "");
    s.fake("sbatch", "echo 8")
        .ok("slurm-sweep n=1..50 -- true {n} | slurm-submit; slurm-status");
    assert_eq!(calls(&s), "squeue sacct");
}

#[test]
fn a_resumed_name_falls_back_from_sacct_to_the_record() {
    let s = with_job_7();
    s.fake("squeue", UNKNOWN)
        .fake("sacct", &sacct_row("FAILED", "$(cat ~/script)", 0));
    assert_eq!(s.ok("slurm-resume 7 --get name"), "stored_resumed_from_7");
    s.fake("sacct", &sacct_row("FAILED", "old.sh", 1_000_000));
    s.says(
        "slurm-resume 7 --get name | grep -x own_resumed_from_7",
        0,
        "its own record",
    );
    s.fake("squeue", &squeue_row("FAILED", "NonZeroExitCode"));
    s.fake(
        "sacct",
        &sacct_row("FAILED", "", u32::MAX.into())
            .replace("stored", "allocation")
            .replace("\x1fp\x1f", "\x1f\x1f"),
    );
    s.says(
        "slurm-resume 7 --get name | grep -x q_resumed_from_7",
        0,
        "the controller",
    );
}

#[test]
fn an_id_means_this_clusters_job_in_a_shared_home() {
    let s = sandbox();
    s.fake("sbatch", "echo 7")
        .fake("squeue", DOWN)
        .write("../a.conf", "ClusterName=a")
        .write("../b.conf", "ClusterName=b");
    s.ok("for cluster in a b; do SLURM_CONF=~/$cluster.conf slurm-submit -J on-$cluster -- true; done");
    assert_eq!(
        s.ok(
            "cd /; export SLURM_CONF=~/a.conf; for job in 7 '7;b' last; do slurm-status $job --get name; done"
        ),
        "on-a\non-b\non-a"
    );
    assert_eq!(s.ok("ls runs | wc -l"), "2");
}
