//! Scripts that people write themselves, and the examples of them.

use std::sync::PoisonError;

use crate::interruptions::THIRD_NODE;
use crate::sandbox::SAVE;
use crate::{sandbox, slurms_verdict};

#[test]
fn env_gives_a_batch_step_no_rank_and_uneven_tasks_theirs() {
    let _turn = THIRD_NODE.lock().unwrap_or_else(PoisonError::into_inner);
    let s = sandbox();
    s.write("job", "#!/bin/bash\n(eval \"$(slurm-env)\"; echo batch ${RANK-none} $NNODES $MASTER_ADDR)\n\
        srun slurm-env -- bash -c 'echo $RANK $SLURM_PROCID $LOCAL_RANK $NODE_RANK $WORLD_SIZE; echo {dist_url} >> urls' | sort");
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
    s.write("job", "#!/bin/bash\n#SBATCH -N 2 -t 1 -J mine --open-mode=append\nexec slurm-run --warn 50s --resume-arg=--resume={checkpoint} \
        -- toy_trainer --out {run_dir} --handler --steps 140 --step-time 100");
    let id = s.ok("sbatch --parsable -o out job");
    assert_eq!(slurms_verdict(&s, &id), "COMPLETED 0:0");
    s.ends(&id, "timeout finished: finished 0");
    let out = s.read("out");
    assert!(
        out.contains("#SBATCH --signal=B:USR1")
            && !out.contains("#SBATCH --open-mode")
            && out.contains("done at step 140"),
        "{out}"
    );
    s.ok(&format!("slurm-resume {id} --force | slurm-submit --wait"));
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
    assert_eq!(s.ok("slurm-logs < jobs/evaluate-2"), "model\nslurmline");
}

#[test]
fn the_sweep_script_resumes_its_failures() {
    let s = sandbox();
    s.copy("examples", ".").write("save", SAVE).write(
        "train",
        "#!/bin/bash\n[[ $1 != 0.03 || $SLURMLINE_CHECKPOINT ]] || { ./save 1; false; }",
    );
    assert_eq!(
        s.ok("./sweep.sh ./train {lr} | wc -l; slurm-status --name resumed --get state"),
        "3\nfinished"
    );
}

#[test]
fn the_sbatch_example_stages_resumes_and_knows_when_it_is_finished() {
    let s = sandbox();
    s.copy("examples", ".").write("set/f", "").write(
        "train",
        "#!/bin/bash\nset -e; ls $DATA/f\ntoy_trainer --out out ${CHECKPOINT:+--resume $CHECKPOINT}",
    );
    let submit = "sbatch --wait -o log by_hand.sbatch set out ./train > /dev/null; cat log";
    let log = s.ok(submit);
    assert_eq!(log.matches("of 4 starts at step 0").count(), 4, "{log}");
    assert!(!std::path::Path::new(log.lines().find(|line| line.ends_with("/f")).unwrap()).exists());
    assert_eq!(s.ok(submit), "out is finished");
    assert!(
        s.ok(&format!("rm out/model_final*; {submit}"))
            .contains("starts at step 100")
    );
}
