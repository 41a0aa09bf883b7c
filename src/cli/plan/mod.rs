//! `vsictl plan`.

mod cluster;
mod files;
mod step;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::bail;
use clap::ArgGroup;
use serde::Serialize;

use self::step::{Step, Verb};
use super::args::{Format, Output, SettingFlags};
use super::inspect::Target;
use super::output::{self, Table};
use crate::standalone::BootCheck;

const EXAMPLES: &str = "\
Examples:
  # What `vsictl reconcile` would do with the same flags
  vsictl plan -f fleet.yaml --boot-check tcp:22 --prune

  # What the controller would do to a live cluster, and what would weaken its boot watch there
  vsictl plan --kubeconfig ~/.kube/config

  vsictl plan -f fleet/ -o json | jq '.steps[] | select(.action == \"delete\")'

It exits with 1 if something would stop reconcile, or a Machine could not be judged.";

/// Show what would be created, updated, replaced and deleted, and why; it changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(ArgGroup::new("what").args(["paths", "kubeconfig", "context"]).required(true).multiple(true)))]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// As for reconcile: tcp:PORT, a URL with {ip} or {name}, nodes, or none [default: the one that the state remembers]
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

/// With `-o json` this is public: a field may only be added.
#[derive(Default, Serialize)]
struct Report {
    /// What would keep `reconcile` from starting, or from adding Machines.
    stops: Vec<String>,
    steps: Vec<Step>,
    /// The Machines that have joined and need nothing.
    unchanged: usize,
    weaknesses: Vec<Weakness>,
    notes: Vec<String>,
}

/// Something that would weaken the boot watch in a cluster.
#[derive(Serialize)]
struct Weakness {
    /// `csr-access`, `console-role` or `health-check`.
    topic: &'static str,
    /// False if it could not be found out.
    confirmed: bool,
    message: String,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let report = match self.target.reader()? {
            Some(reader) => cluster::plan(&reader, self.settings.settings()?).await?,
            None => files::plan(&self).await?,
        };
        match self.output.format {
            Format::Json => output::json(&report)?,
            Format::Text => output::line(report.text())?,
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

impl Report {
    fn add(&mut self, step: Option<Step>) {
        self.unchanged += usize::from(step.is_none());
        self.steps.extend(step);
    }

    fn text(&self) -> String {
        let weaknesses = |confirmed| self.weaknesses.iter().filter(move |found| found.confirmed == confirmed);
        let parts = [
            list("What would stop reconcile", &self.stops),
            (!self.steps.is_empty()).then(|| self.table()),
            (self.stops.is_empty() || !self.steps.is_empty()).then(|| self.summary()),
            list("What would weaken the boot watch", weaknesses(true).map(|found| &found.message)),
            list("Not found out", weaknesses(false).map(|found| &found.message)),
            list("Notes", &self.notes),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    fn table(&self) -> String {
        let spans_namespaces = self.steps.windows(2).any(|pair| matches!(pair, [a, b] if a.namespace != b.namespace));
        let rows = self.steps.iter().map(|step| {
            let mut name = format!("{}/{}", step.kind.to_lowercase(), step.name);
            name.extend((step.count > 1).then(|| format!(" (x{})", step.count)));
            name.extend(spans_namespaces.then(|| format!(" in {}", step.namespace)));
            let verdict = step.verdict.as_ref().map(|verdict| format!("{verdict}: ")).unwrap_or_default();
            let go = step.go_provider.as_deref().unwrap_or_default();
            [step.action.to_string(), name, format!("{verdict}{} {go}", step.why)]
        });
        Table::default().render([["ACTION", "NAME", "WHY"].map(String::from)].into_iter().chain(rows))
    }

    fn summary(&self) -> String {
        let mut counts =
            BTreeMap::from([Verb::Create, Verb::Update, Verb::Replace, Verb::Delete].map(|verb| (verb, 0)));
        for step in self.steps.iter().filter(|step| step.kind == "Machine") {
            *counts.entry(step.action).or_default() += step.count;
        }
        let counts = counts.into_iter().map(|(verb, count)| match verb {
            Verb::Blocked | Verb::Unknown => format!("{count} {verb}, "),
            Verb::Wait => format!("{count} waiting, "),
            _ => format!("{count} to {verb}, "),
        });
        format!("Machines: {}{} unchanged.", counts.collect::<String>(), self.unchanged)
    }
}

fn list<'a>(title: &str, items: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let item = |text: &String| text.lines().map(output::clean).collect::<Vec<_>>().join("\n    ");
    let items: String = items.into_iter().map(|text| format!("\n  - {}", item(text))).collect();
    (!items.is_empty()).then(|| format!("{title}:{items}"))
}
