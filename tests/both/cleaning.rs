//! `slurm-clean`.

use super::disturbances::with_faulty_disk;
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
    s.ok("(until [ -e ~/stop ]; do slurm-clean --yes; done) > ~/removed &
        for i in 1 2 3 4 5 6; do
            slurm-submit --snapshot --wait --get run_dir -- ./train > ~/dir || { touch ~/stop; exit 1; }
            rm -r $(cat ~/dir)
        done
        until grep -q ^submission ~/removed; do sleep .1; done
        touch ~/stop; wait $!");
}

#[test]
fn a_number_that_is_no_step_and_a_best_step_keep_their_files() {
    let s = with_trainer(r#"cd $SLURMLINE_RUN_DIR; for name; do echo w > $name; done"#);
    s.ok(r#"
        for names in 'consolidated.0{0..2}.pth' 'ensemble_member_{1..3}.pt' 'agent_{0..2}.pt' 'sae_layer_{4,8,12}.pt' 'model_{500,1000}.pt'; do
            eval slurm-submit --wait -- ./train $names
        done
        dir=$(slurm-submit --wait --get run_dir -- ./train ckpt_{1..5}.pt)
        echo '{"best_epoch": 2}' > $dir/summary.json
        printf 'best:\n  path: ckpt_3.pt\nlast:\n  path: ckpt_4.pt\n' > $dir/summary.yaml"#);
    assert_eq!(listed(&s, "--keep 1"), "ckpt_1.pt ckpt_4.pt model_500.pt");
}

#[test]
fn what_a_waiting_job_or_a_finished_training_reads_stays() {
    let s = with_trainer("./save 1 2 3");
    let [globbed, chained, teacher, evaluated] =
        [(); 4].map(|()| s.ok("slurm-submit --wait -- ./train"));
    s.ok(&format!(
        "first=$(slurm-submit -- {UNTIL_GO})
        slurm-submit --after $first -- sh -c 'ls runs/{globbed}/step_*'
        slurm-submit --after {chained} -- {UNTIL_GO} {{after.run_dir}}
        slurm-submit --wait -- sh -c './save 1' runs/{teacher}/step_1.ckpt
        slurm-submit --wait -- cat runs/{evaluated}/step_1.ckpt"
    ));
    assert_eq!(
        s.ok("slurm-clean --keep 1 | sed 's/.*runs.//'"),
        format!("{teacher}/step_2.ckpt\n{evaluated}/step_2.ckpt\n{evaluated}/step_1.ckpt")
    );
}

#[test]
fn a_checkpoint_that_a_job_takes_up_during_the_clean_stays() {
    let s = with_faulty_disk();
    let id = s.ok("slurm-submit --wait -- ./save 1 2 3");
    let first = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    s.ok(&format!(
        "echo hang step_3 > ~/fault
        LD_PRELOAD=~/faulty_disk.so slurm-clean --keep 1 --yes &
        until [ -e ~/struck ]; do sleep .1; done
        slurm-submit --after {first} --resume-from runs/{id}/step_1.ckpt -- true
        rm ~/fault; wait $!"
    ));
    assert_eq!(
        s.ok(&format!("cd runs/{id}; echo step_*")),
        "step_1.ckpt step_3.ckpt"
    );
}

#[test]
fn a_job_whose_snapshot_is_gone_is_told_so() {
    let s = with_trainer("true");
    s.ok("slurm-snapshot -- ./train > ~/record; rm -rf runs");
    s.says("slurm-submit < ~/record", 1, "is gone");
    s.ok("slurm-submit --snapshot --wait < ~/record");
}
