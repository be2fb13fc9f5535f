//! Nodes on which the trainer or its check fails.

use slurmline_sim::{Fault, Scenario};

use crate::{ends, ends_on_both, one_attempt, reason};

/// A job on the first two of four nodes.
fn with_bad_nodes(nodes: &[u32], retries: u32, checks_nodes: bool) -> Scenario {
    let mut scenario = one_attempt();
    scenario.site.bad_nodes = nodes.to_vec();
    scenario.job.retries = retries;
    scenario.job.checks_nodes = checks_nodes;
    scenario
}

#[test]
fn a_host_that_fails_first_twice_is_left() {
    for resubmits in [false, true] {
        let mut scenario = with_bad_nodes(&[1], 3, false);
        scenario.job.resubmits = resubmits;
        for run in ends(&scenario, "crashed crashed finished: finished 0") {
            assert_eq!(run.excluded_nodes, ["n1"]);
        }
    }
}

#[test]
fn a_fault_that_follows_the_job_stops_it_and_blames_no_node() {
    for (retries, story) in [
        (9, "crashed crashed crashed crashed"),
        (2, "crashed crashed crashed"),
    ] {
        let mut scenario = with_bad_nodes(&[0, 1, 2], retries, false);
        scenario.job.nodes = 1;
        for run in ends(&scenario, &format!("{story}: failed 7")) {
            assert!(run.excluded_nodes.is_empty());
            assert!(reason(&run).contains("no node is to blame"));
        }
    }
}

#[test]
fn a_job_that_cannot_leave_spends_its_retries_where_it_is() {
    let mut scenario = with_bad_nodes(&[1], 3, false);
    scenario.site.spare_nodes = 0;
    for run in ends_on_both(&scenario, "crashed crashed crashed crashed: failed 7") {
        assert!(run.excluded_nodes.is_empty());
    }
}

#[test]
fn one_restart_leaves_all_nodes_that_fail_the_check_and_spends_no_retry() {
    let scenario = with_bad_nodes(&[0, 1], 0, true);
    for run in ends(&scenario, "bad-node finished: finished 0") {
        assert_eq!(run.excluded_nodes, ["n0", "n1"]);
    }
}

#[test]
fn a_controller_that_is_down_only_delays_the_move() {
    let mut scenario = with_bad_nodes(&[1], 0, true);
    scenario.faults = vec![(0.0, Fault::ControllerDown(50))];
    ends(&scenario, "bad-node finished: finished 0");
}

#[test]
fn a_check_that_fails_everywhere_stops_the_job_and_blames_no_node() {
    let mut scenario = with_bad_nodes(&Vec::from_iter(0..50), 0, true);
    scenario.site.spare_nodes = 48;
    for run in ends(
        &scenario,
        &format!("{}: failed 1", ["bad-node"; 5].join(" ")),
    ) {
        assert!(run.excluded_nodes.is_empty());
    }
    scenario.site.spare_nodes = 0;
    let runs = ends_on_both(&scenario, "bad-node: failed 1");
    assert!(reason(&runs[0]).contains("cannot leave n0, n1"));
}
