//! What a snapshot holds, and what it costs.

use std::path::Path;

use serde_json::json;

use crate::sandbox;
use crate::sandbox::{Sandbox, UNTIL_GO};

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.org commit -qm t";
/// Takes a snapshot into `~/store`, and prints its path.
const SNAPSHOT: &str = "slurm-snapshot --store ~/store --get snapshot.path";

/// Takes a snapshot, and returns its files and links in order, with spaces between them.
fn snapshot_files(s: &Sandbox, options: &str) -> String {
    let lines = s.ok(&format!(
        "cd $(slurm-snapshot {options} --get snapshot.path)
         find . ! -type d | cut -c3- | sort"
    ));
    lines.replace('\n', " ")
}

#[test]
fn code_is_in_and_bulk_is_out() {
    let s = sandbox();
    let included = "a.py core/x.py data/split.txt docs/fig.png pkg/_C.so pkg/data/__init__.py \
                    untracked.py";
    let excluded = ".venv/pyvenv.cfg checkpoints/a core.12 data/big.bin model.pth \
                    pkg/__pycache__/a.pyc private/key secret.env target/CACHEDIR.TAG wandb/x";
    for path in included.split(' ').chain(excluded.split(' ')) {
        s.write(path, path);
    }
    s.write(".gitignore", "*.so\n*.env\ndata/\n");
    s.write(".slurmlineignore", "\u{feff}private\r\n");
    s.ok(&format!(
        "git init -q -b main
         git add -f a.py docs data/split.txt
         {COMMIT}
         slurm-submit --wait --run-dir exp/%j -- true"
    ));
    assert_eq!(
        snapshot_files(&s, ""),
        format!(".gitignore .slurmlineignore {included}")
    );

    let rules = "--exclude 'a.py' --exclude docs --include model.pth --include private/key";
    assert_eq!(
        snapshot_files(&s, rules),
        ".gitignore .slurmlineignore core/x.py data/split.txt model.pth pkg/_C.so \
         pkg/data/__init__.py private/key untracked.py"
    );

    let snapshot = &s.json("slurm-snapshot")["snapshot"];
    let commit = s.ok("git rev-parse HEAD");
    assert_eq!(
        snapshot["git"],
        json!({"commit": commit, "branch": "main", "dirty": true})
    );
    assert_eq!(snapshot["links"], json!([".venv", "data/big.bin"]));
    let listing = s.ok("slurm-snapshot --dry-run");
    assert!(
        listing.contains("out  secret.env (.gitignore)"),
        "{listing}"
    );
}

#[test]
fn an_unchanged_project_costs_no_git_status_until_its_commit_or_branch_changes() {
    let s = sandbox();
    s.write("a.py", "")
        .fake("git", r#"echo "$*" >> ~/asked; exec ~/bin/git "$@""#);
    s.ok(&format!(
        "git init -q -b main; git add a.py; {COMMIT}; echo edit > a.py"
    ));
    let state_after = |change: &str| {
        s.ok(&format!(
            "{change}; : > ~/asked
             echo $(slurm-snapshot --get snapshot.git.branch --get snapshot.git.dirty) \
                  $(grep -c status ~/asked)"
        ))
    };
    assert_eq!(state_after("true"), "main true 1");
    assert_eq!(state_after("true"), "main true 0");
    assert_eq!(
        state_after(&format!("git add a.py; {COMMIT}")),
        "main false 1"
    );
    assert_eq!(state_after("git switch -q -c other"), "other false 1");
    assert_eq!(state_after("git switch -q --detach"), "false 1");
    assert_eq!(state_after("true"), "false 0");
    assert_eq!(state_after(": > a.py"), "true 1");
    let left_out = format!("echo a.py > .slurmlineignore; git add .; {COMMIT}");
    assert_eq!(state_after(&left_out), "false 1");
    assert_eq!(state_after("echo edit > a.py"), "true 1");
}

#[test]
fn packages_need_no_init_file_and_rules_add_up_from_stage_to_stage() {
    let s = sandbox();
    s.write(".gitignore", "data\ncore");
    for path in ["pkg/core/u.py", "pkg/data/l.py", "a", "pkg/b"] {
        s.write(path, "");
    }
    s.ok("git init -q; slurm-snapshot --exclude $PWD/a > ../record");
    let files = s.ok("
        cd pkg
        cd $(slurm-snapshot - --exclude ./b --get snapshot.path < ~/record)
        find . -type f | sort");
    assert_eq!(files, "./.gitignore\n./pkg/core/u.py\n./pkg/data/l.py");
}

#[test]
fn submodules_modes_and_links_are_kept() {
    let s = sandbox();
    s.write("../lib/logo.png", "x")
        .write("../shared.txt", "outside")
        .write("run", "")
        .write("plain", "p");
    s.ok(&format!(
        "chmod 644 plain
         ln -s plain near
         ln -s ../shared.txt far
         (cd ../lib; git init -q; git add .; {COMMIT})
         git init -q
         git -c protocol.file.allow=always submodule -q add ../lib lib"
    ));
    let seen = s.ok("
        cd $(slurm-snapshot --get snapshot.path)
        stat -c %a run plain
        readlink near
        cat far; echo
        ls -A lib");
    assert_eq!(seen, "555\n444\nplain\noutside\nlogo.png");
}

#[test]
fn a_snapshot_is_named_by_content_and_shares_what_has_not_changed() {
    let s = sandbox();
    s.write("same", "1").write("edited", "before");
    let first = s.ok(SNAPSHOT);
    assert_eq!(s.ok(SNAPSHOT), first);
    s.ok("touch same");
    assert_eq!(s.ok(SNAPSHOT), first);
    assert_eq!(s.ok("ls ~/store | wc -l"), "1");

    // This edit keeps the file's size and its time of modification.
    s.ok("cp -p edited ~/old; printf 'after!' > edited; touch -r ~/old edited");
    let second = s.ok(SNAPSHOT);
    assert_eq!(s.ok(&format!("cat {first}/edited")), "before");
    assert_eq!(s.ok(&format!("cat {second}/edited")), "after!");
    assert_eq!(s.ok(&format!("stat -c %h {second}/same same")), "2\n1");

    let at_once = s.ok(&format!(
        "rm -rf ~/store
         for i in 1 2 3 4; do {SNAPSHOT} & done | sort -u"
    ));
    assert_eq!(at_once, second);
    assert_eq!(s.ok("ls -A ~/store | grep -c tmp || true"), "0");
}

#[test]
fn a_kill_halfway_leaves_no_incomplete_snapshot() {
    const LIMIT_IN_KIB: usize = 64;
    const KILLED_BY_SIGXFSZ: i32 = 128 + 25;
    let s = sandbox();
    s.write("code", "x");
    s.write("large", vec![1; 2 * LIMIT_IN_KIB * 1024]);

    // The kernel kills a process that writes past its limit on file sizes: here, in mid-copy.
    let killed = format!("ulimit -c 0 -f {LIMIT_IN_KIB}; {SNAPSHOT} || exit");
    s.stderr(&killed, KILLED_BY_SIGXFSZ);
    let half_copied = s.ok("find ~/store -name large -printf %s");
    assert_eq!(half_copied, (LIMIT_IN_KIB * 1024).to_string());
    assert_eq!(s.ok("ls ~/store"), "");

    assert_eq!(snapshot_files(&s, "--store ~/store"), "code large");
    s.ok(&format!("cmp large $({SNAPSHOT})/large"));
}

#[test]
fn a_tree_over_the_limit_is_refused_with_its_largest_directory() {
    let s = sandbox();
    s.write("slurmline.toml", "snapshot-max-size = '1M'");
    s.write("blobs/big", vec![1; 2 << 20]);
    s.says("slurm-snapshot", 1, "so far: blobs (1 file, 2.00 MiB)");
    assert!(!s.has("runs"));
}

#[test]
fn a_cargo_binary_is_built_and_copied() {
    let s = sandbox();
    let manifest = "
        [package]
        name = 'train'
        edition = '2024'
        [features]
        loud = []
        [package.metadata.slurmline]
        env = { FROM = 'manifest' }";
    let source = r#"
        fn main() {
            let variable = std::env::var("FROM");
            let argument = std::env::args().nth(1);
            println!("old {} {variable:?} {argument:?}", cfg!(feature = "loud"));
        }"#;
    s.write("Cargo.toml", manifest).write("src/main.rs", source);
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let cargo = format!("PATH=$PATH:{toolchain}:/usr/bin cargo");

    let gate = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let id = s.ok(&format!(
        "{cargo} slurm submit --backend local --after {gate} --bin train --features loud -- x"
    ));
    s.write("src/main.rs", source.replace("old", "new"));
    s.ok(&format!(
        "{cargo} build -q --release; touch go; slurm-wait {id}"
    ));
    assert_eq!(s.log(&id), r#"old true Ok("manifest") Some("x")"#);
    assert_eq!(s.status(&id, "name"), "train");
}
