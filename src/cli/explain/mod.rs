//! `vsictl explain`.

mod picture;
mod text;
mod triage;

use std::process::ExitCode;

use serde::Serialize;

use super::args::{Output, SampleDir, SettingFlags, Target};
use super::diagnose;
use super::must_gather::MustGather;
use crate::diagnose::explain::{Report, Survey, explain};
use crate::output::{self, Format};
use crate::standalone::BootCheck;

const EXAMPLES: &str = "\
Examples:
  # Every Machine that has not joined or is not healthy, by cause
  vsictl explain --context prod

  # One Machine, after listening to its console
  vsictl explain prod-worker-1-b4xzq --context prod --console

  # A support case
  vsictl explain --must-gather must-gather.tar.gz

  # From the standalone state alone
  vsictl explain demo-worker-x7k2p

  # With the manifests, it also reads the VSI and judges it now, as the loop would
  vsictl explain demo-worker-x7k2p -f fleet.yaml

  # All that is stored of the console, even after the Machine was deleted
  vsictl explain prod-worker-1-b4xzq --context prod -o json | jq -r '.evidence[].console'";

/// Say which Machines are stuck and why, what to do, and what happens next; it changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("console", as_switch))]
pub(super) struct Args {
    /// The Machine, as NAME or machine/NAME [default: all that have not joined or are not healthy]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    must_gather: MustGather,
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

/// The boot watch's setting of that name means nothing to a command that listens only when asked.
fn as_switch(console: clap::Arg) -> clap::Arg {
    let switch = console.num_args(0).default_missing_value("on").value_name(None).help_heading(None);
    switch
        .help("First listen to the Machine's console, for up to 15 seconds")
        .requires("name")
        .conflicts_with("must_gather")
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    diagnosis: Option<diagnose::Report<'a>>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let (target, flags) = (self.must_gather.onto(self.target.with(self.boot_check))?, self.settings.given());
        let Some(name) = &self.name else {
            let found = Survey::new(&target, self.samples.samples(), flags)?.triage().await?;
            match self.output.format {
                Format::Json => output::json(&found)?,
                Format::Text => output::line(triage::render(&found))?,
            }
            return Ok(ExitCode::SUCCESS);
        };
        let name = name.rsplit_once('/').map_or(&**name, |(_, name)| name);
        let report = explain(&target, name, self.samples.samples(), &flags, flags.contains_key("console")).await?;
        match self.output.format {
            Format::Json => {
                output::json(&Json { report: &report, diagnosis: report.diagnosis.as_ref().map(diagnose::Report::of) })?
            }
            Format::Text => output::line(text::render(&report, self.head, self.tail))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
