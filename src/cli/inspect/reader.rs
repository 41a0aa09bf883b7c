//! Plain reads of what a cluster or a standalone state has stored.

use std::sync::Arc;

use chrono::TimeDelta;
use ibmcloud_provider::lifecycle::{Evidence, HostError, WorkQueue};
use ibmcloud_provider::machine::names::API_VERSION;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};
use ibmcloud_provider::{SystemClock, Time};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ReadOnlyHost;
use crate::cli::output;
use crate::cluster::{Cluster, ClusterHost, Collection, Parsed, RecordedEvent, Unreadable};
use crate::controller::LEASE;
use crate::standalone::State;

/// Where the Machines are. The state is opened read-only.
pub(in crate::cli) enum Source {
    Cluster(ClusterReader),
    State(State),
}

impl Source {
    /// The Machines of every namespace.
    pub(in crate::cli) async fn all_machines(&self) -> anyhow::Result<Vec<Parsed<Machine>>> {
        Ok(match self {
            Self::Cluster(reader) => reader.cluster.machines(None).await?,
            Self::State(state) => state.fleet()?.machines.into_values().map(Parsed::Whole).collect(),
        })
    }

    pub(in crate::cli) async fn sets(&self) -> anyhow::Result<Vec<Arc<MachineSet>>> {
        Ok(match self {
            Self::Cluster(reader) => reader.sets().await?,
            Self::State(state) => state.fleet()?.sets.into_values().collect(),
        })
    }
}

/// What to say of a Machine that cannot be read whole.
pub(in crate::cli) fn left_alone(unreadable: &Unreadable) -> String {
    format!("Its {unreadable}, so this provider does nothing for it.")
}

/// One namespace of a cluster.
pub(in crate::cli) struct ClusterReader {
    cluster: Cluster,
    pub namespace: String,
}

/// The controller that last held the provider's lease.
#[derive(Debug, Clone, Copy)]
pub(in crate::cli) struct Leader {
    pub is_ours: bool,
    /// When the lease ran out, or will unless it is renewed.
    pub until: Time,
}

impl ClusterReader {
    pub(super) fn new(cluster: Cluster, namespace: &str) -> Self {
        Self { cluster, namespace: namespace.into() }
    }

    /// Starts watching. `queue` is woken for each Machine that appears, changes or goes.
    pub(in crate::cli) fn host(&self, queue: Arc<WorkQueue>) -> ReadOnlyHost {
        let (clock, departures) = (Arc::new(SystemClock), Arc::new(Departures(queue.clone())));
        ReadOnlyHost::of_cluster(ClusterHost::start(&self.cluster, Some(&self.namespace), clock, queue, departures))
    }

    pub(in crate::cli) async fn machines(&self) -> Result<Vec<Parsed<Machine>>, HostError> {
        self.cluster.machines(Some(&self.namespace)).await
    }

    pub(in crate::cli) async fn machine(&self, key: &MachineKey) -> Result<Option<Parsed<Machine>>, HostError> {
        self.cluster.parsed_machine(key).await
    }

    /// The MachineSets as the controller uses them: without any field that cannot be read. It warns of those.
    pub(in crate::cli) async fn sets(&self) -> Result<Vec<Arc<MachineSet>>, HostError> {
        let sets = self.cluster.machine_sets(Some(&self.namespace)).await?;
        for (set, unreadable) in sets.iter().filter_map(|set| Some((set.known(), set.unreadable()?))) {
            output::warning(format_args!("machineset/{}: its {unreadable}, and is left out", set.metadata.name));
        }
        Ok(sets.iter().map(|set| set.known().clone()).collect())
    }

    pub(in crate::cli) async fn events(&self, key: &MachineKey) -> Result<Vec<RecordedEvent>, HostError> {
        self.cluster.events_of(key).await
    }

    pub(in crate::cli) async fn evidence(&self) -> Result<Vec<Evidence>, HostError> {
        self.cluster.evidence(Some(&self.namespace)).await
    }

    pub(in crate::cli) async fn list_machine_api<T: DeserializeOwned>(
        &self,
        plural: &'static str,
    ) -> Result<Vec<T>, HostError> {
        self.list(&Collection::new(API_VERSION, plural, Some(&self.namespace)), plural).await
    }

    pub(in crate::cli) async fn list<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        what: &str,
    ) -> Result<Vec<T>, HostError> {
        self.cluster.list(collection).await.map_err(|error| error.cannot(format_args!("list {what}")))
    }

    /// None if there is no lease, or it cannot be read.
    pub(in crate::cli) async fn leader(&self) -> Option<Leader> {
        let leases = Collection::new("coordination.k8s.io/v1", "leases", Some(&self.namespace));
        let lease: Value = self.cluster.get(&leases, LEASE).await.ok()??;
        // Both providers name their holders alike, but the API server notes which program wrote each field.
        let mut writers = lease["metadata"]["managedFields"].as_array()?.iter();
        let renewer = writers.find(|writer| writer["fieldsV1"]["f:spec"].get("f:renewTime").is_some())?;
        let renewed: Time = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
        let term = TimeDelta::try_seconds(lease["spec"]["leaseDurationSeconds"].as_i64()?)?;
        Some(Leader { is_ours: renewer["manager"] == "ibmcloud-provider", until: renewed.checked_add_signed(term)? })
    }
}

struct Departures(Arc<WorkQueue>);

impl crate::cluster::Observer for Departures {
    fn removed(&self, machine: &Machine) {
        self.0.wake(machine.key(), ibmcloud_provider::lifecycle::Priority::Normal);
    }
}
