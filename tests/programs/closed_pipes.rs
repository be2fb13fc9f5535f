//! A reader that goes away, as `head` does, silences a program and never changes its exit code.

use crate::sandbox;

/// Opens file descriptor 3 on a pipe whose reader has already gone.
pub const CLOSED_PIPE: &str = "exec 3> >(true); while (echo >&3) 2> /dev/null; do sleep .01; done";

/// A command that runs until the file `go` exists.
const UNTIL_GO: &str = "bash -c 'echo started; until [ -e ~/go ]; do sleep .05; done'";

#[test]
fn wait_exits_with_the_code_of_a_job_that_failed_before_the_reader_went() {
    let s = sandbox();
    s.ok("slurm-submit -- bash -c 'exit 7'");
    s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let pipeline = "slurm-wait local-1 local-2 | { head -1; exec <&-; touch ~/go; }";
    let stderr = s.stderr(pipeline, 7);
    assert!(!stderr.contains("error:"), "{stderr}");
}

#[test]
fn wait_goes_on_waiting_for_a_job_that_fails_after_the_reader_went() {
    let s = sandbox();
    s.ok("slurm-submit --wait -- true; slurm-submit -- bash -c 'sleep 1; exit 7'");
    s.stderr(&format!("{CLOSED_PIPE}; slurm-wait local-1 local-2 >&3"), 7);
}

#[test]
fn submit_waits_and_exits_with_the_code_of_its_job() {
    let s = sandbox();
    for flag in ["--wait", "--follow"] {
        for code in [0, 7] {
            let submit = format!("slurm-submit {flag} -- bash -c 'echo hello; exit {code}'");
            s.stderr(&format!("{CLOSED_PIPE}; {submit} >&3"), code);
            s.stderr(&format!("{CLOSED_PIPE}; {submit} >&3 2>&3"), code);
        }
    }
}

#[test]
fn a_program_that_only_prints_stops_even_if_it_has_nothing_new_to_print() {
    let s = sandbox();
    let id = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    s.until_logged(&id, "started");
    for program in ["slurm-logs -f", "slurm-status --watch"] {
        let pipeline = format!("timeout 4 {program} {id} | head -1");
        assert_eq!(s.stderr(&pipeline, 0), "", "{program}");
    }
    s.ok(&format!("touch ~/go; slurm-wait {id}"));
}
