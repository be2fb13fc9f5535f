//! From submit to task.

use crate::sandbox;

#[test]
fn every_rank_gets_its_variables_and_placeholders() {
    let s = sandbox();
    s.script(
        "show",
        "echo $RANK $LOCAL_RANK $NODE_RANK $GROUP_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $NNODES \
             $SLURMLINE_ATTEMPT $PYTHONUNBUFFERED $X $1
         echo $MASTER_ADDR:$MASTER_PORT $2 >> $SLURMLINE_RUN_DIR/peers",
    );
    let run_dir = s.ok(
        "RANK=9 MASTER_PORT=1 slurm-submit -N 2 --ntasks-per-node 2 --env X={rank}/{world_size} \
         --wait --get run_dir -- ./show {{rank}} {dist_url}",
    );
    assert_eq!(
        s.ok("cd /; slurm-logs --all last"),
        "[rank 0] 0 0 0 0 4 2 2 0 1 0/4 {rank}\n\
         [rank 1] 1 1 0 0 4 2 2 0 1 1/4 {rank}\n\
         [rank 2] 2 0 1 1 4 2 2 0 1 2/4 {rank}\n\
         [rank 3] 3 1 1 1 4 2 2 0 1 3/4 {rank}"
    );

    let peers = s.ok(&format!("sort -u {run_dir}/peers"));
    let (address, url) = peers.split_once(' ').unwrap();
    assert_eq!(url, format!("tcp://{address}"));
    let (_host, port) = address.split_once(':').unwrap();
    let port: u16 = port.parse().unwrap();
    assert!((20_000..32_768).contains(&port), "{port}");
}

#[test]
fn per_node_leaves_the_ranks_to_the_launcher() {
    let s = sandbox();
    s.script(
        "show",
        "echo ${RANK-no} ${LOCAL_RANK-no} ${WORLD_SIZE-no} $NODE_RANK",
    );
    s.ok("slurm-submit -N 2 --per-node --wait -- ./show");
    assert_eq!(
        s.ok("slurm-logs --all last"),
        "[rank 0] no no no 0\n[rank 1] no no no 1"
    );
}

#[test]
fn text_reaches_the_job_byte_for_byte_and_the_environment_stays_off_the_disk() {
    let s = sandbox();
    let text = "a b 'c' \"d\" $(touch pwned) `touch pwned` #x %j \\n é日\r\n#SBATCH --hold";
    s.write("text", text);
    s.ok(r#"
        text=$(cat text)
        mkdir 'o d%j#$(x)'
        cd 'o d%j#$(x)'
        SECRET=hunter2 slurm-submit -J "a b#'\"\$(touch pwned)\\é" --comment 'x"y\ #z' \
            --env "T=$text" --wait \
            -- bash -c 'printf "%s|" "$1" "$T" "$2" "$3" "${#SECRET}"' - "$text" '' {name}"#);
    assert_eq!(
        s.log("last"),
        format!("{text}|{text}||a b#'\"$(touch pwned)\\é|7|")
    );
    assert_eq!(s.ok("find ~ -name pwned"), "");
    assert_eq!(s.ok("grep -rl hunter2 ~ || true"), "");
}

#[test]
fn a_failed_rank_stops_the_others_and_leaves_no_process() {
    let s = sandbox();
    s.script(
        "train",
        "trap '' TERM
         (sleep 600 & echo $! > orphan$RANK)
         if [ $RANK = 1 ]; then
             until [ -s orphan0 ]; do sleep .1; done
             echo boom
             exit 7
         fi
         sleep 600",
    );
    let id = s.ok("slurm-submit -N 2 -- ./train");
    s.says(&format!("slurm-wait {id}"), 7, "boom");
    s.ends(&id, "crashed: failed 7");

    let failure = &s.json(&format!("slurm-status {id} --json"))["attempts"][0]["failure"];
    assert_eq!(failure["rank"], 1);
    assert_eq!(failure["exit_code"], 7);
    let host = failure["host"].as_str().unwrap();
    let details = s.ok(&format!("slurm-status {id}"));
    let explanation = format!("rank 1 on {host} exited with code 7");
    assert!(details.contains(&explanation), "{details}");
    s.ok("test ! -e /proc/$(cat orphan0); test ! -e /proc/$(cat orphan1)");
}

#[test]
fn setup_lines_run_before_the_tasks_and_a_failed_one_fails_the_job() {
    let s = sandbox();
    s.ok("slurm-submit --setup 'export A=1 # note' --setup 'export B=$A$A' --wait -- printenv B");
    assert_eq!(s.log("last"), "11");
    s.says(
        "slurm-submit --setup 'echo no such module >&2; false' --wait -- true",
        1,
        "no such module",
    );
    let exits_early = s.ok("slurm-submit --setup 'exit 0' -- true");
    s.ends(&exits_early, ": failed 1");
    s.says(
        "slurm-submit --no-check --wait -- no-such-program",
        127,
        "cannot run no-such-program",
    );
}

#[test]
fn a_file_rendezvous_is_new_for_each_attempt_and_is_removed() {
    let s = sandbox();
    s.script(
        "train",
        "echo $1 >> urls
         touch ${1#file://} || exit
         test $SLURMLINE_ATTEMPT = 1",
    );
    s.ok("slurm-submit --rendezvous file --retries 1 --wait -- ./train {dist_url}");
    assert_eq!(s.ok("sort -u urls | grep -c '^file:///.*_init$'"), "2");
    assert_eq!(s.ok("find runs -name '*_init'"), "");
}

#[test]
fn a_fixed_directory_has_one_live_job_and_a_finished_one_none() {
    let s = sandbox();
    s.script(
        "train",
        "until [ -e go ]; do sleep .1; done; touch out/DONE",
    );
    let submit = "slurm-submit --run-dir out --finished DONE -- ./train";
    let id = s.ok(submit);
    s.says(submit, 1, &format!("belongs to job {id}"));
    s.ok("touch go");
    s.ends(&id, "finished: finished 0");

    // Submit now prints the directory in place of an id, and that counts as a finished job.
    assert_eq!(
        s.ok(&format!("{submit} | slurm-wait")),
        s.project().join("out").display().to_string()
    );
    s.ok(&format!(
        "slurm-submit --after \"$({submit})\" --wait -- true"
    ));
}
