//! `slurm-rehearse`: prove that a job can resume, and pass it on.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use slurmline_core::options::Backend;
use slurmline_core::options::flags::JobFlags;
use slurmline_core::units::TimeSpan;
use slurmline_core::{clock, error, paths, usage_error};
use slurmline_jobs::cargo;
use slurmline_jobs::rehearse::{self, Caller, Proof, RehearseOptions};
use slurmline_jobs::submit::SubmitOptions;

use crate::pipe::{self, Format};
use crate::progress::StderrWithBar;
use crate::settings::{self, Sources};
use crate::{installed, output};

/// What a shell reports after Ctrl-C.
const INTERRUPTED_CODE: u8 = 130;

/// Prove in one short job that a job can resume, and print its record if so
#[derive(clap::Parser)]
#[command(
    name = "slurm-rehearse",
    version,
    args_override_self = true,
    after_help = "\
The options of slurm-submit are taken too, and go into the record. The exception is
--backend local, which says only where to rehearse. Of several records, the first is rehearsed.

Example:
  slurm-rehearse --profile timm --gpus-per-node 8 -t 2d -- python train.py data | slurm-submit"
)]
pub struct Args {
    /// Read records from stdin even though there is a command
    #[arg(id = "dash", value_name = "-")]
    input: Vec<String>,
    /// The training command; takes placeholders such as {run_dir}
    #[arg(last = true)]
    command: Vec<String>,
    /// Time limit of the rehearsal [default: 10m, or --time if that is shorter]
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    rehearsal_time: Option<TimeSpan>,
    /// Skip the checks of the command, its files and the run root
    #[arg(long)]
    no_check: bool,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    flags: JobFlags<true>,
}

/// Runs `slurm-rehearse`.
pub fn run(args: Args) -> Result<ExitCode> {
    let flags = args.flags.check(&paths::current_dir()?)?;
    let has_dash = !args.input.is_empty();
    let has_program = !args.command.is_empty() || cargo::is_wanted(&flags.layer);
    if !has_dash && !has_program && !pipe::stdin_is_piped() {
        usage_error!(
            "there is nothing to rehearse",
            hint = "put the command after --, as in: slurm-rehearse -- python train.py"
        );
    }
    let records = pipe::records(has_dash || !has_program, &args.command, args.allow_empty)?;
    if records.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let is_local = flags.layer.parse()?.backend == Backend::Local;
    let options = RehearseOptions {
        submit: SubmitOptions {
            overrides: args.sources.overrides(flags),
            check_level: settings::check_level(args.no_check),
            supervisor: installed::supervisor()?,
            once: false,
            locate_elements: false,
            read_stdin: || pipe::stdin(false),
        },
        time: args.rehearsal_time,
    };

    let terminal = Terminal::catch_signals()?;
    let Some(rehearsed) = rehearse::rehearse(records, options, &terminal, &StderrWithBar)? else {
        output::note("the rehearsal was stopped, and has proved nothing");
        return Ok(ExitCode::from(INTERRUPTED_CODE));
    };
    output::note(report(&rehearsed.proof).join("\n"));
    if is_local {
        output::note("note: --backend local was for the rehearsal, and is not in the record");
    }
    if args.sources.config.is_some() {
        output::warn("a record cannot hold --config; give it to slurm-submit too");
    }
    Format::default().print(&rehearsed.records)?;
    Ok(ExitCode::SUCCESS)
}

/// Stops a rehearsal on a signal, or when no one is left to read its result.
struct Terminal {
    is_interrupted: Arc<AtomicBool>,
}

impl Terminal {
    fn catch_signals() -> Result<Self> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        Ok(Self { is_interrupted })
    }
}

impl Caller for Terminal {
    fn pause(&self, duration: Duration) {
        output::sleep_unless_closed(duration);
    }

    fn wants_to_stop(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed) || output::is_closed()
    }
}

fn report(proof: &Proof) -> Vec<String> {
    let warning = match proof.warned_by.as_deref() {
        Some("stop_file") => "it saves when {stop_file} appears".to_owned(),
        Some(signal) => format!("it saves on {signal}"),
        None => "none makes it save, so a restart goes back to its last regular save".to_owned(),
    };
    let mut saving = seconds(proof.save_seconds);
    if proof.warned_by.is_some() {
        saving += " from the warning";
    }
    if proof.first_save_seconds.is_some() {
        let first = seconds(proof.first_save_seconds);
        saving += &format!("; its first regular save ended {first} after its start");
    }
    let starting = seconds(proof.start_seconds);
    vec![
        "the job resumes".to_owned(),
        format!("  checkpoint: {}", proof.checkpoint.display()),
        format!("  warning:    {warning}"),
        format!("  saving:     {saving}"),
        format!("  starting:   {starting} until it opened the checkpoint"),
        format!("  use:        {}", advice(proof)),
    ]
}

fn advice(proof: &Proof) -> String {
    let current = clock::brief(proof.warning_seconds);
    let warn = match proof.needed_warning_seconds() {
        Some(needed) if needed > proof.warning_seconds => {
            format!("--warn {needed}s; the job's {current} may be too short")
        }
        Some(needed) => format!("--warn {needed}s or more; the job's {current} is enough"),
        None => format!("a --warn that is longer than a save; the job has {current}"),
    };
    if proof.needs_term {
        return format!("--warn-signal TERM, or TERM comes only just before the kill; and {warn}");
    }
    warn
}

fn seconds(time: Option<f64>) -> String {
    match time {
        Some(seconds) if seconds < 1.0 => format!("{seconds:.2}s"),
        Some(seconds) => format!("{seconds:.1}s"),
        None => "an unknown time".to_owned(),
    }
}

fn parse_limit(text: &str) -> Result<TimeSpan, String> {
    let span: TimeSpan = text.parse().map_err(|error| error::one_line(&error))?;
    match span.limit() {
        Some(_) => Ok(span),
        None => Err("a rehearsal needs a limit, such as 30m".to_owned()),
    }
}
