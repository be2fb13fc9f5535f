//! Nodes that Slurm has given up, and whose processes run on or come back.

use crate::sandbox;
use crate::sandbox::Sandbox;
use crate::spare_nodes::SpareNodes;

/// It overwrites `weights` with its attempt's number, notes any signal, and ends on `go`.
const TRAINER: &str = r#"
    for signal in USR1 USR2 TERM; do
        trap "echo $signal >> signals$SLURMLINE_ATTEMPT.$RANK" $signal
    done
    echo $$ > pid$SLURMLINE_ATTEMPT.$RANK
    echo "attempt $SLURMLINE_ATTEMPT trains"
    until [ $SLURMLINE_ATTEMPT != 0 -a -e go ]; do
        [ $RANK != 0 ] || echo $SLURMLINE_ATTEMPT > $SLURMLINE_RUN_DIR/weights
        sleep .2
    done"#;

/// Submits [`TRAINER`] to the first of `nodes`, and waits until all its ranks train.
fn train_on(s: &Sandbox, nodes: &SpareNodes, count: usize) -> String {
    s.script("train", TRAINER);
    let partition = &nodes.partition;
    let id = s.ok(&format!(
        "slurm-submit -p {partition} -N {count} -- ./train"
    ));
    for rank in 0..count {
        until_file(s, &format!("pid0.{rank}"));
    }
    id
}

/// The test itself sees the files past any cache.
fn until_file(s: &Sandbox, name: &str) {
    s.until(&format!("test -s {}", s.project().join(name).display()));
}

fn is_dead(s: &Sandbox, pid_file: &str) -> String {
    let pid = s.read(pid_file);
    format!("! grep -qs '^State:.[RSDT]' /proc/{}/status", pid.trim())
}

fn assert_new_attempt_finishes_alone(s: &Sandbox, id: &str) {
    s.write("go", "");
    s.ok(&format!("slurm-wait {id}"));
    assert_eq!(s.status(id, "attempts.0.end"), "node-failure");
    assert_ne!(s.read(&format!("runs/{id}/weights")), "0\n");
}

#[test]
fn a_head_node_that_is_cut_off_stops_before_the_next_attempt_and_does_no_harm_when_it_returns() {
    let (s, nodes) = (sandbox(), SpareNodes::take(2));
    let id = train_on(&s, &nodes, 1);
    nodes.cut_off(0);
    nodes.set_down(0);
    until_file(&s, "pid1.0");
    s.ok(&is_dead(&s, "pid0.0"));
    assert!(!s.has("signals0.0"));
    nodes.reconnect(0);
    nodes.resume(0);
    nodes.until_only_daemons_run_on(0);
    assert_new_attempt_finishes_alone(&s, &id);
    s.ends(&id, "node-failure finished: finished 0");
}

#[test]
fn a_rank_that_is_cut_off_from_its_supervisor_stops_although_its_caches_are_stale() {
    let (s, nodes) = (Sandbox::with_stale_caches(), SpareNodes::take(3));
    let id = train_on(&s, &nodes, 2);
    nodes.cut_off(1);
    nodes.set_down(1);
    until_file(&s, "pid1.1");
    s.ok(&is_dead(&s, "pid0.1"));
    assert!(!s.has("signals0.1"));
    s.ok(&format!("slurm-cancel {id}"));
}

#[test]
fn a_frozen_head_node_is_killed_with_no_warning_when_it_thaws_and_the_job_goes_on() {
    let (s, nodes) = (sandbox(), SpareNodes::take(2));
    let id = train_on(&s, &nodes, 1);
    nodes.freeze(0);
    // Slurm would queue its requests to a frozen node, and the first is a TERM for every process.
    nodes.cut_off(0);
    nodes.set_down(0);
    until_file(&s, "pid1.0");
    let history = format!("runs/{id}/slurmline/history.jsonl");
    let before = s.read(&history);
    nodes.thaw(0);
    s.until(&is_dead(&s, "pid0.0"));
    s.until("grep -q 'a later attempt of this job has started' runs/.slurmline/*/batch.log");
    assert!(!s.has("signals0.0"));
    assert_eq!(s.read(&history), before);
    nodes.reconnect(0);
    nodes.resume(0);
    nodes.until_only_daemons_run_on(0);
    assert_new_attempt_finishes_alone(&s, &id);
}

#[test]
fn a_node_that_is_set_down_and_returns_at_once_is_not_drained() {
    let (s, nodes) = (sandbox(), SpareNodes::take(1));
    let id = train_on(&s, &nodes, 1);
    nodes.set_down(0);
    nodes.resume(0);
    s.until(&format!(
        "test -s pid1.0 || squeue -h -j {id} -o %r | grep -i held"
    ));
    assert_eq!(s.ok(&format!("squeue -h -j {id} -o %T")), "RUNNING");
    assert_new_attempt_finishes_alone(&s, &id);
    let reasons = s.ok(&format!("sinfo -h -R -n {}", nodes.names[0]));
    assert_eq!(reasons, "");
}

#[test]
fn a_set_up_that_fails_on_a_node_that_was_given_up_does_not_end_the_job() {
    let (s, nodes) = (sandbox(), SpareNodes::take(2));
    s.script(
        "prepare",
        "[ -z $SLURM_RESTART_COUNT ] || exit 0
         echo $PPID > shell; until [ -e fail ]; do sleep .2; done; exit 1",
    );
    s.script("train", "echo $$ > pid; until [ -e go ]; do sleep .2; done");
    let partition = &nodes.partition;
    let id = s.ok(&format!(
        "slurm-submit -p {partition} --setup ./prepare -- ./train"
    ));
    until_file(&s, "shell");
    nodes.cut_off(0);
    nodes.set_down(0);
    until_file(&s, "pid");
    s.write("fail", "");
    s.until(&is_dead(&s, "shell"));
    assert_eq!(s.status(&id, "state"), "running");
    s.write("go", "");
    s.ends(&id, "finished: finished 0");
}

#[test]
fn a_node_that_cannot_be_reached_at_the_launch_has_failed() {
    let (s, nodes) = (sandbox(), SpareNodes::take(2));
    let id = s.ok(&format!(
        "slurm-submit -p {} -N 2 --setup 'echo > waits; until [ -e go ]; do sleep .2; done' -- true",
        nodes.partition
    ));
    until_file(&s, "waits");
    nodes.cut_off(1);
    s.write("go", "");
    s.until(&format!("slurm-status {id} --get attempts.0.end | grep ."));
    assert_eq!(s.status(&id, "attempts.0.end"), "node-failure");
}
