//! The flags that choose config files and profiles.

use std::path::PathBuf;

use slurmline_core::options::flags::Flags;
use slurmline_core::resolve::Overrides;

#[derive(clap::Args, Default)]
pub struct Sources {
    /// Apply [profile.NAME] from the config files
    #[arg(long, value_name = "NAME", help_heading = "Of the call")]
    pub profile: Vec<String>,
    /// Read this file in place of the project's slurmline.toml
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "Of the call",
        hide_short_help = true
    )]
    pub config: Option<PathBuf>,
}

impl Sources {
    /// These choices together with the options that were typed.
    pub fn overrides(&self, flags: Flags) -> Overrides {
        Overrides {
            flags,
            profiles: self.profile.clone(),
            config_file: self.config.clone(),
        }
    }
}
