//! `vsictl explain`.

mod text;

use std::process::ExitCode;

use super::args::{Output, SampleDir, SettingFlags, Target};
use crate::diagnose::explain::explain;
use crate::output::{self, Format};
use crate::standalone::BootCheck;

const EXAMPLES: &str = "\
Examples:
  # From the standalone state alone
  vsictl explain demo-worker-x7k2p

  # With the flags of reconcile, it also reads the VSI and tries the boot check now
  vsictl explain demo-worker-x7k2p -f fleet.yaml --boot-check tcp:22

  # In a cluster, whichever provider runs there
  vsictl explain prod-worker-1-b4xzq --kubeconfig ~/.kube/config

  # The whole console sample, even after the Machine was deleted
  vsictl explain prod-worker-1-b4xzq --context prod -o json | jq -r '.evidence[].console'";

/// Say where a Machine is stuck, what to do, and what happens next; it changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The Machine, as NAME or machine/NAME
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    #[command(flatten)]
    target: Target,
    /// The boot check that reconcile runs with. Without it, a standalone Machine is not judged afresh
    #[arg(long, value_name = "CHECK", requires = "paths", requires_if("nodes", "Cluster"))]
    boot_check: Option<BootCheck>,
    /// How many lines of each console sample to show
    #[arg(long, value_name = "LINES", default_value_t = 15)]
    tail: usize,
    #[command(flatten)]
    samples: SampleDir,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let name = self.name.rsplit_once('/').map_or(&*self.name, |(_, name)| name);
        let target = self.target.with(self.boot_check);
        let report = explain(&target, name, self.samples.samples(), self.settings.settings()?).await?;
        match self.output.format {
            Format::Json => output::json(&report)?,
            Format::Text => output::line(text::render(&report, self.tail))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
