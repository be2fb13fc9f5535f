//! sbatch's options as flags of a command.

use crate::sandbox::Sandbox;
use crate::spare_nodes::SpareNodes;
use crate::{field, sandbox};

/// Prints its place, and the device that a trainer would pick.
const PROBE: &str = r#"
    IFS=, read -ra devices <<< "$CUDA_VISIBLE_DEVICES"
    echo "$RANK/$WORLD_SIZE $SLURMD_NODENAME:${devices[$LOCAL_RANK]} $*""#;

/// The ranks' lines, for a job with these options.
fn ranks(s: &Sandbox, options: &str) -> Vec<String> {
    let id = s.ok(&format!(
        "slurm-submit --wait {options} ./probe {{nodes}} {{gpus_per_node}}"
    ));
    let lines = s.ok(&format!("cat runs/{id}/slurmline/logs/*"));
    lines.lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_each_has_its_own_gpu(lines: &[String], count: usize) {
    let device = |line: &String| line.split(' ').nth(1).unwrap().to_owned();
    let devices: std::collections::BTreeSet<_> = lines.iter().map(device).collect();
    assert_eq!((lines.len(), devices.len()), (count, count), "{lines:?}");
    assert!(devices.iter().all(|it| !it.ends_with(':')), "{lines:?}");
}

#[test]
fn every_way_to_ask_for_gpus_gives_each_rank_one() {
    let s = sandbox();
    s.script("probe", PROBE);
    for (options, count) in [
        ("-G 4", 4),
        ("--sbatch=--gpus=4", 4),
        ("-N 2 -G 3", 3),
        ("-n 3 --gpus-per-task 1", 3),
        (
            "-N2 --ntasks-per-node 2 --gpus-per-task=1 --cpus-per-gpu 2",
            4,
        ),
        ("--gpus 2 --ntasks-per-gpu 1", 2),
        ("-N 2 --gpus-per-node 2 --ntasks-per-node ''", 4),
        ("-N 2 -G 3 --ntasks-per-node ''", 3),
    ] {
        println!("{options}");
        assert_each_has_its_own_gpu(&ranks(&s, options), count);
    }
    let request = s.ok("slurm-submit --dry-run -G 2 --ntasks-per-node '' true");
    assert!(!request.contains("ntasks"), "{request}");
}

#[test]
fn a_range_of_nodes_has_ranks_on_all_that_it_gets() {
    // On nodes that other tests use, Slurm may grant only the fewest.
    let (s, nodes) = (sandbox(), SpareNodes::take(2));
    s.script("probe", PROBE);
    let options = format!("-p {} -N 1-2 --gres gpu:2", nodes.partition);
    assert_each_has_its_own_gpu(&ranks(&s, &options), 4);
}

#[test]
fn ranks_follow_gpus_that_nodes_do_not_share_evenly() {
    let (s, nodes) = (sandbox(), SpareNodes::take(2));
    s.script("probe", PROBE);
    let (partition, first) = (&nodes.partition, &nodes.names[0]);
    s.ok(&format!(
        "sbatch -p {partition} -w {first} --gres gpu:47 -o /dev/null --wrap 'sleep 300'"
    ));
    s.until(&format!("squeue -h -p {partition} -t running | grep ."));
    for count in ["", "--ntasks-per-node ''"] {
        let lines = ranks(&s, &format!("-p {partition} -N 2 -G 4 {count}"));
        assert_each_has_its_own_gpu(&lines, 4);
        assert!(
            lines[0].contains(first) && lines[0].ends_with(" 2 1"),
            "{lines:?}"
        );
        assert!(lines[3].ends_with(" 2 3"), "{lines:?}");
    }
}

#[test]
fn tasks_need_not_be_a_multiple_of_nodes() {
    let s = sandbox();
    s.script("probe", PROBE);
    assert_eq!(ranks(&s, "-N 2 -n 3").len(), 3);
    assert_eq!(ranks(&s, "-w n1,n2").len(), 2);
    assert_eq!(ranks(&s, "-n 2 --ntasks-per-node 1").len(), 2);
}

#[test]
fn options_that_we_do_not_understand_reach_slurm_in_each_spelling() {
    let s = sandbox();
    s.write("slurmline.toml", "time-min = 3\ncontiguous = true");
    let id = s.ok(
        "slurm-submit -Hk -N2 -t9 --nice=7 --part learnlab --begin now+1hour --exclusive=user \
         --mail-user a@example.org --mail-type BEGIN --mail-type=FAIL --parsable -Q true",
    );
    for (name, value) in [
        ("Nice", "7"),
        ("Partition", "learnlab"),
        ("TimeMin", "00:03:00"),
        ("Contiguous", "1"),
        ("MailType", "BEGIN,FAIL"),
    ] {
        assert_eq!(field(&s, &id, name), value);
    }
    s.ok(&format!("slurm-cancel {id}"));
    s.says("slurm-submit --test-only true", 0, "to start at");
    s.says(
        "slurm-submit --test-only -C none true",
        1,
        "Invalid feature",
    );
}

#[test]
fn what_a_module_has_set_for_mpi_is_kept() {
    let s = sandbox();
    let id = s.ok("SLURM_MPI_TYPE=pmi2 slurm-submit -N 2 --wait printenv PMI_SIZE");
    assert_eq!(s.log(&id), "2");
}

#[test]
fn slurm_env_names_the_host_of_rank_zero_in_an_arbitrary_layout() {
    let s = sandbox();
    let said =
        s.run("salloc -Q -N 2 -n 2 srun -m arbitrary -w n2,n1 slurm-env -- printenv MASTER_ADDR");
    let (out, errors) = (
        String::from_utf8_lossy(&said.stdout),
        String::from_utf8_lossy(&said.stderr),
    );
    // Only later releases tell the tasks.
    assert!(
        out == "n2\nn2\n" || errors.contains("set MASTER_ADDR"),
        "{out}{errors}"
    );
}
