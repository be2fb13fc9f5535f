//! Config layers.

use serde_json::json;

use crate::sandbox;

#[test]
fn flags_beat_the_profile_the_record_the_project_the_user_and_the_system() {
    let s = sandbox();
    // Each layer sets one variable fewer than the layer below it.
    let system = "
        env = ['A=system', 'B=system', 'C=system', 'D=system', 'E=system', 'F=system']
        mem = '1G'";
    let user = "
        env = ['A=user', 'B=user', 'C=user', 'D=user', 'E=user']
        [profile.big]
        env = ['A=profile', 'B=profile']";
    let project = "\u{feff}# mine\r\n\
                   env = ['A=project', 'B=project', 'C=project', 'D=project']  \r\n\
                   mem_per_cpu = 2048\r\n";
    let piped = json!({
        "command": ["printenv", "A", "B", "C", "D", "E", "F"],
        "options": {"env": ["A=record", "B=record", "C=record"]},
    });
    s.write("../system.toml", system)
        .write("../.config/slurmline/config.toml", user)
        .write("slurmline.toml", project)
        .write("sub/record", piped.to_string());

    let record = s.json("cd sub; slurm-submit --profile big --env A=flag --wait --json < record");
    assert_eq!(
        s.log("last"),
        "flag\nprofile\nrecord\nproject\nuser\nsystem"
    );
    assert_eq!(record["settings"].get("mem"), None);
    assert_eq!(record["settings"]["mem-per-cpu"], "2048");
    assert_eq!(
        record["options"],
        json!({"env": ["C=record", "B=profile", "A=flag"]})
    );

    let shown = s.ok("cargo-slurm slurm config");
    let file = s.project().join("slurmline.toml");
    let line = format!("mem-per-cpu = \"2048\"  # {}", file.display());
    assert!(shown.contains(&line), "{shown}");
}

#[test]
fn mistakes_get_the_file_the_line_and_the_nearest_key() {
    let s = sandbox();
    let deeply_nested = format!("x = {}", "[".repeat(5000));
    let huge = "#".repeat(2 << 20);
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
        (&deeply_nested, 1, "slurmline.toml:1:"),
        (&huge, 1, "larger than 1 MiB"),
    ];
    for (config, code, words) in cases {
        s.write("slurmline.toml", config);
        s.says("slurm-submit -- true", code, words);
    }
    s.write("slurmline.toml", "[profile.large]");
    s.says(
        "slurm-submit --profile larg -- true",
        2,
        "did you mean `large`?",
    );
}

#[test]
fn the_first_usable_run_root_is_used_and_the_projects_ignores_itself() {
    let s = sandbox();
    let run_dir = s.ok("SCRATCH=~/s slurm-submit --get run_dir -- true");
    assert!(run_dir.ends_with("/s/runs/local-1"), "{run_dir}");

    s.ok("git init -q; slurm-submit --wait -- true");
    assert!(s.has("runs/local-2"));
    assert_eq!(s.ok("git status --short"), "");

    s.write(
        "Cargo.toml",
        "[workspace.metadata.slurmline]\nrun-roots = ['$UNSET/a', 'Cargo.toml/b', '~/c']",
    );
    let run_dir = s.ok("slurm-submit --get run_dir -- true");
    assert!(run_dir.ends_with("/c/local-3"), "{run_dir}");
}

#[test]
fn other_launchers_flags_mean_what_they_meant() {
    let s = sandbox();
    s.fake("sbatch", "exit 9");
    let cases = [
        (
            "--ngpus 4 --num-machines 2 --timeout 60 --name a --use_volta32",
            "--job-name=a --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --time=0-01:00:00 \
             --constraint=volta32gb",
        ),
        (
            "--num_gpus 2 --vram 12GB --mem_per_gpu 24 --jobname b --cluster slurm",
            "--job-name=b --nodes=1 --ntasks-per-node=2 --gres=gpu:2,VRAM:12GB --mem-per-gpu=24G",
        ),
        (
            "--num-gpus 2 --tasks-per-node 1 --mail m --slurm_exclude n1",
            "--job-name=true --nodes=1 --ntasks-per-node=1 --gpus-per-node=2 --exclude=n1 \
             --mail-user=m --mail-type=END,FAIL",
        ),
        (
            "--slurm_partition p --slurm_gres x:1 --slurm_constraint c --slurm_comment d",
            "--job-name=true --partition=p --nodes=1 --ntasks-per-node=1 --gres=x:1 \
             --constraint=c --comment=d",
        ),
    ];
    for (flags, expected) in cases {
        let directives = s.ok(&format!(
            "slurm-submit --dry-run {flags} -- true |
                 sed -n 's/^#SBATCH //p' |
                 grep -v -e output -e open-mode -e signal -e requeue"
        ));
        assert_eq!(directives.replace('\n', " "), expected);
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
