//! `vsictl status`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use chrono::Utc;
use clap::ValueEnum;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, MachineKey, Phase};
use serde::Serialize;

use super::args::{Cluster, Namespace, SampleDir, SettingFlags, StateDir, Target};
use super::must_gather::MustGather;
use crate::cluster::Unreadable;
use crate::diagnose::explain::{Report, Survey};
use crate::diagnose::{ClusterSource, Manager, unreadable_message};
use crate::health::Trouble;
use crate::output::{self, Table, age};
use crate::standalone::{Fleet, State, is_settled};

const EXAMPLES: &str = "\
Examples:
  vsictl status
  vsictl status --watch -o wide
  vsictl status -o json | jq -r '.items[].status.phase'
  vsictl status --kubeconfig ~/.kube/config -n openshift-machine-api
  vsictl status --must-gather must-gather.tar.gz";

/// List the Machines of a standalone state, a cluster or a must-gather
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Only these Machines, or those of these MachineSets
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    must_gather: MustGather,
    /// The output format
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "table")]
    format: Format,
    /// Go on, and print the Machines that change
    #[arg(short = 'w', long, conflicts_with = "must_gather")]
    watch: bool,
    #[command(flatten)]
    samples: SampleDir,
    #[command(flatten)]
    settings: SettingFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Wide,
    Json,
    Yaml,
}

enum Source<'a> {
    State(State),
    /// For the formats that give the objects as they are stored.
    Cluster(ClusterSource),
    Survey(Box<Survey<'a>>),
}

/// The Machines at one moment.
#[derive(Default)]
struct Reading {
    fleet: Fleet,
    /// What some of the fleet's Machines lack.
    unreadable: BTreeMap<MachineKey, Unreadable>,
    /// What a look has found that the Machine does not store.
    opinions: BTreeMap<MachineKey, Report>,
    /// What that lacks.
    gaps: Vec<String>,
    time: Time,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'static str,
    kind: &'static str,
    items: Vec<&'a Arc<Machine>>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let (state, cluster, namespace) = (self.state.clone(), self.cluster.clone(), self.namespace.clone());
        let target =
            self.must_gather.clone().onto(Target { paths: Vec::new(), state, cluster, namespace }.with(None))?;
        let source = match target.cluster_source()? {
            Some(cluster) if matches!(self.format, Format::Json | Format::Yaml) => Source::Cluster(cluster),
            Some(cluster) => Source::Survey(Box::new(Survey::of_cluster(
                cluster,
                &target,
                self.samples.samples(),
                self.settings.given(),
            ))),
            None => Source::State(State::read_only(&self.state.dir)?),
        };
        let mut reading = self.read(&source, &Fleet::default()).await?;
        let fleet = &reading.fleet;
        let known = |name: &&String| fleet.machines.values().any(|machine| is_called(machine, name));
        if let Some(name) = self.names.iter().find(|name| !known(name)).filter(|_| !self.watch) {
            bail!("there is no Machine called {name}, and none of a MachineSet of that name");
        }
        if matches!(&source, Source::State(state) if !state.has_loop()) {
            output::note("no `vsictl reconcile` is running on this state, so this is what the last one saw");
        }
        if fleet.machines.is_empty() {
            output::note("there are no Machines");
        }
        if reading.opinions.values().any(|opinion| opinion.managed_by == Manager::GoProvider) {
            output::note("the Go provider is in charge, so BOOT and HEALTH are what this provider would say");
        }
        let mut printer = Printer::new(self.format, fleet);
        printer.print(&reading, None)?;
        while self.watch && !output::reader_left() {
            let pause = if matches!(source, Source::State(_)) { 1 } else { 5 };
            tokio::time::sleep(Duration::from_secs(pause)).await;
            match self.read(&source, &reading.fleet).await {
                Ok(later) => {
                    printer.print(&later, Some(&reading))?;
                    reading = later;
                }
                Err(error) if !matches!(source, Source::State(_)) => output::warning(format_args!("{error:#}")),
                Err(error) => return Err(error),
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn read(&self, source: &Source<'_>, earlier: &Fleet) -> anyhow::Result<Reading> {
        let wanted = |machine: &Machine| {
            self.namespace.includes(&machine.metadata.namespace)
                && (self.names.is_empty() || self.names.iter().any(|name| is_called(machine, name)))
        };
        let mut reading = Reading { time: Utc::now(), ..Reading::default() };
        match source {
            Source::State(state) => {
                reading.fleet = state.fleet_after(earlier)?;
                reading.fleet.machines.retain(|_, machine| wanted(machine));
            }
            Source::Cluster(cluster) => {
                for parsed in cluster.machines().await?.iter().filter(|parsed| wanted(parsed.known())) {
                    reading.add(parsed.known(), parsed.unreadable());
                }
            }
            Source::Survey(survey) => {
                let look = survey.look(wanted).await?;
                (reading.gaps, reading.time) = (look.gaps, survey.now());
                for report in look.reports {
                    reading.add(&report.machine, report.unreadable.as_ref());
                    let is_news =
                        report.managed_by != Manager::Controller || report.health == Some(Trouble::NodeNotReady);
                    if is_news && report.unreadable.is_none() {
                        reading.opinions.insert(report.machine.key(), report);
                    }
                }
            }
        }
        Ok(reading)
    }
}

impl Reading {
    fn add(&mut self, machine: &Arc<Machine>, unreadable: Option<&Unreadable>) {
        self.fleet.machines.insert(machine.key(), machine.clone());
        self.unreadable.extend(unreadable.map(|unreadable| (machine.key(), unreadable.clone())));
    }
}

fn is_called(machine: &Machine, name: &str) -> bool {
    machine.name() == name || machine.set_name() == Some(name)
}

struct Printer {
    format: Format,
    with_namespace: bool,
    table: Table,
    /// The rows on the screen, with a fixed age, because growing older is no change.
    shown: BTreeMap<MachineKey, Vec<String>>,
}

impl Printer {
    fn new(format: Format, fleet: &Fleet) -> Self {
        let [first, last] = [fleet.machines.keys().next(), fleet.machines.keys().next_back()];
        let with_namespace = first.map(|key| &key.namespace) != last.map(|key| &key.namespace);
        Self { format, with_namespace, table: Table::default(), shown: BTreeMap::new() }
    }

    /// Prints all of `reading`, or what is new since `earlier`: the rows that differ, or the whole List again.
    fn print(&mut self, reading: &Reading, earlier: Option<&Reading>) -> anyhow::Result<()> {
        for (key, unreadable) in &reading.unreadable {
            let is_new = earlier.and_then(|earlier| earlier.unreadable.get(key)) != Some(unreadable);
            if is_new && matches!(unreadable, Unreadable::Fields(_)) {
                output::warning(format_args!("machine/{}: its {unreadable}, and is left out", key.name));
            }
        }
        for gap in reading.gaps.iter().filter(|gap| earlier.is_none_or(|earlier| !earlier.gaps.contains(gap))) {
            output::note(format_args!("not seen: {gap}"));
        }
        let (fleet, earlier) = (&reading.fleet, earlier.map(|earlier| &earlier.fleet));
        let list = List { api_version: "v1", kind: "List", items: fleet.machines.values().collect() };
        match (self.format, earlier) {
            (Format::Table | Format::Wide, _) => self.print_rows(reading, earlier),
            (_, Some(earlier)) if earlier.machines == fleet.machines => Ok(()),
            (Format::Json, _) => output::json(&list),
            (Format::Yaml, None) => output::yaml(&list),
            (Format::Yaml, Some(_)) => output::line("---").and_then(|()| output::yaml(&list)),
        }
    }

    fn print_rows(&mut self, reading: &Reading, earlier: Option<&Fleet>) -> anyhow::Result<()> {
        let fleet = &reading.fleet;
        let earlier = earlier.into_iter().flat_map(|earlier| earlier.machines.iter());
        let gone = earlier.filter(|(key, _)| !fleet.machines.contains_key(key));
        let mut rows: Vec<Vec<String>> = Vec::new();
        for (key, machine) in fleet.machines.iter().chain(gone) {
            let values = |columns: Vec<(&str, String)>| columns.into_iter().map(|(_, value)| value).collect::<Vec<_>>();
            let columns = self.columns(reading, machine, reading.time);
            if self.shown.is_empty() {
                rows.push(columns.iter().map(|(title, _)| (*title).into()).collect());
            }
            let ageless = values(self.columns(reading, machine, Time::MIN_UTC));
            if self.shown.insert(key.clone(), ageless.clone()) != Some(ageless) {
                rows.push(values(columns));
            }
        }
        if rows.is_empty() { Ok(()) } else { output::line(self.table.render(rows)) }
    }

    fn columns(&self, reading: &Reading, machine: &Machine, now: Time) -> Vec<(&'static str, String)> {
        let (fleet, unreadable) = (&reading.fleet, reading.unreadable.get(&machine.key()).map(unreadable_message));
        let text = |value: Option<&str>| value.unwrap_or("-").to_owned();
        let (status, vsi) = (&machine.status, &machine.status.provider_status);
        let is_gone = !fleet.machines.contains_key(&machine.key());
        let phase = if machine.is_deleting() { Some(Phase::Deleting) } else { status.phase };
        let outdated =
            fleet.is_outdated(machine).then_some("Its set's template has changed since it was made: outdated.");
        let (verdict, trouble, is_well, vsi_status, message) = match reading.opinions.get(&machine.key()) {
            Some(report @ Report { verdict, health, message, vsi_status, .. }) => {
                let is_well = report.is_well();
                let message = if is_well { machine.waiting_for() } else { Some(message.as_str()) };
                (verdict.clone(), *health, is_well, vsi_status, message)
            }
            None => {
                let verdict = machine.verdict().map(|verdict| verdict.to_string());
                (verdict, Trouble::of(machine), is_settled(machine), &vsi.instance_state, machine.waiting_for())
            }
        };
        let message = unreadable.as_deref().or(message).into_iter().chain(outdated).filter(|_| !is_gone);
        let spec = machine.spec.provider().spec;
        let health = trouble.map(|it| it.to_string()).or_else(|| is_well.then(|| "OK".into()));
        let (wide, always) = (self.format == Format::Wide, true);
        let columns = [
            (self.with_namespace, "NAMESPACE", machine.metadata.namespace.clone()),
            (always, "NAME", machine.name().into()),
            (always, "PHASE", if is_gone { "Deleted".into() } else { text(phase.map(|p| p.to_string()).as_deref()) }),
            (always, "BOOT", text(verdict.as_deref())),
            (always, "HEALTH", text(health.as_deref().filter(|_| !is_gone))),
            (always, "VSI", text(vsi_status.as_deref().filter(|_| !is_gone))),
            (always, "ADDRESS", text(status.internal_ip())),
            (always, "AGE", text(machine.metadata.creation_timestamp.map(|born| age(born, now)).as_deref())),
            (wide, "SET", text(machine.set_name())),
            (wide, "ZONE", text(machine.metadata.label(label::ZONE).or(Some(&spec.zone)))),
            (wide, "PROFILE", text(machine.metadata.label(label::INSTANCE_TYPE).or(Some(&spec.profile)))),
            (wide, "NODE", text(status.node_ref.as_ref().map(|node| node.name.as_str()))),
            (wide, "ID", text(vsi.instance_id.as_deref())),
            (always, "MESSAGE", message.collect::<Vec<_>>().join(" ")),
        ];
        columns.into_iter().filter(|(shown, ..)| *shown).map(|(_, title, value)| (title, value)).collect()
    }
}
