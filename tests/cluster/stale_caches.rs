//! A shared directory that each host caches for 30 s, as NFS clients do.
//!
//! Each test lets a host look too early, so that it remembers a size or a missing name. None of
//! them waits for a cache to expire.

use crate::sandbox::Sandbox;

/// `./await NAME` waits until the test has made that file. It looks past the cache.
const AWAIT: &str = r#"until [ -e "${PWD/\/stale\//\/behind-stale\/}/$1" ]; do sleep .1; done"#;

/// `./begin FILE` writes a safetensors file without its last 4 bytes.
const BEGIN: &str = r#"
    printf '\x35\0\0\0\0\0\0\0{"w":{"dtype":"U8","shape":[8],"data_offsets":[0,8]}}1234' > $1"#;

fn sandbox() -> Sandbox {
    let s = Sandbox::with_stale_caches();
    s.script("await", AWAIT).script("begin", BEGIN);
    s
}

/// Waits until a job has made the file `path`, without touching any host's cache.
fn until_made(s: &Sandbox, path: &str) {
    s.ok(&format!("./await {path}"));
}

/// Runs shell lines in the project on `node`.
fn on_node(s: &Sandbox, node: &str, lines: &str) -> String {
    s.script(&format!("on-{node}"), lines);
    s.ok(&format!("srun -Q -w {node} ./on-{node}"))
}

#[test]
fn a_short_sweep_that_fails_is_seen_as_it_is() {
    let s = sandbox();
    let id = s.ok(
        r#"slurm-sweep n=1,2 --hold -- bash -c '
               ./begin {run_dir}/step_{n}.safetensors; echo -n 5678 >> {run_dir}/step_{n}.safetensors
               echo gave up {n}; exit 3' | slurm-submit - | head -1 | cut -d_ -f1"#,
    );
    s.ok(&format!(
        "slurm-status {id}; slurm-logs {id}_0 || true; slurm-checkpoint {id}_0 || true
         scontrol release {id}
         while squeue -h -j {id} | grep -q .; do sleep .2; done"
    ));
    s.says(&format!("slurm-wait {id}"), 1, "gave up 1");
    assert_eq!(s.status(&id, "attempts.0.end"), "crashed\ncrashed");
    assert_eq!(s.output(&format!("{id}_0")), "gave up 1");
    assert_eq!(
        s.ok(&format!(
            "slurm-resume {id} --get resume.checkpoint | sed 's,.*/,,'"
        )),
        "step_1.safetensors\nstep_2.safetensors"
    );
}

#[test]
fn a_checkpoint_that_was_seen_half_written_is_whole_once_it_is() {
    let s = sandbox();
    s.script(
        "train",
        "d=$SLURMLINE_RUN_DIR
         mkdir $d/step_1 $d/step_2
         ./begin $d/step_1/model.safetensors; echo -n 5678 >> $d/step_1/model.safetensors
         ./begin $d/step_2/model.safetensors
         echo saving; touch begun; ./await go
         echo -n 5678 >> $d/step_2/model.safetensors
         echo saved; exit 3",
    );
    let id = s.ok("slurm-submit -- ./train");
    until_made(&s, "begun");
    let newest = format!("slurm-checkpoint {id} | sed 's,.*/,,'");
    assert_eq!(s.ok(&newest), "step_1");
    assert_eq!(s.output(&id), "saving");
    assert_eq!(s.status(&id, "state"), "running");
    on_node(&s, "n2", "find runs -ls");

    s.write("go", "");
    s.ends(&id, "crashed: failed 3");
    assert_eq!(s.output(&id), "saving\nsaved");
    assert_eq!(s.ok(&newest), "step_2");
    let resumed = s.ok(&format!(
        "slurm-resume {id} --sbatch=--nodelist=n2 -- tail -c 8 {{checkpoint}}/model.safetensors |
         slurm-submit -"
    ));
    s.ends(&resumed, "finished: finished 0");
    assert_eq!(s.output(&resumed), "12345678");
}

#[test]
fn every_rank_of_a_retry_reads_what_another_node_saved_last() {
    let s = sandbox();
    // The last rank saves. The first shares its node with the supervisor, and only looks.
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR; project=$OLDPWD
         await() { (cd $project; ./await $1); }
         case $SLURMLINE_ATTEMPT.$RANK in
             0.0) await begun; ls -l step_1.safetensors latest &> /dev/null
                  touch $project/seen; sleep 600;;
             0.1) $project/begin step_1.safetensors; touch $project/begun; await seen
                  echo -n 5678 >> step_1.safetensors; echo step_1.safetensors > latest; exit 1;;
             *) echo $(tail -c 8 $SLURMLINE_CHECKPOINT) $(cat latest);;
         esac",
    );
    let id = s.ok("slurm-submit -N 2 --retries 1 -- ./train");
    s.ends(&id, "crashed finished: finished 0");
    assert_eq!(
        s.ok(&format!(
            "slurm-logs {id} --all --attempt 1 | grep -vF '[slurmline]' | sort"
        )),
        "[rank 0] 12345678 step_1.safetensors\n[rank 1] 12345678 step_1.safetensors"
    );
}

#[test]
fn a_restart_on_another_node_knows_the_history_and_loads_nothing_itself() {
    let s = sandbox();
    s.script(
        "train",
        r#"d=$SLURMLINE_RUN_DIR
           if [ $SLURMLINE_ATTEMPT = 0 ]; then
               ./begin $d/step_1.safetensors; touch begun; ./await go
               echo -n 5678 >> $d/step_1.safetensors; touch saved; sleep 600
           fi
           echo $(hostname) ${SLURMLINE_CHECKPOINT##*/} $(stat -c %s $SLURMLINE_CHECKPOINT)
           ./begin $d/step_2.safetensors; echo -n 5678 >> $d/step_2.safetensors"#,
    );
    let id = s.ok("slurm-submit --sbatch=--nodelist=n1 -- ./train");
    until_made(&s, "begun");
    on_node(&s, "n2", "find runs -ls");
    s.write("go", "");
    until_made(&s, "saved");
    s.ok(&format!("scontrol requeuehold {id}"));
    s.until(&format!("squeue -h -j {id} -t pending | grep ."));
    s.ok(&format!(
        "scontrol update job={id} ReqNodeList=n2 StartTime=now; scontrol release {id}"
    ));
    s.ends(&id, "requeued finished: finished 0");
    assert_eq!(s.output(&id), "n2 step_1.safetensors 69");
    assert_eq!(s.status(&id, "attempts.1.loaded"), "false");
}

#[test]
fn a_chain_starts_from_what_its_first_job_left() {
    let s = sandbox();
    s.script(
        "train",
        "./await go; cd $SLURMLINE_RUN_DIR; $OLDPWD/begin step_1.safetensors
         echo -n 5678 >> step_1.safetensors",
    );
    let first = s.ok("slurm-submit --sbatch=--nodelist=n1 -- ./train");
    let submit_next = format!(
        "slurm-submit --sbatch=--nodelist=n2 --after {first} --resume-from runs/{first} \
         -- tail -c 8 {{checkpoint}}"
    );
    let early = s.ok(&submit_next);
    let look = format!("slurm-status {first}; ! test -e runs/{first}/step_1.safetensors");
    s.ok(&look);
    on_node(&s, "n2", &look);
    s.write("go", "");
    s.ends(&early, "finished: finished 0");
    let late = s.ok(&submit_next);
    s.ends(&late, "finished: finished 0");
    assert_eq!([s.output(&early), s.output(&late)], ["12345678"; 2]);
}

#[test]
fn two_hosts_that_submit_one_resume_record_make_one_job() {
    let s = sandbox();
    s.fake("sbatch", r#"sleep 1; PATH=${PATH#*:} exec sbatch "$@""#);
    let id = s.ok("slurm-submit -- bash -c 'echo w > {run_dir}/step_1.ckpt; exit 3'");
    s.ends(&id, "crashed: failed 3");
    s.ok(&format!("slurm-resume {id} --hold > record"));
    let said = s.ok(
        "srun -N 2 bash -c 'slurm-submit - < record 2>&1 > /dev/null; echo exit $?' |
         grep -o -e '^exit.*' -e 'already been resumed' | sort",
    );
    assert_eq!(said, "already been resumed\nexit 0\nexit 1");
    assert_eq!(s.ok("slurm-status --all --get id | wc -l"), "2");
}

#[test]
fn a_resume_whose_submit_was_killed_after_sbatch_is_not_queued_again() {
    let s = sandbox();
    s.fake(
        "sbatch",
        r#"PATH=${PATH#*:} sbatch "$@" | tee queued; [ ! -e record ] || kill -KILL $PPID"#,
    );
    let id = s.ok("slurm-submit -- bash -c 'echo w > {run_dir}/step_1.ckpt; exit 3'");
    s.ends(&id, "crashed: failed 3");
    s.ok(&format!("slurm-resume {id} --hold > record"));
    s.stderr("slurm-submit - < record || exit $?", 137);
    let queued = s.ok("cut -d';' -f1 queued");
    let refusal = format!("already been resumed as job {queued}");
    s.says("slurm-submit - < record", 1, &refusal);
    s.ok(&format!("scancel {queued}"));
}
