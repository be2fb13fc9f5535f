//! What is found out about nodes and ranks: by `--node-check`, and at a stall.

use crate::sandbox;

#[test]
fn the_check_runs_once_on_a_node_before_each_attempt_and_leaves_nothing_behind() {
    let s = sandbox();
    let check =
        "echo noise; echo {job_id} $KEY $SLURMLINE_ATTEMPT >> checks; sleep 600 & echo $! > pid";
    s.script(
        "train",
        "! grep -qs '^State:.[RS]' /proc/$(cat pid)/status || echo left behind
         [ $SLURMLINE_ATTEMPT = 1 ]",
    );
    let id = s.ok(&format!(
        "slurm-submit --ntasks-per-node 2 --retries 1 --env KEY=v --node-check '{check}' -- ./train"
    ));
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(s.read("checks"), "{job_id} v 0\n{job_id} v 1\n");
    assert_eq!(s.output(&id), "");
}

#[test]
fn a_stall_names_the_rank_that_went_quiet_first_and_its_state() {
    let s = sandbox();
    s.script(
        "train",
        "echo step 1
         [ $RANK != 1 ] || { touch stopped; kill -STOP $$; }
         until [ -e stopped ]; do sleep .1; done
         sleep .1; echo step 2; exec sleep 600",
    );
    let id = s.ok("slurm-submit --ntasks-per-node 3 --stall-timeout 5s -- ./train");
    s.ends(&id, "stalled: failed 1");
    let reason = s.status(&id, "reason");
    assert!(reason.contains("rank 1 on ") && reason.ends_with("quiet first, and is stopped"));
    let record = s.json(&format!("slurm-status {id} --json"));
    let ranks = &record["attempts"][0]["stalled_ranks"];
    assert_eq!(ranks[2]["state"], "sleeping");
    assert!(ranks[1]["last_output"].as_f64().unwrap() < ranks[2]["last_output"].as_f64().unwrap());
}
