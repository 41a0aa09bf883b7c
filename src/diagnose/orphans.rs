//! Finds the VSIs that belong to no Machine, and the Machines whose VSI is gone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use chrono::TimeDelta;
use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::{Cloud, ErrorKind, Instance};
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, MachineSet, Phase, ProviderId, Record, Settings};
use serde::Serialize;

use super::inspector::{Inspector, VpcLocation, vsi_id};
use super::source::Target;
use crate::cluster::Parsed;
use crate::output;

/// For this long, a new VSI may answer 404.
const NEW: TimeDelta = TimeDelta::minutes(5);

/// With `-o json` this is public: a field may only be added.
#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub orphans: Vec<Orphan>,
    pub gone: Vec<Gone>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Orphan {
    pub name: String,
    pub id: String,
    pub vpc: String,
    pub zone: String,
    pub profile: String,
    pub status: String,
    pub created_at: Time,
    pub bootstrap: bool,
    /// The Node that it is, in a cluster that has one.
    pub node: Option<String>,
    pub note: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gone {
    pub namespace: String,
    pub name: String,
    pub instance_id: String,
    pub phase: Option<Phase>,
}

/// One VPC, listed whole.
struct Vpc {
    name: String,
    instances: Vec<Instance>,
}

/// The fleet's VPCs by id, and the client and VPC id of each location.
#[derive(Default)]
struct Listings {
    vpcs: BTreeMap<String, Vpc>,
    clients: HashMap<VpcLocation, (Arc<dyn Cloud>, String)>,
}

pub(crate) async fn find(target: &Target) -> anyhow::Result<Report> {
    let source = target.source()?;
    let read = async || source.all_machines().await.context("a VSI may belong to a Machine that could not be read");
    let (before, mut sets) = (read().await?, source.sets().await?);
    sets.retain(|set| target.includes(&set.metadata.namespace));
    let mut selected: Vec<&Machine> = before.iter().map(|machine| &**machine.known()).collect();
    selected.retain(|machine| target.includes(&machine.metadata.namespace));
    if selected.is_empty() && sets.is_empty() {
        bail!("there is no Machine or MachineSet to say which VPCs to look in");
    }
    let inspector = source.inspector(Settings::default())?;
    let listings = Listings::take(&inspector, &selected, &sets).await?;
    let mut gone = listings.gone(&selected, target.clock.now()).await?;

    // A Machine is stored before its VSI is created, and stays until that is gone. Between them, a reading from
    // before the listing and one from after it have the owner of every VSI that has one.
    let after = read().await?;
    let expected: HashSet<String> = after
        .iter()
        .filter_map(|machine| expected_vsi(machine.clone().whole().as_deref().ok()?, target.clock.now()))
        .collect();
    gone.retain(|gone| expected.contains(&gone.instance_id));
    let (claims, names) = (Claims::of(before.iter().chain(&after))?, Names::of(&selected, &sets));
    claims.warnings.iter().for_each(output::warning);

    let mut orphans = Vec::new();
    for vpc in listings.vpcs.values() {
        for vsi in vpc.instances.iter().filter(|vsi| names.cover(&vsi.name) && !claims.cover(vsi)) {
            orphans.push(Orphan::of(&inspector, vsi, vpc, &names).await);
        }
    }
    orphans.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Report { orphans, gone })
}

impl Listings {
    async fn take(inspector: &Inspector, machines: &[&Machine], sets: &[Arc<MachineSet>]) -> anyhow::Result<Self> {
        let template =
            |set: &MachineSet| VpcLocation::in_spec(&set.metadata.namespace, set.spec.template.spec.provider().spec);
        let mut locations: HashMap<VpcLocation, bool> = sets.iter().map(|set| (template(set), false)).collect();
        for machine in machines {
            *locations.entry(VpcLocation::of(machine)).or_default() |= vsi_id(machine).is_some();
        }
        let mut listings = Self::default();
        for (location, has_vsis) in locations {
            let name = location.vpc().to_owned();
            let (cloud, id) = match inspector.vpc_client(&location).await {
                Err(error) if !has_vsis && matches!(error.kind, ErrorKind::Missing | ErrorKind::FixSpec) => {
                    output::warning(format_args!("VPC {name} is left out: {error}"));
                    continue;
                }
                client => client.with_context(|| format!("cannot reach VPC {name}"))?,
            };
            if !listings.vpcs.contains_key(&id) {
                // A key that cannot see the VPC gets an empty listing, and a 404 for each VSI.
                let listing = async { cloud.read_vpc(&id).await.and(cloud.instances(&id, Duration::ZERO).await) };
                let instances = listing.await.with_context(|| format!("cannot list all VSIs of VPC {name}"))?;
                listings.vpcs.insert(id.clone(), Vpc { name, instances });
            }
            listings.clients.insert(location, (cloud, id));
        }
        if listings.vpcs.is_empty() {
            bail!("none of the fleet's VPCs was found");
        }
        Ok(listings)
    }

    /// A listing can miss a VSI, so only a 404 by id counts.
    async fn gone(&self, machines: &[&Machine], now: Time) -> anyhow::Result<Vec<Gone>> {
        let listed: HashSet<&String> = self.vpcs.values().flat_map(|vpc| &vpc.instances).map(|vsi| &vsi.id).collect();
        let mut gone = Vec::new();
        for machine in machines {
            let Some(id) = expected_vsi(machine, now).filter(|id| !listed.contains(id)) else { continue };
            let Some((cloud, vpc_id)) = self.clients.get(&VpcLocation::of(machine)) else { continue };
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
fn expected_vsi(machine: &Machine, now: Time) -> Option<String> {
    let recorded = machine.record().ok().and_then(|record| record.vsi).map(|vsi| vsi.created_at);
    let is_new = machine.status.provider_status.instance_state.as_deref().is_none_or(|state| state == "pending")
        && recorded.or(machine.status.last_updated).is_some_and(|since| now - since < NEW);
    let id = ProviderId::instance_in(machine.spec.provider_id.as_deref());
    id.filter(|_| !machine.is_deleting() && !is_new).map(String::from)
}

/// The VSIs that Machines have, or may be about to have.
#[derive(Default)]
struct Claims {
    ids: HashSet<String>,
    names: HashSet<String>,
    /// About the Machines that cannot be read whole.
    warnings: BTreeSet<String>,
}

impl Claims {
    fn of<'a>(machines: impl Iterator<Item = &'a Parsed<Machine>>) -> anyhow::Result<Self> {
        let mut claims = Self::default();
        for parsed in machines {
            let (machine, name) = (parsed.known(), parsed.known().name());
            let (record, warning) = match machine.record() {
                Ok(record) => (record, parsed.unreadable().map(|unreadable| format!("its {unreadable}"))),
                Err(error) if vsi_id(machine).is_some() => (Record::default(), Some(error.to_string())),
                // The record may be all that knows of a VSI.
                Err(error) => return Err(error).with_context(|| format!("cannot read machine/{name}")),
            };
            claims.ids.extend(vsi_id(machine));
            claims.ids.extend(ProviderId::instance_in(machine.spec.provider_id.as_deref()).map(String::from));
            claims.ids.extend(record.vsi.map(|vsi| vsi.id));
            claims.names.extend((warning.is_some() || awaits_vsi(machine)).then(|| name.to_owned()));
            claims
                .warnings
                .extend(warning.map(|why| format!("any VSI of machine/{name}'s name counts as its own: {why}")));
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
