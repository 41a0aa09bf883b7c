//! `vsictl status`.

mod print;
mod reading;
mod table;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use clap::ValueEnum;
use clap::error::ErrorKind;
use ibmcloud_provider::machine::{Machine, MachineKey};

use self::print::{Printer, Tool};
use self::reading::{Reading, Source};
use self::table::Rows;
use super::args::{Cluster, Namespace, SampleDir, SettingFlags, StateDir, Target};
use super::must_gather::MustGather;
use crate::diagnose::Manager;
use crate::diagnose::explain::Survey;
use crate::inventory::ansible::Layout;
use crate::output;
use crate::selector::Selector;
use crate::standalone::{Fleet, State, set_of};

const EXAMPLES: &str = "\
Examples:
  vsictl status
  vsictl status --watch -o wide
  vsictl status -l 'tier in (web,api),!canary'
  vsictl status -o json | jq -r '.items[].status.phase'
  vsictl status -o ansible > hosts.json
  vsictl status -o prometheus-sd --port 9100
  vsictl status --kubeconfig ~/.kube/config -n openshift-machine-api
  vsictl status --must-gather must-gather.tar.gz";

const NODE_EXPORTER_PORT: u16 = 9100;

/// List the Machines of a standalone state, a cluster or a must-gather
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Only these Machines, or those of these MachineSets
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only Machines with these labels, as for kubectl: a=b, a!=b, 'a in (b,c)', 'a notin (b)', a, '!a'; may be repeated
    #[arg(short = 'l', long = "selector", value_name = "SELECTOR")]
    selectors: Vec<Selector>,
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
    /// With -o prometheus-sd: the port to scrape [default: 9100]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// With -o ansible: answer as an inventory script, to which Ansible passes this flag
    #[arg(long, conflicts_with_all = ["watch", "host"])]
    list: bool,
    /// With -o ansible: answer as an inventory script, with the variables of one host
    #[arg(long, value_name = "HOST", conflicts_with = "watch")]
    host: Option<String>,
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
    Ansible,
    PrometheusSd,
}

impl Args {
    /// Refuses a flag of another format. clap cannot tie a flag to one value of another.
    pub(super) fn check(&self) -> Result<(), clap::Error> {
        let misplaced = match self.format {
            format if self.port.is_some() && format != Format::PrometheusSd => "--port is only for -o prometheus-sd",
            format if self.is_script() && format != Format::Ansible => "--list and --host are only for -o ansible",
            _ => return Ok(()),
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, format!("{misplaced}\n")))
    }

    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let (state, cluster, namespace) = (self.state.clone(), self.cluster.clone(), self.namespace.clone());
        let target =
            self.must_gather.clone().onto(Target { paths: Vec::new(), state, cluster, namespace }.with(None))?;
        let source = match target.cluster_source()? {
            Some(cluster) if matches!(self.format, Format::Table | Format::Wide) => Source::Survey(Box::new(
                Survey::of_cluster(cluster, &target, self.samples.samples(), self.settings.given()),
            )),
            Some(cluster) => Source::Cluster(cluster),
            None => Source::State(State::read_only(&self.state.dir)?),
        };
        let wanted = |machine: &Machine| self.wants(machine);
        let mut reading = source.read(&self.namespace, wanted, &Fleet::default()).await?;
        if !self.watch {
            self.check_names(&source, &reading).await?;
        }
        // Ansible shows whatever a script writes on stderr as an error.
        if !self.is_script() {
            print_notes(&source, &reading);
        }
        let mut printer = self.printer(&reading.fleet);
        printer.print(&reading, None)?;
        while self.watch && !output::reader_left() {
            let pause = if matches!(source, Source::State(_)) { 1 } else { 5 };
            tokio::time::sleep(Duration::from_secs(pause)).await;
            match source.read(&self.namespace, wanted, &reading.fleet).await {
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

    fn wants(&self, machine: &Machine) -> bool {
        (self.names.is_empty() || self.names.iter().any(|name| is_called(machine, name)))
            && self.selectors.iter().all(|selector| selector.matches(&machine.metadata.labels))
    }

    fn is_script(&self) -> bool {
        self.list || self.host.is_some()
    }

    async fn check_names(&self, source: &Source<'_>, reading: &Reading) -> anyhow::Result<()> {
        for name in self.names.iter().filter(|name| !reading.all().any(|machine| is_called(machine, name))) {
            // A set that is scaled to 0 has an empty inventory. An error would leave the last one in use.
            let sets = match (self.format, source) {
                (Format::Table | Format::Wide | Format::Json | Format::Yaml, _) => Vec::new(),
                (_, Source::Cluster(cluster)) => cluster.machine_sets().await?,
                _ => reading.fleet.sets.values().cloned().collect(),
            };
            if !sets.iter().any(|set| set.metadata.name == *name && self.namespace.includes(&set.metadata.namespace)) {
                bail!("there is no Machine called {name}, and none of a MachineSet of that name");
            }
        }
        Ok(())
    }

    fn printer(&self, fleet: &Fleet) -> Printer<'_> {
        let tool = match self.format {
            Format::Table | Format::Wide => return Printer::Table(Rows::new(self.format == Format::Wide, fleet)),
            Format::Json => return Printer::Json,
            Format::Yaml => return Printer::Yaml,
            Format::Ansible if self.list => Tool::Ansible(Layout::List),
            Format::Ansible => Tool::Ansible(self.host.as_deref().map_or(Layout::File, Layout::Host)),
            Format::PrometheusSd => Tool::Prometheus { port: self.port.unwrap_or(NODE_EXPORTER_PORT) },
        };
        Printer::Inventory { tool, one_line: self.watch }
    }
}

fn print_notes(source: &Source, reading: &Reading) {
    if matches!(source, Source::State(state) if !state.has_loop()) {
        output::note("no `vsictl reconcile` is running on this state, so this is what the last one saw");
    }
    if reading.fleet.machines.is_empty() {
        output::note(if reading.others.is_empty() { "there are no Machines" } else { "no Machine is selected" });
    }
    // A rollout's progress counts the Machines that are not selected too.
    let mut whole = reading.fleet.clone();
    whole.machines.extend(reading.others.clone());
    let is_shown = |set: &MachineKey| reading.fleet.machines.values().any(|it| set_of(it).as_ref() == Some(set));
    for (set, rollout) in whole.rollouts.iter().filter(|(set, rollout)| rollout.is_open() && is_shown(set)) {
        output::note(format_args!("the rollout of machineset/{} {}", set.name, rollout.describe(set, &whole)));
    }
    if reading.opinions.values().any(|opinion| opinion.managed_by == Manager::GoProvider) {
        output::note("the Go provider is in charge, so BOOT and HEALTH are what this provider would say");
    }
}

fn is_called(machine: &Machine, name: &str) -> bool {
    machine.name() == name || machine.set_name() == Some(name)
}
