//! A cluster as a source, be it live or gathered.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::lifecycle::{Evidence, HostError, Joining, Options, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, Settings};
use ibmcloud_provider::{Clock, Time, stamp};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use serde_json::Value;

use super::{Neighbours, Source};
use crate::cluster::{Parsed, RecordedEvent};
use crate::controller::autoscaler::Autoscaler;
use crate::controller::health_check::HealthCheck;
use crate::diagnose::go::{self, Leader};
use crate::diagnose::host::ReadOnlyHost;
use crate::diagnose::inspector::Inspector;
use crate::diagnose::samples::{Sample, Samples};
use crate::diagnose::stored_machine::{Manager, StoredMachine, unknown, watched_record};
use crate::output;
use crate::standalone::PastEvent;

/// What is read of a cluster.
#[async_trait(?Send)]
pub(crate) trait ClusterReads {
    async fn machines(&self, namespace: Option<&str>) -> Result<Vec<Parsed<Machine>>, HostError>;
    async fn machine(&self, key: &MachineKey) -> Result<Option<Parsed<Machine>>, HostError>;
    async fn machine_sets(&self, namespace: &str) -> Result<Vec<Parsed<MachineSet>>, HostError>;
    /// The events of every Machine, or of those that have had this name, oldest first.
    async fn events(&self, namespace: &str, name: Option<&str>) -> Result<Vec<RecordedEvent>, HostError>;
    async fn evidence(&self, namespace: &str) -> Result<Vec<Evidence>, HostError>;
    /// The provider's Lease with its `managedFields`, if it exists and can be read.
    async fn lease(&self, namespace: &str) -> Option<Value>;
    async fn health_checks(&self, namespace: &str) -> Result<Vec<HealthCheck>, HostError>;
    async fn autoscaler(&self) -> Autoscaler;
    async fn roles(&self) -> Result<(Vec<ClusterRoleBinding>, Vec<ClusterRole>), HostError>;
    /// The objects for the engine. `queue` is woken for each Machine that appears, changes or goes.
    fn host(&self, namespace: &str, clock: Arc<dyn Clock>, queue: Arc<WorkQueue>) -> ReadOnlyHost;
    /// Whether the objects are of now, so that the cloud, the guests and this computer's samples can add to them.
    fn is_live(&self) -> bool;
}

/// One namespace of a cluster.
pub(crate) struct ClusterSource {
    pub reads: Box<dyn ClusterReads>,
    pub namespace: String,
    pub clock: Arc<dyn Clock>,
}

/// What is known of a namespace's Machines apart from their objects.
#[derive(Default)]
struct History {
    leader: Option<Leader>,
    events: BTreeMap<String, Vec<RecordedEvent>>,
    evidence: Vec<Evidence>,
    samples: Vec<Sample>,
    gaps: Vec<String>,
}

impl ClusterSource {
    pub(crate) fn new(reads: impl ClusterReads + 'static, namespace: &str, clock: Arc<dyn Clock>) -> Self {
        Self { reads: Box::new(reads), namespace: namespace.into(), clock }
    }

    /// The options of a controller with these settings.
    pub(crate) fn options(settings: Settings) -> Options {
        let mut options = Options::new(Joining::NodeLink);
        // Without the gate no Machine has the field that it governs.
        (options.settings, options.migration_gate) = (settings, true);
        options
    }

    /// Starts watching. `queue` is woken for each Machine that appears, changes or goes.
    pub(crate) fn host(&self, queue: Arc<WorkQueue>) -> ReadOnlyHost {
        self.reads.host(&self.namespace, self.clock.clone(), queue)
    }

    pub(crate) async fn machines(&self) -> Result<Vec<Parsed<Machine>>, HostError> {
        self.reads.machines(Some(&self.namespace)).await
    }

    /// The MachineSets as the controller uses them: without any field that cannot be read. It warns of those.
    pub(crate) async fn machine_sets(&self) -> Result<Vec<Arc<MachineSet>>, HostError> {
        let sets = self.reads.machine_sets(&self.namespace).await?;
        for (set, unreadable) in sets.iter().filter_map(|set| Some((set.known(), set.unreadable()?))) {
            output::warning(format_args!("machineset/{}: its {unreadable}, and is left out", set.metadata.name));
        }
        Ok(sets.iter().map(|set| set.known().clone()).collect())
    }

    /// None if there is no lease, or it cannot be read.
    pub(crate) async fn leader(&self) -> Option<Leader> {
        let lease = self.reads.lease(&self.namespace).await?;
        // Both providers name their holders alike, but the API server notes which program wrote each field.
        let mut writers = lease["metadata"]["managedFields"].as_array()?.iter();
        let renewer = writers.find(|writer| writer["fieldsV1"]["f:spec"].get("f:renewTime").is_some())?;
        let renewed: Time = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
        let term = TimeDelta::try_seconds(lease["spec"]["leaseDurationSeconds"].as_i64()?)?;
        Some(Leader { is_ours: renewer["manager"] == "ibmcloud-provider", until: renewed.checked_add_signed(term)? })
    }

    /// Adds the events of the Machine called `name`, or of all, and what `watch` has sampled on this computer.
    async fn recall(&self, history: &mut History, name: Option<&str>, local: Option<Samples>) {
        for event in or_gap(self.reads.events(&self.namespace, name).await, "Events", &mut history.gaps) {
            history.events.entry(event.subject.clone()).or_default().push(event);
        }
        let samples = local.filter(|_| self.reads.is_live()).map_or(Ok(Vec::new()), |local| local.read());
        history.samples = or_gap(samples, "The console samples on this computer", &mut history.gaps);
        history.evidence.extend(history.samples.iter().filter(|it| !it.only_record).map(|it| it.evidence.clone()));
        history.evidence.retain(|kept| kept.namespace == self.namespace && kept.expires_at() > self.clock.now());
        history.evidence.sort_by_key(|kept| kept.taken_at);
    }

    fn assemble(&self, key: MachineKey, parsed: Option<Parsed<Machine>>, history: &History) -> StoredMachine {
        let machine = parsed.as_ref().map(|parsed| parsed.known().clone());
        let events = history.events.get(&key.name).map_or(&[][..], Vec::as_slice);
        let manager = Manager::in_cluster(machine.as_deref().unwrap_or(&Machine::default()), history.leader.as_ref());
        // A gathered lease was read some minutes before the gathering ended.
        let until = history.leader.map(|leader| leader.until).filter(|_| self.reads.is_live());
        let lapsed = until.filter(|until| *until < self.clock.now());
        let past =
            |RecordedEvent { at, warning, reason, message, .. }| PastEvent { time: at, warning, reason, message };
        StoredMachine {
            unreadable: parsed.and_then(|parsed| parsed.whole().err()),
            manager,
            not_running: lapsed
                .map(|until| format!("no controller has held the provider's lease since {}", stamp(until))),
            events: events.iter().cloned().map(past).collect(),
            evidence: history.evidence.iter().filter(|kept| kept.machine == key.name).cloned().collect(),
            watched_record: machine.as_ref().and_then(|machine| watched_record(machine, &history.samples, events)),
            prospect: None,
            has_listened: false,
            heard: None,
            gaps: history.gaps.clone(),
            machine,
            key,
        }
    }
}

#[async_trait(?Send)]
impl Source for ClusterSource {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn is_live(&self) -> bool {
        self.reads.is_live()
    }

    async fn all_machines(&self) -> anyhow::Result<Vec<Parsed<Machine>>> {
        Ok(self.reads.machines(None).await?)
    }

    async fn sets(&self) -> anyhow::Result<Vec<Arc<MachineSet>>> {
        Ok(self.machine_sets().await?)
    }

    async fn stored_machine(&self, name: &str, local: Option<Samples>) -> anyhow::Result<StoredMachine> {
        let key = MachineKey { namespace: self.namespace.clone(), name: name.into() };
        let (parsed, kept, leader) =
            tokio::join!(self.reads.machine(&key), self.reads.evidence(&self.namespace), self.leader());
        let (parsed, mut history) = (parsed?, History { leader, ..History::default() });
        history.evidence = or_gap(kept, "The console samples in the cluster", &mut history.gaps);
        self.recall(&mut history, Some(name), local).await;

        let stored = self.assemble(key, parsed, &history);
        if stored.machine.is_none() && stored.events.is_empty() && stored.evidence.is_empty() {
            let machines = self.machines().await.unwrap_or_default();
            let names = machines.iter().map(|machine| machine.known().name());
            let names = names.chain(history.evidence.iter().map(|kept| kept.machine.as_str()));
            stored.gaps.iter().for_each(output::warning);
            return Err(unknown(&format!("namespace {}", self.namespace), name, names));
        }
        Ok(stored)
    }

    async fn stored_fleet(&self, local: Option<Samples>) -> anyhow::Result<Vec<StoredMachine>> {
        let (machines, leader) = tokio::join!(self.machines(), self.leader());
        let (machines, mut history) = (machines?, History { leader, ..History::default() });
        // Only there do they hold what the Machine itself does not.
        let is_unjoined_under_go = |it: &Machine| !it.has_joined() && go::is_in_charge(it, leader.as_ref());
        if machines.iter().any(|machine| is_unjoined_under_go(machine.known())) {
            self.recall(&mut history, None, local).await;
        }
        Ok(machines.into_iter().map(|parsed| self.assemble(parsed.known().key(), Some(parsed), &history)).collect())
    }

    async fn neighbours(&self) -> Neighbours {
        let (reads, namespace) = (&self.reads, &self.namespace);
        let (checks, sets, autoscaler) =
            tokio::join!(reads.health_checks(namespace), reads.machine_sets(namespace), reads.autoscaler());
        let mut gaps = Vec::new();
        let checks = or_gap(checks, "Whether a MachineHealthCheck acts first", &mut gaps);
        let sets = or_gap(sets, "Whether the autoscaler acts first", &mut gaps);
        Neighbours { checks, sets: sets.iter().map(|set| set.known().clone()).collect(), autoscaler, gaps }
    }

    fn inspector(&self, settings: Settings) -> anyhow::Result<Inspector> {
        let (clock, options) = (self.clock.clone(), Self::options(settings));
        let (host, cloud) = (self.host(Arc::new(WorkQueue::new(clock.clone()))), IbmCloud::new(clock.clone())?);
        let inspector = Inspector::new(host, cloud, options, clock);
        Ok(if self.is_live() { inspector } else { inspector.offline() })
    }
}

fn or_gap<T>(read: Result<Vec<T>, impl std::fmt::Display>, what: &str, gaps: &mut Vec<String>) -> Vec<T> {
    read.map_err(|error| gaps.push(format!("{what}: {error:#}."))).unwrap_or_default()
}
