//! `vsictl plan`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::bail;
use clap::ArgGroup;

use super::args::{Output, SettingFlags, Target};
use super::must_gather::MustGather;
use crate::diagnose::plan::{Report, Verb, plan};
use crate::manifests::Kind;
use crate::output::{self, Format, Table, list};
use crate::standalone::{BootCheck, Permits};

const EXAMPLES: &str = "\
Examples:
  # What `vsictl reconcile` would do with the same flags
  vsictl plan -f fleet.yaml --prune

  # What the controller would do to a live cluster, and what would weaken its boot watch there
  vsictl plan --kubeconfig ~/.kube/config

  # The same for a support case, as of the time of gathering
  vsictl plan --must-gather must-gather.tar.gz

  vsictl plan -f fleet/ -o json | jq '.steps[] | select(.action == \"delete\")'

It exits with 1 if something would stop reconcile, or a Machine could not be judged.";

/// Show what would be created, updated, replaced and deleted, and why; it changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(ArgGroup::new("what").args(["paths", "kubeconfig", "context", "must_gather"]).required(true).multiple(true)))]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    must_gather: MustGather,
    /// As for reconcile: auto, tcp:PORT, a URL, nodes, or none [default: the one that the state remembers, or else auto]
    #[arg(long, value_name = "CHECK", requires = "paths", requires_if("nodes", "Cluster"))]
    boot_check: Option<BootCheck>,
    /// Plan to delete the Machines and MachineSets that the manifests no longer hold
    #[arg(long, requires = "paths")]
    prune: bool,
    /// Plan to take over VSIs that are named for the manifests and that the state does not know
    #[arg(long, requires = "paths")]
    adopt: bool,
    /// Go on although the endpoints or the cluster differ from those that the state was run against
    #[arg(long, requires = "paths")]
    accept_endpoints: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let permits = Permits { prune: self.prune, adopt: self.adopt, accept_endpoints: self.accept_endpoints };
        let target = self.must_gather.onto(self.target.with(self.boot_check))?;
        let report = plan(&target, &self.settings.given(), permits).await?;
        match self.output.format {
            Format::Json => output::json(&report)?,
            Format::Text => output::line(text(&report))?,
        }
        if !report.stops.is_empty() {
            bail!("reconcile would not get through these manifests");
        }
        if report.steps.iter().any(|step| step.action == Verb::Unknown) {
            bail!("the plan is incomplete, as not every Machine could be judged");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn text(report: &Report) -> String {
    let weaknesses = |confirmed| report.weaknesses.iter().filter(move |found| found.confirmed == confirmed);
    let parts = [
        list("What would stop reconcile", &report.stops),
        (!report.steps.is_empty()).then(|| table(report)),
        (report.stops.is_empty() || !report.steps.is_empty()).then(|| summary(report)),
        list("What would weaken the boot watch", weaknesses(true).map(|found| &found.message)),
        list("Not found out", weaknesses(false).map(|found| &found.message)),
        list("Notes", &report.notes),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn table(report: &Report) -> String {
    let spans_namespaces = report.steps.windows(2).any(|pair| matches!(pair, [a, b] if a.namespace != b.namespace));
    let rows = report.steps.iter().map(|step| {
        let mut name = format!("{}/{}", step.kind.to_string().to_lowercase(), step.name);
        name.extend((step.count > 1).then(|| format!(" (x{})", step.count)));
        name.extend(spans_namespaces.then(|| format!(" in {}", step.namespace)));
        let label = step.verdict.clone().or(step.health.map(|trouble| trouble.to_string()));
        let label = label.map(|label| format!("{label}: ")).unwrap_or_default();
        let go = step.go_provider.as_deref().unwrap_or_default();
        [step.action.to_string(), name, format!("{label}{} {go}", step.why)]
    });
    Table::default().render([["ACTION", "NAME", "WHY"].map(String::from)].into_iter().chain(rows))
}

fn summary(report: &Report) -> String {
    let mut counts = BTreeMap::from([Verb::Create, Verb::Update, Verb::Replace, Verb::Delete].map(|verb| (verb, 0)));
    for step in report.steps.iter().filter(|step| step.kind == Kind::Machine) {
        *counts.entry(step.action).or_default() += step.count;
    }
    let counts = counts.into_iter().map(|(verb, count)| match verb {
        Verb::Blocked | Verb::Unknown => format!("{count} {verb}, "),
        Verb::Wait => format!("{count} waiting, "),
        _ => format!("{count} to {verb}, "),
    });
    let outdated = (!report.outdated.is_empty()).then(|| format!("{} outdated, ", report.outdated.len()));
    format!("Machines: {}{} unchanged.", counts.chain(outdated).collect::<String>(), report.unchanged)
}
