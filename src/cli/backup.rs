//! `vsictl backup`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use ibmcloud_provider::{Clock as _, SystemClock};

use super::args::StateDir;
use crate::output::{self, counted};
use crate::standalone::back_up;

const EXAMPLES: &str = "\
Examples:
  vsictl backup fleet.backup

  # From cron, which then mails only a failure
  vsictl backup --state /var/lib/vsictl /var/backups/vsictl/fleet.backup >/dev/null";

/// Write the standalone state to one file; a loop may be running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The file to write; an earlier backup is replaced, and no other file is
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    #[command(flatten)]
    state: StateDir,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let fleet = back_up(&self.state.dir, &self.file, SystemClock.now())?;
        let (machines, sets) = (counted(fleet.machines.len(), "Machine"), counted(fleet.sets.len(), "MachineSet"));
        output::line(format_args!("Backed up {machines} and {sets} to {}.", output::clean(self.file.display())))?;
        Ok(ExitCode::SUCCESS)
    }
}
