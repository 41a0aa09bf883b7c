//! A host that keeps everything in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::SubsecRound as _;
use parking_lot::Mutex;
use secrecy::SecretString;

use super::{Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, Node};
use crate::Clock;
use crate::cloud::Endpoints;
use crate::machine::{Machine, MachineKey, MachineSet};

/// How many events are kept. The oldest go first.
const EVENT_CAP: usize = 10_000;

/// A [`Host`] for library users and tests, which writes as Kubernetes does. It does not drain.
///
/// What it holds ends with the process, and so does the promise to replace a VSI only once.
pub struct MemoryHost {
    clock: Arc<dyn Clock>,
    endpoints: Endpoints,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    version: u64,
    machines: BTreeMap<MachineKey, Arc<Machine>>,
    sets: BTreeMap<MachineKey, MachineSet>,
    secrets: BTreeMap<MachineKey, BTreeMap<String, SecretString>>,
    guest_evidence: BTreeMap<MachineKey, GuestEvidence>,
    evidence: Vec<Evidence>,
    events: std::collections::VecDeque<(MachineKey, Event)>,
}

impl State {
    fn put(&mut self, mut machine: Machine) -> Machine {
        self.version += 1;
        machine.metadata.resource_version = Some(self.version.to_string());
        if machine.is_released() {
            self.machines.remove(&machine.key());
        } else {
            self.machines.insert(machine.key(), Arc::new(machine.clone()));
        }
        machine
    }

    fn unchanged(&self, before: &Machine) -> Result<Machine, HostError> {
        let stored = self.machines.get(&before.key());
        let stored = stored.filter(|stored| stored.metadata.resource_version == before.metadata.resource_version);
        stored.map(|stored| Machine::clone(stored)).ok_or(HostError::Conflict)
    }
}

fn key(namespace: &str, name: &str) -> MachineKey {
    MachineKey { namespace: namespace.into(), name: name.into() }
}

impl MemoryHost {
    /// An empty host whose Machines reach the cloud at `endpoints`.
    pub fn new(clock: Arc<dyn Clock>, endpoints: Endpoints) -> Self {
        Self { clock, endpoints, state: Mutex::default() }
    }

    /// Stores a Machine, in place of any other of its name, and returns it as stored.
    pub fn insert(&self, mut machine: Machine) -> Machine {
        machine.metadata.creation_timestamp.get_or_insert_with(|| self.clock.now().trunc_subsecs(0));
        self.state.lock().put(machine)
    }

    /// The stored Machine.
    pub fn get(&self, key: &MachineKey) -> Option<Machine> {
        self.state.lock().machines.get(key).map(|machine| Machine::clone(machine))
    }

    /// Changes a stored Machine as another writer would. Returns whether there is one.
    pub fn edit(&self, key: &MachineKey, change: impl FnOnce(&mut Machine)) -> bool {
        let mut state = self.state.lock();
        let Some(mut machine) = state.machines.get(key).map(|machine| Machine::clone(machine)) else { return false };
        change(&mut machine);
        state.put(machine);
        true
    }

    /// Asks for a Machine's deletion. It stays until a pass has released it. Returns whether there is one.
    pub fn delete(&self, key: &MachineKey) -> bool {
        let now = self.clock.now().trunc_subsecs(0);
        self.edit(key, |machine| {
            machine.metadata.deletion_timestamp = machine.metadata.deletion_timestamp.or(Some(now))
        })
    }

    /// Stores a MachineSet, for the settings in its annotations. No Machines are made from it.
    pub fn insert_set(&self, set: MachineSet) {
        self.state.lock().sets.insert(set.metadata.key(), set);
    }

    /// Sets one value of a Secret.
    pub fn set_secret(&self, namespace: &str, name: &str, secret_key: &str, value: impl Into<SecretString>) {
        self.state.lock().secrets.entry(key(namespace, name)).or_default().insert(secret_key.into(), value.into());
    }

    /// Removes a Secret.
    pub fn remove_secret(&self, namespace: &str, name: &str) {
        self.state.lock().secrets.remove(&key(namespace, name));
    }

    /// Changes what can be seen of a Machine's guest: its Nodes, its certificate requests, its boot check.
    pub fn edit_guest_evidence(&self, machine: &MachineKey, change: impl FnOnce(&mut GuestEvidence)) {
        change(self.state.lock().guest_evidence.entry(machine.clone()).or_default());
    }

    /// A Machine's events, the oldest first.
    pub fn events(&self, machine: &MachineKey) -> Vec<Event> {
        self.state.lock().events.iter().filter(|(of, _)| of == machine).map(|(_, event)| event.clone()).collect()
    }

    /// The evidence that has been kept, the oldest first.
    pub fn evidence(&self) -> Vec<Evidence> {
        self.state.lock().evidence.clone()
    }
}

#[async_trait]
impl Host for MemoryHost {
    async fn write_spec(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        let mut state = self.state.lock();
        let status = state.unchanged(before)?.status;
        Ok(state.put(Machine { status, ..after.clone() }))
    }

    async fn write_status(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        let mut state = self.state.lock();
        let stored = state.unchanged(before)?;
        Ok(state.put(Machine { status: after.status.clone(), ..stored }))
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        Ok(self.state.lock().machines.values().cloned().collect())
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        Ok(self
            .state
            .lock()
            .sets
            .get(&key(namespace, name))
            .map(|set| set.metadata.annotations.clone())
            .unwrap_or_default())
    }

    async fn secret(&self, namespace: &str, name: &str, secret_key: &str) -> Result<SecretString, HostError> {
        let state = self.state.lock();
        let secret = state.secrets.get(&key(namespace, name)).ok_or_else(|| HostError::no_secret(namespace, name))?;
        secret.get(secret_key).cloned().ok_or_else(|| HostError::no_secret_key(namespace, name, secret_key))
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        Ok(self.endpoints.clone())
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        Ok(self.state.lock().guest_evidence.get(&query.machine.key()).cloned().unwrap_or_default())
    }

    async fn delete_node(&self, node: &Node) -> Result<(), HostError> {
        self.state
            .lock()
            .guest_evidence
            .values_mut()
            .for_each(|guest_evidence| guest_evidence.nodes.retain(|other| other != node));
        Ok(())
    }

    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        let (kept, now) = (&mut self.state.lock().evidence, self.clock.now());
        kept.retain(|earlier| earlier.instance_id != evidence.instance_id && earlier.expires_at() > now);
        kept.push(evidence.clone());
        kept.drain(..kept.len().saturating_sub(Evidence::CAP));
        Ok(())
    }

    fn record_event(&self, machine: &Machine, event: Event) {
        let events = &mut self.state.lock().events;
        events.push_back((machine.key(), event));
        events.drain(..events.len().saturating_sub(EVENT_CAP));
    }
}
