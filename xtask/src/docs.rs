//! The docs that are generated from the code.

use anyhow::Result;
use serde_json::json;
use slurmline_core::options::Spec;
use slurmline_core::record;

use crate::tools;

/// The width of the help in the reference, at which most options fit on one line.
const HELP_COLUMNS: usize = 116;

/// Writes every generated file.
pub fn run() -> Result<()> {
    for (path, text) in generated() {
        fs_err::write(tools::repository().join(path), text)?;
    }
    Ok(())
}

/// The path and the text of each generated file.
fn generated() -> [(&'static str, String); 2] {
    [
        ("docs/reference.md", reference()),
        (
            "docs/record.schema.json",
            format!("{:#}\n", json!(record::schema())),
        ),
    ]
}

fn reference() -> String {
    let mut page = String::from("# Command reference\n\n");
    page += "Each program's `--help`. `cargo xtask docs` generates this page.\n";
    for command in slurmline::commands() {
        page += &format!("\n## {}\n\n```text\n", command.get_name());
        for line in compact_help(command).lines() {
            page += line.trim_end();
            page += "\n";
        }
        page += "```\n";
    }
    page
}

/// All the options that `--help` shows, in the layout of `-h`.
fn compact_help(command: clap::Command) -> String {
    // `slurm-run` takes the options of `slurm-submit`, which are listed once.
    let repeats_job_options = command.get_name() == "slurm-run";
    let command = command.mut_args(|arg| {
        if repeats_job_options && Spec::find(arg.get_id().as_str()).is_some() {
            arg.hide(true)
        } else {
            arg.hide_short_help(false)
        }
    });
    command.term_width(HELP_COLUMNS).render_help().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generated_docs_are_current() {
        for (path, text) in generated() {
            let stored = fs_err::read_to_string(tools::repository().join(path)).unwrap();
            assert!(stored == text, "{path} is stale; run `cargo xtask docs`");
        }
    }

    #[test]
    fn every_message_on_the_troubleshooting_page_is_in_the_source() {
        let root = tools::repository();
        let source = tools::read(tools::bash("cat $(find crates -name '*.rs')").current_dir(root));
        // A long message is broken over lines with a backslash.
        let source = String::from_iter(source.unwrap().split("\\\n").map(str::trim_start));
        let page = fs_err::read_to_string(root.join("docs/troubleshooting.md")).unwrap();
        let rows = Vec::from_iter(page.lines().filter(|line| line.starts_with("| `")));
        assert!(!rows.is_empty());
        for row in rows {
            let first_cell = row.split('|').nth(1).unwrap();
            let messages = first_cell.split('`').skip(1).step_by(2);
            for words in messages.flat_map(|message| message.split('…')) {
                assert!(source.contains(words), "no message has `{words}`");
            }
        }
    }

    fn has_heading(page: &std::path::Path, anchor: &str) -> bool {
        let is_kept = |letter: &char| letter.is_alphanumeric() || " -".contains(*letter);
        let text = fs_err::read_to_string(page).unwrap();
        text.lines()
            .filter(|line| line.starts_with('#'))
            .any(|heading| {
                let words = String::from_iter(heading.to_lowercase().chars().filter(is_kept));
                words.trim().replace(' ', "-") == anchor
            })
    }

    #[test]
    fn every_link_between_the_docs_leads_somewhere() {
        let mut pages = vec![tools::repository().join("README.md")];
        for entry in fs_err::read_dir(tools::repository().join("docs")).unwrap() {
            pages.push(entry.unwrap().path());
        }
        for page in pages {
            let text = fs_err::read_to_string(&page).unwrap();
            // A link is `[text](path)` or `[text](path#heading)`.
            for from_path_on in text.split("](").skip(1) {
                let (link, _) = from_path_on.split_once(')').unwrap();
                let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
                let target = if path.is_empty() {
                    page.clone()
                } else {
                    page.with_file_name(path)
                };
                let is_there =
                    target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
                assert!(is_there, "{} links to {link}", page.display());
            }
        }
    }
}
