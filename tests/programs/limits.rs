//! Time limits on the local back end, with real processes and signals.
//!
//! No result here depends on how fast the machine is. What does is tested in the simulation.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox, TOY_SLOW_AT_FIRST, toy};

/// The warning falls due after a second, and is sent as soon as the trainer has a handler.
/// The deadline is so far away that an attempt ends only when its trainer exits.
const EARLY_WARNING: &str = "-t 10m --warn 599s";

/// Writes `./train`, which runs `prologue` and then waits for signals.
fn write_trainer(s: &Sandbox, prologue: &str) {
    s.script("train", &format!("{prologue}\nwhile :; do sleep .1; done"));
}

/// The steps, other than 0, that follow `words` in the job's log.
fn steps_after(s: &Sandbox, job: &str, words: &str) -> String {
    s.ok(&format!(
        "slurm-logs {job} | grep '{words} at step [1-9]' | sed 's/.* //'"
    ))
}

#[test]
fn a_warned_trainer_loses_nothing_however_it_listens() {
    for listener in ["--handler", "--stop-file {stop_file}"] {
        let s = sandbox();
        s.script("train", TOY_SLOW_AT_FIRST);
        let uninterrupted = s.ok(&toy("-N 2", "--steps 200"));
        let id = s.ok(&format!(
            "slurm-submit -N 2 {EARLY_WARNING} --finished model_final.safetensors \
             --resume-arg=--resume={{checkpoint}} \
             -- ./train --out {{run_dir}} --steps 200 --save-every 999 {listener}"
        ));
        s.ok(&format!(
            "slurm-wait {uninterrupted} {id}
             cmp runs/{uninterrupted}/model_final.safetensors runs/{id}/model_final.safetensors"
        ));
        assert_eq!(s.status(&id, "attempts.0.end"), "timeout");
        assert_eq!(
            steps_after(&s, &id, "told to stop"),
            steps_after(&s, &id, "starts")
        );
    }
}

#[test]
fn the_warning_passes_through_shells_and_spares_workers() {
    let s = sandbox();
    write_trainer(
        &s,
        "sleep 600 &
         worker=$!
         trap 'kill -0 $worker && echo saved with its worker; exit' USR2",
    );
    let id = s.ok(&format!(
        "slurm-submit {EARLY_WARNING} --max-timeouts 0 \
         -- bash -c 'trap \"echo bye\" EXIT; ./train; echo done'"
    ));
    s.ends(&id, "timeout: timeout 124");
    assert_eq!(s.output(&id), "saved with its worker\ndone\nbye");
}

#[test]
fn every_ranks_save_is_waited_for() {
    let s = sandbox();
    write_trainer(
        &s,
        "[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         trap '[ $RANK = 0 ] && exit 9; sleep 1; echo saved; exit' USR1",
    );
    let id = s.ok(&format!(
        "slurm-submit -N 2 {EARLY_WARNING} --max-timeouts 1 -- ./train"
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(
        s.ok(&format!(
            "slurm-logs {id} --all --attempt 0 | grep -vF '[slurmline]'"
        )),
        "[rank 1] saved"
    );
}

#[test]
fn the_warnings_signal_can_be_chosen() {
    let s = sandbox();
    write_trainer(&s, "trap 'echo usr1' USR1; trap 'echo term; exit' TERM");
    let id = s.ok(&format!(
        "slurm-submit {EARLY_WARNING} --max-timeouts 0 --warn-signal TERM -- ./train"
    ));
    s.ends(&id, "timeout: timeout 124");
    assert_eq!(s.output(&id), "term");
}

#[test]
fn a_trainer_that_never_exits_is_killed_at_each_deadline() {
    let s = sandbox();
    write_trainer(&s, "echo $$ >> pids; trap 'sleep 600' USR1; trap '' TERM");
    let id = s.ok("touch pids; slurm-submit -t 3s --max-timeouts 1 -- ./train");
    s.ends(&id, "timeout timeout: timeout 124");
    s.ok("for pid in $(cat pids); do test ! -e /proc/$pid; done");
}

#[test]
fn a_trainer_restarts_only_while_it_makes_progress() {
    let s = sandbox();
    s.write("save", SAVE);
    write_trainer(&s, "trap './save 5; exit' USR1");
    let id = s.ok(&format!("slurm-submit {EARLY_WARNING} -- ./train"));
    s.ends(&id, "timeout timeout: timeout 124");
    s.says(&format!("slurm-wait {id}"), 124, "no progress");
}

#[test]
fn the_finished_file_ends_a_warned_job() {
    let s = sandbox();
    write_trainer(&s, "trap 'touch $SLURMLINE_RUN_DIR/DONE; exit' USR1");
    let id = s.ok(&format!(
        "slurm-submit {EARLY_WARNING} --finished DONE -- ./train"
    ));
    s.ends(&id, "finished: finished 0");
}
