//! Watching what the trainer saves and loads, and stopping at a save.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox, toy};

/// A trainer that counts its steps in `ckpt.pt`, and reads them back if it gets `--resume`. Its
/// first attempt crashes after two saves, and any other finishes after one.
const COUNTER: &str = r#"
    cd $SLURMLINE_RUN_DIR
    step=0
    if [ "${1-}" = --resume ]; then step=$(cat ckpt.pt); fi
    save() { sleep .4; echo $((++step)) > ckpt.pt; }
    save
    if [ $SLURMLINE_ATTEMPT = 0 ]; then save; sleep 1; exit 3; fi"#;

/// The shortest time limit of the back end, in seconds.
fn short_limit(s: &Sandbox) -> u64 {
    if s.on_cluster { 60 } else { 12 }
}

#[test]
fn the_history_says_what_each_attempt_loaded_saved_and_lost() {
    let s = sandbox();
    s.script("train", COUNTER);
    let id = s.ok("slurm-submit --retries 1 --require-resume --resume-arg=--resume -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    let record = s.json(&format!("slurm-status {id} --json"));
    let (first, second) = (&record["attempts"][0], &record["attempts"][1]);
    assert!(first["loaded"].is_null() && first["saves"] == 2, "{first}");
    assert!(first["lost_seconds"].as_f64() > Some(0.5), "{first}");
    assert!(second["loaded"] == true && second["saves"] == 1, "{second}");
    assert!(second["lost_seconds"].is_null(), "{second}");
}

#[test]
fn our_own_looks_at_the_checkpoint_are_not_taken_for_a_load() {
    let s = sandbox();
    let look = "slurm-checkpoint $SLURMLINE_RUN_DIR; slurm-status $SLURMLINE_RUN_DIR";
    s.script("train", &format!("{look}\n{COUNTER}"));
    let id = s.ok("slurm-submit --retries 1 -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "false");
}

#[test]
fn require_resume_fails_a_trainer_that_starts_over_and_spends_no_retry() {
    let s = sandbox();
    s.script("train", &format!("{COUNTER}\nsleep 600"));
    let id = s.ok("slurm-submit --retries 5 --require-resume -- ./train");
    s.ends(&id, "crashed crashed: failed 1");
    assert!(s.status(&id, "reason").contains("without having loaded"));
}

#[test]
fn a_trainer_that_overwrites_what_it_never_loaded_is_stopped_at_the_next_limit() {
    let s = sandbox();
    s.script(
        "train",
        "while sleep .5; do echo weights > $SLURMLINE_RUN_DIR/ckpt.pt; sleep .5
             [ $SLURMLINE_ATTEMPT = 0 ] && exit 3
         done",
    );
    let limit = short_limit(&s);
    let id = s.ok(&format!("slurm-submit -t {limit}s --retries 1 -- ./train"));
    s.ends(&id, "crashed timeout: timeout 124");
    assert!(s.status(&id, "reason").contains("without having loaded"));
}

#[test]
fn saves_are_seen_in_new_directories_and_under_temporary_names_and_data_is_not() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         mkdir -p out/deep/er data; cd out/deep/er
         for n in $(seq 1000); do echo x > ../../../data/$n.pt; done
         for step in 1 2 3; do
             sleep .4
             echo weights > ckpt.tmp; mv ckpt.tmp checkpoint_$step.pt
             echo loss >> train.log; echo x > preds_epoch$step.pt
         done",
    );
    let id = s.ok("slurm-submit --checkpoint-dir out/deep -- ./train");
    s.ends(&id, "finished: finished 0");
    assert_eq!(s.status(&id, "attempts.0.saves"), "3");
    let with_data = s.ok("slurm-submit -- ./train");
    s.ends(&with_data, "finished: finished 0");
    assert_eq!(s.status(&with_data, "attempts.0.saves"), "3");
}

#[test]
fn saves_are_seen_beside_many_pictures_and_a_temporary_file_that_stays_open() {
    let s = sandbox();
    s.script(
        "train",
        "mkdir $SLURMLINE_RUN_DIR/exp; cd $SLURMLINE_RUN_DIR/exp; sleep .3
         exec > log.tmp
         for n in $(seq 400); do echo x > picture_$n.png; done
         for step in 1 2 3; do echo loss; sleep .4; echo $step > checkpoint.pth; done",
    );
    let id = s.ok("slurm-submit -- ./train");
    s.ends(&id, "finished: finished 0");
    assert_eq!(s.status(&id, "attempts.0.saves"), "3");
}

#[test]
fn a_save_behind_a_new_link_gets_to_end_with_its_sidecar() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         mkdir ~/elsewhere; ln -s ~/elsewhere checkpoints; sleep .5
         for step in $(seq 99); do
             echo $step > checkpoints/ckpt.pt
             { echo saving $step >&2; sleep 1.5; echo $step; } > checkpoints/progress.json
             sleep 1
         done",
    );
    let id = s.ok("slurm-submit -- ./train");
    s.until_logged(&id, "saving 2");
    s.ok(&format!("slurm-cancel --save {id}"));
    s.ends(&id, "cancelled: cancelled 1");
    let step = s.read("../elsewhere/ckpt.pt");
    assert_eq!(s.read("../elsewhere/progress.json"), step);
    assert_eq!(s.status(&id, "attempts.0.saves"), step.trim());
}

#[test]
fn a_link_that_is_made_again_before_the_load_is_no_first_save() {
    let s = sandbox();
    let link = "mkdir -p ~/elsewhere; ln -sfn ~/elsewhere $SLURMLINE_RUN_DIR/checkpoints; sleep .5";
    let counter = COUNTER.replace("RUN_DIR", "RUN_DIR/checkpoints");
    s.script("train", &format!("{link}\n{counter}"));
    let id = s.ok("slurm-submit --retries 1 --resume-arg=--resume -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "true");
}

#[test]
fn other_weights_that_are_written_before_the_load_are_no_first_save() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         echo words > vocab.pt; sleep .5
         if [ $SLURMLINE_ATTEMPT = 1 ]; then exec cat model.pt; fi
         echo weights > model.pt; sleep .5; exit 3",
    );
    let id = s.ok("slurm-submit --retries 1 --require-resume -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "true");
}

#[test]
fn a_trainer_with_no_handler_is_stopped_at_its_last_save_and_redoes_no_step() {
    let s = sandbox();
    let limit = short_limit(&s);
    // About five steps fit in a limit, and a save takes a third as long as a step.
    let (step_time, save_time) = (limit * 125, limit * 40);
    let id = s.ok(&toy(
        &format!("-t {limit}s"),
        &format!(
            "--layout in-place --steps 7 --save-every 1 --step-time {step_time} \
             --save-time {save_time}"
        ),
    ));
    s.ends(&id, "timeout finished: finished 0");
    assert!(s.status(&id, "attempts.0.detail").contains("last save"));
    assert_eq!(s.status(&id, "attempts.1.loaded"), "true");
    let saves = |attempt| s.status(&id, &format!("attempts.{attempt}.saves"));
    let saves: u32 = [0, 1]
        .map(|it| saves(it).parse::<u32>().unwrap())
        .iter()
        .sum();
    assert!((7..=8).contains(&saves), "{saves}");
    assert!(!s.has(&format!("runs/{id}/.slurmline-torn")));
}

#[test]
fn a_save_gets_to_end_after_another_rank_has_crashed() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         if [ $RANK = 1 ]; then until [ -s ckpt.pt ]; do sleep .1; done; sleep .5; exit 7; fi
         { echo begun; until [ -e crashed ]; do sleep .1; done; sleep 2; echo ended; } > ckpt.pt &
         until [ -s ckpt.pt ]; do sleep .1; done; sleep .5; touch crashed
         sleep 600",
    );
    let id = s.ok("slurm-submit --ntasks-per-node 2 -- ./train");
    s.ends(&id, "crashed: failed 7");
    assert_eq!(s.read(&format!("runs/{id}/ckpt.pt")), "begun\nended\n");
}

#[test]
fn until_runs_a_trainer_again_that_exits_0_while_it_makes_progress() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         echo weights > step_$1.ckpt
         if [ $1 = 1 ]; then touch DONE; fi",
    );
    let id = s.ok("slurm-submit --until DONE -- ./train {attempt}");
    let stuck = s.ok("slurm-submit --until DONE -- ./train 0");
    s.ends(&id, "timeout finished: finished 0");
    assert!(s.status(&id, "attempts.0.detail").contains("--until"));
    s.ends(&stuck, "timeout timeout: timeout 124");
}

#[test]
fn a_name_in_a_checkpoint_that_is_not_text_does_not_stop_the_restart() {
    let s = sandbox();
    s.script(
        "train",
        r"[ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         mkdir $SLURMLINE_RUN_DIR/step_5; cd $SLURMLINE_RUN_DIR/step_5
         echo w > model.pt; echo w > $'caf\xe9.pt'
         exit 3",
    );
    let id = s.ok("slurm-submit --retries 1 -- ./train");
    s.ends(&id, "crashed finished: finished 0");
}

#[test]
fn wait_tells_of_a_finished_job_that_started_from_zero() {
    let s = sandbox();
    s.write("old/step_5.ckpt", "weights").write("save", SAVE);
    let line = "slurm-submit --resume-from old/step_5.ckpt -- ./save 1 | slurm-wait";
    s.says(line, 0, "began to save without loading");
}
