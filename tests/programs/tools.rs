//! The programs that work alone, and the local and debug back ends.

use crate::sandbox;

#[test]
fn env_describes_a_world_of_one_outside_slurm() {
    let s = sandbox();
    assert_eq!(
        s.ok("eval \"$(slurm-env)\"; echo $RANK $WORLD_SIZE $MASTER_ADDR"),
        "0 1 127.0.0.1"
    );
    assert_eq!(
        s.ok("MASTER_PORT=1234 slurm-env -- printf %s {dist_url}"),
        "tcp://127.0.0.1:1234"
    );
    assert_eq!(s.json("slurm-env --per-node --json").get("RANK"), None);
    assert_eq!(
        s.ok("SLURM_JOB_ID=1 SLURM_JOB_NODELIST='n[0001-4096]' slurm-env --get NNODES"),
        "4096"
    );
    s.says(
        "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n1 SLURM_PROCID=0 slurm-env --get RANK",
        1,
        "not set here",
    );
    s.stderr("slurm-env -- no-such", 127);
}

#[test]
fn checkpoint_prints_the_choice_and_says_what_it_passed_over() {
    let s = sandbox();
    s.write("o/model_1.pth", "w")
        .write("o/model_2.pth", "w")
        .write("o/model_3.pth", "PK\x03\x04cut");
    assert_eq!(
        s.ok("slurm-checkpoint o --all | sed 's,.*/,,'"),
        "model_2.pth\nmodel_1.pth"
    );
    assert_eq!(
        s.ok("slurm-checkpoint o --nth 2 | sed 's,.*/,,'"),
        "model_1.pth"
    );
    assert_eq!(s.json("slurm-checkpoint o --json")["number"], 2);
    s.says(
        "slurm-checkpoint o",
        0,
        "model_3.pth: its zip archive is cut short",
    );
    s.says("mkdir empty; slurm-checkpoint empty", 1, "no checkpoint");

    s.stderr("slurm-checkpoint o --is-finished", 1);
    s.write("o/model_final.pth", "w");
    s.ok("slurm-checkpoint --is-finished o");
    s.ok("slurm-checkpoint o --is-finished 'model_2*'");
}

#[test]
fn stage_copies_once_notices_changes_and_cleans_only_its_own() {
    let s = sandbox();
    s.write("set/a/f", "1").write("../tmp/set/theirs", "");
    s.ok("ln -s a/f set/link");
    let copy = s.ok("for i in 1 2 3 4; do slurm-stage set & done | sort -u");
    assert_eq!(copy.lines().count(), 1, "{copy}");
    assert_eq!(s.ok(&format!("cat {copy}/link")), "1");
    s.until("printf 2 > set/a/f; grep 2 $(slurm-stage set)/a/f");

    s.write("other/a/f", "3");
    s.ok("ln -s set current; slurm-stage current");
    s.until("ln -sfn other current; grep 3 $(slurm-stage current)/a/f");

    s.ok("slurm-stage --clean $(slurm-stage current); slurm-stage --clean set");
    assert_eq!(s.ok("find ~/tmp -type f -printf %f"), "theirs");
}

#[test]
fn an_archive_that_is_cut_or_reaches_outside_is_never_used() {
    let s = sandbox();
    s.write("set/a", "1").write("set/b", "2").write("evil", "x");
    s.ok("
        tar cf complete.tar -C set a b
        head -c 1024 complete.tar > cut.tar
        tar cPf climbs.tar --transform 's,^,../../../,' evil
        ln -s ~ door
        tar cf through.tar door
        tar rf through.tar --transform 's,^,door/,' evil");
    for (archive, words) in [
        ("cut", "cut short"),
        ("climbs", "outside"),
        ("through", "outside"),
    ] {
        s.says(&format!("slurm-stage --unpack {archive}.tar"), 1, words);
    }
    assert_eq!(s.ok("find ~/tmp -type f"), "");
    assert_eq!(s.ok("find ~ -name evil | wc -l"), "1");
    assert_eq!(s.ok("cat $(slurm-stage --unpack complete.tar)/b"), "2");
}

#[test]
fn cargo_slurm_runs_ours_and_third_parties() {
    let s = sandbox();
    s.fake("slurm-hello", "echo hello \"$@\"; exit 3");
    assert_eq!(
        s.ok("cargo-slurm slurm hello --x || echo $?"),
        "hello --x\n3"
    );
    assert_eq!(s.ok("cargo-slurm env --get RANK"), "0");
    assert_eq!(
        s.ok("cargo-slurm --list | grep -c -e ^hello -e ^submit"),
        "2"
    );
    s.says("cargo-slurm sumbit", 2, "did you mean `submit`?");
    let completion = s.ok("eval \"$(cargo-slurm completions bash)\"; complete -p slurm-submit");
    assert!(completion.contains("slurm-submit"), "{completion}");
}

#[test]
fn the_debug_back_end_gives_one_task_the_callers_input() {
    let s = sandbox();
    s.script("train", "read -r line; echo $line $WORLD_SIZE $A; exit 4");
    s.says(
        "echo continue | slurm-submit --backend debug -N 4 --setup 'export A=1' -- ./train",
        4,
        "continue 1 1",
    );
    s.ends("last", "crashed: failed 4");
}

#[test]
fn local_jobs_share_out_the_gpus_and_see_nothing_of_slurm() {
    let s = sandbox();
    s.script(
        "train",
        "echo $CUDA_VISIBLE_DEVICES ${!SLURM_*} >> seen
         until [ $(wc -l < seen) -ge 2 ]; do sleep .1; done",
    );
    s.ok("slurm-sweep n=1,2 -- ./train {n} |
              SLURM_JOB_ID=5 CUDA_VISIBLE_DEVICES=4,6 slurm-submit --gpus-per-node 1 --wait");
    assert_eq!(s.ok("sort seen"), "4\n6");
}

#[test]
fn a_local_job_whose_processes_are_all_gone_is_lost() {
    let s = sandbox();
    // The batch script becomes the supervisor, and its parent is the local queue.
    s.script("train", "kill -9 $QUEUE $SUPERVISOR; sleep 600");
    let id = s.ok("slurm-submit --setup 'export QUEUE=$PPID SUPERVISOR=$$' -- ./train");
    s.ends(&id, "crashed: lost 1");
}

#[test]
fn logs_show_the_lines_that_were_asked_for() {
    let s = sandbox();
    s.ok("slurm-submit --ntasks-per-node 2 --wait -- seq {rank} 100000");
    assert_eq!(s.ok("slurm-logs last -n 2"), "99999\n100000");
    assert_eq!(s.ok("slurm-logs last -n 0 | wc -c"), "0");
    assert_eq!(s.ok("slurm-logs last --rank 1 -n 99999 | head -1"), "2");
    s.says("slurm-logs last --rank 2", 1, "ranks are 0 to 1");
}
