//! `slurm-rehearse`: its proof, its reasons when there is none, and that it leaves nothing behind.

use serde_json::json;

use crate::sandbox;
use crate::sandbox::Sandbox;

/// What the trainers below start with: they load the file that they are given, and can `save`.
const PRELUDE: &str = r#"
    step=0
    if [ -n "${1:-}" ]; then read -r step < "$1"; fi
    save() { step=$((step + 1)); echo $step > "$SLURMLINE_RUN_DIR/step_$step.ckpt"; }
    idle() { while true; do sleep .1; done; }
    periodic() { while true; do sleep .5; save; done; }"#;

/// A rehearsal ends as soon as it can. Its waits are shares of this limit.
const REHEARSE: &str = "slurm-rehearse --rehearsal-time 1";
const RESUMING: &str = "--resume-arg={checkpoint} -- ./train";

fn with_trainer(lines: &str) -> Sandbox {
    let s = sandbox();
    s.script("train", &format!("{PRELUDE}\n{lines}"));
    s
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// No file, no entry in the index, and no job of the rehearsal that printed `stderr` is left.
#[track_caller]
fn assert_nothing_is_left(s: &Sandbox, stderr: &str) {
    assert_eq!(
        s.ok("find ~ -name '*rehearsal*' -o -lname '*rehearsal*'"),
        ""
    );
    let (_, rest) = stderr.split_once("rehearsing as job ").expect(stderr);
    let (id, _) = rest.split_once(',').unwrap();
    if !id.starts_with("local-") {
        assert_eq!(s.ok(&format!("squeue -h -j {id}")), "");
        s.ok(&format!("scontrol show job {id} | grep Restarts=0"));
    }
}

/// The report of a rehearsal that has to succeed.
#[track_caller]
fn proof(s: &Sandbox, arguments: &str) -> String {
    let stderr = s.stderr(&format!("{REHEARSE} {arguments} > record"), 0);
    assert_eq!(s.read("record").lines().count(), 1);
    assert_has(&stderr, &["the job resumes"]);
    assert_nothing_is_left(s, &stderr);
    stderr
}

/// The error of a rehearsal that has to fail.
#[track_caller]
fn failure(s: &Sandbox, arguments: &str) -> String {
    let stderr = s.stderr(&format!("{REHEARSE} {arguments} > record"), 1);
    assert_eq!(s.read("record"), "");
    assert_nothing_is_left(s, &stderr);
    stderr
}

#[test]
fn a_job_that_resumes_is_reported_and_its_record_queues_the_real_one() {
    let s = sandbox();
    s.write("slurmline.toml", "[profile.two]\nnodes = 2");
    let job = "--profile two -t 5 --resume-arg=--resume={checkpoint} -- toy_trainer \
               --out {run_dir} --handler --steps 1000 --save-every 1000 --step-time {pause}";
    s.ok("slurm-sweep pause=100,0 > sweep");
    let stderr = s.stderr(&format!("{REHEARSE} - {job} < sweep > records"), 0);
    assert_has(
        &stderr,
        &[
            "the first of 2 jobs",
            "checkpoint: ",
            "it saves on USR1",
            "--warn 20s or more",
        ],
    );
    assert_nothing_is_left(&s, &stderr);
    assert!(!s.has("runs"));

    let record = s.json("tail -1 records");
    let options = json!({"nodes": 2, "time": "5", "resume-arg": ["--resume={checkpoint}"]});
    assert_eq!(record["options"], options);
    assert_eq!(record["params"], json!({"pause": "0"}));
    assert!(!s.read("records").contains("rehears"));
    let id = s.ok("tail -1 records | slurm-submit");
    s.ends(&id, "finished: finished 0");
}

#[test]
fn a_trainer_with_only_regular_saves_is_interrupted_after_one() {
    let s = with_trainer("periodic");
    let report = proof(&s, &format!("--backend local {RESUMING}"));
    assert_has(&report, &["checkpoint: step_", "none makes it save"]);
    assert_eq!(s.json("cat record")["options"].get("backend"), None);
}

#[test]
fn a_handler_that_is_installed_late_is_waited_for() {
    let s = with_trainer("sleep 3; trap 'save; exit' USR2; idle");
    assert_has(&proof(&s, RESUMING), &["step_1.ckpt", "it saves on USR2"]);
}

#[test]
fn a_trainer_that_requeues_itself_and_trains_on_keeps_its_allocation() {
    let s = with_trainer("trap 'sleep 3; save; scontrol requeue $SLURM_JOB_ID' USR1; idle");
    let report = proof(&s, &format!("--warn 10s {RESUMING}"));
    let too_short = "--warn 30s; the job's 10s may be too short";
    assert_has(&report, &["it saves on USR1", too_short]);
}

#[test]
fn a_trainer_that_answers_and_goes_on_saving_often_is_interrupted() {
    let s = with_trainer("trap 'save; periodic' USR1; idle");
    assert_has(&proof(&s, RESUMING), &["the job resumes"]);
}

#[test]
fn a_handler_for_term_is_tried() {
    let s = with_trainer("trap 'save; exit' TERM; idle");
    let report = proof(&s, &format!("--rehearsal-time 30s {RESUMING}"));
    assert_has(&report, &["it saves on TERM", "--warn-signal TERM"]);
}

#[test]
fn a_warning_that_only_ends_the_trainer_is_followed_by_a_wait_for_its_own_save() {
    let s = with_trainer("trap exit USR1; test $SLURMLINE_ATTEMPT = 0 && idle; periodic");
    assert_has(&proof(&s, RESUMING), &["none makes it save"]);
}

#[test]
fn a_trainer_that_finishes_at_once_is_started_again_if_it_has_saved() {
    let s = with_trainer("save");
    proof(&s, &format!("--finished step_1.ckpt {RESUMING}"));
    let error = failure(&s, "-- true");
    assert_has(
        &error,
        &["nothing is proved", "finished without a checkpoint"],
    );
}

#[test]
fn a_trainer_that_starts_over_fails_with_the_likely_flag() {
    for trainer in ["periodic", "trap 'save; exit' USR1; idle"] {
        let s = with_trainer(trainer);
        let error = failure(&s, "-- ./train");
        assert_has(&error, &["without loading step_", "--resume-arg="]);
    }
}

#[test]
fn a_crash_on_the_checkpoint_fails_with_the_end_of_the_log() {
    let s = with_trainer("if [ $step != 0 ]; then echo bad pickle; exit 3; fi; periodic");
    let error = failure(&s, &format!("--retries 5 {RESUMING}"));
    assert_has(
        &error,
        &[
            "crashed after it opened its checkpoint",
            "code 3",
            "bad pickle",
        ],
    );
}

#[test]
fn files_that_the_trainer_wrote_elsewhere_are_named_and_kept() {
    let s = sandbox();
    s.script(
        "train",
        "echo 1 > here.pt; echo 1 > ${1#*=}/there.pt; sleep 600",
    );
    s.write("../elsewhere/old.pt", "");
    let job = "--backend local --rehearsal-time 6s -- ./train --out=../elsewhere";
    let error = failure(&s, job);
    assert_has(
        &error,
        &[
            "within 6s",
            "project/here.pt",
            "elsewhere/there.pt",
            "--rehearsal-time, such as 18s",
        ],
    );
    assert!(!error.contains("old.pt"), "{error}");
    assert!(s.has("here.pt") && s.has("../elsewhere/there.pt"));
}

#[test]
fn an_earlier_run_is_not_touched_and_can_still_be_resumed() {
    let s = with_trainer("if [ ! -e ~/again ]; then save; exit 1; fi; periodic");
    let job = "--run-dir fixed --env OUT={run_dir} --snapshot";
    let old = s.ok(&format!("slurm-submit {job} {RESUMING}"));
    s.ends(&old, "crashed: failed 1");
    s.write("../again", "");
    let list = "find fixed -printf '%p %s %T@\\n' | sort";
    let before = s.ok(list);

    let delayed = format!("--hold --after {old} --dependency afterok:1 --sbatch=--begin=now+1day");
    proof(&s, &format!("{delayed} {job} {RESUMING}"));
    assert_eq!(s.json("cat record")["options"]["hold"], true);
    s.ok(&format!("slurm-resume {old} > resumed"));
    let report = proof(&s, "< resumed");
    assert!(!report.contains("step_1.ckpt"), "{report}");

    assert_eq!(s.ok(list), before);
    assert_eq!(s.ok("slurm-status --all --get id"), old);
    s.ok("slurm-submit < record");
}

#[test]
fn a_job_that_cannot_be_kept_from_its_real_checkpoints_is_refused() {
    let s = with_trainer("touch ran");
    s.write("fixed/step_1.ckpt", "1").ok("ln -s fixed link");
    let cases = [
        ("--checkpoint-dir $PWD/fixed -- ./train", "outside the run"),
        ("--checkpoint-dir ../fixed -- ./train", "outside the run"),
        ("--run-dir fixed -- ./train --out=link/a", "names"),
        ("--run-dir new -- sh -c './train ./new'", "names"),
        (
            "--run-dir . -- ./train {run_dir}",
            "starts in its --run-dir",
        ),
        ("--run-dir fixed -- ./train", "nothing tells the trainer"),
    ];
    for (job, words) in cases {
        s.says(&format!("{REHEARSE} {job}"), 1, words);
    }
    s.says(
        &format!("{REHEARSE} --backend debug -- ./train"),
        2,
        "local",
    );
    assert!(!s.has("ran"));
}

#[test]
fn a_signal_or_a_closed_pipe_ends_the_job_which_was_never_listed() {
    let s = with_trainer("touch started; idle");
    let earlier = s.ok("slurm-submit -- true");
    let until_started = "until [ -e started ]; do sleep .1; done; rm started";
    for signal in ["INT", "TERM"] {
        let stderr = s.stderr(
            &format!(
                "{REHEARSE} --mail-user nobody -- ./train & {until_started}
                 slurm-status --all --get id > listed; slurm-status last --get id >> listed
                 kill -{signal} $!; wait $!"
            ),
            130,
        );
        assert_eq!(s.read("listed"), format!("{earlier}\n{earlier}\n"));
        assert_nothing_is_left(&s, &stderr);
        if s.on_cluster {
            let id = "$(grep -oP 'as job \\K[0-9]+' stderr)";
            s.write("stderr", &stderr);
            assert!(!s.ok(&format!("scontrol show job {id}")).contains("Mail"));
        }
    }
    let stderr = s.stderr(&format!("{REHEARSE} -- ./train | ({until_started})"), 130);
    assert_nothing_is_left(&s, &stderr);
}
