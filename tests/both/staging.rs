//! Data on a node's own disk.

use crate::sandbox;
use crate::sandbox::Sandbox;

fn disk(s: &Sandbox) -> String {
    s.home().join("disk").display().to_string()
}

#[test]
fn ranks_share_one_copy_which_a_retry_reuses_and_the_end_removes() {
    let s = sandbox();
    s.write("set/a/one", "1").write("train", "#!/bin/bash\necho $(cat $1/a/one $2/a/one) $(stat -c %i $1/a/one) >> seen\nuntil [ $(wc -l < seen) -ge 3 ]; do sleep .1; done\n[ $SLURMLINE_ATTEMPT = 1 ]");
    s.ok(&format!(
        "tar czf set.tgz -C set .; slurm-submit --ntasks-per-node 3 --retries 1 --stage-dir {} --stage d=set --unpack t=set.tgz --wait -- ./train {{stage.d}} {{stage.t}}",
        disk(&s)
    ));
    assert_eq!(s.ok("wc -l < seen; sort -u seen | cut -d' ' -f1"), "6\n11");
    assert_eq!(s.ok("find ~/disk -mindepth 2"), "");
}

#[test]
fn a_cancel_removes_the_copy_and_the_next_staging_sweeps_up_after_a_kill() {
    let s = sandbox();
    s.write("set/one", "1").write("../disk/mine", "kept");
    let submit = |script: &str| {
        s.ok(&format!(
            "slurm-submit -w n1 --setup 'export TOP=$$' --stage-dir {} --stage d=set -- bash -c '{script}'",
            disk(&s)
        ))
    };
    let cancelled = submit("echo ready; sleep 600");
    s.until_logged(&cancelled, "ready");
    s.stderr(
        &format!("slurm-cancel {cancelled}; slurm-wait {cancelled}"),
        1,
    );
    assert_eq!(s.ok("find ~/disk -name one"), "");

    s.ends(&submit("kill -9 $PPID $TOP"), "crashed: failed 137");
    assert_eq!(s.ok("find ~/disk -name one | wc -l"), "1");
    s.ends(&submit("true"), "finished: finished 0");
    assert_eq!(s.ok("find ~/disk -type f -printf '%f'"), "mine");
}
