//! `vsictl explain`.

mod text;

use std::process::ExitCode;

use serde::Serialize;

use super::args::{Output, SampleDir, SettingFlags, Target};
use super::diagnose;
use crate::diagnose::explain::{Report, explain};
use crate::output::{self, Format};
use crate::standalone::BootCheck;

const EXAMPLES: &str = "\
Examples:
  # From the standalone state alone
  vsictl explain demo-worker-x7k2p

  # With the manifests, it also reads the VSI and judges it now, as the loop would
  vsictl explain demo-worker-x7k2p -f fleet.yaml

  # In a cluster, whichever provider runs there
  vsictl explain prod-worker-1-b4xzq --kubeconfig ~/.kube/config

  # All that is stored of the console, even after the Machine was deleted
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
    /// As for reconcile [default: the one that the state remembers, or else auto]
    #[arg(long, value_name = "CHECK", requires = "paths", requires_if("nodes", "Cluster"))]
    boot_check: Option<BootCheck>,
    /// How many of the first lines of each stored console log to show
    #[arg(long, value_name = "LINES", default_value_t = 10)]
    head: usize,
    /// How many of its last lines to show
    #[arg(long, value_name = "LINES", default_value_t = 15)]
    tail: usize,
    #[command(flatten)]
    samples: SampleDir,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    diagnosis: Option<diagnose::Report<'a>>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let name = self.name.rsplit_once('/').map_or(&*self.name, |(_, name)| name);
        let target = self.target.with(self.boot_check);
        let report = explain(&target, name, self.samples.samples(), &self.settings.given()).await?;
        match self.output.format {
            Format::Json => {
                output::json(&Json { report: &report, diagnosis: report.diagnosis.as_ref().map(diagnose::Report::of) })?
            }
            Format::Text => output::line(text::render(&report, self.head, self.tail))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
