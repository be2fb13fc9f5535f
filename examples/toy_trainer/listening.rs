//! The ways in which a trainer can be told to save and exit.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use signal_hook::consts::{SIGTERM, SIGUSR1, SIGUSR2};

/// What the trainer listens to. With none of these, it cannot be warned.
#[derive(clap::Args)]
pub struct Listening {
    /// Save and exit on SIGUSR1
    #[arg(long)]
    handler: bool,
    /// Save and exit on this signal
    #[arg(long, value_enum, value_name = "SIGNAL")]
    handler_on: Option<Signal>,
    /// Catch this signal and train on, as a library might
    #[arg(long, value_enum, value_name = "SIGNAL")]
    decoy_on: Option<Signal>,
    /// Save and exit once this file exists
    #[arg(long)]
    stop_file: Option<PathBuf>,
    #[arg(skip)]
    signalled: Arc<AtomicBool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "UPPER")]
enum Signal {
    Usr1,
    Usr2,
    Term,
}

impl Listening {
    /// Installs the signal handlers.
    pub fn start(&self) -> Result<()> {
        if self.handler {
            signal_hook::flag::register(SIGUSR1, self.signalled.clone())?;
        }
        if let Some(signal) = self.handler_on {
            signal_hook::flag::register(signal.number(), self.signalled.clone())?;
        }
        if let Some(signal) = self.decoy_on {
            signal_hook::flag::register(signal.number(), Arc::default())?;
        }
        Ok(())
    }

    /// Whether this rank has been told to stop.
    pub fn was_told(&self) -> bool {
        let has_stop_file = self.stop_file.as_deref().is_some_and(Path::exists);
        self.signalled.load(Ordering::Relaxed) || has_stop_file
    }
}

impl Signal {
    fn number(self) -> i32 {
        match self {
            Self::Usr1 => SIGUSR1,
            Self::Usr2 => SIGUSR2,
            Self::Term => SIGTERM,
        }
    }
}
