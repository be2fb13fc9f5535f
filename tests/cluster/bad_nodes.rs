//! Leaving nodes on which the trainer or its check fails.

use crate::sandbox::Sandbox;
use crate::spare_nodes::SpareNodes;
use crate::{THIRD_NODE, field, sandbox, take_turn};

/// `./probe` fails on the nodes that have a file `bad-NODE`, and hangs on those with `stuck-NODE`.
fn with_probe() -> Sandbox {
    let s = sandbox();
    s.script(
        "probe",
        "[ ! -e stuck-$SLURMD_NODENAME ] || sleep 600
         [ ! -e bad-$SLURMD_NODENAME ] || { echo GPU 3 is lost; exit 7; }",
    );
    s
}

fn excluded(s: &Sandbox, id: &str) -> Vec<String> {
    let record = s.json(&format!("slurm-status {id} --json"));
    let exclusions = record["excluded_nodes"].as_array().into_iter().flatten();
    let node = |it: &serde_json::Value| it["node"].as_str().unwrap().to_owned();
    exclusions.map(node).collect()
}

#[test]
fn a_trainer_that_fails_twice_on_one_node_leaves_it_and_a_resume_stays_off_it() {
    let (s, nodes) = (with_probe(), SpareNodes::take(3));
    let [unwanted, bad, good] = &nodes.names[..] else {
        unreachable!()
    };
    s.write(&format!("bad-{bad}"), "");
    let submit = format!(
        "slurm-submit -p {} --sbatch=--exclude={unwanted}",
        nodes.partition
    );
    for restart in ["requeue", "resubmit"] {
        let id = s.ok(&format!(
            "{submit} --restart {restart} --retries 3 -- ./probe"
        ));
        s.ends(&id, "crashed crashed finished: finished 0");
        assert_eq!(s.status(&id, "attempts.2.nodes"), *good);
        assert_eq!(excluded(&s, &id), [bad.as_str()]);
        s.ok(&format!(
            "slurm-status {id} | grep 'excluded {bad}: it failed first twice'"
        ));
        s.until(&format!("test -z \"$(squeue -h -p {})\"", nodes.partition));
    }
    let resumed = s.ok("slurm-resume last --force --fresh | slurm-submit");
    s.ends(&resumed, "finished: finished 0");
    let list = field(&s, &resumed, "ExcNodeList");
    let list = s.ok(&format!("scontrol show hostnames {list}"));
    assert_eq!(list, format!("{unwanted}\n{bad}"));
}

#[test]
fn a_fault_that_follows_the_job_blames_no_node() {
    let s = sandbox();
    let id = s.ok("slurm-submit --retries 9 -- false");
    s.ends(&id, "crashed crashed crashed crashed: failed 1");
    assert_ne!(
        s.status(&id, "attempts.0.nodes"),
        s.status(&id, "attempts.3.nodes")
    );
    assert!(excluded(&s, &id).is_empty());
}

#[test]
fn nodes_that_fail_or_hang_in_the_check_are_left_and_no_retry_is_spent() {
    let (s, nodes) = (with_probe(), SpareNodes::take(4));
    s.write(&format!("bad-{}", nodes.names[0]), "");
    s.write(&format!("stuck-{}", nodes.names[1]), "");
    let id = s.ok(&format!(
        "slurm-submit -p {} -N 2 --ntasks-per-node 2 --node-check ./probe --node-check-timeout 10s \
         -- bash -c 'echo $SLURMD_NODENAME >> trained'",
        nodes.partition
    ));
    s.ends(&id, "bad-node finished: finished 0");
    assert_eq!(excluded(&s, &id), nodes.names[..2]);
    assert_eq!(s.ok("sort -u trained"), nodes.names[2..].join("\n"));
    assert!(
        s.status(&id, "excluded_nodes.0.reason")
            .contains("GPU 3 is lost")
    );
    assert!(
        s.status(&id, "excluded_nodes.1.reason")
            .contains("more than 10s")
    );
}

#[test]
fn a_node_that_the_job_cannot_do_without_is_not_excluded() {
    let s = with_probe();
    s.write("bad-n1", "");
    let mut jobs = Vec::new();
    for (options, why) in [
        ("-w n1", "--nodelist names n1"),
        ("-N 2", "too few other nodes"),
        ("-N 2 --sbatch=--no-requeue", "--restart resubmit"),
    ] {
        let checked = s.ok(&format!(
            "slurm-submit {options} --node-check ./probe -- true"
        ));
        let retried = s.ok(&format!("slurm-submit {options} --retries 2 -- ./probe"));
        jobs.push((checked, retried, why));
    }
    for (checked, retried, why) in jobs {
        s.ends(&checked, "bad-node: failed 1");
        assert!(s.status(&checked, "reason").contains(why));
        s.ends(&retried, "crashed crashed crashed: failed 7");
        assert!(excluded(&s, &checked).is_empty() && excluded(&s, &retried).is_empty());
    }
}

#[test]
fn a_job_that_names_one_of_its_nodes_leaves_the_other() {
    let s = with_probe();
    s.write("bad-n2", "");
    let _turn = take_turn(&THIRD_NODE);
    let id = s.ok("slurm-submit -p whole -N 2 -w n1 --node-check ./probe -- true");
    s.ok(&format!("slurm-wait {id}"));
    let last = s.ok(&format!(
        "slurm-status {id} --json | jq -r '.attempts[-1].nodes'"
    ));
    assert_eq!(last, "n[1,3]");
}

#[test]
fn a_node_whose_own_disk_is_full_is_left() {
    let s = sandbox();
    s.script(
        "train",
        "echo $SLURMD_NODENAME >> nodes
         [ $SLURMD_NODENAME != $(head -1 nodes) ] || { echo No space left on device; exit 1; }",
    );
    let id = s.ok("slurm-submit --retries 1 -- ./train");
    s.ends(&id, "infrastructure infrastructure finished: finished 0");
}
