//! `slurm-clean`.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox, UNTIL_GO};

const ALL_FILES: &str = "find ~ -not -name 'ended*' | sort";

/// The kind of each item that is listed, with the end of its path for checkpoints.
fn listed(s: &Sandbox, flags: &str) -> String {
    let lines = s.ok(&format!(
        r"slurm-clean {flags} | sed -E '/^checkpoint/s/.*\///; s/ .*//' | sort"
    ));
    lines.replace('\n', " ")
}

fn with_trainer(lines: &str) -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).script("train", lines);
    s
}

#[test]
fn code_goes_only_after_its_runs_and_only_with_yes() {
    let s = with_trainer("./save 1");
    let old = s.ok("slurm-submit --snapshot --wait -- ./train");
    let new = s.ok("echo '# edited' >> train; slurm-submit --snapshot --wait -- ./train");
    assert_eq!(listed(&s, ""), "");

    s.ok(&format!("rm -r runs/{old}"));
    s.until("slurm-clean | grep ^snapshot");
    let before = s.ok(ALL_FILES);
    assert_eq!(listed(&s, ""), "index-entry snapshot submission");
    assert_eq!(s.ok(ALL_FILES), before);

    s.says("slurm-clean --yes", 0, "removed 3 items");
    assert_eq!(
        s.ok("ls runs/.slurmline/snapshots"),
        s.status(&new, "snapshot.id")
    );
    assert_eq!(s.ok("slurm-status --get id"), new);
    s.ok(&format!("slurm-resume --force {new} | slurm-submit --wait"));
}

#[test]
fn a_renamed_run_a_waiting_job_and_a_fresh_snapshot_keep_their_code() {
    let s = with_trainer("./save 1");
    let moved = s.ok("slurm-submit --snapshot --wait -- ./train");
    s.ok(&format!("mkdir runs/old; mv runs/{moved} runs/old/best"));
    let first = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let waiting = s.ok(&format!(
        "touch a; slurm-sweep n=1,2 -- ./train {{n}} | slurm-submit --snapshot --after {first}"
    ));
    s.ok("touch b; slurm-snapshot -- ./train > ~/record; touch c; slurm-snapshot --get snapshot.path > ~/stale");
    s.ok("touch -d '2 days ago' $(cat ~/stale); slurm-clean --yes; [ ! -e $(cat ~/stale) ]; touch go");

    s.ok(&format!("echo '{waiting}' | slurm-wait"));
    s.ok(
        "slurm-submit --wait < ~/record; slurm-resume --force runs/old/best | slurm-submit --wait",
    );
}

#[test]
fn a_copy_of_the_supervisor_goes_when_no_live_job_runs_it() {
    let s = with_trainer("true");
    let id = s.ok(&format!(
        "mkdir ~/older; cp $(type -P slurm-submit slurm-run) ~/older; ~/older/slurm-submit -- {UNTIL_GO}"
    ));
    s.ok("slurm-submit --wait -- true");
    assert_eq!(listed(&s, ""), "");
    s.ok(&format!("touch go; slurm-wait {id}"));
    assert_eq!(listed(&s, "--yes"), "program");
    s.ok(&format!(
        "slurm-resume --force --fresh {id} | slurm-submit --wait"
    ));
}

#[test]
fn keep_spares_the_newest_usable_ones_and_all_that_is_special() {
    let s = with_trainer(
        r#"./save 1 2 3 4 5 6 7 8 10; cd $SLURMLINE_RUN_DIR
        : > step_11.ckpt
        for name in best_step_1.ckpt model_final.pt epoch=1-val_loss=0.3.ckpt epoch=2-val_loss=0.4.ckpt epoch=3-val_loss=0.5.ckpt preds_1.pt; do echo x > $name; done
        touch -d yesterday *=*
        ln -s step_2.ckpt favourite
        echo '{"best_checkpoint": "out/step_3.ckpt",
               "first": "step_1.ckpt"}' > summary.json
        exit 1"#,
    );
    let id = s.ok("slurm-submit -- ./train");
    s.ends(&id, "crashed: failed 1");
    let first = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    s.ok(&format!(
        "slurm-submit --after {first} -- echo --weights=runs/{id}/step_4.ckpt"
    ));
    s.ok(&format!(
        "slurm-submit --after {first} --resume-from runs/{id}/step_5.ckpt -- true"
    ));

    let resumes_from = format!("slurm-resume {id} --get resume.checkpoint");
    let before = s.ok(&resumes_from);
    assert_eq!(listed(&s, ""), "");
    assert_eq!(
        listed(&s, "--keep 2 --yes"),
        "step_1.ckpt step_6.ckpt step_7.ckpt"
    );
    assert_eq!(listed(&s, &format!("--keep 1 {id}")), "step_8.ckpt");
    assert_eq!(s.ok(&resumes_from), before);
    s.says("slurm-clean --keep 0", 2, "--keep");
}

#[test]
fn the_best_checkpoint_that_the_newest_names_stays() {
    let s = with_trainer(
        r#"cd $SLURMLINE_RUN_DIR
        for step in 10 20 100 200; do
            mkdir checkpoint-$step
            echo w > checkpoint-$step/pytorch_model.bin; echo o > checkpoint-$step/optimizer.pt
            echo '{"best_model_checkpoint": "/x/checkpoint-100"}' > checkpoint-$step/trainer_state.json
        done"#,
    );
    s.ok("slurm-submit --wait -- ./train");
    assert_eq!(listed(&s, "--keep 1"), "checkpoint-10 checkpoint-20");
    assert_eq!(s.json("slurm-clean --keep 1 --json | head -1")["bytes"], 51);
}

#[test]
fn nothing_goes_from_a_live_run_another_project_or_behind_a_link() {
    let s = with_trainer(r#"./save 1 2 3; "$@""#);
    let live = s.ok(&format!("slurm-submit -- ./train {UNTIL_GO}"));
    s.until(&format!("[ -e runs/{live}/step_3.ckpt ]"));
    s.ok(
        "mkdir ~/outside ~/other; for n in 1 2 3; do echo w > ~/outside/step_$n.ckpt; done
        slurm-submit --wait -- ln -s ~/outside {run_dir}/checkpoints
        slurm-submit --wait --checkpoint-dir ~/outside -- true
        cd ~/other; slurm-submit --wait -- ../project/save 7 8",
    );
    assert_eq!(listed(&s, "--keep 1"), "");
    assert_eq!(listed(&s, "--keep 1 --all --yes"), "step_7.ckpt");
    assert_eq!(s.ok("ls ~/outside | wc -l"), "3");

    s.ok("rm -r ~/other/runs");
    assert_eq!(listed(&s, ""), "");
    assert_eq!(listed(&s, "--all"), "index-entry");
}

#[test]
fn a_last_good_copy_goes_only_if_its_original_is_just_the_same() {
    let s = with_trainer(
        "cd $SLURMLINE_RUN_DIR; echo weights > checkpoint.pth
         until ls slurmline/last-good/*/contents.json; do sleep .1; done
         [ $1 = whole ] || : > checkpoint.pth; exit 1",
    );
    let ids = ["whole", "cut"].map(|how| s.ok(&format!("slurm-submit -- ./train {how}")));
    for id in &ids {
        s.ends(id, "crashed: failed 1");
    }
    assert_eq!(listed(&s, "--yes"), "kept-copy");
    for id in &ids {
        assert_eq!(s.ok(&format!("cat $(slurm-checkpoint {id})")), "weights");
    }
}

#[test]
fn submits_beside_a_clean_all_run() {
    let s = with_trainer("true");
    s.ok("(until [ -e ~/stop ]; do slurm-clean --yes; done) > /dev/null &
        for i in 1 2 3 4 5 6; do
            slurm-submit --snapshot --wait --get run_dir -- ./train > ~/dir || { touch ~/stop; exit 1; }
            rm -r $(cat ~/dir)
        done
        touch ~/stop; wait $!");
}
