//! Deciding once what all the ranks of an attempt will run.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::Path;

use slurmline_checkpoint::WatchList;
use slurmline_core::job::{Settings, missing_defaults};
use slurmline_core::options::Options;
use slurmline_core::run::Run;
use slurmline_core::store::WriterMark;
use slurmline_core::{paths, placeholder};
use slurmline_tree::code::Code;
use slurmline_tree::stage::Source;

use super::as_sbatch::{self, Outputs};
use super::data::{Console, Plan};
use super::variables;

/// What a plan is made from.
pub struct PlanInputs<'a> {
    pub run: &'a Run,
    pub settings: &'a Settings,
    /// The copy of the code, if the job runs one.
    pub code: Option<&'a Code<'a>>,
    pub attempt: u32,
    pub writer_mark: WriterMark,
    pub checkpoint: Option<&'a Path>,
    /// The values of the `{after.…}` placeholders.
    pub after_values: BTreeMap<String, String>,
    pub watch_list: WatchList,
    /// The file that the ranks meet at, with `--rendezvous file`.
    pub rendezvous_file: Option<&'a Path>,
    pub description: String,
    pub owner: String,
}

pub fn build(inputs: PlanInputs<'_>) -> Plan {
    let spec = &inputs.run.job.spec;
    let options = &inputs.settings.options;
    let mut added_args = missing_defaults(&options.default_arg, &spec.command);
    if inputs.checkpoint.is_some() {
        added_args.extend_from_slice(&options.resume_arg);
    }
    let mut params = Vec::new();
    for name in spec.params.keys() {
        params.push(format!("{name}={}", spec.param(name).unwrap_or_default()));
    }
    let submit_dir = start_dir(&inputs);
    let mut plan = Plan {
        command: command(&inputs),
        is_script: options.script.is_some(),
        has_open_shape: !inputs.settings.shape.is_fixed,
        binds_gpus: options.gpus_per_task.is_some()
            || options.ntasks_per_gpu.is_some()
            || options.passes("gpu-bind")
            || options.passes("tres-per-task"),
        cpus_per_task: inputs.settings.shape.cpus_per_task,
        variables: variables::of_array(inputs.run, options),
        outputs: Outputs::default(),
        console: options.here.then(|| {
            if std::io::stdin().is_terminal() {
                Console::Terminal
            } else {
                Console::Pipe
            }
        }),
        linked_dirs: (spec.snapshot.iter())
            .flat_map(|it| [it.path.clone(), it.source.clone()])
            .collect(),
        inherited_python_path: users_python_path(options),
        added_args,
        env: options.env.clone(),
        cwd: working_dir(&inputs),
        setup: options.setup.clone(),
        node_check: options.node_check.clone(),
        values: shared_values(&inputs),
        params,
        run_dir: inputs.run.dir.clone(),
        code_dir: inputs.code.map(|code| code.map(&spec.cwd)),
        attempt: inputs.attempt,
        writer_mark: inputs.writer_mark,
        checkpoint: inputs.checkpoint.map(Path::to_owned),
        per_node: options.per_node,
        python_path: (inputs.code).map(|code| code.python_path(&users_python_path(options))),
        uses_stop_file: uses_stop_file(options, &spec.command),
        stages: stages(options),
        stage_dir: options.stage_dir.clone(),
        watch_list: inputs.watch_list,
        description: inputs.description,
        owner: inputs.owner,
    };
    if plan.is_script {
        // Many a script goes there first. Slurm's value is where a resume happened to be typed.
        plan.variables
            .push(("SLURM_SUBMIT_DIR".to_owned(), paths::text(&submit_dir)));
    }
    // A log belongs where the user looks, and not into the copy of the code.
    let chdir = options.chdir.as_deref().map(|dir| plan.expand(dir));
    let log_dir = spec.cwd.join(chdir.unwrap_or_default());
    plan.outputs = Outputs::of(inputs.run, options, &log_dir, inputs.writer_mark.restart);
    plan
}

fn command(inputs: &PlanInputs<'_>) -> Vec<String> {
    let typed = inputs.run.job.spec.command.iter();
    let mut words: Vec<_> = typed.map(|word| redirect_to_code(inputs, word)).collect();
    if let Some(text) = &inputs.settings.options.script {
        let start = as_sbatch::script_command(inputs.run, text);
        words.splice(..1, start.iter().map(|word| placeholder::escape(word)));
    }
    words
}

/// Whether `{stop_file}` stands anywhere in the job.
pub fn uses_stop_file(options: &Options, command: &[String]) -> bool {
    let mut names = options.texts(command).flat_map(placeholder::names);
    names.any(|name| name == "stop_file")
}

/// `word`, with a path into the project replaced by the same path in the copy of the code.
fn redirect_to_code(inputs: &PlanInputs<'_>, word: &str) -> String {
    let Some(code) = inputs.code else {
        return word.to_owned();
    };
    let spec = &inputs.run.job.spec;
    let with_params = placeholder::expand(word, |name| spec.param(name).map(String::from));
    match code.redirect(&with_params) {
        Some((before, path)) => before + &without_placeholders(&path),
        None => word.to_owned(),
    }
}

fn working_dir(inputs: &PlanInputs<'_>) -> String {
    let Some(chdir) = inputs.settings.options.chdir.as_deref().map(Path::new) else {
        return without_placeholders(&start_dir(inputs));
    };
    match inputs.code {
        Some(code) if !chdir.starts_with(&inputs.run.dir) => paths::text(&code.map(chdir)),
        _ => paths::text(chdir),
    }
}

/// The directory that the job was submitted from, or the same place in the copy of the code.
fn start_dir(inputs: &PlanInputs<'_>) -> std::path::PathBuf {
    let cwd = &inputs.run.job.spec.cwd;
    inputs.code.map_or(cwd.clone(), |code| code.map(cwd))
}

/// `path` as a text in which braces stand for themselves.
fn without_placeholders(path: &Path) -> String {
    placeholder::escape(&paths::text(path))
}

fn users_python_path(options: &Options) -> String {
    match options.env.iter().rfind(|pair| pair.name == "PYTHONPATH") {
        Some(pair) => pair.value.clone(),
        None => paths::variable("PYTHONPATH").unwrap_or_default(),
    }
}

fn stages(options: &Options) -> Vec<(String, Source)> {
    let mut stages = Vec::new();
    for (pairs, unpack) in [(&options.stage, false), (&options.unpack, true)] {
        for pair in pairs {
            let path = pair.value.clone().into();
            stages.push((pair.name.clone(), Source { path, unpack }));
        }
    }
    stages
}

fn shared_values(inputs: &PlanInputs<'_>) -> BTreeMap<String, String> {
    let run = inputs.run;
    let spec = &run.job.spec;
    let shape = &inputs.settings.shape;
    let init = inputs.settings.options.init.as_deref();
    let weights = inputs.checkpoint.or(init);
    let resumed_dir = spec.resume.as_ref().and_then(|it| it.dir.as_deref());
    let built_in = [
        ("run_dir", paths::text(&run.dir)),
        ("job_id", run.id.to_string()),
        ("run_id", run.job.run_id.clone().unwrap_or_default()),
        ("name", run.name().to_owned()),
        ("attempt", inputs.attempt.to_string()),
        ("nodes", shape.nodes.to_string()),
        ("gpus_per_node", shape.gpus_per_node.to_string()),
        ("checkpoint", text_or_empty(weights)),
        (
            "checkpoint_parent",
            text_or_empty(weights.and_then(Path::parent)),
        ),
        ("init", text_or_empty(init)),
        ("resumed_dir", text_or_empty(resumed_dir)),
        ("code_dir", paths::text(&start_dir(inputs))),
    ];
    let mut values = inputs.after_values.clone();
    for name in spec.params.keys() {
        values.insert(
            name.clone(),
            spec.param(name).unwrap_or_default().to_owned(),
        );
    }
    for (name, value) in built_in {
        values.insert(name.to_owned(), value);
    }
    if let Some(file) = inputs.rendezvous_file {
        values.insert("dist_url".to_owned(), format!("file://{}", file.display()));
    }
    values
}

fn text_or_empty(path: Option<&Path>) -> String {
    path.map(paths::text).unwrap_or_default()
}
