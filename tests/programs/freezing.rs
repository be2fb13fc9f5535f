//! What a snapshot holds, and what it costs.

use crate::sandbox;
use crate::sandbox::Sandbox;

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.org commit -qm t";

fn frozen(s: &Sandbox, options: &str) -> String {
    s.ok(&format!(
        "cd $(slurm-snapshot {options} --get snapshot.path); find . ! -type d | cut -c3- | sort"
    ))
    .replace('\n', " ")
}

#[test]
fn code_is_in_and_bulk_is_out() {
    let s = sandbox();
    let inside =
        "a.py core/x.py data/split.txt docs/fig.png pkg/_C.so pkg/data/__init__.py untracked.py";
    let outside = ".venv/pyvenv.cfg checkpoints/a core.12 data/big.bin model.pth pkg/__pycache__/a.pyc private/key secret.env target/CACHEDIR.TAG wandb/x";
    inside
        .split(' ')
        .chain(outside.split(' '))
        .for_each(|path| _ = s.write(path, path));
    s.write(".gitignore", "*.so\n*.env\ndata/\n")
        .write(".slurmlineignore", "\u{feff}private\r\n");
    s.ok(&format!("git init -q -b main; git add -f a.py docs data/split.txt; {COMMIT}; slurm-submit --wait --run-dir exp/%j -- true"));
    assert_eq!(
        frozen(&s, ""),
        format!(".gitignore .slurmlineignore {inside}")
    );
    let changed = frozen(
        &s,
        "--exclude 'a.py' --exclude docs --include model.pth --include private/key",
    );
    assert_eq!(
        changed,
        ".gitignore .slurmlineignore core/x.py data/split.txt model.pth pkg/_C.so pkg/data/__init__.py private/key untracked.py"
    );
    let snapshot = &s.json("slurm-snapshot")["snapshot"];
    assert_eq!(
        snapshot["git"],
        serde_json::json!({"commit": s.ok("git rev-parse HEAD"), "branch": "main", "dirty": true})
    );
    assert_eq!(
        snapshot["links"],
        serde_json::json!([".venv", "data/big.bin"])
    );
    assert!(
        s.ok("slurm-snapshot --dry-run")
            .contains("out  secret.env (.gitignore)")
    );
}

#[test]
fn packages_need_no_init_file_and_rules_add_up_from_stage_to_stage() {
    let s = sandbox();
    s.write(".gitignore", "data\ncore")
        .write("pkg/core/u.py", "")
        .write("pkg/data/l.py", "")
        .write("a", "")
        .write("pkg/b", "");
    s.ok("git init -q; slurm-snapshot --exclude $PWD/a > ../record");
    let files = s.ok(
        "cd pkg; cd $(slurm-snapshot - --exclude ./b --get snapshot.path < ~/record); find . -type f | sort",
    );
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
        "chmod 644 plain; ln -s plain near; ln -s ../shared.txt far; (cd ../lib; git init -q; git add .; {COMMIT})
         git init -q; git -c protocol.file.allow=always submodule -q add ../lib lib"
    ));
    let seen = s.ok("cd $(slurm-snapshot --get snapshot.path); stat -c %a run plain; readlink near; cat far; echo; ls -A lib");
    assert_eq!(seen, "555\n444\nplain\noutside\nlogo.png");
}

#[test]
fn a_snapshot_is_named_by_content_and_shares_what_has_not_changed() {
    let s = sandbox();
    s.write("same", "1").write("edited", "before");
    let path = || s.ok("slurm-snapshot --store ~/store --get snapshot.path");
    let first = path();
    assert_eq!(
        (path(), s.ok("touch same; ls ~/store | wc -l")),
        (first.clone(), "1".into())
    );
    assert_eq!(path(), first);
    s.ok("cp -p edited ~/old; printf 'after!' > edited; touch -r ~/old edited");
    let second = path();
    assert_eq!(
        s.ok(&format!(
            "cat {first}/edited {second}/edited; stat -c ' %h' {second}/same same"
        )),
        "beforeafter! 2\n 1"
    );
    assert_eq!(s.ok("rm -rf ~/store; for i in 1 2 3 4; do slurm-snapshot --store ~/store --get snapshot.path & done | sort -u; ls -A ~/store | grep -c tmp || true"), format!("{second}\n0"));
}

#[test]
fn a_kill_halfway_leaves_no_snapshot_that_is_not_whole() {
    let s = sandbox();
    (0..3000).for_each(|n| _ = s.write(&format!("d{}/f{n}", n % 30), "x"));
    s.ok("slurm-snapshot --store ~/store & until [ -d ~/store ]; do :; done; kill -9 $! || true; wait; for d in $(ls ~/store); do test $(find ~/store/$d -type f | wc -l) = 3000; done");
    assert_eq!(frozen(&s, "--store ~/store").split(' ').count(), 3000);
}

#[test]
fn a_tree_over_the_limit_is_refused_with_its_largest_directory() {
    let s = sandbox();
    s.write("slurmline.toml", "snapshot-max-size = '1M'")
        .write("blobs/big", vec![1; 2 << 20]);
    s.says("slurm-snapshot", 1, "so far: blobs (1 file, 2.00 MiB)");
    assert!(!s.has("runs"));
}

#[test]
fn a_cargo_binary_is_built_and_frozen() {
    let s = sandbox();
    let manifest = "[package]\nname = 'train'\nedition = '2024'\n[features]\nloud = []\n[package.metadata.slurmline]\nenv = { FROM = 'manifest' }";
    let source = |word| {
        format!(
            "fn main() {{ println!(\"{word} {{}} {{:?}} {{:?}}\", cfg!(feature = \"loud\"), std::env::var(\"FROM\"), std::env::args().nth(1)); }}"
        )
    };
    s.write("Cargo.toml", manifest)
        .write("src/main.rs", source("old"));
    let toolchain = std::path::Path::new(env!("CARGO"))
        .parent()
        .unwrap()
        .display();
    let cargo = format!("PATH=$PATH:{toolchain}:/usr/bin cargo");
    let gate = s.ok("slurm-submit -- bash -c 'until [ -e go ]; do sleep .1; done'");
    let id = s.ok(&format!(
        "{cargo} slurm submit --backend local --after {gate} --bin train --features loud -- x"
    ));
    s.write("src/main.rs", source("new")).ok(&format!(
        "{cargo} build -q --release; touch go; slurm-wait {id}"
    ));
    assert_eq!(
        s.ok(&format!("slurm-logs {id}; slurm-status {id} --get name")),
        "old true Ok(\"manifest\") Some(\"x\")\ntrain"
    );
}
