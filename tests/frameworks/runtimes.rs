//! MPI and Apptainer.

use crate::sandbox::Sandbox;

const IN_ENVIRONMENT: &str = "PATH=~/../runtimes/bin:$PATH";

/// Each rank adds its number. After a warning they agree on it, and rank 0 saves.
const WITH_MPI: &str = r#"
import os, signal, time
from mpi4py import MPI
world, warned = MPI.COMM_WORLD, []
signal.signal(signal.SIGUSR1, lambda *_: warned.append(1))
print("sum", world.allreduce(world.rank + 1), "hosts", len(set(world.allgather(MPI.Get_processor_name()))))
while os.environ["SLURMLINE_ATTEMPT"] == "0" and not world.allreduce(len(warned)):
    time.sleep(0.2)
if world.rank == 0:
    open(os.environ["SLURMLINE_RUN_DIR"] + "/step_1.ckpt", "w").write("weights")
"#;

/// Saves on USR1, or once the file that its second argument names is there.
const IN_CONTAINER: &str = r#"
import os, signal, sys, time
import helper
out, stop_file, warned = sys.argv[1], sys.argv[2], []
print(os.path.exists("/.singularity.d"), "/in-image" in sys.path, open("data/x").read())
if os.path.exists(out + "/step_1.ckpt"):
    print("loaded", open(out + "/step_1.ckpt").read())
    sys.exit()
if stop_file == "none":
    signal.signal(signal.SIGUSR1, lambda *_: warned.append(1))
while not warned and not os.path.exists(stop_file):
    time.sleep(0.2)
open(out + "/step_1.ckpt", "w").write(helper.WEIGHTS)
"#;

#[test]
fn mpi4py_spans_two_nodes_through_a_time_limit() {
    let s = Sandbox::on_cluster();
    s.write("train.py", WITH_MPI);
    for (variable, option) in [("SLURM_MPI_TYPE=pmi2", ""), ("", "--srun=--mpi=pmi2")] {
        let id = s.ok(&format!(
            "{IN_ENVIRONMENT} {variable} slurm-submit -N 2 -n 3 -t 10 --warn 590s {option} python train.py"
        ));
        s.ends(&id, "timeout finished: finished 0");
        assert_eq!(s.output(&id), "sum 6 hosts 2\nsum 6 hosts 2");
    }
}

#[test]
fn apptainer_runs_a_snapshot_through_a_time_limit_by_signal_and_by_stop_file() {
    for stop_file in ["none", "{stop_file}"] {
        let s = Sandbox::on_cluster();
        s.write("pyproject.toml", "")
            .write("data/x", "input")
            .write(".gitignore", "data");
        s.write("train.py", IN_CONTAINER)
            .write("helper.py", "WEIGHTS = 'as submitted'");
        let id = s.ok(&format!(
            "{IN_ENVIRONMENT} TMPDIR=/scratch slurm-submit --snapshot --link data -t 10 --warn 590s \
             apptainer exec --no-home --bind {{run_dir}} ~/../runtimes/image \
             python3 train.py {{run_dir}} {stop_file}; rm helper.py"
        ));
        s.ends(&id, "timeout finished: finished 0");
        let expected = "True True input\nTrue True input\nloaded as submitted";
        assert_eq!(s.output(&id), expected);
    }
}
