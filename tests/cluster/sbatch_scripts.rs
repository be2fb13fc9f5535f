//! Whole sbatch scripts, beside plain sbatch.

use crate::sandbox::{SAVE, Sandbox};
use crate::{field, sandbox, slurms_verdict};

fn with_script(lines: &str) -> Sandbox {
    let s = sandbox();
    let lines: Vec<_> = lines.lines().map(str::trim_start).collect();
    s.write("save", SAVE)
        .script("job.sbatch", &lines.join("\n"));
    s
}

#[test]
fn a_script_gets_the_allocation_and_the_variables_that_sbatch_gives_it() {
    let report = r#"env | grep -E '^SLURM_(NTASKS|NNODES|CPUS_PER|GPUS|MEM_PER|TASKS_PER|JOB_NAME|SUBMIT_DIR|STEP_N)|^RANK|^WORLD' | sort
                    srun printenv SLURM_PROCID | sort; echo "$@""#;
    for header in [
        "-N 2|--gres=gpu:2|-c 3",
        "--ntasks=3|--mem-per-cpu 2G # why|-J 'a b'",
        "--nodes 2|--ntasks-per-node=2 --gpus-per-task=1|--cpus-per-gpu=2|--wait-all-nodes=1",
        "--gpus=2|-t 2-00:00|--mem=80GB",
    ] {
        let header = header.replace('|', "\n#SBATCH ");
        let s = with_script(&format!("#SBATCH {header}\n{report}"));
        let plain = s.ok("sbatch --parsable job.sbatch one --two");
        let ours = s.ok("slurm-submit --wait job.sbatch one --two");
        assert_eq!(slurms_verdict(&s, &plain), "COMPLETED 0:0");
        let expected = s.read(&format!("slurm-{plain}.out"));
        assert_eq!(s.read(&format!("slurm-{ours}.out")), expected);
        assert_eq!(s.log(&ours), expected.trim_end());
        for name in ["NumNodes", "NumCPUs", "NumTasks", "TimeLimit"] {
            slurms_verdict(&s, &ours);
            assert_eq!(field(&s, &ours, name), field(&s, &plain, name), "{header}");
        }
    }
}

#[test]
fn srun_as_the_command_and_a_wrapped_line_have_the_whole_allocation() {
    let s = sandbox();
    for command in ["-- srun hostname", "--wrap 'srun hostname'"] {
        let id = s.ok(&format!("slurm-submit -N 2 --wait {command}"));
        assert_eq!(s.ok(&format!("slurm-logs {id} | sort")), "n1\nn2");
    }
}

/// The warning is due ten seconds in. `body` runs in the first allocation only.
fn assert_restarts_once(directive: &str, body: &str) -> (Sandbox, String) {
    let s = with_script(&format!(
        "#SBATCH -N 2 -t 1 {directive}
         [ -z $SLURM_RESTART_COUNT ] || {{ echo from ${{SLURMLINE_CHECKPOINT##*/}}; exit; }}
         {body}"
    ));
    s.script(
        "train",
        "trap '[ $SLURM_PROCID != 0 ] || ./save 1; exit' USR1 INT; while :; do sleep .2; done",
    );
    let id = s.ok("slurm-submit job.sbatch");
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(field(&s, &id, "Restarts"), "1");
    (s, id)
}

#[test]
fn a_signal_for_the_steps_reaches_their_tasks() {
    for signal in ["SIGUSR1", "INT"] {
        let (s, id) = assert_restarts_once(&format!("--signal={signal}@55"), "srun ./train");
        assert!(s.log(&id).ends_with("from step_1.ckpt"));
    }
}

#[test]
fn a_script_that_traps_its_signal_and_requeues_itself_restarts_once() {
    assert_restarts_once(
        "--signal=B:USR2@55",
        "trap 'scontrol requeue $SLURM_JOB_ID' USR2; srun ./train & wait; wait",
    );
}

#[test]
fn a_script_that_cannot_be_warned_is_requeued_with_its_checkpoint() {
    let (s, id) = assert_restarts_once("", "./save 1; srun sleep 600; touch done");
    assert!(s.log(&id).ends_with("from step_1.ckpt"));
    s.ok("test ! -e done");
}

#[test]
fn the_runs_that_a_script_makes_with_slurm_run_are_seen_to_be_running() {
    let s = with_script(
        "#SBATCH -t 5
         slurm-run --run-dir own -- bash -c 'touch up; until [ -e go ]; do sleep .1; done'",
    );
    let id = s.ok("slurm-submit job.sbatch; until [ -e up ]; do sleep .1; done");
    assert_eq!(s.status("./own", "state"), "running");
    s.ok(&format!("touch go; slurm-wait ./own {id}"));
}

#[test]
fn a_script_that_hands_over_to_slurm_run_is_one_run_that_restarts_once() {
    let s = with_script(
        "#SBATCH -N 2 -t 10 -o out
         echo set up $1
         cd . && exec slurm-run --warn 599s -- ./train",
    );
    s.script(
        "train",
        "echo $RANK of $WORLD_SIZE; [ $SLURMLINE_ATTEMPT = 0 ] || exit 0
         trap './save 1; exit' USR1; while :; do sleep .2; done",
    );
    let id = s.ok("slurm-submit job.sbatch x");
    s.ends(&id, "timeout finished: finished 0");
    assert_eq!(field(&s, &id, "Restarts"), "1");
    assert_eq!(s.ok("ls runs"), id);
    assert_eq!(s.ok("grep -c -e 'set up x' -e '0 of 2' out"), "4");
    assert!(!s.read("out").contains("warning"), "{}", s.read("out"));
}

#[test]
fn a_retry_does_not_meet_the_steps_of_the_attempt_before() {
    let s = with_script(
        "#SBATCH -N 2
         [ $SLURMLINE_ATTEMPT = 0 ] || exec srun --immediate=20 true
         srun bash -c 'touch up; sleep 600' & until [ -e up ]; do sleep .1; done; exit 3",
    );
    let id = s.ok("slurm-submit --retries 1 job.sbatch");
    s.ends(&id, "crashed finished: finished 0");
}
