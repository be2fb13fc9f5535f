//! Scripts that people write themselves, and the examples of them.

use std::path::Path;

use crate::both::upgrading::with_released_programs;
use crate::sandbox::{SAVE, TOY_SLOW_AT_FIRST};
use crate::{THIRD_NODE, sandbox, slurms_verdict, take_turn};

#[test]
fn env_gives_a_batch_step_no_rank_and_uneven_tasks_theirs() {
    let _turn = take_turn(&THIRD_NODE);
    let s = sandbox();
    s.script(
        "show",
        "echo $RANK $SLURM_PROCID $LOCAL_RANK $NODE_RANK $WORLD_SIZE; echo $1 >> urls",
    );
    s.script(
        "job",
        r#"(eval "$(slurm-env)"; echo batch ${RANK-none} $NNODES $MASTER_ADDR)
           srun slurm-env -- ./show {dist_url} | sort"#,
    );
    s.ok("sbatch --wait -p whole -N 3 -n 4 -o out job");
    assert_eq!(
        s.read("out"),
        "batch none 3 n1\n0 0 0 0 4\n1 1 1 0 4\n2 2 0 1 4\n3 3 0 2 4\n"
    );
    assert_eq!(s.ok("sort -u urls | cut -d: -f2"), "//n1");
}

#[test]
fn slurm_run_takes_a_script_through_its_time_limit_and_names_what_it_lacks() {
    let s = sandbox();
    s.script("train", TOY_SLOW_AT_FIRST).script(
        "job",
        "#SBATCH -N 2 -t 1 -J mine --open-mode=append
         exec slurm-run --warn 50s --resume-arg=--resume={checkpoint} \
             -- ./train --out {run_dir} --handler --steps 140",
    );
    let id = s.ok("sbatch --parsable -o out job");
    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
    s.ends(&id, "timeout finished: finished 0");

    let out = s.read("out");
    assert!(out.contains("#SBATCH --signal=B:USR1"), "{out}");
    assert!(!out.contains("#SBATCH --open-mode"), "{out}");
    assert!(out.contains("done at step 140"), "{out}");
    s.ok(&format!("slurm-resume {id} --force | slurm-submit --wait"));
}

#[test]
fn a_script_that_started_under_the_release_is_requeued_into_todays_slurm_run() {
    let s = with_released_programs();
    // A trainer's parent is its wrapper, which is a copy of the slurm-run that supervises it.
    s.script(
        "train",
        r#"cmp -s /proc/$PPID/exe "$(PATH=${PATH#*:} command -v slurm-run)" && by=today
           echo "run by ${by-the release} with ${SLURMLINE_CHECKPOINT##*/}"
           [ $SLURMLINE_ATTEMPT = 0 ] || exit 0
           ./save 1
           echo ready
           sleep 600"#,
    );
    s.script("job", "exec slurm-run -- ./train");
    let id = s.ok("PATH=~/released:$PATH sbatch --parsable --requeue -o out job");
    s.until(&format!(
        "grep -x ready runs/{id}/slurmline/logs/rank-0.log"
    ));
    s.ok(&format!("rm -r ~/released; scontrol requeue {id}"));

    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
    s.ends(&id, "requeued finished: finished 0");
    assert_eq!(
        s.ok(&format!("slurm-logs {id} | grep '^run by'")),
        "run by the release with \nrun by today with step_1.ckpt"
    );
    assert_eq!(s.ok("ls runs"), id);
}

#[test]
fn the_makefile_chains_jobs_and_submits_each_once() {
    let s = sandbox();
    s.copy("examples", ".");
    let make = "make -j TRAIN='cp -r data {run_dir}/model' EVALUATE=ls";
    s.says(&format!("{make} EVALUATE=no-such"), 2, "no-such");
    s.ok(&format!("{make}; {make} wait"));
    assert_eq!(
        s.ok("slurm-status --get name | sort").replace('\n', " "),
        "evaluate-1 evaluate-2 prepare train-1 train-2"
    );
    assert_eq!(
        s.ok("slurm-status --name evaluate-2 --get id | slurm-logs"),
        "model\nslurmline"
    );
}

#[test]
fn the_sweep_script_resumes_its_failures() {
    let s = sandbox();
    s.copy("examples", ".").write("save", SAVE).script(
        "train",
        "if [[ $1 == 0.03 && -z $SLURMLINE_CHECKPOINT ]]; then ./save 1; exit 1; fi",
    );
    assert_eq!(s.ok("./sweep.sh ./train {lr} | wc -l"), "3");
    assert_eq!(s.ok("slurm-status --name resumed --get state"), "finished");
}

#[test]
fn the_sbatch_example_stages_resumes_and_knows_when_it_is_finished() {
    let s = sandbox();
    s.copy("examples", ".").write("set/f", "").script(
        "train",
        "set -e
         ls $DATA/f
         toy_trainer --out out ${CHECKPOINT:+--resume $CHECKPOINT}",
    );
    let run = "sbatch --wait -o log by_hand.sbatch set out ./train > /dev/null; cat log";
    let log = s.ok(run);
    assert_eq!(log.matches("of 4 starts at step 0").count(), 4, "{log}");
    let staged_file = log.lines().find(|line| line.ends_with("/f")).unwrap();
    assert!(!Path::new(staged_file).exists());

    assert_eq!(s.ok(run), "out is finished");

    s.ok("rm out/model_final*");
    let log = s.ok(run);
    assert!(log.contains("starts at step 100"), "{log}");
}
