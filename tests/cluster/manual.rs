//! The README's commands work as they are written.

use crate::sandbox;
use crate::sandbox::repository;

/// The contents of the README's code blocks in `language`.
fn blocks(language: &str) -> Vec<String> {
    let readme =
        std::fs::read_to_string(repository().join("README.md")).expect("there is a README");
    readme
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(String::from)
        .collect()
}

#[test]
fn the_transcript_can_be_repeated() {
    let s = sandbox();
    s.copy("examples", "examples");
    let transcript = &blocks("console")[0];
    let commands: Vec<_> = transcript
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .collect();
    let printed = s.ok(&commands.join("\n"));
    for words in ["attempt 0: timeout", "(ddp): finished"] {
        assert!(
            transcript.contains(words) && printed.contains(words),
            "{words}: {printed}"
        );
    }
}

#[test]
fn the_first_examples_run() {
    let s = sandbox();
    s.write("main_dino.py", "")
        .write("train.py", "")
        .write("slurmline.toml", "[profile.big]\nnodes = 2")
        .fake("python", "");
    let failed =
        s.ok("slurm-submit -- bash -c 'echo w > {run_dir}/last.ckpt; false' | slurm-wait || true");
    let ids = s.ok(&blocks("sh")[1].replace("4242", &failed));
    assert_eq!(ids.lines().count(), 4, "{ids}");
}
