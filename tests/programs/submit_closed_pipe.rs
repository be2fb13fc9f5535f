//! A submit whose stdout has no reader still queues, runs and waits, and exits with the true code.

use crate::closed_pipes::CLOSED_PIPE;
use crate::sandbox;

#[test]
fn the_debug_back_end_runs_the_job_and_exits_with_its_code() {
    let s = sandbox();
    let submit = "slurm-submit --backend debug -- bash -c 'touch ran; exit 7'";
    s.stderr(&format!("{CLOSED_PIPE}; {submit} >&3"), 7);
    assert!(s.has("ran"));
}

#[test]
fn every_job_of_a_call_is_queued_and_waited_for() {
    let s = sandbox();
    s.ok(r#"echo '{"command": ["true"]}' > jobs.jsonl
            echo '{"command": ["bash", "-c", "exit 7"]}' >> jobs.jsonl"#);
    let submit = format!("{CLOSED_PIPE}; slurm-submit --wait --json < jobs.jsonl >&3");
    let stderr = s.stderr(&submit, 7);
    assert!(!stderr.contains("stdout"), "{stderr}");
    assert_eq!(s.status("last", "state"), "finished\nfailed");
}

#[test]
fn a_resumed_job_is_queued_and_waited_for() {
    let s = sandbox();
    s.write("save", sandbox::SAVE);
    s.stderr("slurm-submit --wait -- bash -c './save 1; exit 7'", 7);
    let submit = "slurm-submit --resume-job local-1 --wait";
    s.stderr(&format!("{CLOSED_PIPE}; {submit} >&3"), 7);
    s.ok(&format!("{CLOSED_PIPE}; slurm-resume local-2 --submit >&3"));
    s.ends("local-3", "crashed: failed 7");
}
