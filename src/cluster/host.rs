//! The host whose Machines live in the Kubernetes API.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{
    Drain, Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, Node, WorkQueue,
};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, Metadata};
use secrecy::SecretString;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::cache::Change;
use super::inputs::Inputs;
use super::machines::{Machines, sets_in};
use super::recorder::Recorder;
use super::watch::Mirror;
use super::{Cluster, Nodes, Parsed, patch};

const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// A burst of evidence is pruned once in this time, not once for each piece.
const PRUNE_DEBOUNCE: Duration = Duration::from_secs(5);

/// Is notified of changes that a [`ClusterHost`]'s watches see. Its methods must not block.
pub trait Observer: Send + Sync {
    /// A Machine has gone.
    fn removed(&self, _machine: &Machine) {}

    /// A MachineSet has appeared or changed, by our write or another's.
    fn set_changed(&self, _set: &MachineSet) {}
}

impl Observer for () {}

/// A cluster's Machines, MachineSets, Nodes and CSRs, watched until this is dropped.
pub struct ClusterHost {
    cluster: Cluster,
    namespace: Option<String>,
    clock: Arc<dyn Clock>,
    machines: Arc<Machines>,
    sets: Arc<Mirror<MachineSet>>,
    nodes: Nodes,
    inputs: Inputs,
    events: Recorder,
    evidence_kept: Notify,
    _watches: JoinSet<()>,
}

impl ClusterHost {
    /// Starts watching `namespace`, or all namespaces. `queue` is woken for each Machine, and then for each change
    /// that concerns it and that this host did not make.
    pub fn start(
        cluster: &Cluster,
        namespace: Option<&str>,
        clock: Arc<dyn Clock>,
        queue: Arc<WorkQueue>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let machines = Arc::new(Machines::new(namespace, queue));
        let sets = Mirror::new(sets_in(namespace), None);
        let mut watches = JoinSet::new();
        watches.spawn(machines.mirror.clone().run(cluster.clone(), clock.clone(), {
            let (machines, observer) = (machines.clone(), observer.clone());
            move |change: Change<Parsed<Machine>>| match change {
                (_, Some(new)) => machines.changed(new.known().clone()),
                (old, None) => old.into_iter().for_each(|old| observer.removed(old.known())),
            }
        }));
        watches.spawn(sets.clone().run(cluster.clone(), clock.clone(), {
            let (machines, observer) = (machines.clone(), observer.clone());
            move |(old, new): Change<MachineSet>| {
                machines.set_changed(old.as_deref(), new.as_deref());
                new.into_iter().for_each(|new| observer.set_changed(&new));
            }
        }));
        let nodes = Nodes::start(cluster, clock.clone(), {
            let machines = machines.clone();
            move |aliases| machines.wake_for_guest(aliases)
        });
        Self {
            cluster: cluster.clone(),
            namespace: namespace.map(String::from),
            inputs: Inputs::new(cluster.clone(), clock.clone()),
            events: Recorder::start(cluster.clone(), clock.clone()),
            evidence_kept: Notify::new(),
            clock,
            machines,
            sets,
            nodes,
            _watches: watches,
        }
    }

    /// Waits, however long it takes, until everything has been read. What is in the way is logged.
    pub(crate) async fn synced(&self) {
        tokio::join!(self.machines.mirror.synced(), self.sets.synced(), self.nodes.synced());
    }

    /// Waits for the first attempt to read, and says why any watch does not work.
    pub async fn check(&self) -> Result<(), HostError> {
        tokio::try_join!(biased; self.machines.mirror.check(), self.sets.check(), self.nodes.check()).map(drop)
    }

    /// The cached Machine, which is at least as new as this host's last write to it.
    pub fn machine(&self, key: &MachineKey) -> Option<Parsed<Machine>> {
        self.machines.get(key)
    }

    /// `machine` if a pass may work on it. One that cannot be read whole gets a warning event that says why not.
    pub(crate) fn whole_or_warn(&self, machine: Parsed<Machine>) -> Option<Arc<Machine>> {
        if let Parsed::Partial(known, unreadable) = &machine {
            let message = format!("Nothing is done for this Machine, its deletion included, while {unreadable}.");
            tracing::error!(machine = %known.key(), "{message}");
            self.events.record(("Machine", &known.metadata), "machine-controller", true, "Unreadable", &message);
        }
        machine.whole().ok()
    }

    /// The cached Machines, even while the watch is broken.
    pub(crate) fn cached_machines(&self) -> Vec<Arc<Machine>> {
        self.machines.all()
    }

    pub fn machine_set(&self, key: &MachineKey) -> Option<Arc<MachineSet>> {
        self.sets.cache().get(key).cloned()
    }

    pub(crate) fn machine_sets(&self) -> Vec<Arc<MachineSet>> {
        self.sets.cache().all().cloned().collect()
    }

    /// Stores `annotations` in place of those of `set`, if the stored MachineSet is still `set`.
    pub(crate) async fn annotate_set(
        &self,
        set: &MachineSet,
        annotations: &BTreeMap<String, String>,
    ) -> Result<(), HostError> {
        let Metadata { namespace, name, .. } = &set.metadata;
        let patch = patch::of_annotations(&set.metadata, annotations);
        let reply = self.cluster.patch(&sets_in(Some(namespace)), name, None, &patch).await;
        reply.map(drop).map_err(|error| error.cannot_write(format_args!("MachineSet {namespace}/{name}")))
    }

    /// Records a warning on a MachineSet, without blocking and without failing.
    pub fn record_set_event(&self, set: &MachineSet, source: &str, reason: &str, message: &str) {
        self.events.record(("MachineSet", &set.metadata), source, true, reason, message);
    }

    /// Waits until each event recorded so far has been sent or has failed.
    pub async fn flush_events(&self) {
        self.events.flush().await;
    }

    /// Prunes the evidence now, whenever more has been kept, and every hour. It deletes Secrets, so it is for the leader.
    pub async fn prune_evidence_forever(&self) -> Infallible {
        loop {
            if let Err(error) = self.cluster.prune_evidence(self.namespace.as_deref(), self.clock.now()).await {
                tracing::warn!(%error, "cannot prune the evidence");
            }
            tokio::select! {
                () = self.clock.sleep(PRUNE_EVERY) => {}
                () = self.evidence_kept.notified() => self.clock.sleep(PRUNE_DEBOUNCE).await,
            }
        }
    }
}

#[async_trait]
impl Host for ClusterHost {
    async fn write_spec(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        self.machines.write(&self.cluster, before, None, &patch::of_spec(before, after)).await
    }

    async fn write_status(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        self.machines.write(&self.cluster, before, Some("status"), &patch::of_status(before, after)).await
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        self.machines.mirror.check().await.map(|()| self.cached_machines())
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        self.sets.check().await?;
        let set = self.machine_set(&MachineKey { namespace: namespace.into(), name: name.into() });
        Ok(set.map(|set| set.metadata.annotations.clone()).unwrap_or_default())
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.inputs.secret(namespace, name, key).await
    }

    async fn api_key(&self, namespace: &str, name: Option<&str>) -> Result<SecretString, HostError> {
        self.inputs.api_key(namespace, name.ok_or_else(HostError::no_credentials)?).await
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        self.inputs.endpoints().await
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        self.nodes.guest_evidence(query).await
    }

    async fn drain(&self, node: &str) -> Result<Drain, HostError> {
        self.nodes.drain(node).await
    }

    async fn delete_node(&self, node: &Node) -> Result<(), HostError> {
        self.nodes.delete_node(node).await
    }

    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        self.cluster.keep_evidence(evidence).await.inspect(|()| self.evidence_kept.notify_one())
    }

    fn record_event(&self, machine: &Machine, event: Event) {
        self.events.record(("Machine", &machine.metadata), event.source, event.warning, &event.reason, &event.message);
    }
}
