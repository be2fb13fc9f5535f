//! Config layers.

use serde_json::json;

use crate::sandbox;

#[test]
fn flags_beat_the_profile_the_record_the_project_the_user_and_the_system() {
    let s = sandbox();
    let set = |layer: &str, count: usize| {
        ["A", "B", "C", "D", "E", "F"][..count]
            .iter()
            .map(|name| format!("\"{name}={layer}\""))
            .collect::<Vec<_>>()
            .join(",")
    };
    s.write(
        "../system.toml",
        format!("env = [{}]\nmem = '1G'", set("system", 6)),
    );
    s.write(
        "../.config/slurmline/config.toml",
        format!(
            "env = [{}]\n[profile.big]\nenv = [{}]",
            set("user", 5),
            set("profile", 2)
        ),
    );
    s.write(
        "slurmline.toml",
        format!(
            "\u{feff}# mine\r\nenv = [{}]  \r\nmem_per_cpu = 2048\r\n",
            set("project", 4)
        ),
    );
    s.write(
        "sub/record",
        format!(
            r#"{{"command":["printenv","A","B","C","D","E","F"],"options":{{"env":[{}]}}}}"#,
            set("record", 3)
        ),
    );
    let record = s.json("cd sub; slurm-submit --profile big --env A=flag --wait --json < record");
    assert_eq!(
        s.ok("slurm-logs last"),
        "flag\nprofile\nrecord\nproject\nuser\nsystem"
    );
    assert_eq!(
        (
            record["settings"].get("mem"),
            &record["settings"]["mem-per-cpu"]
        ),
        (None, &json!("2048"))
    );
    assert_eq!(
        record["options"],
        json!({"env": ["C=record", "B=profile", "A=flag"]})
    );
    assert!(s.ok("cargo-slurm slurm config").contains(&format!(
        "mem-per-cpu = \"2048\"  # {}/slurmline.toml",
        s.project().display()
    )));
}

#[test]
fn mistakes_get_the_file_the_line_and_the_nearest_key() {
    let s = sandbox();
    let cases = [
        (
            "\n\npartiton = 'a'",
            2,
            "slurmline.toml:3: unknown option `partiton`\nhint: did you mean `partition`?",
        ),
        (
            "[profile.a]\ntime = 'soon'",
            2,
            "slurmline.toml:2: invalid --time",
        ),
        ("run-root = 'x'", 2, "did you mean `run-roots`?"),
        ("job-name = 'a'\njob_name = 'b'", 2, "a second time"),
        ("time = 2d", 1, "slurmline.toml:1:"),
        (&format!("x = {}", "[".repeat(5000)), 1, "slurmline.toml:1:"),
        (&"#".repeat(2 << 20), 1, "larger than 1 MiB"),
    ];
    for (config, code, words) in cases {
        s.write("slurmline.toml", config)
            .says("slurm-submit -- true", code, words);
    }
    s.write("slurmline.toml", "[profile.large]").says(
        "slurm-submit --profile larg -- true",
        2,
        "did you mean `large`?",
    );
}

#[test]
fn the_first_usable_run_root_is_used_and_the_projects_ignores_itself() {
    let s = sandbox();
    assert!(
        s.ok("SCRATCH=~/s slurm-submit --get run_dir -- true")
            .ends_with("/s/runs/local-1")
    );
    assert_eq!(
        s.ok("git init -q; slurm-submit --wait -- true >/dev/null; git status --short"),
        ""
    );
    s.write(
        "Cargo.toml",
        "[workspace.metadata.slurmline]\nrun-roots = ['$UNSET/a', 'Cargo.toml/b', '~/c']",
    );
    assert!(
        s.ok("slurm-submit --get run_dir -- true")
            .ends_with("/c/local-3")
    );
}

#[test]
fn other_launchers_flags_mean_what_they_meant() {
    let s = sandbox();
    s.fake("sbatch", "exit 9");
    let cases = [
        (
            "--ngpus 4 --num-machines 2 --timeout 60 --name a --use_volta32",
            "--job-name=a --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --time=0-01:00:00 --constraint=volta32gb",
        ),
        (
            "--num_gpus 2 --vram 12GB --mem_per_gpu 24 --jobname b --cluster slurm",
            "--job-name=b --nodes=1 --ntasks-per-node=2 --gres=gpu:2,VRAM:12GB --mem-per-gpu=24G",
        ),
        (
            "--num-gpus 2 --tasks-per-node 1 --mail m --slurm_exclude n1",
            "--job-name=true --nodes=1 --ntasks-per-node=1 --gpus-per-node=2 --exclude=n1 --mail-user=m --mail-type=END",
        ),
        (
            "--slurm_partition p --slurm_gres x:1 --slurm_constraint c --slurm_comment d",
            "--job-name=true --partition=p --nodes=1 --ntasks-per-node=1 --gres=x:1 --constraint=c --comment=d",
        ),
    ];
    for (flags, directives) in cases {
        let script = s.ok(&format!("slurm-submit --dry-run {flags} -- true | grep '^#SBATCH' | grep -v -e output -e open-mode -e signal -e requeue | cut -c9-"));
        assert_eq!(script.replace('\n', " "), directives);
    }
    s.says(
        "slurm-submit --dry-run --folder f -- true",
        0,
        "/project/f/job_%j",
    );
    s.says(
        "slurm-submit --dry-run --job_dir d/%j -- true",
        0,
        "/project/d/%j",
    );
}
