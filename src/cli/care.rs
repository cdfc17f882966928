//! The commands that work on the home folder itself, and need no running Host.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::CommandFactory;
use nightjar_store::{Clock, Home};

use super::{
    Cli, doctor, export, import, init, service,
    terminal::{Output, say},
};
use crate::backup;

#[derive(clap::Subcommand)]
pub(super) enum Care {
    /// Set up, or change, the model, channels, web search and workers
    Init(Box<init::Init>),
    /// Try the configuration, model, channels, sandbox and database, and say how to mend what fails
    Doctor(Output),
    /// Keep the Host running with systemd or launchd
    Service(service::Service),
    /// Write the whole home to one .tar.gz, also while the Host runs
    Backup { file: PathBuf },
    /// Make a home from a backup, or take its database back to a snapshot
    Restore {
        file: PathBuf,
        /// Move what the home holds into a folder of its own first
        #[arg(long)]
        replace: bool,
    },
    /// Print the whole conversation
    Export {
        #[arg(long, default_value = "markdown", ignore_case = true)]
        format: export::Format,
    },
    /// Bring in settings, memory, skills and schedules from OpenClaw or Hermes
    Import(import::Import),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Care {
    pub async fn run(self, home: Home) -> Result<ExitCode> {
        crate::host::prepare_tls();
        match self {
            Self::Init(init) => init.run(&home).await?,
            Self::Doctor(output) => return doctor::run(home, output).await,
            Self::Service(service) => return service.run(&home),
            Self::Backup { file } => {
                let kilobytes = backup::write(&home, &file, Clock::System.now()).await?.div_ceil(1000);
                say(&format!("Wrote {} ({kilobytes} kB). It holds your keys, and is not encrypted.", file.display()))?;
            }
            Self::Restore { file, replace } => {
                if let Some(aside) = backup::restore(&home, &file, replace, Clock::System.now()).await? {
                    say(&format!("What it replaced is in {}.", aside.display()))?;
                }
                say(&format!("Restored {}. Start it once the original Host is stopped.", home.path().display()))?;
                say("It will not resend or rerun what was under way at the time of the copy, and will list that.")?;
            }
            Self::Export { format } => export::run(&home, format).await?,
            Self::Import(import) => import.run(&home).await?,
            Self::Completions { shell } => {
                // The library panics at a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "nightjar", &mut script);
                io::stdout().write_all(&script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
