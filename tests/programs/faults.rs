//! Faults that real Slurm will not produce on demand. The fakes replay its real words.

use crate::sandbox;
use crate::sandbox::Sandbox;

const TIMED_OUT: &str = "
    echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2
    exit 1";
const CONTROLLER_DOWN: &str = "
    echo 'slurm_load_jobs error: Unable to contact slurm controller (connect failure)' >&2
    exit 1";
const UNKNOWN_JOB: &str = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1";
const NO_ACCOUNTING: &str = "echo 'Slurm accounting storage is disabled' >&2; exit 1";

/// A line for a fake sbatch, which notes the path of the batch script.
const NOTE_SCRIPT: &str = r#"echo "${@: -1}" > ~/script"#;
/// That path, in a later fake.
const NOTED_SCRIPT: &str = "$(cat ~/script)";

/// Fakes a program whose calls [`take_calls`] lists.
fn fake_counted(s: &Sandbox, program: &str, script: &str) {
    s.fake(program, &format!("echo {program} >> ~/calls\n{script}"));
}

/// The programs that were called since the last time, with spaces between them.
fn take_calls(s: &Sandbox) -> String {
    let lines = s.ok("touch ~/calls; cat ~/calls; : > ~/calls");
    lines.replace('\n', " ")
}

/// A script that prints one row, with the separator that we ask Slurm for.
fn print_row(fields: &[&str]) -> String {
    format!("echo \"{}\"", fields.join("\x1f"))
}

/// A script that prints squeue's row for job 7, which is called `q` there.
fn squeue_row(state: &str, reason: &str) -> String {
    print_row(&[
        "7",
        "7",
        state,
        reason,
        "N/A",
        "0",
        "N/A",
        "5:00",
        "0",
        NOTED_SCRIPT,
        "q",
        "0",
    ])
}

/// What sacct says of job 7.
struct SacctRow {
    state: &'static str,
    name: &'static str,
    script: &'static str,
    partition: &'static str,
    /// Seconds since the epoch.
    submitted: u32,
}

impl SacctRow {
    /// The row of the job that the test submitted, which is called `stored` there.
    fn ours(state: &'static str) -> Self {
        Self {
            state,
            name: "stored",
            script: NOTED_SCRIPT,
            partition: "p",
            submitted: 0,
        }
    }

    /// The row of another job, which had the same id long ago.
    fn older_job(state: &'static str) -> Self {
        Self {
            script: "old.sh",
            submitted: 1_000_000,
            ..Self::ours(state)
        }
    }

    /// A script that prints the row.
    fn print(&self) -> String {
        print_row(&[
            "7",
            self.state,
            "0:0",
            self.name,
            "/",
            &format!("sbatch {}", self.script),
            self.partition,
            "",
            "",
            "00:05:00",
            "",
            "cpu=1",
            &self.submitted.to_string(),
        ])
    }
}

/// A sandbox in which a job called `own` has been submitted and got the id 7.
fn with_job_7() -> Sandbox {
    let s = sandbox();
    fake_counted(
        &s,
        "sbatch",
        &format!("{NOTE_SCRIPT}; echo 'a site banner'; echo 7"),
    );
    assert_eq!(s.ok("slurm-submit -J own -- true"), "7");
    assert_eq!(take_calls(&s), "sbatch");
    s
}

#[test]
fn after_a_timeout_submit_finds_its_job_rather_than_make_another() {
    let s = sandbox();
    fake_counted(&s, "sbatch", &format!("{NOTE_SCRIPT}; {TIMED_OUT}"));
    fake_counted(&s, "squeue", &squeue_row("PENDING", "Priority"));
    assert_eq!(s.ok("slurm-submit -- true"), "7");
    assert_eq!(take_calls(&s), "sbatch squeue");
}

#[test]
fn submit_tries_again_only_once_it_knows_that_there_is_no_job() {
    let s = sandbox();
    let times_out_once = format!(
        "if [ -e ~/tried ]; then echo 8; exit; fi
         touch ~/tried
         {TIMED_OUT}"
    );
    fake_counted(&s, "sbatch", &times_out_once);
    fake_counted(&s, "squeue", CONTROLLER_DOWN);
    s.says("slurm-submit -- true", 1, "may or may not be queued");
    assert_eq!(take_calls(&s), "sbatch squeue squeue squeue");

    fake_counted(&s, "squeue", "");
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
    let takes_one_small_array = r#"
        refuse() { echo "sbatch: error: $1" >&2; exit 1; }
        if grep -q 'array=0-4' "${@: -1}"; then
            refuse 'Batch job submission failed: Invalid job array specification'
        fi
        if [ -e ~/full ]; then refuse AssocMaxSubmitJobLimit; fi
        touch ~/full
        echo 7"#;
    s.fake("sbatch", takes_one_small_array);
    s.fake("scontrol", "echo 'MaxArraySize            = 3'");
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

/// The state of job 7 when squeue and sacct are these scripts.
fn state_given(squeue: &str, sacct: &str) -> String {
    let s = with_job_7();
    s.fake("squeue", squeue).fake("sacct", sacct);
    s.status("7", "state")
}

#[test]
fn status_is_right_whatever_slurm_remembers() {
    let queued = squeue_row("PENDING", "Resources");
    assert_eq!(state_given(&queued, ""), "pending");
    let unknown_state = squeue_row("HIBERNATING", "None");
    assert_eq!(state_given(&unknown_state, ""), "running");
    let failed = SacctRow::ours("FAILED").print();
    assert_eq!(state_given(CONTROLLER_DOWN, &failed), "pending");
    assert_eq!(state_given(UNKNOWN_JOB, NO_ACCOUNTING), "lost");

    let only_in_accounting = [
        (SacctRow::ours("CANCELLED by 4242"), "cancelled"),
        (SacctRow::ours("OUT_OF_MEMORY"), "failed"),
        (SacctRow::older_job("COMPLETED"), "lost"),
        (SacctRow::ours("RUNNING"), "lost"),
    ];
    for (row, state) in only_in_accounting {
        assert_eq!(
            state_given(UNKNOWN_JOB, &row.print()),
            state,
            "{}",
            row.state
        );
    }
}

#[test]
fn slurm_is_asked_twice_at_most_and_not_about_ended_runs() {
    let s = with_job_7();
    fake_counted(&s, "squeue", UNKNOWN_JOB);
    fake_counted(&s, "sacct", &SacctRow::ours("TIMEOUT").print());
    s.stderr("slurm-wait 7; true", 124);
    assert_eq!(take_calls(&s), "squeue sacct");

    s.ok("slurm-status");
    assert_eq!(take_calls(&s), "");

    s.fake("sbatch", "echo 8");
    s.ok("slurm-sweep n=1..50 -- true {n} | slurm-submit; slurm-status");
    assert_eq!(take_calls(&s), "squeue sacct");
}

#[test]
fn a_resumed_name_falls_back_from_sacct_to_the_record() {
    let s = with_job_7();
    s.fake("squeue", UNKNOWN_JOB);
    s.fake("sacct", &SacctRow::ours("FAILED").print());
    assert_eq!(s.ok("slurm-resume 7 --get name"), "stored_resumed_from_7");

    s.fake("sacct", &SacctRow::older_job("FAILED").print());
    s.says(
        "slurm-resume 7 --get name | grep -x own_resumed_from_7",
        0,
        "its own record",
    );

    // Accounting has such a row until it hears of the job's details.
    let placeholder = SacctRow {
        state: "FAILED",
        name: "allocation",
        script: "",
        partition: "",
        submitted: u32::MAX,
    };
    s.fake("sacct", &placeholder.print());
    s.fake("squeue", &squeue_row("FAILED", "NonZeroExitCode"));
    s.says(
        "slurm-resume 7 --get name | grep -x q_resumed_from_7",
        0,
        "the controller",
    );
}

#[test]
fn an_id_means_this_clusters_job_in_a_shared_home() {
    let s = sandbox();
    s.fake("sbatch", "echo 7").fake("squeue", CONTROLLER_DOWN);
    for cluster in ["a", "b"] {
        s.write(
            &format!("../{cluster}.conf"),
            format!("ClusterName={cluster}"),
        );
        s.ok(&format!(
            "SLURM_CONF=~/{cluster}.conf slurm-submit -J on-{cluster} -- true"
        ));
    }
    for (job, name) in [("7", "on-a"), ("7;b", "on-b"), ("last", "on-a")] {
        let on_cluster_a = format!("cd /; SLURM_CONF=~/a.conf slurm-status '{job}' --get name");
        assert_eq!(s.ok(&on_cluster_a), name, "{job}");
    }
    assert_eq!(s.ok("ls runs | wc -l"), "2");
}

/// A sandbox on cluster `a`, whose home also knows job 7 of cluster `b`, called `on-b`.
fn with_job_7_on_another_cluster() -> Sandbox {
    let s = sandbox();
    s.write("../a.conf", "ClusterName=a");
    s.write("../b.conf", "ClusterName=b");
    s.fake("sbatch", "echo 7");
    s.ok("SLURM_CONF=~/b.conf slurm-submit -J on-b -- true");
    fake_counted(&s, "sacct", NO_ACCOUNTING);
    s
}

#[test]
fn an_id_that_has_just_ended_here_never_means_another_clusters_job() {
    let s = with_job_7_on_another_cluster();
    s.ok("echo plain.sh > ~/script");
    s.fake("squeue", &squeue_row("COMPLETED", "None"));
    let record = s.json("SLURM_CONF=~/a.conf slurm-status 7 --json");
    assert_eq!(record.get("name"), None);
    assert_eq!(record["state"], "finished");
}

#[test]
fn finding_another_clusters_job_costs_one_call() {
    let s = with_job_7_on_another_cluster();
    fake_counted(&s, "squeue", UNKNOWN_JOB);
    s.ok("echo weights > runs/7/checkpoint.pth");
    let found = s.ok("SLURM_CONF=~/a.conf slurm-checkpoint 7");
    assert!(found.ends_with("runs/7/checkpoint.pth"), "{found}");
    assert_eq!(take_calls(&s), "squeue");
}
