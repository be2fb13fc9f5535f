//! Only Slurm's own lines say why a step ended.

use crate::sandbox;

#[test]
fn a_task_prolog_that_speaks_of_node_failures_is_no_node_failure() {
    let s = sandbox();
    s.write(
        "prolog",
        "#!/bin/bash\necho 'print report node failures to us'\n\
         echo 'report node failures to us' >&2",
    );
    let id = s.ok("slurm-submit --srun=--task-prolog=$PWD/prolog -- sleep 1");
    s.ends(&id, "finished: finished 0");
    s.ok("grep -r 'report node failures to us' runs");
}
