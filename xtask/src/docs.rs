//! The docs that are generated from the code.

use anyhow::Result;
use serde_json::{Map, Value, json};
use slurmline_core::options::{Kind, SPECS, Spec};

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
        ("docs/record.schema.json", format!("{:#}\n", schema())),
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

fn schema() -> Value {
    let typed = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let options: Map<_, _> = SPECS
        .iter()
        .map(|spec| (spec.key(), option(spec)))
        .collect();
    let ends = [
        "finished",
        "timeout",
        "preempted",
        "node-failure",
        "requeued",
        "crashed",
        "stalled",
        "cancelled",
    ];
    let ends: Vec<Value> = ends
        .into_iter()
        .map(Value::from)
        .chain([Value::Null])
        .collect();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A slurmline record",
        "description": "One job, as the programs print it. They also read looser forms, and keep unknown keys.",
        "type": "object",
        "properties": {
            "version": {"const": slurmline_core::record::VERSION},
            "name": typed("string", "The job's name; takes sweep parameters"),
            "command": {"type": "array", "items": {"type": "string"}, "description": "The program and its arguments"},
            "cwd": typed("string", "The directory that the job starts in"),
            "params": {"type": "object", "additionalProperties": {"type": "string"}, "description": "Sweep parameters"},
            "options": {"$ref": "#/$defs/options", "description": "Only those that were typed or piped"},
            "snapshot": {"type": "object", "required": ["id", "path", "source"], "description": "The frozen code"},
            "resumed_from": typed("string", "The id of the job that this one continues"),
            "resume": typed("object", "What slurm-resume found for slurm-submit; not for scripts"),
            "id": typed("string", "Once submitted"),
            "run_dir": typed("string", "Once submitted"),
            "run_id": typed("string", "Once submitted; kept by resumes"),
            "settings": {"$ref": "#/$defs/options", "description": "Once submitted: every option in force"},
            "origin": typed("object", "Once submitted: where and when; not for scripts"),
            "state": {"enum": ["pending", "running", "finished", "failed", "timeout", "cancelled", "lost"]},
            "exit_code": {"type": ["integer", "null"]},
            "reason": {"type": ["string", "null"], "description": "Why it waits, or why it ended"},
            "attempts": {"type": "array", "items": {"type": "object", "properties": {"end": {"enum": ends}}}},
        },
        "$defs": {"options": {"type": "object", "additionalProperties": false, "properties": options}},
    })
}

/// An empty string unsets any option that is not a list.
fn option(spec: &Spec) -> Value {
    let mut schema = match spec.kind {
        Kind::Flag => json!({"enum": [true, false, ""]}),
        Kind::Count | Kind::Positive | Kind::Port => json!({"type": ["integer", "string"]}),
        Kind::Choice(choices) => json!({"enum": ([choices, &[""]].concat())}),
        kind if kind.is_list() => json!({"type": "array", "items": {"type": "string"}}),
        _ => json!({"type": "string"}),
    };
    schema["description"] = spec.help.trim().into();
    schema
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
    fn every_link_between_the_docs_leads_somewhere() {
        let mut pages = vec![tools::repository().join("README.md")];
        for entry in fs_err::read_dir(tools::repository().join("docs")).unwrap() {
            pages.push(entry.unwrap().path());
        }
        for page in pages {
            let text = fs_err::read_to_string(&page).unwrap();
            // A link is `[text](path)` or `[text](path#heading)`.
            for from_path_on in text.split("](").skip(1) {
                let (path, _) = from_path_on.split_once([')', '#']).unwrap();
                let target = page.with_file_name(path);
                assert!(target.exists(), "{} links to {path}", page.display());
            }
        }
    }
}
