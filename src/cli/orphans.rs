//! `vsictl orphans`.

use std::process::ExitCode;

use anyhow::Context as _;
use chrono::Utc;

use super::args::{Output, Target};
use crate::diagnose::orphans::{self, Gone, Orphan, Report};
use crate::output::{self, Format, Table, age};

const EXAMPLES: &str = "\
Examples:
  # A standalone fleet; the manifests, or else IBMCLOUD_API_KEY, give the key
  vsictl orphans -f fleet.yaml

  vsictl orphans --kubeconfig ~/.kube/config
  vsictl orphans --context prod -o json | jq -r '.orphans[].id'";

/// List the VSIs that belong to no Machine, and the Machines whose VSI is gone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let report = orphans::find(&self.target.with(None)).await.context("nothing is judged")?;
        match self.output.format {
            Format::Json => output::json(&report)?,
            Format::Text => print(&report)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(report: &Report) -> anyhow::Result<()> {
    if report.orphans.is_empty() {
        output::line("Every VSI that is named for the fleet belongs to a Machine.")?;
    } else {
        let header = ["NAME", "AGE", "PROFILE", "STATUS", "ZONE", "ID", "NOTE"].map(String::from);
        let rows = report.orphans.iter().map(|Orphan { name, id, zone, profile, status, created_at, note, .. }| {
            [name, &age(*created_at, Utc::now()), profile, status, zone, id, note].map(String::clone)
        });
        let table = Table::default().render([header].into_iter().chain(rows));
        output::line(format_args!("VSIs that belong to no Machine:\n{table}"))?;
    }
    if report.gone.is_empty() {
        return output::line("No Machine's VSI is gone.");
    }
    let header = ["NAMESPACE", "NAME", "PHASE", "VSI"].map(String::from);
    let rows = report.gone.iter().map(|Gone { namespace, name, instance_id, phase }| {
        [namespace, name, &phase.map_or("-".into(), |phase| phase.to_string()), instance_id].map(String::clone)
    });
    let table = Table::default().render([header].into_iter().chain(rows));
    output::line(format_args!("\nMachines whose VSI is gone:\n{table}"))
}
