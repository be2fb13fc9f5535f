//! What still works where no thread can be started, as under a site's limit on processes.

use crate::sandbox;

/// No thread can have a stack of this size. Unlike a limit on processes, that also holds for root.
const NO_THREADS: &str = "RUST_MIN_STACK=1000000000000000000";

#[test]
fn many_checkpoints_are_found_without_threads() {
    let s = sandbox();
    s.ok("mkdir out; for step in {1..200}; do echo weights > out/step-$step.pt; done");
    let found = s.ok(&format!("{NO_THREADS} slurm-checkpoint --all out"));
    assert_eq!(found.lines().count(), 200);
    assert!(found.lines().next().unwrap().ends_with("out/step-200.pt"));
}
