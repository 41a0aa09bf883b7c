//! The engine's view of the standalone state, the manifests and the guests.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{Drain, Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, Node};
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, MachineKey, Phase, Verdict};
use parking_lot::Mutex;
use secrecy::SecretString;

use super::prober::{Guest, Prober};
use super::store::Store;
use super::{Fleet, Lookout, Report, Reporter};
use crate::cluster::Nodes;
use crate::manifests::Manifests;

/// How many Machines that have joined are probed to tell a stuck guest from a broken network.
const WITNESSES: usize = 3;

pub(super) struct StandaloneHost {
    pub store: Arc<Store>,
    /// The last manifests that were accepted. Files that break later leave them in force.
    pub manifests: Mutex<Arc<Manifests>>,
    pub api_key: Option<SecretString>,
    pub prober: Option<Prober>,
    pub nodes: Option<Arc<Nodes>>,
    pub lookout: Option<Arc<dyn Lookout>>,
    pub reporter: Reporter,
}

/// Running Machines that have joined, from `machine`'s zone if it has any: a zone can be cut off by itself.
pub(super) fn witnesses(fleet: &Fleet, machine: &Machine) -> Vec<Guest> {
    let joined = |in_zone: bool| {
        let zone = machine.metadata.label(label::ZONE);
        let candidates = fleet.machines.values().filter(|other| {
            other.status.phase == Some(Phase::Running)
                && !other.is_deleting()
                && other.status.provider_status.instance_state.as_deref() == Some("running")
                && (!in_zone || other.metadata.label(label::ZONE) == zone)
        });
        let guest = |other: &Arc<Machine>| Some(Guest::new(other, "", other.status.internal_ip()?.parse().ok()?));
        candidates.filter_map(guest).take(WITNESSES).collect::<Vec<_>>()
    };
    Some(joined(true)).filter(|near| !near.is_empty()).unwrap_or_else(|| joined(false))
}

#[async_trait]
impl Host for StandaloneHost {
    async fn write_spec(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        let mut machine = before.clone();
        machine.metadata.labels.clone_from(&after.metadata.labels);
        machine.metadata.annotations.clone_from(&after.metadata.annotations);
        machine.metadata.finalizers.clone_from(&after.metadata.finalizers);
        machine.spec.provider_id.clone_from(&after.spec.provider_id);
        self.store.swap(before, machine).await
    }

    async fn write_status(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        let mut machine = before.clone();
        machine.status.clone_from(&after.status);
        self.store.swap(before, machine).await
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        Ok(self.store.fleet().machines.values().cloned().collect())
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        let key = MachineKey { namespace: namespace.into(), name: name.into() };
        Ok(self.store.fleet().sets.get(&key).map(|set| set.metadata.annotations.clone()).unwrap_or_default())
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.manifests.lock().secret(namespace, name, key)
    }

    async fn api_key(&self, namespace: &str, name: Option<&str>) -> Result<SecretString, HostError> {
        Ok(self.manifests.lock().api_key(namespace, name, self.api_key.as_ref())?.value)
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        Ok(self.manifests.lock().endpoints.clone())
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let mut guest_evidence = match &self.lookout {
            Some(lookout) => lookout.guest_evidence(query).await?,
            None => GuestEvidence::default(),
        };
        let (machine, Some(prober)) = (query.machine, &self.prober) else { return Ok(guest_evidence) };
        if machine.is_deleting() || machine.verdict() == Some(Verdict::Joined) {
            prober.forget(&machine.key());
        } else if let (Some(address), Some(instance)) = (query.address, query.instance_ids.first()) {
            let guest = Guest::new(machine, instance, address);
            guest_evidence.probe = Some(match query.fresh {
                true => {
                    let witnesses = witnesses(&self.store.fleet(), machine);
                    prober.fresh(guest, &witnesses).await?
                }
                false => prober.recent(guest).await?,
            });
        }
        Ok(guest_evidence)
    }

    async fn drain(&self, node: &str) -> Result<Drain, HostError> {
        match &self.nodes {
            Some(nodes) => nodes.drain(node).await,
            None => Ok(Drain::Skipped),
        }
    }

    async fn delete_node(&self, node: &Node) -> Result<(), HostError> {
        match &self.nodes {
            Some(nodes) => nodes.delete_node(node).await,
            None => Ok(()),
        }
    }

    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        let evidence = evidence.clone();
        self.store.record(move |edit| edit.keep_evidence(&evidence)).await
    }

    fn record_event(&self, machine: &Machine, event: Event) {
        (self.reporter)(Report::Event(machine, &event));
        let key = machine.key();
        drop(self.store.record(move |edit| edit.add_event(&key, event)));
    }
}
