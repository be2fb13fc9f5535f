//! `--here`, inside salloc.

use crate::sandbox;

/// Runs a command on a terminal, and types a line at each prompt. `^C` is Ctrl-C.
const TYPIST: &str = r#"#!/usr/bin/python3
import os, pty, sys
prompt, lines, command = sys.argv[1].encode(), sys.argv[2].split("|"), sys.argv[3:]
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(command[0], command)
seen = b""
try:
    while chunk := os.read(terminal, 999):
        sys.stdout.buffer.write(chunk)
        seen += chunk
        if prompt in seen and lines:
            seen, line = b"", lines.pop(0)
            os.write(terminal, b"\x03" if line == "^C" else line.encode() + b"\n")
except OSError:
    pass
os.waitpid(pid, 0)
"#;

#[test]
fn each_run_has_the_ranks_of_the_allocation_and_an_id_of_its_own() {
    let s = sandbox();
    s.write("slurmline.toml", "nodes = 7\ngpus-per-node = 8");
    s.script("probe", "echo $SLURMD_NODENAME $LOCAL_RANK >> $1");
    s.script(
        "session",
        "slurm-submit --here ./probe all
         slurm-submit --here -N 1 --gpus-per-node 1 ./probe one
         slurm-submit --here --per-node ./probe nodes
         echo typed | slurm-submit --here -n 1 bash -c 'cat > got; exit 5'; echo $?",
    );
    let printed = s.ok("salloc -Q -N 2 --gpus-per-node 2 ./session");
    assert_eq!(printed, "local-1\nlocal-2\nlocal-3\nlocal-4\n5");
    assert_eq!(s.ok("sort all"), "n1 0\nn1 1\nn2 0\nn2 1");
    assert_eq!(s.ok("cat one nodes | wc -l"), "3");
    assert_eq!(s.read("got"), "typed\n");
    assert_eq!(s.status("local-1", "state"), "finished");
    let request = s.ok("slurm-resume local-1 --force --fresh | slurm-submit --dry-run");
    assert!(
        request.contains("--ntasks-per-node=2") && request.contains("--gpus-per-node=2"),
        "{request}"
    );
    s.says("slurm-submit --here true", 2, "salloc");
    s.says("salloc -Q slurm-submit --here -N 2 true", 2, "has 1 node");
    s.says("salloc -Q slurm-run -- true", 0, "slurm-submit --here");
}

#[test]
fn rank_zero_has_the_terminal() {
    let s = sandbox();
    s.write("typist", TYPIST).write(
        "train.py",
        "import os\nif os.environ['RANK'] == '0':\n    breakpoint()\n    print('done', os.isatty(0))\n",
    );
    let shown =
        s.ok("./typist '(Pdb)' 'p 6*7|c' salloc -Q -N 2 slurm-submit --here python3 train.py");
    assert!(
        shown.contains("42") && shown.contains("done True"),
        "{shown}"
    );
    assert!(s.log("local-1").contains("done True"));
}

#[test]
fn ctrl_c_and_a_cancel_end_the_run_and_leave_the_allocation() {
    let s = sandbox();
    s.write("typist", TYPIST).script(
        "session",
        "./typist ready ^C slurm-submit --here bash -c 'echo read$0; sleep 600' y > /dev/null
         slurm-submit --here bash -c 'touch up; sleep 600' > /dev/null &
         until [ -e up ]; do sleep .1; done; slurm-cancel local-2 > /dev/null; wait
         slurm-status local-1 local-2 --get state; srun hostname | sort",
    );
    assert_eq!(
        s.ok("salloc -Q -N 2 ./session"),
        "cancelled\ncancelled\nn1\nn2"
    );
}
