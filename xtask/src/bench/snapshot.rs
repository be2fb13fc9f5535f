//! What a snapshot costs: the first, one of an unchanged tree, and one after an edit.
//!
//! The commands run in `~/tree`. Ours writes to `~/store`, and the others to `~/copy`.

use anyhow::Result;

use super::generate::Tree;
use super::shell::shell;
use super::submitit;
use super::table::Row;
use super::timing::{Contender, Samples, count_system_calls, peak_megabytes, time_in_turns};
use crate::cluster;

const SNAPSHOT: &str = "slurm-snapshot --store ../store";
const TAR: &str = "tar cf - --exclude=.git . | tar xf - -C ../copy";
const GIT_STATUS: &str = "git status";

// Each preparation ends with `sync`, or its unwritten pages would slow whatever runs next.
// Old copies are moved into `~/old`, and deleted only at the end: what was just deleted slows
// ext4's search for free inodes.
const NO_STORE: &str =
    "mkdir -p ../old; [ ! -e ../store ] || mv ../store $(mktemp -d -p ../old); sync";
const NO_COPY: &str =
    "mkdir -p ../old; [ ! -e ../copy ] || mv ../copy $(mktemp -d -p ../old); sync";
const EDIT_ONE_FILE: &str = "echo >> d0/d0/f0.py; sync";

/// One size of source tree, and how often it is measured.
struct Size {
    files: usize,
    label: &'static str,
    rounds: usize,
}

const SIZES: [Size; 2] = [
    Size {
        files: 3500,
        label: "3,500",
        rounds: 7,
    },
    Size {
        files: 35_000,
        label: "35,000",
        rounds: 3,
    },
];

/// All the times for one size.
struct Times {
    tar: Samples,
    first: Samples,
    after_edit: Samples,
    git_status: Samples,
    unchanged: Samples,
    submitit: Samples,
}

/// Prints three rows for each size of tree.
pub fn measure() -> Result<()> {
    let tree = cluster::home().join("tree");
    for size in &SIZES {
        Tree::source(size.files).write(&tree)?;
        std::env::set_current_dir(&tree)?;
        // Git reads a file again while it is as new as the index, hence the pause.
        shell(
            "git init -q
             git add .
             git -c user.name=b -c user.email=b@example.org -c gc.auto=0 commit -qm b
             sleep 1
             git status",
        )?;
        let times = time_all(size)?;
        print_first(size, &times)?;
        print_unchanged(size, &times)?;
        print_after_edit(size, &times)?;
        std::env::set_current_dir(cluster::home())?;
        shell("rm -rf tree; mv store copy $(mktemp -d -p old)")?;
    }
    shell("rm -rf old")?;
    Ok(())
}

/// The preparation for tar, which needs its destination to exist.
fn empty_copy() -> String {
    format!("{NO_COPY}; mkdir ../copy")
}

fn time_all(size: &Size) -> Result<Times> {
    let theirs = submitit::command("snapshot ../copy");
    let [tar, first, after_edit, submitit] = time_in_turns(
        size.rounds,
        [
            Contender::new(TAR).after(&empty_copy()),
            Contender::new(SNAPSHOT).after(NO_STORE),
            Contender::new(SNAPSHOT).after(EDIT_ONE_FILE),
            Contender::new(&theirs).after(NO_COPY),
        ],
    )?;
    shell("git checkout -q .; sleep 1; git status")?;
    let [git_status, unchanged] =
        time_in_turns(31, [Contender::new(GIT_STATUS), Contender::new(SNAPSHOT)])?;
    Ok(Times {
        tar,
        first,
        after_edit,
        git_status,
        unchanged,
        submitit,
    })
}

fn print_first(size: &Size, times: &Times) -> Result<()> {
    let our_cost = memory_and_path_calls(size, NO_STORE)?;
    shell(&empty_copy())?;
    let tar_calls = path_calls(size, TAR)?;
    Row {
        work: &format!("First snapshot, {} files", size.label),
        baseline: &format!("`tar \\| tar`, {}, {tar_calls}", times.tar.describe()),
        slurmline: &format!("{}, {our_cost}", times.first.against(&times.tar)),
        target: "1.25x; 64 MB",
        submitit: &times.submitit.against(&times.tar),
    }
    .print()
}

fn print_unchanged(size: &Size, times: &Times) -> Result<()> {
    let our_cost = memory_and_path_calls(size, "")?;
    let git_calls = path_calls(size, GIT_STATUS)?;
    Row {
        work: "Unchanged snapshot",
        baseline: &format!("`git status`, {}, {git_calls}", times.git_status.describe()),
        slurmline: &format!("{}, {our_cost}", times.unchanged.against(&times.git_status)),
        target: "1.4x",
        submitit: "copies again",
    }
    .print()
}

fn print_after_edit(size: &Size, times: &Times) -> Result<()> {
    let our_cost = memory_and_path_calls(size, EDIT_ONE_FILE)?;
    Row {
        work: "Snapshot, one file changed",
        baseline: &format!("`tar \\| tar`, {}", times.tar.describe()),
        slurmline: &format!("{}, {our_cost}", times.after_edit.against(&times.tar)),
        target: "0.25x",
        submitit: "copies again",
    }
    .print()
}

/// Takes two snapshots, each after `preparation`: one for its memory and one for its path calls.
fn memory_and_path_calls(size: &Size, preparation: &str) -> Result<String> {
    shell(preparation)?;
    let megabytes = peak_megabytes(SNAPSHOT)?;
    shell(preparation)?;
    let calls = path_calls(size, SNAPSHOT)?;
    Ok(format!("{megabytes:.0} MB, {calls}"))
}

/// Counts the system calls of a pipeline that name a file or list a directory.
fn path_calls(size: &Size, pipeline: &str) -> Result<String> {
    let line = format!("bash -c '{pipeline}'");
    let calls = count_system_calls("-e trace=%file,getdents64", &line)?;
    let per_file = calls as f64 / size.files as f64;
    Ok(format!("{per_file:.1} path calls per file"))
}
