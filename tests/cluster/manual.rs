//! The commands of the README and of the tutorial work as they are written.

use crate::sandbox;
use crate::sandbox::{Sandbox, repository};

/// The contents of a page's code blocks in `language`.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs_err::read_to_string(repository().join(page)).unwrap();
    let first_line = format!("{language}\n");
    let mut blocks = Vec::new();
    for block in text.split("```") {
        if let Some(contents) = block.strip_prefix(&first_line) {
            blocks.push(contents.to_owned());
        }
    }
    blocks
}

/// Runs each `$` line of a page, and checks that it prints the lines that are shown below it.
fn repeat_transcripts(s: &Sandbox, page: &str) {
    let transcript = format!("\n{}", blocks(page, "console").concat());
    let steps = Vec::from_iter(transcript.split("\n$ ").skip(1));
    assert!(!steps.is_empty(), "{page} has no transcript");
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let code = i32::from(shown.contains("error:"));
        let printed = s.stderr(&format!("{{ {command}; }} >&2"), code);
        for line in shown.lines() {
            let is_printed = printed.lines().any(|it| wording(it) == wording(line));
            assert!(is_printed, "`{command}` lacks `{line}`:\n{printed}");
        }
    }
}

/// The words of a line, without the numbers, paths and bars that differ from run to run.
fn wording(line: &str) -> Vec<&str> {
    let varies = |letter: char| letter.is_ascii_digit() || "/[".contains(letter);
    let words = line.split_whitespace();
    words.filter(|word| !word.contains(varies)).collect()
}

#[test]
fn the_readmes_transcript_can_be_repeated() {
    let s = sandbox();
    s.copy("examples", "examples");
    repeat_transcripts(&s, "README.md");
}

#[test]
fn the_tutorial_can_be_followed() {
    let s = sandbox();
    let trainer = fs_err::read(repository().join("examples/train.py")).unwrap();
    s.write("train.py", trainer);
    repeat_transcripts(&s, "docs/tutorial.md");
    let best = s.ok("slurm-status --name search --min log:loss --top 1 --get params.lr");
    assert_eq!(best, "0.1");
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
    let examples = blocks("README.md", "sh")[1].replace("4242", &failed);
    let ids = s.ok(&examples);
    assert_eq!(ids.lines().count(), 4, "{ids}");
}
