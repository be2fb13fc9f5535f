//! What sbatch's options and scripts mean on every back end.

use crate::sandbox;
use crate::sandbox::SAVE;

#[test]
fn output_and_error_are_copies_of_the_logs() {
    let s = sandbox();
    let id = s.ok("slurm-submit --wait -N 2 -J a -o logs/%x-%j.out -e %x.err bash -c 'echo o$RANK; echo e$RANK >&2'");
    let number = id.trim_start_matches("local-");
    assert_eq!(s.ok(&format!("sort logs/a-{number}.out")), "o0\no1");
    assert_eq!(s.ok("sort a.err"), "e0\ne1");
    assert_eq!(s.ok(&format!("slurm-logs {id} | sort")), "e0\no0");
    s.says(
        "slurm-submit --dry-run --open-mode truncate true",
        0,
        "--open-mode has no effect",
    );
}

#[test]
fn each_index_of_an_array_is_a_run_that_resumes_as_itself() {
    let s = sandbox();
    s.write("save", SAVE).script(
        "train",
        "echo $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT; ./save 1; [ $SLURM_ARRAY_TASK_ID != 5 -o -e ok ]",
    );
    let ids = s.ok("slurm-submit --array 0-14:5%2 ./train");
    let ids: Vec<_> = ids.lines().collect();
    assert!(ids[1].ends_with("_5") && ids[2].ends_with("_10"), "{ids:?}");
    s.ends(ids[2], "finished: finished 0");
    assert_eq!(s.output(ids[2]), "10 of 3");
    s.ends(ids[1], "crashed: failed 1");
    let resumed = s.ok(&format!(
        "touch ok; slurm-resume {} | slurm-submit --wait",
        ids[1]
    ));
    assert!(s.output(&resumed).starts_with("5 of 3"));
}

#[test]
fn a_script_runs_once_as_it_was_submitted_and_resumes_so() {
    let s = sandbox();
    let script = "#!/bin/bash -e\r\n#SBATCH -N 2 -t 5\r\n#SBATCH --comment=script\r\n\
                  echo $1 ${RANK-none} ${SLURMLINE_CHECKPOINT##*/}\r\n./save 1; test -e ok\r\n";
    s.write("save", SAVE).write("job.sh", script);
    s.write("slurmline.toml", "time = 9\ncomment = 'config'");
    let ids = s.ok("slurm-sweep x=a,b -- job.sh {x} | slurm-submit --comment flag; rm job.sh");
    let id = ids.lines().last().unwrap();
    s.ends(id, "crashed: failed 1");
    assert_eq!(s.output(id), "b none");
    let settings = s.ok(&format!(
        "slurm-status {id} --get settings.time --get settings.comment"
    ));
    assert_eq!(settings, "5\tflag");
    let resumed = s.ok(&format!(
        "touch ok; slurm-resume {id} | slurm-submit --wait"
    ));
    assert_eq!(s.output(&resumed), "b none step_1.ckpt");
}

#[test]
fn tasks_that_share_a_node_do_not_each_take_all_its_cores() {
    let s = sandbox();
    for (options, threads) in [("-c 3", "3"), ("", "1"), ("--env OMP_NUM_THREADS=9", "9")] {
        let id = s.ok(&format!(
            "slurm-submit --wait --ntasks-per-node 2 {options} bash -c 'echo $OMP_NUM_THREADS'"
        ));
        assert_eq!(s.output(&id), threads);
    }
}

#[test]
fn a_resume_from_elsewhere_takes_the_scripts_directory_and_its_new_directives() {
    let s = sandbox();
    s.write("save", SAVE).script(
        "job",
        "#SBATCH -t 5\ncd $SLURM_SUBMIT_DIR; ./save 1; test -e ok",
    );
    let id = s.ok("slurm-submit job");
    s.ends(&id, "crashed: failed 1");
    s.write("ok", "")
        .script("job", "#SBATCH -t 7\ncd $SLURM_SUBMIT_DIR; test -e ok");
    let resumed = s.ok(&format!(
        "cd ..; slurm-resume {id} -- job | slurm-submit --wait"
    ));
    assert_eq!(s.status(&resumed, "settings.time"), "7");
}

#[test]
fn the_elements_of_an_array_do_not_share_a_checkpoint_directory() {
    let s = sandbox();
    s.write("saves/1/step_4.ckpt", "weights").script(
        "job",
        "#SBATCH --array 0-1\necho from ${SLURMLINE_CHECKPOINT##*/}",
    );
    s.says("slurm-submit --checkpoint-dir $PWD/saves job", 2, "%a");
    let ids = s.ok("slurm-submit --wait --checkpoint-dir $PWD/saves/%a job");
    let logs: Vec<_> = ids.lines().map(|id| s.output(id)).collect();
    assert_eq!(logs, ["from", "from step_4.ckpt"]);
}

#[test]
fn a_script_on_stdin_is_taken_as_sbatch_takes_it() {
    let s = sandbox();
    s.script("job", "#SBATCH -t 7\n[ -n $HOME ] && echo ran");
    let id = s.ok("slurm-submit --wait < job");
    assert_eq!(s.output(&id), "ran");
    assert_eq!(s.status(&id, "settings.time"), "7");
}

#[test]
fn a_script_that_is_not_executable_runs_in_a_snapshot() {
    let s = sandbox();
    s.write("job", "#!/bin/sh\n#SBATCH -t 5\ncat word; pwd")
        .write("word", "frozen\n");
    let id = s.ok("slurm-submit --snapshot --wait job");
    let code = format!("frozen\n{}/code", s.status(&id, "run_dir"));
    assert_eq!(s.output(&id), code);
}
