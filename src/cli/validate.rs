//! `vsictl validate`.

use std::process::ExitCode;

use super::args::{Files, Output, SettingFlags, StateDir};
use crate::manifests::validation::{Report, validate};
use crate::manifests::{Manifests, Severity};
use crate::output::{self, Format, counted};
use crate::program::Program;
use crate::standalone::{BootCheck, BootWatch, Fault, Fleet, LocalUserData, State};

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
    state: StateDir,
    /// As for reconcile: auto, tcp:PORT, a URL, nodes, or none [default: the one that the state remembers, or else auto]
    #[arg(long, value_name = "CHECK")]
    boot_check: Option<BootCheck>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let manifests = self.files.sources().read();
        let mut report = validate(&manifests, self.offline).await?;
        // An object with an error may have lost its userDataSecret to it.
        if !manifests.warnings.has_errors() {
            report.notes.extend(self.boot_watch_notes(&manifests)?);
        }
        match self.output.format {
            Format::Text => print(&report)?,
            Format::Json => output::json(&report)?,
        }
        anyhow::ensure!(report.valid, "{}", verdict(&report));
        Ok(ExitCode::SUCCESS)
    }

    /// What the user data means under the settings that `reconcile` would use. The state cannot fail a validation.
    fn boot_watch_notes(&self, manifests: &Manifests) -> anyhow::Result<Vec<String>> {
        let (mut fleet, mut notes) = (Fleet::default(), Vec::new());
        if Program::current() == Program::Vsictl {
            match State::read_only(&self.state.dir).and_then(|state| state.fleet()) {
                Ok(stored) => fleet = stored,
                Err(error) if error.fault == Fault::Absent => {}
                Err(error) => notes.push(format!("the flags that the state remembers are not used: {error}")),
            }
        }
        let choose = |check| BootWatch::choose(check, self.settings.given(), &fleet);
        // Where `reconcile` insists that a check be named, any one gives the same answer here.
        let watch = choose(self.boot_check.clone()).or_else(|_| choose(Some(BootCheck::Auto)))?;
        notes.extend(LocalUserData::find(manifests, &fleet, &watch.check, &watch.settings()?).notes());
        Ok(notes)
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
