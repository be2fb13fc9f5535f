//! `cargo-slurm`: one name for the suite, and for others' `slurm-*` programs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::Value;
use slurmline_core::config::Config;
use slurmline_core::error::suggest;
use slurmline_core::resolve;
use slurmline_core::{output, paths, usage_error};
use slurmline_slurm::environment;

use crate::settings::Sources;

/// Run slurm-X as `cargo slurm X`
#[derive(clap::Parser)]
#[command(
    name = "cargo-slurm",
    version,
    arg_required_else_help = true,
    disable_help_subcommand = true,
    after_help = "\
Any other COMMAND runs slurm-COMMAND, found beside this program or on PATH.

Example:
  cargo slurm submit --bin train -- --epochs 10"
)]
pub struct Args {
    /// List every command that is installed
    #[arg(long)]
    list: bool,
    #[command(subcommand)]
    command: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Print completions of all the programs for a shell
    Completions { shell: clap_complete::Shell },
    /// Show each setting that is in force here, and the layer that it comes from
    Config(Sources),
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Some(Subcommand::Completions { shell }) => output::bytes(&completions(shell))?,
        Some(Subcommand::Config(sources)) => config(&sources)?,
        Some(Subcommand::Other(words)) => exec(&words)?,
        None => list()?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let (mut script, mut commands) = (Vec::new(), crate::commands());
    commands.pop();
    let short = |command: &clap::Command| {
        command
            .clone()
            .name(command.get_name().trim_start_matches("slurm-").to_owned())
    };
    commands.push(Args::command().subcommands(commands.iter().map(short)));
    for mut command in commands {
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, name, &mut script);
    }
    script
}

fn exec(words: &[OsString]) -> Result<()> {
    let (name, arguments) = match words {
        [help] if help == "help" => return output::line(Args::command().render_help()),
        [help, name] if help == "help" => (name.to_string_lossy(), &["--help".into()][..]),
        _ => (words[0].to_string_lossy(), &words[1..]),
    };
    let Some(program) =
        crate::find_program(&format!("slurm-{name}")).filter(|_| !name.contains('/'))
    else {
        let known = installed();
        let known = known
            .iter()
            .map(String::as_str)
            .chain(["completions", "config"]);
        usage_error!("there is no command `{name}`";
            "{}", suggest(&name, known, "`cargo slurm --list` shows them"));
    };
    Err(Command::new(&program).args(arguments).exec())
        .with_context(|| format!("cannot run {}", program.display()))
}

fn installed() -> BTreeSet<String> {
    let beside = std::env::current_exe()
        .ok()
        .and_then(|own| own.parent().map(ToOwned::to_owned));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let entries = beside
        .into_iter()
        .chain(std::env::split_paths(&path))
        .filter_map(|dir| dir.read_dir().ok())
        .flatten()
        .flatten();
    let command = |entry: std::fs::DirEntry| {
        let name = entry
            .file_name()
            .to_str()?
            .strip_prefix("slurm-")?
            .to_owned();
        which::which(entry.path()).ok().map(|_| name)
    };
    entries.filter_map(command).collect()
}

fn list() -> Result<()> {
    let (ours, own) = (crate::commands(), Args::command());
    let names = installed().into_iter().chain(
        own.get_subcommands()
            .map(|command| command.get_name().to_owned()),
    );
    for name in names.collect::<BTreeSet<_>>() {
        let command = ours
            .iter()
            .find(|command| command.get_name() == format!("slurm-{name}"))
            .or(own.find_subcommand(&name));
        let about = command
            .and_then(clap::Command::get_about)
            .map(ToString::to_string);
        let place = || {
            crate::find_program(&format!("slurm-{name}"))
                .as_deref()
                .map(paths::text)
        };
        output::line(format!(
            "{name:<12} {}",
            about.or_else(place).unwrap_or_default()
        ))?;
    }
    Ok(())
}

fn config(sources: &Sources) -> Result<()> {
    let config = Config::load(
        &paths::current_dir()?,
        sources.config.as_deref(),
        &output::Stderr,
    )?;
    let explanation = resolve::explain(&config, &sources.profile)?;
    for option in &explanation.explained {
        let from = option.sources.join(", ");
        output::line(format!("{} = {}  # {from}", option.name, option.value))?;
    }
    for (name, value) in environment::defaults(&explanation.options) {
        output::line(format!(
            "{} = {}  # ${name}",
            name.trim_start_matches("SBATCH_").to_lowercase(),
            Value::from(value)
        ))?;
    }
    let from = |file: Option<&std::path::Path>| file.map_or("built in".to_owned(), paths::text);
    let roots = Value::from_iter(config.run_roots().iter().map(|root| paths::text(root)));
    output::line(format!(
        "run-roots = {roots}  # {}",
        from(
            config
                .files
                .iter()
                .rev()
                .find_map(|file| file.run_roots.as_ref().map(|_| &*file.path))
        )
    ))?;
    if let Some((size, file)) = config
        .files
        .iter()
        .rev()
        .find_map(|file| Some((file.snapshot_max_size?, &*file.path)))
    {
        output::line(format!(
            "snapshot-max-size = \"{size}\"  # {}",
            from(Some(file))
        ))?;
    }
    if let Some((count, file)) = config
        .files
        .iter()
        .rev()
        .find_map(|file| Some((file.snapshot_max_files?, &*file.path)))
    {
        output::line(format!(
            "snapshot-max-files = {count}  # {}",
            from(Some(file))
        ))?;
    }
    let profiles: BTreeSet<_> = config
        .files
        .iter()
        .flat_map(|file| file.profiles.keys())
        .collect();
    output::flush()?;
    output::note(format!(
        "files read: [{}]",
        output::some_of(config.files.iter().map(|file| file.path.display()))
    ));
    output::note(format!("profiles: [{}]", output::some_of(profiles)));
    Ok(())
}
