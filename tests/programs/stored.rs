//! What users stored with a released version opens in every later one. The fixtures never change.

use crate::sandbox;

#[test]
fn a_run_directory_of_format_1_is_read_and_resumed() {
    let s = sandbox();
    s.copy("tests/fixtures/format-1/run", "old");
    s.ends("old", "timeout crashed: failed 3");
    assert_eq!(
        s.ok("slurm-logs old --attempt 1 -n 1; slurm-status old --get attempts.1.failure.rank"),
        "lr 1e-3 from step_1.ckpt\n0"
    );
    // The directory that it was submitted from, and its run root, are not on this machine.
    s.ok("slurm-resume old --run-dir new/%j | sed \"s,\\\"cwd\\\":\\\"/tmp/format-1,\\\"cwd\\\":\\\"$PWD,\" | slurm-submit --wait");
    assert_eq!(
        s.ok("slurm-logs last -n 1; slurm-status last --get name"),
        "lr 1e-3 from step_2.ckpt\nfixture_resumed_from_local-1"
    );
}

#[test]
fn replacing_the_programs_does_not_touch_a_queued_job() {
    let s = sandbox();
    s.ok("mkdir ~/release; cp -L ~/bin/slurm-submit ~/bin/slurm-run ~/release");
    let gate = s.ok("slurm-submit -- bash -c 'until [ -e go ]; do sleep .1; done'");
    let id = s.ok(&format!(
        "~/release/slurm-submit --after {gate} -- true; echo broken > ~/release/slurm-run; touch go"
    ));
    s.ends(&id, "finished: finished 0");
}
