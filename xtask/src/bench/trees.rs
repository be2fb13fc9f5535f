//! Benchmarks of snapshots and staging.

use std::path::Path;

use anyhow::Result;

use super::submitit;
use super::timing::{Contender, memory, race, row, shell};

/// Clears the page cache's backlog, which would otherwise slow whoever runs next.
const SETTLE: &str = "sync";

pub fn snapshots() -> Result<()> {
    for (files, label, rounds) in [(3500, "3,500", 11), (35_000, "35,000", 5)] {
        let tree = crate::cluster::home().join("tree");
        // Sizes as in a source tree: most files are small, and the mean is about 16.6 kB.
        generate(&tree, files, 12, |random| {
            (random.f64().powi(4) * 83_000.0) as usize
        })?;
        std::env::set_current_dir(&tree)?;
        shell(
            "git init -q; git add .; git -c user.name=b -c user.email=b@example.org -c gc.auto=0 commit -qm b; sleep 1; git status",
        )?;
        let freeze = "slurm-snapshot --store ../store";
        let (tar, theirs) = (
            "tar cf - --exclude=.git . | tar xf - -C ../copy",
            submitit("snapshot ../copy"),
        );
        // What was just deleted slows ext4's search for free inodes, so nothing is until the end.
        let retire = |dir: &str| {
            format!(
                "mkdir -p ../old; [ ! -e ../{dir} ] || mv ../{dir} $(mktemp -d -p ../old); {SETTLE}"
            )
        };
        let (no_copy, no_store) = (retire("copy"), retire("store"));
        let empty_copy = format!("{no_copy}; mkdir ../copy");
        let edit = format!("echo >> d0/d0/f0.py; {SETTLE}");
        let [floor, first, changed] = race(
            rounds,
            [
                Contender {
                    before: &empty_copy,
                    pipeline: tar,
                },
                Contender {
                    before: &no_store,
                    pipeline: freeze,
                },
                Contender {
                    before: &edit,
                    pipeline: freeze,
                },
            ],
        )?;
        shell("git checkout -q .; sleep 1; git status")?;
        let [git, unchanged] = race(
            31,
            [
                Contender {
                    before: "",
                    pipeline: "git status",
                },
                Contender {
                    before: "",
                    pipeline: freeze,
                },
            ],
        )?;
        let [theirs] = race(
            if files < 10_000 { 3 } else { 1 },
            [Contender {
                before: &no_copy,
                pipeline: &theirs,
            }],
        )?;

        let cost = |before: &str, pipeline: &str| {
            let calls = format!(
                "{before}; strace -f -o ~/trace -e trace=%file,getdents64 bash -c '{pipeline}' >/dev/null; grep -vc -e resumed -e '+++' -e '---' ~/trace"
            );
            anyhow::Ok(format!(
                "{:.1} path calls per file",
                shell(&calls)?.parse::<f64>()? / files as f64
            ))
        };
        let tar_cell = format!("`tar \\| tar`, {}", floor.describe());
        shell(&no_store)?;
        let ours = format!(
            "{}, {:.0} MB, {}",
            first.against(&floor),
            memory(freeze)?,
            cost(&no_store, freeze)?
        );
        row([
            &format!("First snapshot, {label} files"),
            &format!("{tar_cell}, {}", cost(&empty_copy, tar)?),
            &ours,
            "1.25x; 64 MB",
            &theirs.against(&floor),
        ])?;
        let ours = format!(
            "{}, {:.0} MB, {}",
            unchanged.against(&git),
            memory(freeze)?,
            cost("true", freeze)?
        );
        row([
            "Unchanged snapshot",
            &format!(
                "`git status`, {}, {}",
                git.describe(),
                cost("true", "git status")?
            ),
            &ours,
            "2x",
            "copies again",
        ])?;
        shell(&edit)?;
        let ours = format!(
            "{}, {:.0} MB, {}",
            changed.against(&floor),
            memory(freeze)?,
            cost(&edit, freeze)?
        );
        row([
            "Snapshot, one file changed",
            &tar_cell,
            &ours,
            "0.5x",
            "copies again",
        ])?;
        std::env::set_current_dir(crate::cluster::home())?;
        shell("rm -rf tree; mv store copy $(mktemp -d -p old)")?;
    }
    shell("rm -rf old").map(drop)
}

pub fn staging() -> Result<()> {
    generate(Path::new("set"), 100_000, 1000, |random| {
        random.usize(500..4000)
    })?;
    // The login host's /scratch stands for a node's own disk.
    let before = "rm -rf /scratch/bench; mkdir /scratch/bench";
    let pipelines = [
        "cp -r set /scratch/bench",
        "slurm-stage set --stage-dir /scratch/bench",
    ];
    let [floor, ours] = race(5, pipelines.map(|pipeline| Contender { before, pipeline }))?;
    row([
        "Stage 100,000 files",
        &format!("`cp -r`, {}", floor.describe()),
        &ours.against(&floor),
        "1x",
        "has none",
    ])?;
    shell("rm -rf set /scratch/bench").map(drop)
}

fn generate(
    root: &Path,
    files: usize,
    per_directory: usize,
    size: impl Fn(&mut fastrand::Rng) -> usize,
) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let text: Vec<u8> = std::iter::repeat_with(|| random.alphanumeric() as u8)
        .take(1 << 18)
        .collect();
    for number in 0..files {
        let group = number / per_directory;
        let (dir, start) = (
            root.join(format!("d{}/d{}", group / 20, group % 20)),
            random.usize(..1 << 17),
        );
        fs_err::create_dir_all(&dir)?;
        fs_err::write(
            dir.join(format!("f{number}.py")),
            &text[start..start + size(&mut random)],
        )?;
    }
    Ok(())
}
