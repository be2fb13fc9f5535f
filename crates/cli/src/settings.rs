//! The flags that the submitting programs share.

use std::path::PathBuf;

use slurmline_core::options::flags::Flags;
use slurmline_core::resolve::Overrides;
use slurmline_jobs::check::CheckLevel;

/// The heading of the flags that say how jobs are submitted, and are no options of a job.
pub const SUBMISSION_HEADING: &str = "Submission";

// The flags that choose config files and profiles. A doc comment here would replace the program's
// help text.
#[derive(clap::Args, Default)]
pub struct Sources {
    /// Apply [profile.NAME] from the config files, or a built-in one such as transformers
    #[arg(long, value_name = "NAME", help_heading = SUBMISSION_HEADING)]
    pub profile: Vec<String>,
    /// Read this file in place of the project's slurmline.toml
    #[arg(long, value_name = "FILE", help_heading = SUBMISSION_HEADING, hide_short_help = true)]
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

/// What `--no-check` means.
pub fn check_level(no_check: bool) -> CheckLevel {
    if no_check {
        CheckLevel::Essential
    } else {
        CheckLevel::Full
    }
}
