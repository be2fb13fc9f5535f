//! What we ask of Slurm, and what we read from it.

use std::os::unix::fs::chown;

use slurmline_slurm::hostlist;

use crate::{field, sandbox, slurms_verdict};

#[test]
fn a_failed_rank_fails_the_job_with_its_code_and_names_its_host() {
    let s = sandbox();
    s.script("train", "[ $SLURM_PROCID = 0 ] || exit 7; sleep 600");
    let id = s.ok("slurm-submit -N 2 -w n1,n2 -- ./train");
    assert_eq!(slurms_verdict(&s, &id), "FAILED 7:0");
    assert_eq!(s.status(&id, "attempts.0.failure.host"), "n2");
}

#[test]
fn a_job_submitted_from_a_job_or_with_sbatch_variables_is_the_same_job() {
    let s = sandbox();
    s.script(
        "show",
        "echo $SLURM_NTASKS $RANK ${SLURM_ARRAY_JOB_ID-none} ${SLURM_CPUS_PER_TASK-none} \
             $GLOO_SOCKET_IFNAME",
    );
    s.script(
        "outer",
        "export SBATCH_PARTITION=learnlab SBATCH_NO_REQUEUE=1 SBATCH_OUTPUT=elsewhere
         export SBATCH_TIMELIMIT=1 SBATCH_EXPORT=NONE
         srun -n 1 -N 1 slurm-submit --mem 1G -t 5 -- ./show > inner-id",
    );
    s.ok("sbatch --wait -o out --array=3 -n 2 -c 3 --mem-per-cpu=600 outer");
    let id = s.ok("cat inner-id");
    s.ends(&id, "finished: finished 0");
    assert_eq!(s.log(&id), "1 0 none none eth0");
    assert_eq!(field(&s, &id, "Partition"), "learnlab");
    assert_eq!(field(&s, &id, "Requeue"), "1");
    assert_eq!(field(&s, &id, "TimeLimit"), "00:05:00");

    let id = s.ok("SBATCH_PARTITION=learnlab slurm-submit -p NORMAL -- true");
    assert_eq!(field(&s, &id, "Partition"), "NORMAL");
}

#[test]
fn names_and_comments_reach_slurm_unchanged_and_a_renamed_job_resumes_under_its_new_name() {
    let s = sandbox();
    let name = format!("a|b \"c\" #d\\ é{}", "x".repeat(190));
    s.write("name", &name);
    let id = s.ok(r#"slurm-submit -J "$(cat name)" --comment "$(cat name)" --hold -- false"#);
    assert_eq!(s.ok(&format!("squeue -h -j {id} -o %j")), name);
    assert_eq!(s.ok(&format!("squeue -h -j {id} -o %k")), name);
    s.says(&format!("slurm-wait {id} --timeout 2s"), 124, "is held");

    s.ok(&format!(
        "scontrol update job {id} Name=\"new $(cat name)\"; scontrol release {id}"
    ));
    s.until(&format!("sacct -nXj {id} -o state | grep FAILED"));
    let resumed = s.json(&format!("slurm-resume {id} --fresh --submit --json"));
    let new = resumed["id"].as_str().unwrap();
    assert_eq!(
        s.ok(&format!("squeue -h -t all -j {new} -o %j")),
        format!("new {name}_resumed_from_{id}")
    );
    assert_eq!(slurms_verdict(&s, new), "FAILED 1:0");
}

#[test]
fn a_job_of_plain_sbatch_resumes_with_its_resources_from_sacct() {
    let s = sandbox();
    let id = s.ok(
        "sbatch --parsable -J theirs -p learnlab -N 2 --gpus-per-node 2 --ntasks-per-node 2 \
         -c 3 --mem 5G -t 7 --wrap 'mkdir old; echo w > old/checkpoint.pth; false'",
    );
    s.until(&format!("sacct -nXj {id} -o state | grep FAILED"));
    assert_eq!(
        s.ok(&format!("slurm-resume {id} --get name")),
        format!("theirs_resumed_from_{id}")
    );
    s.says(&format!("slurm-resume {id}"), 1, "--from DIR -- COMMAND");
    let new = s.ok(&format!(
        "slurm-resume {id} --from old -- cat {{run_dir}}/checkpoint.pth | slurm-submit --wait"
    ));
    for name in [
        "Partition",
        "NumNodes",
        "NumTasks",
        "CPUs/Task",
        "MinMemoryNode",
        "TimeLimit",
        "TresPerNode",
    ] {
        assert_eq!(field(&s, &new, name), field(&s, &id, name), "{name}");
    }
}

#[test]
fn a_sweep_past_the_sites_array_limit_is_split() {
    let s = sandbox();
    let ids = s.ok("slurm-sweep n=1..1500 -- true {n} | slurm-submit --hold");
    let ids: Vec<&str> = ids.lines().collect();
    assert_eq!(ids.len(), 1500);
    // Slurm's default MaxArraySize allows the indices 0 to 1000.
    assert!(ids[1000].ends_with("_1000"));
    assert!(ids[1001].ends_with("_0"));

    let first = ids[0];
    let last = ids[1499];
    assert_eq!(s.status(last, "params.n"), "1500");
    assert_eq!(
        s.ok("slurm-status last --get state | uniq -c"),
        "   1500 pending"
    );
    s.ok("slurm-cancel last");
    s.until(&format!("test -z \"$(squeue -h -j {first},{last})\""));
}

#[test]
fn a_job_outlives_a_submitter_that_is_killed_right_after_sbatch() {
    let s = sandbox();
    s.fake("sbatch", r#"/usr/bin/sbatch "$@" > ~/id; kill -9 $PPID"#);
    s.stderr("slurm-submit -- echo alive; true", 137);
    s.until("slurm-logs $(cat ~/id) | grep alive");
}

#[test]
fn once_finds_the_job_of_a_submitter_that_was_killed_right_after_sbatch() {
    let s = sandbox();
    s.fake("sbatch", r#"/usr/bin/sbatch "$@" > ~/id; kill -9 $PPID"#);
    let submit = "slurm-submit --once --hold -- true";
    s.ok(&format!("{submit} || rm ~/fakes/sbatch"));
    assert_eq!(s.ok(submit), s.ok("cat ~/id"));
    assert_eq!(s.ok("slurm-status --get state"), "pending");
}

#[test]
fn a_second_job_from_one_request_does_not_train() {
    let s = sandbox();
    s.fake(
        "sbatch",
        r#"/usr/bin/sbatch "$@" > ~/duplicate; /usr/bin/sbatch "$@""#,
    );
    let id = s.ok("slurm-submit --wait -- bash -c 'echo x >> trained'");
    let duplicate = s.ok("cat ~/duplicate");
    slurms_verdict(&s, &duplicate);
    slurms_verdict(&s, &id);
    assert_eq!(s.read("trained"), "x\n");
}

#[test]
fn a_launch_failure_is_explained() {
    let s = sandbox();
    s.says(
        "slurm-submit --srun=--mem=9T --mem 1G --wait -- true",
        1,
        "could not be launched: srun: error",
    );
}

#[test]
fn hostlists_expand_as_scontrol_expands_them() {
    let s = sandbox();
    for list in [
        "n[9-10]",
        "n[098-102,7]",
        "a,b[1-2],a",
        "r[1-2]n[01-03]",
        "a[1-2]b[3-4]c[5-6]",
        "w[1-2]x[3-4]y[5-6]z[7-8]",
        "[1-3]",
        "gpu-[0001-4096]",
    ] {
        assert_eq!(
            hostlist::expand(list).unwrap().join("\n"),
            s.ok(&format!("scontrol show hostnames '{list}'")),
            "{list}"
        );
    }
}

#[test]
fn python_imports_the_snapshots_code_despite_an_editable_install() {
    let s = sandbox();
    s.write("lib/python/pkg/__init__.py", "WORD = 'submitted'");
    s.write("src/other/__init__.py", "WORD = 'too'");
    s.ok(r"
        site=$(python3 -m site --user-site || true)
        mkdir -p $site
        printf '%s\n' $PWD/lib/python $PWD/src > $site/editable.pth");
    let id = s.ok("slurm-submit --snapshot --hold \
         -- python3 -c 'import pkg, other; print(pkg.WORD, other.WORD)'");
    s.ok("sed -i 's/= .*/= 0/' lib/python/pkg/*.py src/other/*.py");
    s.ok(&format!("scontrol release {id}; slurm-wait {id}"));
    assert_eq!(s.log(&id), "submitted too");
}

#[test]
fn a_project_file_of_another_user_is_obeyed_only_when_named() {
    const ANOTHER_USER: u32 = 1;
    let s = sandbox();
    s.write("slurmline.toml", "comment = 'theirs'");
    chown(s.project().join("slurmline.toml"), Some(ANOTHER_USER), None).unwrap();
    s.says(
        "slurm-submit --dry-run -- true | grep theirs",
        1,
        "belongs to another user",
    );
    s.ok("slurm-submit --dry-run --config slurmline.toml -- true | grep theirs");
}

#[test]
fn pdb_works_under_the_debug_back_end() {
    let s = sandbox();
    s.says(
        "printf 'p 6 * 7\nc\n' | slurm-submit --backend debug -- python3 -c 'breakpoint(); pass'",
        0,
        "(Pdb) 42",
    );
}

#[test]
fn each_node_gets_its_own_copy_and_free_space_is_checked() {
    let s = sandbox();
    s.write("set/f", "data\n");
    s.ok(
        "slurm-submit -N 2 --setup 'export OWN=/scratch/own' --stage-dir '$OWN' \
          --stage d=set --wait -- cat {stage.d}/f",
    );
    assert_eq!(
        s.ok("slurm-logs --all last"),
        "[rank 0] data\n[rank 1] data"
    );
    for node in ["n1", "n2"] {
        assert_eq!(s.admin(node, "find /scratch/own -type f"), "", "{node}");
    }
    s.says(
        "truncate -s 1T huge; slurm-submit --stage-dir /scratch --stage d=huge --wait -- true",
        1,
        "it needs 1.00 TiB",
    );
}

#[test]
fn a_wait_reads_the_files_of_a_job_far_down_the_queue_once_and_still_sees_it_end() {
    let s = sandbox();
    s.ok("slurm-sweep n=1..100 -- true {n} | slurm-submit --hold > ids");
    let last = s.ok("tail -1 ids");
    s.says(
        "strace -f -o trace -e openat slurm-wait --timeout 4s < ids",
        124,
        "timed out",
    );
    assert_eq!(
        s.ok(&format!("grep -c '/{last}/slurmline/history' trace")),
        "1"
    );

    let first_to_end = s.ok(&format!(
        "slurm-wait --any < ids & sleep 2; scontrol release {last}; wait $!"
    ));
    assert_eq!(first_to_end, last);
    s.ok("slurm-cancel < ids");
}

#[test]
fn a_wait_that_times_out_has_asked_about_the_jobs_far_down_the_queue() {
    let s = sandbox();
    s.ok("slurm-sweep n=1..100 -- true {n} | slurm-submit --hold > ids");
    // Its regular queries come after 7 and 15 seconds.
    let first_to_end = s.ok(
        "slurm-wait --any --timeout 13s < ids & sleep 8; scancel $(tail -1 ids); wait $! || true",
    );
    assert_eq!(first_to_end, s.ok("tail -1 ids"));
    s.ok("slurm-cancel < ids");
}

#[test]
fn a_dry_run_of_an_array_of_one_shows_the_array_and_a_table_marks_names_that_differ() {
    let s = sandbox();
    s.ok("slurm-submit --dry-run --array=3 -- true | grep -F -- --array=3");
    s.ok("slurm-sweep n=1,10 -- true {n} | slurm-submit -J 'lr-{n}' | slurm-wait");
    s.ok("slurm-status | grep -F 'lr-1*'");
}
