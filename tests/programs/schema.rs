//! docs/record.schema.json describes the records that the programs print and store.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::sandbox;
use crate::sandbox::repository;

struct Validator {
    schemas: boon::Schemas,
    record: boon::SchemaIndex,
}

impl Validator {
    fn new() -> Self {
        let text = fs::read(repository().join("docs/record.schema.json")).unwrap();
        let mut compiler = boon::Compiler::new();
        let name = "urn:slurmline:record";
        let schema = serde_json::from_slice(&text).unwrap();
        compiler.add_resource(name, schema).unwrap();
        let mut schemas = boon::Schemas::new();
        let record = compiler.compile(name, &mut schemas).unwrap();
        Self { schemas, record }
    }

    fn accepts(&self, record: &Value) -> bool {
        self.schemas.validate(record, self.record).is_ok()
    }

    /// Checks each record in `text`, which must hold at least one.
    #[track_caller]
    fn check(&self, text: &str) {
        assert!(!text.trim().is_empty(), "there is no record");
        for record in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
            let record = record.unwrap();
            if let Err(error) = self.schemas.validate(&record, self.record) {
                panic!("{record}\n{error:#}");
            }
        }
    }
}

#[test]
fn the_schema_accepts_what_each_program_prints() {
    let validator = Validator::new();
    let s = sandbox();
    s.ok("git init -q");
    s.write("data/set", "");
    s.script(
        "fail",
        "echo weights > $SLURMLINE_RUN_DIR/step_1.ckpt; exit 3",
    );
    let pipelines = [
        "slurm-snapshot --exclude '*.log' -- true",
        "slurm-sweep a=1,2 -- true {a}",
        "slurm-sweep a=1,2 -- true {a} | slurm-submit --json -t 5 --env A=1 > queued; cat queued",
        "slurm-wait --json < queued",
        "slurm-submit --json --snapshot -- ./fail > failed; cat failed",
        "slurm-wait --json < failed || [ $? = 3 ]",
        "slurm-resume < failed > resumed; cat resumed",
        "slurm-submit --json < resumed > again; cat again",
        "slurm-wait --json < again || [ $? = 3 ]",
        "slurm-status --all --json",
    ];
    for pipeline in pipelines {
        validator.check(&s.ok(pipeline));
    }
}

#[test]
fn the_schema_accepts_the_records_of_the_first_release() {
    let validator = Validator::new();
    let fixtures = repository().join("tests/fixtures/format-1");
    for program in ["resume", "snapshot", "status", "submit", "sweep"] {
        validator.check(&read(
            &fixtures.join(format!("home/records/{program}.jsonl")),
        ));
    }
    for program in ["resume", "status"] {
        let transcript = read(&fixtures.join(format!("printed/{program}.txt")));
        let records = transcript.lines().filter(|line| line.starts_with('{'));
        validator.check(&String::from_iter(records));
    }
    let mut stored = String::new();
    for entry in WalkDir::new(&fixtures) {
        let entry = entry.unwrap();
        if entry.file_name() == "record.json" {
            stored += &read(entry.path());
        }
    }
    validator.check(&stored);
}

#[test]
fn the_schema_refuses_a_wrong_record() {
    let validator = Validator::new();
    assert!(validator.accepts(&json!({"command": ["hostname"], "theirs": 1})));
    for wrong in [
        json!({"version": 2}),
        json!({"command": "hostname"}),
        json!({"params": {"lr": 0.1}}),
        json!({"options": {"no-such-option": "1"}}),
        json!({"options": {"backend": "cloud"}}),
        json!({"settings": {"env": "A=1"}}),
        json!({"snapshot": {"id": "abc"}}),
        json!({"origin": {"cluster": "test"}}),
        json!({"state": "done"}),
        json!({"attempts": [{"attempt": 0, "started": "", "nodes": "", "end": "exploded"}]}),
    ] {
        assert!(!validator.accepts(&wrong), "{wrong}");
    }
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}
