//! Time limits on the local back end, which keeps them to the second.

use crate::sandbox;
use crate::sandbox::{SAVE, toy};

const LIMIT: &str = "-t 8s --warn 6s";

/// Runs the command until its second attempt, which finishes, and returns the first's log of all ranks.
fn first_attempt(options: &str, script: &str) -> String {
    let s = sandbox();
    s.write(
        "train",
        format!("#!/bin/bash\n[ $SLURMLINE_ATTEMPT = 0 ] || exit 0\n{script}"),
    );
    let id = s.ok(&format!("slurm-submit {LIMIT} --max-timeouts 1 {options}"));
    s.ends(&id, "timeout finished: finished 0");
    s.ok(&format!("slurm-logs {id} --all --attempt 0"))
}

#[test]
fn a_warned_trainer_loses_nothing_however_it_listens() {
    for listens in ["--handler", "--stop-file {stop_file}"] {
        let s = sandbox();
        let plain = s.ok(&toy("-N 2", "--steps 80"));
        let id = s.ok(&toy(
            &format!("-N 2 {LIMIT}"),
            &format!("--steps 80 --step-time 40 --save-every 999 {listens}"),
        ));
        s.ok(&format!(
            "slurm-wait {plain} {id}; cmp runs/{{{plain},{id}}}/model_final.safetensors"
        ));
        assert_eq!(
            s.ok(&format!("slurm-status {id} --get attempts.0.end")),
            "timeout"
        );
        let steps = |words| {
            s.ok(&format!(
                "slurm-logs {id} | grep '{words} at step [1-9]' | sed 's/.* //'"
            ))
        };
        assert_eq!(steps("told to stop"), steps("starts"));
    }
}

#[test]
fn the_warning_passes_through_shells_and_spares_workers() {
    let s = sandbox();
    s.write("trainer", "#!/bin/bash\nsleep 600 & worker=$!\ntrap 'kill -0 $worker && echo saved with its worker; exit' USR2\nwhile :; do sleep .1; done");
    let id = s.ok(&format!(
        "slurm-submit {LIMIT} --max-timeouts 0 -- bash -c 'trap \"echo bye\" EXIT; ./trainer; echo done'"
    ));
    s.ends(&id, "timeout: timeout 124");
    assert_eq!(
        s.ok(&format!("slurm-logs {id}")),
        "saved with its worker\ndone\nbye"
    );
}

#[test]
fn every_ranks_save_is_waited_for() {
    let log = first_attempt(
        "-N 2 -- ./train",
        "trap '[ $RANK = 0 ] && exit 9; sleep 1; echo saved; exit' USR1\nwhile :; do sleep .1; done",
    );
    assert_eq!(log, "[rank 1] saved");
}

#[test]
fn a_handler_that_hangs_does_not_prevent_the_restart() {
    let log = first_attempt(
        "-- ./train",
        "trap 'echo stuck; sleep 600' USR1\nwhile :; do sleep .1; done",
    );
    assert_eq!(log, "[rank 0] stuck");
}

#[test]
fn the_signal_can_be_chosen_or_left_out() {
    let script = "trap 'echo usr1' USR1; trap 'echo term; exit' TERM\nwhile :; do sleep .1; done";
    assert_eq!(
        first_attempt("--warn-signal TERM -- ./train", script),
        "[rank 0] term"
    );
    assert_eq!(first_attempt("--warn-signal none -- ./train", script), "");
}

#[test]
fn a_trainer_with_no_handler_restarts_only_while_it_makes_progress() {
    let s = sandbox();
    s.write("save", SAVE);
    let stuck = s.ok("slurm-submit -t 4s -- bash -c './save 5; sleep 600'");
    let unwarned = s.ok("slurm-submit -t 20s --warn 19s -- sleep 3");
    s.ends(&stuck, "timeout timeout: timeout 124");
    s.says(&format!("slurm-wait {stuck}"), 124, "no progress");
    s.ends(&unwarned, "finished: finished 0");
}

#[test]
fn the_finished_file_ends_a_warned_job() {
    let s = sandbox();
    s.write(
        "train",
        "#!/bin/bash\ntrap 'touch $SLURMLINE_RUN_DIR/DONE; exit' USR1\nwhile :; do sleep .1; done",
    );
    s.ends(
        &s.ok(&format!("slurm-submit {LIMIT} --finished DONE -- ./train")),
        "finished: finished 0",
    );
}
