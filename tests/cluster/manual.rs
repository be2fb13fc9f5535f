//! The README's commands work as they are written.

use crate::sandbox;
use crate::sandbox::repository;

/// The contents of the README's code blocks in `language`.
fn readme_blocks(language: &str) -> Vec<String> {
    let readme = fs_err::read_to_string(repository().join("README.md")).expect("a README");
    let first_line = format!("{language}\n");
    let mut blocks = Vec::new();
    for block in readme.split("```") {
        if let Some(contents) = block.strip_prefix(&first_line) {
            blocks.push(contents.to_owned());
        }
    }
    blocks
}

#[test]
fn the_transcript_can_be_repeated() {
    let s = sandbox();
    s.copy("examples", "examples");
    let transcript = &readme_blocks("console")[0];
    let commands: Vec<&str> = transcript
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .collect();
    let printed = s.ok(&commands.join("\n"));
    for words in ["attempt 0: timeout", "(ddp): finished"] {
        assert!(transcript.contains(words), "{words}: {transcript}");
        assert!(printed.contains(words), "{words}: {printed}");
    }
}

#[test]
fn the_first_examples_run() {
    let s = sandbox();
    s.write("main_dino.py", "")
        .write("train.py", "")
        .write("slurmline.toml", "[profile.big]\nnodes = 2")
        .fake("python", "");
    let failed = s.ok("slurm-submit -- bash -c 'echo w > {run_dir}/last.ckpt; false'");
    s.ends(&failed, "crashed: failed 1");
    let examples = readme_blocks("sh")[1].replace("4242", &failed);
    let ids = s.ok(&examples);
    assert_eq!(ids.lines().count(), 4, "{ids}");
}
