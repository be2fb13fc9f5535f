//! Data on a node's own disk.

use crate::sandbox;
use crate::sandbox::Sandbox;

#[test]
fn ranks_share_one_copy_which_a_retry_reuses_and_the_end_removes() {
    let s = sandbox();
    s.write("set/a/one", "1");
    // Each rank notes the contents of both copies and the inode of the first.
    s.script(
        "train",
        "echo $(cat $1/a/one $2/a/one) $(stat -c %i $1/a/one) >> seen
         until [ $(wc -l < seen) -ge 3 ]; do sleep .1; done
         [ $SLURMLINE_ATTEMPT = 1 ]",
    );
    s.ok("tar czf set.tgz -C set .");
    s.ok(
        "slurm-submit --ntasks-per-node 3 --retries 1 --stage-dir ~/disk \
          --stage d=set --unpack t=set.tgz --wait -- ./train {stage.d} {stage.t}",
    );
    assert_eq!(s.ok("wc -l < seen"), "6");
    assert_eq!(s.ok("sort -u seen | cut -d' ' -f1"), "11");
    assert_eq!(s.ok("find ~/disk -mindepth 2"), "");
}

/// Submits a job that stages `set` in `~/disk` on the first node, and returns its id. Once there is
/// a file `killed`, no supervisor starts that could clean up.
fn submit_with_staging(s: &Sandbox, script: &str) -> String {
    s.ok(&format!(
        "slurm-submit -w n1 --setup 'export SUPERVISOR=$$; test ! -e killed' \
         --stage-dir ~/disk --stage d=set -- bash -c '{script}'"
    ))
}

#[test]
fn a_cancel_removes_the_copy_and_the_next_staging_removes_what_a_kill_left() {
    let s = sandbox();
    s.write("set/one", "1").write("../disk/mine", "kept");
    let count_copies = "find ~/disk -name one | wc -l";

    let cancelled = submit_with_staging(&s, "echo ready; sleep 600");
    s.until_logged(&cancelled, "ready");
    assert_eq!(s.ok(count_copies), "1");
    s.ok(&format!("slurm-cancel {cancelled}"));
    s.stderr(&format!("slurm-wait {cancelled}"), 1);
    assert_eq!(s.ok(count_copies), "0");

    let killed = submit_with_staging(
        &s,
        "touch killed; kill -STOP $PPID; kill -9 $SUPERVISOR $PPID",
    );
    s.says(&format!("slurm-wait {killed}"), 1, "--setup");
    s.ok("rm killed");
    if s.on_cluster {
        s.until(&format!("test -z \"$(squeue -h -j {killed})\""));
    }
    assert_eq!(s.ok(count_copies), "1");

    let next = submit_with_staging(&s, "true");
    s.ends(&next, "finished: finished 0");
    assert_eq!(s.ok("find ~/disk -type f -printf '%f'"), "mine");
}
