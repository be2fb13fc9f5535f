//! `cargo slurm config`: each setting that is in force, and where it comes from.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::Result;
use serde_json::Value;
use slurmline_core::config::{Config, built_in_profiles};
use slurmline_core::{paths, resolve, text};
use slurmline_slurm::environment;

use crate::output;
use crate::settings::Sources;

/// Prints the settings on stdout as a config file would hold them, and the files read on stderr.
pub fn print(sources: &Sources) -> Result<()> {
    let cwd = paths::current_dir()?;
    let config = Config::load(&cwd, sources.config.as_deref(), &output::Stderr)?;
    let explanation = resolve::explain(&config, &sources.profile)?;
    for option in &explanation.explained {
        print_setting(&option.name, &option.value, option.sources.join(", "))?;
    }
    for (variable, value) in environment::defaults(&explanation.options) {
        let name = variable.trim_start_matches("SBATCH_").to_lowercase();
        print_setting(&name, Value::from(value), format!("${variable}"))?;
    }
    print_run_roots(&config)?;
    print_snapshot_limits(&config)?;
    output::flush()?;

    let files = config.files.iter().map(|file| file.path.display());
    output::note(format!("files read: [{}]", text::short_list(files)));
    let mut profiles = BTreeSet::new();
    for file in &config.files {
        profiles.extend(file.profiles.keys());
    }
    output::note(format!("profiles: [{}]", text::short_list(&profiles)));
    let mut built_in: Vec<_> = built_in_profiles()?.into_keys().collect();
    built_in.retain(|name| !profiles.contains(name));
    output::note(format!("built-in profiles: [{}]", built_in.join(", ")));
    Ok(())
}

fn print_run_roots(config: &Config) -> Result<()> {
    let roots: Vec<String> = config
        .run_roots()
        .iter()
        .map(|root| paths::text(root))
        .collect();
    let source = match config.files.iter().rfind(|file| file.run_roots.is_some()) {
        Some(file) => paths::text(&file.path),
        None => "built in".to_owned(),
    };
    print_setting("run-roots", Value::from(roots), source)
}

/// Prints each limit that is set. The last file that sets it wins.
fn print_snapshot_limits(config: &Config) -> Result<()> {
    for file in config.files.iter().rev() {
        if let Some(size) = file.snapshot_max_size {
            let size = Value::from(size.to_string());
            print_setting("snapshot-max-size", size, file.path.display())?;
            break;
        }
    }
    for file in config.files.iter().rev() {
        if let Some(count) = file.snapshot_max_files {
            print_setting("snapshot-max-files", count, file.path.display())?;
            break;
        }
    }
    Ok(())
}

fn print_setting(name: &str, value: impl Display, source: impl Display) -> Result<()> {
    output::line(format!("{name} = {value}  # {source}"))
}
