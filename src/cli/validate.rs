//! `vsictl validate`.

use std::process::ExitCode;

use super::args::{Files, Output};
use crate::manifests::Severity;
use crate::manifests::validation::{Report, validate};
use crate::output::{self, Format, counted};

const AFTER_HELP: &str = "\
Examples:
  vsictl validate -f fleet.yaml
  oc get machinesets -n openshift-machine-api -o yaml | vsictl validate --offline -f -

It exits 0 if there are at most warnings, and 1 if there is an error.";

/// Report every problem in manifests, without changing anything
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    files: Files,
    /// Do not call IBM Cloud, and take a Secret that is not among the files as a warning
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let report = validate(&self.files.sources().read(), self.offline).await?;
        match self.output.format {
            Format::Text => print(&report)?,
            Format::Json => output::json(&report)?,
        }
        anyhow::ensure!(report.valid, "{}", verdict(&report));
        Ok(ExitCode::SUCCESS)
    }
}

fn print(report: &Report) -> anyhow::Result<()> {
    report.notes.iter().for_each(output::note);
    report.diagnostics.iter().try_for_each(output::line)?;
    if report.valid { output::line(verdict(report)) } else { Ok(()) }
}

fn verdict(report: &Report) -> String {
    let warnings = counted(report.diagnostics.count(Severity::Warning), "warning");
    let scope = if report.cloud_checked { "checked against the cloud" } else { "not checked against the cloud" };
    if report.valid {
        let (sets, machines) = (counted(report.machine_sets, "MachineSet"), counted(report.machines, "Machine"));
        format!("valid: {sets} and {machines} ask for {}; {warnings}; {scope}", counted(report.servers, "VSI"))
    } else {
        format!("not valid: {}, {warnings}; {scope}", counted(report.diagnostics.count(Severity::Error), "error"))
    }
}
