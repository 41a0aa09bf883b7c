//! The cached Machines: our writes to them, and the wake-ups for everyone else's.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{HostError, Priority, WorkQueue};
use ibmcloud_provider::machine::names::{API_VERSION, annotation};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, Metadata};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::api::{ApiError, CALL_LIMIT, Cluster, Collection};
use super::cache::{Cached, Identity};
use super::guests::short_name;
use super::parsed::Parsed;
use super::patch;
use super::watch::Mirror;

/// More would only queue in the API server, where they would slow every other call, and all end at once.
const WRITES_AT_ONCE: usize = 8;
/// After these a write goes out of turn. A delete may follow it, on signs that were read before.
const TURN_WAIT: Duration = Duration::from_secs(1);
const ENTRANCE_WAIT: Duration = Duration::from_secs(10);

pub(super) fn machines_in(namespace: Option<&str>) -> Collection {
    Collection::new(API_VERSION, "machines", namespace)
}

pub(super) fn sets_in(namespace: Option<&str>) -> Collection {
    Collection::new(API_VERSION, "machinesets", namespace)
}

/// Drops what is large and never read. A patch names only what changed, so the stored object keeps it.
fn strip(metadata: &mut Metadata) {
    metadata.other = serde_json::Map::new();
    metadata.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
}

pub(crate) fn read_machine(json: &str) -> serde_json::Result<Parsed<Machine>> {
    Parsed::read(json, |machine: &mut Machine| strip(&mut machine.metadata))
}

pub(crate) fn read_set(json: &str) -> serde_json::Result<Parsed<MachineSet>> {
    Parsed::read(json, |set: &mut MachineSet| strip(&mut set.metadata))
}

fn whole(machine: Parsed<Machine>) -> Result<Arc<Machine>, ApiError> {
    machine.whole().map_err(|unreadable| ApiError::Unanswered(unreadable.to_string()))
}

impl Cached for Parsed<Machine> {
    fn read(json: &str) -> serde_json::Result<Option<Self>> {
        read_machine(json).map(Some)
    }

    fn aliases(&self) -> Vec<String> {
        let machine = self.known();
        [short_name(machine.name())].into_iter().chain(machine.status.provider_status.instance_id.clone()).collect()
    }
}

impl Cached for MachineSet {
    fn read(json: &str) -> serde_json::Result<Option<Self>> {
        // Its annotations may forbid a replacement, so they must count even if some other field is unreadable.
        Ok(Some(MachineSet::clone(read_set(json)?.known())))
    }
}

impl Cluster {
    /// Every Machine as it is now.
    pub async fn machines(&self, namespace: Option<&str>) -> Result<Vec<Parsed<Machine>>, HostError> {
        self.list_with(&machines_in(namespace), read_machine).await.map_err(|error| error.cannot("list Machines"))
    }

    /// Every MachineSet as it is now.
    pub(crate) async fn machine_sets(&self, namespace: Option<&str>) -> Result<Vec<Parsed<MachineSet>>, HostError> {
        self.list_with(&sets_in(namespace), read_set).await.map_err(|error| error.cannot("list MachineSets"))
    }

    /// One Machine as it is now, as far as it can be read.
    pub(crate) async fn parsed_machine(&self, key: &MachineKey) -> Result<Option<Parsed<Machine>>, HostError> {
        let found = self.get::<Box<RawValue>>(&machines_in(Some(&key.namespace)), &key.name).await;
        let machine = found.and_then(|found| Ok(found.map(|json| read_machine(json.get())).transpose()?));
        machine.map_err(|error| error.cannot(format_args!("read Machine {key}")))
    }

    /// One Machine as it is now. One that cannot be read whole is an error.
    pub async fn machine(&self, key: &MachineKey) -> Result<Option<Machine>, HostError> {
        let machine = self.parsed_machine(key).await?.map(|found| whole(found).map(Arc::unwrap_or_clone));
        machine.transpose().map_err(|error| error.cannot(format_args!("use Machine {key}")))
    }

    /// The annotations of a Machine's set, as they are now. Empty if it has none.
    pub(crate) async fn annotations_of_set(&self, machine: &Machine) -> Result<BTreeMap<String, String>, HostError> {
        let Some(name) = machine.set_name() else { return Ok(BTreeMap::new()) };
        let found = self.get::<Box<RawValue>>(&sets_in(Some(&machine.metadata.namespace)), name).await;
        let set = found.and_then(|found| Ok(found.map(|json| read_set(json.get())).transpose()?));
        let set = set.map_err(|error| error.cannot(format_args!("read MachineSet {name}")))?;
        Ok(set.map(|set| set.known().metadata.annotations.clone()).unwrap_or_default())
    }

    /// Gives `machine` these annotations, unless it has changed since it was read.
    pub(crate) async fn annotate(&self, machine: &Machine, all: &BTreeMap<String, String>) -> Result<(), HostError> {
        let (key, patch) = (machine.key(), patch::of_annotations(&machine.metadata, all));
        let patched = self.patch(&machines_in(Some(&key.namespace)), &key.name, None, &patch).await;
        patched.map(drop).map_err(|error| error.cannot_write(format_args!("Machine {key}")))
    }

    /// Sets or lifts a Machine's hold.
    pub(crate) async fn hold(&self, key: &MachineKey, until: Option<Time>) -> anyhow::Result<()> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("machine.openshift.io", "v1beta1", "Machine"));
        let machines = Api::<DynamicObject>::namespaced_with(self.client(), &key.namespace, &resource);
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation::HOLD_UNTIL: until}}}));
        let patched = timeout(2 * CALL_LIMIT, machines.patch(&key.name, &PatchParams::default(), &patch)).await;
        let patched = patched.map_err(|_| anyhow!("no answer")).and_then(|result| Ok(result?));
        patched.map(drop).with_context(|| format!("cannot annotate Machine {key}"))
    }
}

/// The reply to the write that removes the last finalizer stays cached until the watch reports the Machine's end.
fn exists(machine: &Machine) -> bool {
    !machine.is_released()
}

pub(super) struct Machines {
    pub mirror: Arc<Mirror<Parsed<Machine>>>,
    queue: Arc<WorkQueue>,
    /// The Machines that are being written, each with the last version that the watch brought meanwhile.
    /// A write's echo can arrive before its reply, and only the reply tells it from another writer's change.
    writing: Mutex<HashMap<MachineKey, Option<Arc<Machine>>>>,
    turns: Semaphore,
    /// New Machines get their first write one at a time, so that a scale-up gives way to the work that is under way.
    entrance: Semaphore,
}

/// A write under way. However it ends, a change that it cannot account for wakes the Machine.
struct Write<'a> {
    machines: &'a Machines,
    key: MachineKey,
    stored_as: Option<String>,
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let seen = self.machines.writing.lock().remove(&self.key).flatten();
        if let Some(machine) = seen.filter(|machine| machine.metadata.resource_version != self.stored_as) {
            self.machines.wake(&machine);
        }
    }
}

impl Machines {
    pub(super) fn new(namespace: Option<&str>, queue: Arc<WorkQueue>) -> Self {
        let mirror = Mirror::new(machines_in(namespace), None);
        let (turns, entrance) = (Semaphore::new(WRITES_AT_ONCE), Semaphore::new(1));
        Self { mirror, queue, writing: Mutex::default(), turns, entrance }
    }

    pub(super) fn get(&self, key: &MachineKey) -> Option<Parsed<Machine>> {
        self.mirror.cache().get(key).filter(|machine| exists(machine.known())).map(|machine| Parsed::clone(machine))
    }

    /// One that cannot be read whole is among them, as it still has its VSI and its place in a cohort.
    pub(super) fn all(&self) -> Vec<Arc<Machine>> {
        self.mirror.cache().all().map(|machine| machine.known()).filter(|machine| exists(machine)).cloned().collect()
    }

    pub(super) async fn write(
        &self,
        cluster: &Cluster,
        before: &Machine,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Machine, HostError> {
        let is_new = before.status.phase.is_none() && before.metadata.finalizers.is_empty();
        let _entering = if is_new { Some(timeout(ENTRANCE_WAIT, self.entrance.acquire()).await) } else { None };
        let _turn = timeout(TURN_WAIT, self.turns.acquire()).await;
        let mut write = self.begin_write(before.key());
        let MachineKey { namespace, name } = &write.key;
        let reply = cluster.patch(&machines_in(Some(namespace)), name, subresource, patch).await;
        let (identity, machine) = reply
            .and_then(|json| Ok((Identity::of(&json)?, whole(read_machine(&json)?)?)))
            .map_err(|error| error.cannot_write("the Machine"))?;
        self.mirror.cache().written(&identity, Arc::new(Parsed::Whole(machine.clone())));
        write.stored_as = Some(identity.resource_version);
        Ok(Arc::unwrap_or_clone(machine))
    }

    fn begin_write(&self, key: MachineKey) -> Write<'_> {
        self.writing.lock().entry(key.clone()).or_default();
        Write { machines: self, key, stored_as: None }
    }

    /// The watch has brought a new version of `machine`.
    pub(super) fn changed(&self, machine: Arc<Machine>) {
        match self.writing.lock().get_mut(&machine.key()) {
            Some(seen) => *seen = Some(machine),
            None => self.wake(&machine),
        }
    }

    /// A Node or a CSR with these aliases has appeared, or such a Node has gone.
    pub(super) fn wake_for_guest(&self, aliases: &[String]) {
        let cache = self.mirror.cache();
        aliases.iter().flat_map(|alias| cache.find(alias)).for_each(|machine| self.wake(machine.known()));
    }

    /// Wakes a set's Machines if its settings have changed.
    pub(super) fn set_changed(&self, old: Option<&MachineSet>, new: Option<&MachineSet>) {
        fn settings(set: Option<&MachineSet>) -> impl Iterator<Item = (&String, &String)> {
            let annotations = set.into_iter().flat_map(|set| &set.metadata.annotations);
            annotations.filter(|(key, _)| key.starts_with(annotation::PREFIX))
        }
        if let Some(MachineSet { metadata: set, .. }) = new.or(old).filter(|_| settings(old).ne(settings(new))) {
            let belongs = |m: &&Arc<Machine>| m.metadata.namespace == set.namespace && m.set_name() == Some(&set.name);
            self.mirror
                .cache()
                .all()
                .map(|machine| machine.known())
                .filter(belongs)
                .for_each(|machine| self.wake(machine));
        }
    }

    fn wake(&self, machine: &Machine) {
        self.queue.wake(machine.key(), if machine.is_deleting() { Priority::Urgent } else { Priority::Normal });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt as _;
    use ibmcloud_provider::SystemClock;
    use ibmcloud_provider::lifecycle::Outcome;

    use super::*;

    /// Whether a pass follows when the watch brings `versions` before a write ends with `reply`.
    fn is_woken(versions: &[&str], reply: Option<&str>) -> bool {
        let machines = Machines::new(None, Arc::new(WorkQueue::new(Arc::new(SystemClock))));
        let mut machine = Machine::new("ns", "a", "cluster", Value::Null);
        let mut write = machines.begin_write(machine.key());
        for version in versions {
            machine.metadata.resource_version = Some(version.to_string());
            machines.changed(Arc::new(machine.clone()));
        }
        write.stored_as = reply.map(String::from);
        drop(write);

        let woken = std::cell::Cell::new(false);
        let pass = |_| {
            woken.set(true);
            std::future::ready(Outcome::default())
        };
        machines.queue.run(1, pass).now_or_never();
        woken.get()
    }

    #[tokio::test]
    async fn an_echo_that_overtakes_its_reply_wakes_nothing() {
        assert!(!is_woken(&["8"], Some("8")));
    }

    #[tokio::test]
    async fn a_change_that_arrives_during_a_write_is_not_lost() {
        assert!(is_woken(&["8", "9"], Some("8")));
        assert!(is_woken(&["8"], None));
    }

    #[test]
    fn a_set_with_an_unreadable_spec_keeps_its_settings() {
        let json =
            r#"{"metadata": {"annotations": {"ibmcloud-provider/replacement": "disabled"}}, "spec": {"replicas": -1}}"#;
        assert_eq!(MachineSet::read(json).unwrap().unwrap().metadata.annotations.len(), 1);
    }
}
