//! Bad input is refused with its cause and a fix, and leaves no job and no file behind.

use crate::sandbox;

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let s = sandbox();
    s.write("t.py", "");
    // Each case has a script, its exit code, and words of its error.
    let cases = [
        ("slurm-submit -- no-such", 1, "--setup"),
        (
            "slurm-submit -- bash missing.sh",
            1,
            "`missing.sh` does not exist",
        ),
        ("slurm-submit --mem 40 -- true", 2, "write 40G or 40M"),
        ("slurm-submit -t soon -- true", 2, "not a time"),
        ("slurm-submit -t 5 --warn 120 -- true", 2, "write 120s"),
        (
            "slurm-submit --mem 1G --mem-per-cpu 1G -- true",
            2,
            "exclude one another",
        ),
        (
            "slurm-submit --gpus-per-node 1 --gres gpu:1 -- true",
            2,
            "both",
        ),
        (
            "slurm-submit --per-node --ntasks-per-node 2 -- true",
            2,
            "keep one",
        ),
        (
            "slurm-submit --ntasks-per-node 2 -- uv run torchrun t.py",
            2,
            "--per-node",
        ),
        (
            "slurm-submit --ntasks-per-node 2 -- python -m torch.distributed.run t.py",
            2,
            "--per-node",
        ),
        (
            "CUDA_VISIBLE_DEVICES=0 slurm-submit --gpus-per-node 2 -- true",
            1,
            "this machine shows 1",
        ),
        ("slurm-submit -p gpu -- true", 1, "--backend local"),
        (
            "touch ~/slurm.conf; SLURM_CONF=~/slurm.conf slurm-submit -- true",
            1,
            "slurm.conf",
        ),
        (
            "slurm-submit --comment $'a\\n#SBATCH -H' -- true",
            2,
            "newline",
        ),
        ("slurm-submit -J $'a\\e[2J' -- true", 2, "control character"),
        (
            "slurm-submit --sbatch=--output=x -- true",
            2,
            "a flag of its own",
        ),
        (
            "slurm-submit --resume-arg x -- sh -c true",
            2,
            "{resume_args}",
        ),
        (
            "slurm-submit --run-dir t.py/%j -- true",
            1,
            "cannot write in",
        ),
        ("slurm-submit --stage d=missing -- true", 1, "cannot stage"),
        ("slurm-submit --unpack d=t.py -- true", 1, "not a tar"),
        ("slurm-submit -- true {stage.d}", 2, "--stage d=PATH"),
        ("slurm-submit --init none.pt -- true", 1, "--init"),
        (
            "slurm-submit --chdir {run_dir} -- bash t.py",
            1,
            "{code_dir}/t.py",
        ),
        ("slurm-submit --get nmae -- true", 2, "did you mean `name`"),
        ("slurm-submit --bin train", 1, "need cargo"),
        ("slurm-submit", 1, "--allow-empty"),
        (
            r#"printf '%s\n' '{"command":["true"]}' '{"command":["nope"]}' | slurm-submit"#,
            1,
            "record 2",
        ),
        ("echo '{\"version\":2}' | slurm-submit", 1, "upgrade"),
        (
            "slurm-sweep lr=1,2 -- true {lrr} | slurm-submit",
            2,
            "nothing uses the parameter `lr`",
        ),
        (
            "slurm-sweep a=1,2 -- true {a} | slurm-submit --run-dir same",
            2,
            "two jobs have the run directory",
        ),
        ("slurm-sweep rank=1 -- true", 2, "built-in"),
        ("slurm-sweep --zip a=1 b=1,2 -- true", 2, "one length"),
        ("slurm-sweep --list a=/dev/zero -- true", 1, "not text"),
        ("slurm-sweep 'a=[1,2]' -- true", 2, "keep it one value"),
        ("slurm-sweep lr=0.1..0.5 -- true", 2, "not a range"),
        (
            "slurm-sweep --list a=<(echo '```yaml') -- true",
            1,
            "Markdown",
        ),
        (
            "slurm-sweep --table <(printf 'a, b\n1, \"x\"') -- true",
            1,
            "remove the space",
        ),
        (
            "slurm-submit --checkpoint-dir out/{name} -- true",
            2,
            "no placeholder",
        ),
        ("slurm-wait 42", 1, "there is no job 42"),
        ("slurm-logs lats", 1, "did you mean `last`"),
    ];
    for (script, code, words) in cases {
        s.says(script, code, words);
        assert_eq!(s.ok("ls -A"), "t.py", "{script}");
        let indexed = s.ok("find ~/.local -name 'local*' -o -name jobs 2>/dev/null || true");
        assert_eq!(indexed, "", "{script}");
    }
}

#[test]
fn a_dry_run_prints_the_script_and_its_warnings_and_writes_nothing() {
    let s = sandbox();
    s.fake("sbatch", "exit 9");
    let dry_run = "slurm-submit --dry-run --snapshot --gpus-per-node 2 --mail-user a@b -C '' \
                   --run-dir /dev/shm/runs/%j -- bash -c true {rundir}";
    let script = s.ok(dry_run);
    for option in [
        "--job-name=job",
        "--ntasks-per-node=2",
        "--mail-type=END,FAIL",
    ] {
        let directive = format!("#SBATCH {option}\n");
        assert!(script.contains(&directive), "{option}: {script}");
    }
    for option in ["--constraint", "--mem", "--time"] {
        assert!(!script.contains(option), "{option}: {script}");
    }
    for words in ["node-local", "asks for no CPUs", "did you mean {run_dir}"] {
        s.says(dry_run, 0, words);
    }
    assert!(!s.has("../.local"));
    assert!(!s.has("runs"));
}

#[test]
fn a_directory_that_another_run_with_the_same_id_left_is_not_adopted() {
    let s = sandbox();
    s.write("runs/local-1/checkpoint.pth", "theirs");
    s.script("train", r#"test -z "$SLURMLINE_CHECKPOINT""#);
    let run_dir = s.ok("slurm-submit --wait --get run_dir -- ./train");
    assert!(run_dir.contains("runs/local-1-"), "{run_dir}");
    assert_eq!(s.ok("ls runs/local-1"), "checkpoint.pth");
    assert_eq!(s.status("local-1", "run_dir"), run_dir);
}
