//! The docs that are generated from the code.

use anyhow::Result;
use serde_json::{Map, Value, json};
use slurmline_core::options::{Kind, SPECS, Spec};

use crate::tools;

pub fn run() -> Result<()> {
    generated()
        .into_iter()
        .try_for_each(|(path, text)| Ok(fs_err::write(tools::repository().join(path), text)?))
}

fn generated() -> [(&'static str, String); 2] {
    [
        ("docs/reference.md", reference()),
        ("docs/record.schema.json", format!("{:#}\n", schema())),
    ]
}

fn reference() -> String {
    let mut page =
        "# Command reference\n\nEach program's `--help`. `cargo xtask docs` generates this page.\n"
            .to_owned();
    for command in slurmline::commands() {
        let name = command.get_name().to_owned();
        // `slurm-run` takes the options of `slurm-submit`, which are listed once.
        let is_repeated =
            |arg: &clap::Arg| name == "slurm-run" && Spec::find(arg.get_id().as_str()).is_some();
        let compact = |arg: clap::Arg| {
            if is_repeated(&arg) {
                arg.hide(true)
            } else {
                arg.hide_short_help(false)
            }
        };
        let help = command
            .mut_args(compact)
            .term_width(116)
            .render_help()
            .to_string();
        page += &format!(
            "\n## {name}\n\n```text\n{}\n```\n",
            help.lines()
                .map(str::trim_end)
                .collect::<Vec<_>>()
                .join("\n")
        );
    }
    page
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
            assert!(
                fs_err::read_to_string(tools::repository().join(path)).unwrap() == text,
                "{path} is stale; run `cargo xtask docs`"
            );
        }
    }

    #[test]
    fn every_link_between_the_docs_leads_somewhere() {
        let pages = fs_err::read_dir(tools::repository().join("docs"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        for page in pages.chain([tools::repository().join("README.md")]) {
            let text = fs_err::read_to_string(&page).unwrap();
            for link in text
                .split("](")
                .skip(1)
                .filter_map(|rest| rest.split([')', '#']).next())
            {
                assert!(
                    page.with_file_name(link).exists(),
                    "{} links to {link}",
                    page.display()
                );
            }
        }
    }
}
