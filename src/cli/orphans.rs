//! `vsictl orphans`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use chrono::{TimeDelta, Utc};
use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::{Cloud, ErrorKind, Instance};
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, MachineSet, Phase, ProviderId, Record, Settings};
use serde::Serialize;

use super::args::{Format, Output};
use super::inspect::{Inspector, Place, Target, vsi_id};
use super::output::{self, Table};
use super::status::age;
use crate::cluster::Parsed;
use crate::standalone::BootCheck;

const EXAMPLES: &str = "\
Examples:
  # A standalone fleet; the manifests, or else IBMCLOUD_API_KEY, give the key
  vsictl orphans -f fleet.yaml

  vsictl orphans --kubeconfig ~/.kube/config
  vsictl orphans --context prod -o json | jq -r '.orphans[].id'";

/// For this long, a new VSI may answer 404.
const NEW: TimeDelta = TimeDelta::minutes(5);

/// List the VSIs that belong to no Machine, and the Machines whose VSI is gone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

/// With `-o json` this is public: a field may only be added.
#[derive(Default, Serialize)]
struct Report {
    orphans: Vec<Orphan>,
    gone: Vec<Gone>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Orphan {
    name: String,
    id: String,
    vpc: String,
    zone: String,
    profile: String,
    status: String,
    created_at: Time,
    bootstrap: bool,
    /// The Node that it is, in a cluster that has one.
    node: Option<String>,
    note: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Gone {
    namespace: String,
    name: String,
    instance_id: String,
    phase: Option<Phase>,
}

/// One VPC, listed whole.
struct Vpc {
    name: String,
    instances: Vec<Instance>,
}

/// The fleet's VPCs by id, and the way to each place.
#[derive(Default)]
struct Survey {
    vpcs: BTreeMap<String, Vpc>,
    ways: HashMap<Place, (Arc<dyn Cloud>, String)>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let report = self.judge().await.context("nothing is judged")?;
        match self.output.format {
            Format::Json => output::json(&report)?,
            Format::Text => report.print()?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn judge(&self) -> anyhow::Result<Report> {
        let source = self.target.source()?;
        let read = async || source.all_machines().await.context("a VSI may belong to a Machine that could not be read");
        let (before, mut sets) = (read().await?, source.sets().await?);
        sets.retain(|set| self.target.namespace.includes(&set.metadata.namespace));
        let mut meant: Vec<&Machine> = before.iter().map(|machine| &**machine.known()).collect();
        meant.retain(|machine| self.target.namespace.includes(&machine.metadata.namespace));
        if meant.is_empty() && sets.is_empty() {
            bail!("there is no Machine or MachineSet to say which VPCs to look in");
        }
        let inspector = self.target.inspector(&source, &BootCheck::None, Settings::default())?;
        let survey = Survey::take(&inspector, &meant, &sets).await?;
        let mut gone = survey.gone(&meant).await?;

        // A Machine is stored before its VSI is created, and stays until that is gone. Between them, a reading from
        // before the listing and one from after it have the owner of every VSI that has one.
        let after = read().await?;
        let expected: HashSet<String> =
            after.iter().filter_map(|machine| expected_vsi(machine.clone().whole().as_deref().ok()?)).collect();
        gone.retain(|gone| expected.contains(&gone.instance_id));
        let (claims, names) = (Claims::of(before.iter().chain(&after))?, Names::of(&meant, &sets));
        claims.doubts.iter().for_each(output::warning);

        let mut orphans = Vec::new();
        for vpc in survey.vpcs.values() {
            for vsi in vpc.instances.iter().filter(|vsi| names.cover(&vsi.name) && !claims.cover(vsi)) {
                orphans.push(Orphan::of(&inspector, vsi, vpc, &names).await);
            }
        }
        orphans.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Report { orphans, gone })
    }
}

impl Survey {
    async fn take(inspector: &Inspector, machines: &[&Machine], sets: &[Arc<MachineSet>]) -> anyhow::Result<Self> {
        let template =
            |set: &MachineSet| Place::in_spec(&set.metadata.namespace, set.spec.template.spec.provider().spec);
        let mut places: HashMap<Place, bool> = sets.iter().map(|set| (template(set), false)).collect();
        for machine in machines {
            *places.entry(Place::of(machine)).or_default() |= vsi_id(machine).is_some();
        }
        let mut survey = Self::default();
        for (place, has_vsis) in places {
            let name = place.vpc().to_owned();
            let (cloud, id) = match inspector.visit(&place).await {
                Err(error) if !has_vsis && matches!(error.kind, ErrorKind::Missing | ErrorKind::FixSpec) => {
                    output::warning(format_args!("VPC {name} is left out: {error}"));
                    continue;
                }
                way => way.with_context(|| format!("cannot reach VPC {name}"))?,
            };
            if !survey.vpcs.contains_key(&id) {
                // A key that cannot see the VPC gets an empty listing, and a 404 for each VSI.
                let listing = async { cloud.read_vpc(&id).await.and(cloud.instances(&id, Duration::ZERO).await) };
                let instances = listing.await.with_context(|| format!("cannot list all VSIs of VPC {name}"))?;
                survey.vpcs.insert(id.clone(), Vpc { name, instances });
            }
            survey.ways.insert(place, (cloud, id));
        }
        if survey.vpcs.is_empty() {
            bail!("none of the fleet's VPCs was found");
        }
        Ok(survey)
    }

    /// A gap in a listing only raises the question, and a 404 by id answers it.
    async fn gone(&self, machines: &[&Machine]) -> anyhow::Result<Vec<Gone>> {
        let listed: HashSet<&String> = self.vpcs.values().flat_map(|vpc| &vpc.instances).map(|vsi| &vsi.id).collect();
        let mut gone = Vec::new();
        for machine in machines {
            let Some(id) = expected_vsi(machine).filter(|id| !listed.contains(id)) else { continue };
            let Some((cloud, vpc_id)) = self.ways.get(&Place::of(machine)) else { continue };
            let found = cloud.instance(vpc_id, &id, Duration::ZERO).await;
            if found.with_context(|| format!("cannot read VSI {id} of machine/{}", machine.name()))?.is_none() {
                let (key, phase) = (machine.key(), machine.status.phase);
                gone.push(Gone { namespace: key.namespace, name: key.name, instance_id: id, phase });
            }
        }
        Ok(gone)
    }
}

/// A Machine is without a providerID before its first VSI, and between the two of a replacement.
fn awaits_vsi(machine: &Machine) -> bool {
    ProviderId::instance_in(machine.spec.provider_id.as_deref()).is_none()
}

/// The VSI that should exist, as nobody is deleting it and it is not too new to be found.
fn expected_vsi(machine: &Machine) -> Option<String> {
    let recorded = machine.record().ok().and_then(|record| record.vsi).map(|vsi| vsi.created_at);
    let is_new = machine.status.provider_status.instance_state.as_deref().is_none_or(|state| state == "pending")
        && recorded.or(machine.status.last_updated).is_some_and(|since| Utc::now() - since < NEW);
    let id = ProviderId::instance_in(machine.spec.provider_id.as_deref());
    id.filter(|_| !machine.is_deleting() && !is_new).map(String::from)
}

/// The VSIs that Machines have, or may be about to have.
#[derive(Default)]
struct Claims {
    ids: HashSet<String>,
    names: HashSet<String>,
    /// What is to be said of the Machines that cannot be read whole.
    doubts: BTreeSet<String>,
}

impl Claims {
    fn of<'a>(machines: impl Iterator<Item = &'a Parsed<Machine>>) -> anyhow::Result<Self> {
        let mut claims = Self::default();
        for parsed in machines {
            let (machine, name) = (parsed.known(), parsed.known().name());
            let (record, doubt) = match machine.record() {
                Ok(record) => (record, parsed.unreadable().map(|unreadable| format!("its {unreadable}"))),
                Err(error) if vsi_id(machine).is_some() => (Record::default(), Some(error.to_string())),
                // The record may be all that knows of a VSI.
                Err(error) => return Err(error).with_context(|| format!("cannot read machine/{name}")),
            };
            claims.ids.extend(vsi_id(machine));
            claims.ids.extend(ProviderId::instance_in(machine.spec.provider_id.as_deref()).map(String::from));
            claims.ids.extend(record.vsi.map(|vsi| vsi.id));
            claims.names.extend((doubt.is_some() || awaits_vsi(machine)).then(|| name.to_owned()));
            claims.doubts.extend(doubt.map(|why| format!("any VSI of machine/{name}'s name counts as its own: {why}")));
        }
        Ok(claims)
    }

    fn cover(&self, vsi: &Instance) -> bool {
        self.ids.contains(&vsi.id) || self.names.contains(&vsi.name)
    }
}

/// What the fleet's VSIs are named for.
struct Names<'a> {
    clusters: BTreeSet<&'a str>,
    sets: BTreeSet<&'a str>,
    machines: BTreeSet<&'a str>,
}

impl<'a> Names<'a> {
    fn of(machines: &[&'a Machine], sets: &'a [Arc<MachineSet>]) -> Self {
        let labelled = machines.iter().map(|m| &m.metadata).chain(sets.iter().map(|set| &set.spec.template.metadata));
        Self {
            clusters: labelled.filter_map(|metadata| metadata.label(label::CLUSTER)).collect(),
            sets: sets.iter().map(|set| set.metadata.name.as_str()).collect(),
            machines: machines.iter().map(|machine| machine.name()).collect(),
        }
    }

    fn cover(&self, name: &str) -> bool {
        let begins_with = |prefix: &&str| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('-'));
        self.clusters.iter().chain(&self.sets).any(begins_with) || self.machines.contains(name)
    }
}

impl Orphan {
    async fn of(inspector: &Inspector, vsi: &Instance, vpc: &Vpc, names: &Names<'_>) -> Self {
        let bootstrap = vsi.name.strip_suffix("-bootstrap").is_some_and(|cluster| names.clusters.contains(cluster));
        let stand_in = Machine::new("", &vsi.name, "", serde_json::Value::Null);
        let nodes = inspector.guest_evidence(&stand_in, Some(&vsi.id)).await.map(|seen| seen.nodes);
        let node = nodes
            .iter()
            .flatten()
            .find(|node| ProviderId::instance_in(node.provider_id.as_deref()).is_none_or(|id| id == vsi.id));
        let note = match (node, &nodes) {
            (Some(node), _) => format!("In use: it is Node {}.", node.name),
            _ if bootstrap => {
                "The installer's bootstrap VSI, which `openshift-install destroy bootstrap` removes.".into()
            }
            (_, Err(error)) => format!("It may be a Node: {error}."),
            _ if names.machines.contains(vsi.name.as_str()) => "The Machine of this name has another VSI.".into(),
            _ => String::new(),
        };
        let Instance { name, id, zone, profile, status, created_at, .. } = vsi.clone();
        let (vpc, status, node) = (vpc.name.clone(), status.to_string(), node.map(|node| node.name.clone()));
        Self { name, id, vpc, zone, profile, status, created_at, bootstrap, node, note }
    }
}

impl Report {
    fn print(&self) -> anyhow::Result<()> {
        if self.orphans.is_empty() {
            output::line("Every VSI that is named for the fleet belongs to a Machine.")?;
        } else {
            let header = ["NAME", "AGE", "PROFILE", "STATUS", "ZONE", "ID", "NOTE"].map(String::from);
            let rows =
                self.orphans.iter().map(|Orphan { name, id, zone, profile, status, created_at, note, .. }| {
                    [name, &age(*created_at, Utc::now()), profile, status, zone, id, note].map(String::clone)
                });
            let table = Table::default().render([header].into_iter().chain(rows));
            output::line(format_args!("VSIs that belong to no Machine:\n{table}"))?;
        }
        if self.gone.is_empty() {
            return output::line("No Machine's VSI is gone.");
        }
        let header = ["NAMESPACE", "NAME", "PHASE", "VSI"].map(String::from);
        let rows = self.gone.iter().map(|Gone { namespace, name, instance_id, phase }| {
            [namespace, name, &phase.map_or("-".into(), |phase| phase.to_string()), instance_id].map(String::clone)
        });
        let table = Table::default().render([header].into_iter().chain(rows));
        output::line(format_args!("\nMachines whose VSI is gone:\n{table}"))
    }
}
